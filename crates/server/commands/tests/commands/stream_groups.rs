use lastwrite_resp::Protocol;

use crate::harness::{Harness, show, words};
use crate::streams::{blocked, stream_of};

/// Four entries, of which the group `g` has delivered the first three to `a`.
fn group_at_work() -> Harness {
    let mut harness = stream_of(4);
    harness.frame("XGROUP CREATE s g 0");
    harness.frame("XREADGROUP GROUP g a COUNT 3 STREAMS s >");
    harness
}

/// Redis logs no `SETID` after an `XCLAIM`, and so its replicas lose count.
#[test]
fn a_delivery_is_logged_as_a_claim_and_the_count_of_entries_read() {
    group_at_work().check(
        "XREADGROUP GROUP g b STREAMS s > => [['s' [['4-0' ['n' '4']]]]] \
         => XCLAIM s g b 0 4-0 TIME 1000000 RETRYCOUNT 1 FORCE JUSTID LASTID 4-0 \
         => XGROUP SETID s g 4-0 ENTRIESREAD 4
         XPENDING s g => [4 '1-0' '4-0' [['a' '3'] ['b' '1']]]
         XACK s g 1 2 2 9 => 2 => same
         XACK s g 1 => 0
         XGROUP DELCONSUMER s g a => 1 => same
         XPENDING s g - + 9 => [['4-0' 'b' 0 1]]",
    );
}

/// Redis wraps, to a count that `SETID` would refuse.
#[test]
fn the_count_of_entries_read_stops_at_the_highest_integer() {
    group_at_work().check(
        "XGROUP SETID s g 3 ENTRIESREAD 9223372036854775807 => OK => same
         XREADGROUP GROUP g a NOACK STREAMS s > => [['s' [['4-0' ['n' '4']]]]] \
         => XGROUP SETID s g 4-0 ENTRIESREAD 9223372036854775807",
    );
}

#[test]
fn noack_leaves_nothing_pending() {
    group_at_work().check(
        "XREADGROUP GROUP g b NOACK STREAMS s > => [['s' [['4-0' ['n' '4']]]]] \
         => XGROUP CREATECONSUMER s g b => XGROUP SETID s g 4-0 ENTRIESREAD 4
         XPENDING s g - + 9 b => []",
    );
}

/// Redis logs nothing for these.
#[test]
fn a_consumer_that_gets_nothing_is_logged_once() {
    let mut harness = group_at_work();
    harness.check(
        "
        XGROUP SETID s g $ => OK => same
        XREADGROUP GROUP g b STREAMS s > => nil => XGROUP CREATECONSUMER s g b
        XREADGROUP GROUP g b STREAMS s > => nil
        XCLAIM s g c 0 9 => [] => XGROUP CREATECONSUMER s g c
    ",
    );
    assert!(blocked(&mut harness, "XREADGROUP GROUP g d BLOCK 0 STREAMS s >").wakes_on_loss);
    assert_eq!(harness.logged()[0].1, words("XGROUP CREATECONSUMER s g d"));
    blocked(&mut harness, "XREADGROUP GROUP g d BLOCK 0 STREAMS s >");
    assert_eq!(harness.effects.keys().count(), 0, "waiting readers would wake one another");
}

/// Redis logs nothing for this either.
#[test]
fn history_is_delivered_again_and_counted() {
    group_at_work().wait(5).check(
        "XDEL s 2 => 1 => same
         XREADGROUP GROUP g a STREAMS s 1 => [['s' [['2-0' nil] ['3-0' ['n' '3']]]]] \
         => XCLAIM s g a 0 3-0 TIME 1000005 RETRYCOUNT 2 FORCE JUSTID LASTID 3-0
         XREADGROUP GROUP g a STREAMS s 3 => [['s' []]]
         XPENDING s g IDLE 5 - + 9 => [['1-0' 'a' 5 1] ['2-0' 'a' 5 1]]",
    );
}

