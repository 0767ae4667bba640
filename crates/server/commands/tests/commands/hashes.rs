use std::collections::BTreeSet;

use lastwrite_commands::Expiry;
use lastwrite_resp::{Frame, Protocol};

use crate::harness::{Harness, bulk, bulks, check, elements};

/// A hash `h` whose field `fN` holds `N`.
fn filled(fields: usize) -> Harness {
    let mut harness = Harness::new();
    harness.frame(&(0..fields).fold("HSET h".to_owned(), |line, n| line + &format!(" f{n} {n}")));
    harness
}

#[test]
fn a_small_hash_keeps_its_fields_in_order_of_arrival() {
    check(
        "
        HSET h b 1 a 2 b 3 => 2 => same
        HMSET h '' 007 => OK => same
        HSETNX h a 4 => 0
        HGETALL h => ['b' '3' 'a' '2' '' '007']
        HMGET h a 2 => ['2' nil]
        HSTRLEN h '' => 3
        HDEL h x => 0
        HDEL h a b x => 2 => same
        HSCAN h 99 COUNT 1 => ['0' ['' '007']]
        HDEL h '' => 1 => same
        EXISTS h => 0
    ",
    );
}

#[test]
fn a_hash_outgrows_its_packing_by_count_or_by_length_for_good() {
    let (fits, long) = ("x".repeat(64), "x".repeat(65));
    filled(512).check(&format!(
        "
        OBJECT ENCODING h => 'listpack'
        HSET h one more => 1 => same
        HDEL h one f0 => 2 => same
        OBJECT ENCODING h => 'hashtable'
        HGET h f511 => '511'
        HSET v {fits} {fits} => 1 => same
        OBJECT ENCODING v => 'listpack'
        HSET v {fits} {long} => 0 => same
        OBJECT ENCODING v => 'hashtable'
        HINCRBY f {long} 1 => 1 => same
        OBJECT ENCODING f => 'hashtable'
    "
    ));
}

#[test]
fn fields_add_up_and_a_float_is_logged_as_its_result() {
    check(
        "
        HINCRBYFLOAT h f 0.1 => '0.1' => HSET h f 0.1
        HINCRBYFLOAT h f 0.2 => '0.3' => HSET h f 0.3
        HINCRBY h f 1 => -ERR hash value is not an integer
        HINCRBY h n 9223372036854775807 => 9223372036854775807 => same
        HINCRBY h n 1 => -ERR increment or decrement would overflow
        HSET h t text i inf => 2 => same
        HINCRBYFLOAT h t 1 => -ERR hash value is not a float
        HINCRBYFLOAT h i 1 => -ERR increment would produce NaN or Infinity
    ",
    );
}

#[test]
fn a_refused_command_leaves_no_key() {
    check(
        "
        HSET h a 1 b => -ERR wrong number of arguments for 'hset' command
        HINCRBY h a x => -ERR value is not an integer or out of range
        HINCRBYFLOAT h a inf => -ERR value is NaN or Infinity
        DBSIZE => 0
        SET s 1 => OK => same
        HSET s a 1 => -WRONGTYPE Operation against a key holding the wrong kind of value
    ",
    );
}

#[test]
fn a_copy_of_a_large_hash_goes_its_own_way() {
    filled(1000).check(
        "
        COPY h copy => 1 => same
        HSET copy f1 new => 0 => same
        HDEL h f2 => 1 => same
        HMGET h f1 f2 => ['1' nil]
        HMGET copy f1 f2 => ['new' '2']
    ",
    );
}

#[test]
fn a_scan_gives_each_matching_field_once_with_its_value() {
    let (mut harness, mut cursor, mut found, mut calls) = (filled(1000), "0".to_owned(), vec![], 0);
    while calls == 0 || cursor != "0" {
        let mut reply = elements(harness.frame(&format!("HSCAN h {cursor} MATCH f?7 COUNT 100")));
        found.extend(bulks(reply.remove(1)).chunks(2).map(<[_]>::concat));
        (cursor, calls) = (String::from_utf8(bulk(reply.remove(0))).unwrap(), calls + 1);
    }
    found.sort();
    assert_eq!(found, (1..10).map(|n| format!("f{n}7{n}7").into_bytes()).collect::<Vec<_>>());
    assert_eq!(calls, 10);
    harness.check("HSCAN h 0 TYPE hash => -ERR syntax error \n HSCAN none 0 TYPE => ['0' []]");
}

