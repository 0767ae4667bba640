use std::time::Duration;

use crate::harness::{Harness, check};

#[test]
fn elements_go_in_and_out_at_both_ends() {
    check(
        "
        LPUSHX l a => 0
        LPUSH l b a => 2 => same
        RPUSH l c d e => 5 => same
        RPUSHX l f => 6 => same
        LPOP l => 'a' => same
        RPOP l 2 => ['f' 'e'] => same
        LPOP l 0 => []
        LPOP l -1 => -ERR value is out of range, must be positive
        LPOP l 1 1 => -ERR wrong number of arguments for 'lpop' command
        LPOP l 9223372036854775807 => ['b' 'c' 'd'] => same
        EXISTS l => 0
        LPOP l 1 => nil
    ",
    );
}

#[test]
fn positions_count_from_either_end_and_are_clamped() {
    check(
        "
        RPUSH l a b c d => 4 => same
        LRANGE l -9223372036854775808 9223372036854775807 => ['a' 'b' 'c' 'd']
        LRANGE l -2 -1 => ['c' 'd']
        LRANGE l 2 1 => []
        LRANGE l 0 -5 => []
        LINDEX l -4 => 'a'
        LINDEX l 4 => nil
        LINDEX none x => nil
        LSET l -1 z => OK => same
        LSET l 4 z => -ERR index out of range
        LSET none 0 z => -ERR no such key
        LTRIM l 0 99 => OK
        LTRIM l 1 -2 => OK => same
        LRANGE l 0 -1 => ['b' 'c']
        LTRIM l 5 9 => OK => same
        EXISTS l => 0
    ",
    );
}

#[test]
fn elements_are_found_by_their_value() {
    check(
        "
        RPUSH l a b a c a => 5 => same
        LPOS l a RANK -1 => 4
        LPOS l a RANK 2 COUNT 0 => [2 4]
        LPOS l a RANK -1 COUNT 0 MAXLEN 3 => [4 2]
        LPOS l z => nil
        LPOS none a COUNT 1 => []
        LPOS l a COUNT -1 => -ERR COUNT can't be negative
        LPOS l a RANK -9223372036854775808 => -ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807
        LINSERT l AFTER a x => 6 => same
        LINSERT l BEFORE z x => -1
        LINSERT none BEFORE a x => 0
        LREM l -2 a => 2 => same
        LREM l 0 z => 0
        LRANGE l 0 -1 => ['a' 'x' 'b' 'c']
        LREM l -9223372036854775808 a => 1 => same
    ",
    );
}

#[test]
fn a_move_keeps_its_element_unless_the_destination_can_take_it() {
    check(
        "
        RPUSH l a b => 2 => same
        SET s text => OK => same
        RPOPLPUSH l s => -WRONGTYPE Operation against a key holding the wrong kind of value
        RPOPLPUSH none s => nil
        LMOVE l l LEFT RIGHT => 'a' => same
        LMOVE l m right left => 'a' => same
        LMOVE l m UP DOWN => -ERR syntax error
        EXPIREAT l 99999999999 => 1 => PEXPIREAT l 99999999999000
        RPOPLPUSH l l => 'b' => same
        EXPIRETIME l => 99999999999
    ",
    );
}

#[test]
fn pops_from_several_keys_are_logged_as_the_plain_pop_that_happened() {
    check(
        "
        RPUSH l a b c d e f g => 7 => same
        BLPOP none l 0 => ['l' 'a'] => LPOP l
        BRPOP l 0.5 => ['l' 'g'] => RPOP l
        BRPOPLPUSH l m 0 => 'f' => RPOPLPUSH l m
        BLMOVE l m left RIGHT 0 => 'b' => LMOVE l m left RIGHT
        LMPOP 2 none l RIGHT => ['l' ['e']] => RPOP l 1
        BLMPOP 0 2 l m LEFT COUNT 9 => ['l' ['c' 'd']] => LPOP l 2
        LMPOP 1 l LEFT => nil
        LMPOP 0 l LEFT => -ERR numkeys should be greater than 0
        LMPOP 9223372036854775807 l LEFT => -ERR syntax error
        LMPOP 1 m LEFT COUNT 0 => -ERR count should be greater than 0
        LMPOP 1 m LEFT COUNT 1 COUNT 1 => -ERR syntax error
    ",
    );
}

#[test]
fn a_command_that_may_not_wait_finds_nothing() {
    check(
        "
        BLPOP l 0 => nil
        BLMOVE l m LEFT LEFT 0 => nil
        BLMPOP 0 1 l LEFT => nil
        BLPOP l -1 => -ERR timeout is negative
        BLPOP l soon => -ERR timeout is not a float or out of range
        BLPOP l 1e16 => -ERR timeout is out of range
    ",
    );
}

#[test]
fn keys_are_found_before_a_timeout_and_after_their_number() {
    check(
        "
        COMMAND GETKEYS BLPOP a b 0 => ['a' 'b']
        COMMAND GETKEYS BLMPOP 0 2 a b LEFT => ['a' 'b']
        COMMAND GETKEYS LMPOP 9 a LEFT => -ERR Invalid arguments specified for command
    ",
    );
}

/// Redis cuts the index down to 32 bits, and so overwrites another element.
#[test]
fn an_index_of_more_than_32_bits_is_out_of_range() {
    check("RPUSH l a => 1 => same \n LSET l 4294967296 b => -ERR index out of range");
}

#[test]
fn a_command_that_finds_nothing_asks_to_wait_for_its_sources() {
    for (command, keys, millis) in [
        ("BLPOP a b 0", "ab", None),
        ("BRPOPLPUSH a b 1.5", "a", Some(1500)),
        ("BLMPOP 0.0001 2 a b LEFT", "ab", Some(1)),
    ] {
        let blocked = Harness::new().blocked(command);
        assert_eq!(blocked.keys.concat(), keys.as_bytes());
        assert_eq!(
            (blocked.type_name, blocked.timeout),
            ("list", millis.map(Duration::from_millis))
        );
    }
}

#[test]
fn each_element_counts_as_a_change_and_subscribers_hear_once() {
    let mut harness = Harness::new();
    assert_eq!(harness.noted("RPUSH l a b c"), "3: rpush l");
    assert_eq!(harness.noted("LTRIM l 0 -1"), "0: ltrim l");
    assert_eq!(harness.noted("LPOP l 2"), "2: lpop l");
    assert_eq!(harness.noted("RPOPLPUSH l l"), "1: lpush l, rpop l");
    assert_eq!(harness.noted("RPOPLPUSH l m"), "1: lpush m, rpop l, del l");
}

#[test]
fn a_list_is_packed_up_to_eight_kilobytes_and_again_from_four() {
    let mut harness = Harness::new();
    let push = format!("RPUSH l {}", "x".repeat(100));
    (0..79).for_each(|_| _ = harness.frame(&push));
    for (command, encoding) in [
        ("LLEN l", "listpack"),
        (&push, "quicklist"),
        ("RPOP l 40", "quicklist"),
        ("RPOP l", "listpack"),
    ] {
        harness.frame(command);
        harness.check(&format!("OBJECT ENCODING l => '{encoding}'"));
    }
}