#[test]
fn one_missing_group_fails_the_whole_read() {
    group_at_work().check(
        "XREADGROUP GROUP g b STREAMS s t > > \
         => -NOGROUP No such key 't' or consumer group 'g' in XREADGROUP with GROUP option
         XGROUP CREATECONSUMER s g b => 1 => same
         XGROUP CREATE s g $ => -BUSYGROUP Consumer Group name already exists
         XGROUP DESTROY s g => 1 => same
         XGROUP SETID s g 0 => -NOGROUP No such consumer group 'g' for key name 's'",
    );
}

#[test]
fn a_claim_takes_only_what_has_lain_idle() {
    group_at_work().wait(10).check(
        "XCLAIM s g a 11 1 => []
         XCLAIM s g b 10 1 4 => [['1-0' ['n' '1']]] \
         => XCLAIM s g b 0 1-0 TIME 1000010 RETRYCOUNT 2 FORCE JUSTID LASTID 3-0
         XCLAIM s g b 99 4 FORCE JUSTID IDLE 7 => ['4-0'] \
         => XCLAIM s g b 0 4-0 TIME 1000003 RETRYCOUNT 1 FORCE JUSTID LASTID 3-0
         XCLAIM s g b 0 9 LASTID 8 => [] => XGROUP SETID s g 8-0 ENTRIESREAD 3
         XCLAIM s g b 0 1 IDLE => -ERR Unrecognized XCLAIM option 'IDLE'",
    );
}

#[test]
fn autoclaim_reports_what_has_left_the_stream_and_where_to_go_on() {
    group_at_work().check(
        "XTRIM s MINID 2 => 1 => same
         XAUTOCLAIM s g b 0 - COUNT 2 JUSTID => ['3-0' ['2-0'] ['1-0']] \
         => XCLAIM s g b 0 1-0 TIME 1000000 RETRYCOUNT 1 FORCE JUSTID LASTID 3-0 \
         => XCLAIM s g b 0 2-0 TIME 1000000 RETRYCOUNT 1 FORCE JUSTID LASTID 3-0
         XAUTOCLAIM s g b 1 3 => ['0-0' [] []]
         XAUTOCLAIM s g b 0 - COUNT 0 => -ERR COUNT must be > 0",
    );
}

#[test]
fn trimmed_entries_count_as_read_and_not_as_lag() {
    let mut harness = group_at_work();
    for command in ["XADD s 5 n 5", "XADD s 6 n 6", "XTRIM s MAXLEN 2"] {
        harness.frame(command);
    }
    assert!(show(&harness.frame("XINFO GROUPS s")).ends_with("'entries-read' 3 'lag' 2]]"));
    harness.frame("XREADGROUP GROUP g a COUNT 1 STREAMS s >");
    assert!(show(&harness.frame("XINFO GROUPS s")).ends_with("'entries-read' 5 'lag' 1]]"));
}

#[test]
fn lag_is_unknown_while_a_deleted_entry_lies_ahead() {
    let mut harness = group_at_work();
    harness.protocol = Protocol::Resp3;
    let info = "XINFO GROUPS s => [{'name': 'g', 'consumers': 1, 'pending': 3, \
                'last-delivered-id': '3-0', 'entries-read': 3, 'lag':";
    harness.wait(7).check(&format!(
        "{info} 1}}]
         XDEL s 4 => 1 => same
         {info} nil}}]
         XINFO CONSUMERS s g => [{{'name': 'a', 'pending': 3, 'idle': 7, 'inactive': 7}}]"
    ));
}

#[test]
fn a_consumer_that_joins_reads_or_acknowledges_wakes_no_other() {
    let mut harness = crate::harness::Harness::new();
    for (command, wakes) in [
        ("XGROUP CREATE s g 0 MKSTREAM", true),
        ("XREADGROUP GROUP g new STREAMS s >", false),
        ("XADD s 1 a b", true),
        ("XREADGROUP GROUP g new STREAMS s >", false),
        ("XACK s g 1", false),
        ("XGROUP SETID s g 0", true),
    ] {
        harness.frame(command);
        assert_eq!(harness.effects.keys().count(), 1, "{command}");
        assert_eq!(harness.effects.waking_keys().count(), usize::from(wakes), "{command}");
    }
}
