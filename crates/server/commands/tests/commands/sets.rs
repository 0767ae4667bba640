use std::collections::BTreeSet;
use std::ops::Range;

use lastwrite_commands::Topic;
use lastwrite_resp::{Frame, Protocol};

use crate::harness::{Harness, bulks, check};

/// A set `s` of these numbers, each after `prefix`.
fn filled(prefix: &str, numbers: Range<usize>) -> Harness {
    let mut harness = Harness::new();
    harness.frame(&numbers.fold("SADD s".to_owned(), |line, n| line + &format!(" {prefix}{n}")));
    harness
}

#[test]
fn integers_are_kept_in_order_and_other_spellings_of_them_apart() {
    check(
        "
        SADD s 3 -9223372036854775808 1 3 => 3 => same
        SADD s 1 => 0
        SMISMEMBER s 1 01 +1 => [1 0 0]
        OBJECT ENCODING s => 'intset'
        SADD s 01 => 1 => same
        OBJECT ENCODING s => 'listpack'
        SMEMBERS s => ['-9223372036854775808' '1' '3' '01']
        SREM s 1 2 => 1 => same
        SCARD s => 3
    ",
    );
}

#[test]
fn each_threshold_changes_the_encoding() {
    let (fits, long) = ("x".repeat(64), "x".repeat(65));
    for (prefix, count, before, member, after) in [
        ("", 511, "intset", "-1", "intset"),
        ("", 512, "intset", "-1", "hashtable"),
        ("", 127, "intset", &fits, "listpack"),
        ("", 128, "intset", "x", "hashtable"),
        ("", 1, "intset", &long, "hashtable"),
        ("m", 127, "listpack", &fits, "listpack"),
        ("m", 128, "listpack", "x", "hashtable"),
        ("m", 1, "listpack", &long, "hashtable"),
    ] {
        filled(prefix, 0..count).check(&format!(
            "
            OBJECT ENCODING s => '{before}'
            SADD s {member} => 1 => same
            OBJECT ENCODING s => '{after}'
            SMISMEMBER s {prefix}0 {member} => [1 1]
        "
        ));
    }
}

#[test]
fn the_algebra_takes_an_absent_key_for_an_empty_set() {
    let mut harness = filled("", 1..5);
    harness.protocol = Protocol::Resp3;
    harness.check(
        "
        SADD t 3 4 5 => 3 => same
        SINTER s t => ('3' '4')
        SINTER s none => ()
        SUNION t none s => ('1' '2' '3' '4' '5')
        SDIFF s none t => ('1' '2')
        SINTERCARD 2 s t LIMIT 1 => 1
        SINTERCARD 3 s t => -ERR Number of keys can't be greater than number of args
        SET text 1 EX 1 => OK => SET text 1 PXAT 1001000
        SINTER none text => -WRONGTYPE Operation against a key holding the wrong kind of value
        SDIFFSTORE text t s => 1 => same
        TTL text => -1
        SINTERSTORE s s none => 0 => same
        SINTERSTORE s s none => 0
    ",
    );
}

#[test]
fn a_move_that_cannot_arrive_does_not_leave() {
    filled("m", 0..1).check(
        "
        SET text 1 => OK => same
        SMOVE s text m0 => -WRONGTYPE Operation against a key holding the wrong kind of value
        SMOVE none text m0 => 0
        SMOVE s s m0 => 1
        SMOVE s t m0 => 1 => same
        EXISTS s => 0
        SMEMBERS t => ['m0']
    ",
    );
}

#[test]
fn popping_is_logged_as_the_removal_of_what_was_chosen() {
    let mut harness = filled("m", 0..2000);
    let popped = bulks(harness.frame("SPOP s 1500"));
    let logged = harness.logged();
    let removed = logged.iter().flat_map(|(_, args)| args.args().skip(2).iter());
    assert!(removed.eq(&popped));
    assert_eq!((logged.len(), harness.effects.take_changes()), (2, 1500));
    let left = bulks(harness.frame("SMEMBERS s"));
    assert_eq!((left.len(), BTreeSet::from_iter(popped.iter().chain(&left)).len()), (500, 2000));
    filled("", 1..3).check(
        "
        SPOP s 0 => []
        SPOP s -1 => -ERR value is out of range, must be positive
        SPOP s 9223372036854775807 => ['1' '2'] => DEL s
        SADD s x => 1 => same
        SPOP s => 'x' => SREM s x
        SPOP s => nil
    ",
    );
}

#[test]
fn every_member_can_be_drawn_in_every_encoding() {
    for (prefix, len) in [("", 20), ("m", 20), ("m", 200)] {
        let mut harness = filled(prefix, 0..len);
        for count in [-5000, 5000] {
            let drawn = bulks(harness.frame(&format!("SRANDMEMBER s {count}")));
            assert_eq!(drawn.len(), if count < 0 { 5000 } else { len });
            assert_eq!(BTreeSet::from_iter(drawn).len(), len);
        }
    }
}

#[test]
fn subscribers_hear_of_each_side_of_a_move() {
    let mut harness = filled("m", 0..1);
    harness.effects.set_topics(Topic::SET | Topic::GENERIC);
    harness.frame("SMOVE s t m0");
    let heard = harness.effects.take_notices().into_iter().map(|(event, _, key)| (event, key[0]));
    assert_eq!(heard.collect::<Vec<_>>(), [("srem", b's'), ("del", b's'), ("sadd", b't')]);
}

#[test]
fn a_hundred_thousand_ids_take_a_few_megabytes() {
    let usage = filled("", 400_000..500_000).frame("MEMORY USAGE s");
    assert!(matches!(usage, Frame::Integer(bytes) if (600_000..3_100_000).contains(&bytes)));
}