#[test]
fn random_fields_repeat_only_for_a_negative_count() {
    for fields in [10, 600] {
        let mut harness = filled(fields);
        for (count, len) in [(4, 4), (5000, fields), (-12_000, 12_000)] {
            let reply = bulks(harness.frame(&format!("HRANDFIELD h {count} WITHVALUES")));
            assert_eq!(reply.len(), 2 * len);
            assert!(reply.chunks(2).all(|pair| pair[0][1..] == pair[1]));
            assert_eq!(BTreeSet::from_iter(reply.chunks(2)).len(), len.min(fields));
        }
    }
}

#[test]
fn resp3_gives_a_map_and_nested_pairs() {
    let mut harness = filled(1);
    harness.protocol = Protocol::Resp3;
    harness.check(
        "
        HGETALL h => {'f0': '0'}
        HGETALL none => {}
        HRANDFIELD h -2 WITHVALUES => [['f0' '0'] ['f0' '0']]
        HRANDFIELD h -2 => ['f0' 'f0']
    ",
    );
}

/// Redis tries, and runs out of memory.
#[test]
fn a_count_whose_reply_could_not_be_held_is_refused() {
    filled(1).check(
        "
        HRANDFIELD h -4000000000 => -ERR value is out of range, the reply would exceed proto-max-bulk-len
        HRANDFIELD h 9223372036854775807 => ['f0']
        HRANDFIELD none -4000000000 => []
    ",
    );
}

#[test]
fn the_memory_of_the_keys_adds_up_to_that_of_the_keyspace() {
    let mut harness = filled(1000);
    harness.frame(&format!("HSET h f1 {}", "x".repeat(50_000)));
    harness.frame("SET s text");
    let total = harness.keyspace.used_memory() as i64;
    let Frame::Integer(of_hash) = harness.frame("MEMORY USAGE h SAMPLES 0") else { panic!() };
    assert!(of_hash > 50_000 + 1000 * "f999999".len() as i64);
    harness.check(&format!(
        "
        MEMORY USAGE s => {}
        MEMORY USAGE none => nil
        MEMORY USAGE s SAMPLES -1 => -ERR syntax error
    ",
        total - of_hash
    ));
}

/// A hash whose field `a` has fallen due, beside a field `b` without a deadline.
fn with_a_due_field(expiry: Expiry) -> Harness {
    let mut harness = check(
        "
        HSET h a 1 b 2 => 2 => same
        HPEXPIRE h 10 FIELDS 2 a x => [1 -2] => HPEXPIREAT h 1000010 FIELDS 1 a
    ",
    );
    harness.wait(10).check("HPTTL h FIELDS 2 a b => [0 -1]").wait(1).expiry = expiry;
    harness
}

#[test]
fn a_master_logs_the_expiry_of_a_field_before_the_command_that_met_it() {
    for script in [
        "HGETALL h => ['b' '2'] => HDEL h a",
        "HLEN h => 1 => HDEL h a",
        "HINCRBY h a 5 => 5 => HDEL h a => same \n HTTL h FIELDS 1 a => [-1]",
        "HSETNX h a 5 => 1 => HDEL h a => same",
        "HPERSIST h FIELDS 1 a => [-2] => HDEL h a",
        "HDEL h a b => 1 => HDEL h a => same \n EXISTS h => 0",
        "HSETEX h KEEPTTL FIELDS 1 a 5 => 1 => HDEL h a => same \n HGET h a => '5'",
    ] {
        with_a_due_field(Expiry::Delete).check(script);
    }
}

#[test]
fn a_replica_hides_a_due_field_and_its_master_can_still_reach_it() {
    let mut harness = with_a_due_field(Expiry::Hide);
    harness.check("HGET h a => nil \n HKEYS h => ['b'] \n HSCAN h 0 NOVALUES => ['0' ['b']]");
    harness.expiry = Expiry::Ignore;
    harness.check("HPERSIST h FIELDS 1 a => [1] => same \n HGET h a => '1'");
}

#[test]
fn an_increment_keeps_a_fields_deadline_and_a_new_value_drops_it() {
    check(
        "
        HSETEX h EX 5 FIELDS 1 a 1 => 1 => HSETEX h PXAT 1005000 FIELDS 1 a 1
        HINCRBYFLOAT h a 0.5 => '1.5' => HSETEX h KEEPTTL FIELDS 1 a 1.5
        HTTL h FIELDS 1 a => [5]
        HSETEX h FIELDS 1 a 1 => 1 => HSET h a 1
        HTTL h FIELDS 1 a => [-1]
        HGETEX h PX 0 FIELDS 2 a a => ['1' nil] => HDEL h a
        EXISTS h => 0
    ",
    );
}
