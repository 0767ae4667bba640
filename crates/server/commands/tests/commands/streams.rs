use std::time::Duration;

use lastwrite_commands::{Blocked, Error, Expiry};
use lastwrite_resp::Protocol;

use crate::harness::{Harness, check, show, words};

/// The stream `s`, of the entries `1-0` to `len-0` in nodes of three.
pub(crate) fn stream_of(len: u64) -> Harness {
    let mut harness = Harness::new();
    let packing = harness.keyspace.layout().packing;
    harness
        .keyspace
        .set_packing(lastwrite_store::Packing { stream_node_max_entries: 3, ..packing });
    for ms in 1..=len {
        harness.frame(&format!("XADD s {ms} n {ms}"));
    }
    harness
}

#[track_caller]
pub(crate) fn blocked(harness: &mut Harness, command: &str) -> Blocked {
    harness.settings.may_block = true;
    harness.effects.clear();
    match harness.dispatch(words(command).args(), &mut Vec::new()) {
        Err(Error::Blocked(blocked)) => *blocked,
        other => panic!("{command} gave {other:?}"),
    }
}

#[test]
fn ids_only_grow_and_are_logged_as_chosen() {
    check(
        "
        XADD s 0-* a 1 => '0-1' => XADD s 0-1 a 1
        XADD s 5 a 1 => '5-0' => same
        XADD s 5-* a 1 => '5-1' => XADD s 5-1 a 1
        XADD s * a 1 => '1000000-0' => XADD s 1000000-0 a 1
        XADD s 5-* a 1 => -ERR The ID specified in XADD is equal or smaller than the target stream top item
    ",
    )
    .wait(-10)
    .check(
        "
        XADD s * a 1 => '1000000-1' => XADD s 1000000-1 a 1
        XSETID s 1000000-18446744073709551615 => OK => same
        XADD s * a 1 => '1000001-0' => XADD s 1000001-0 a 1
        XSETID s 18446744073709551615-18446744073709551615 => OK => same
        XADD s * a 1 => -ERR The stream has exhausted the last possible ID, unable to add more items
    ",
    );
}

#[test]
fn a_refused_entry_leaves_no_stream_behind() {
    check(
        "
        XADD s 0 a 1 => -ERR The ID specified in XADD must be greater than 0-0
        XADD s 1-x a 1 => -ERR Invalid stream ID specified as stream command argument
        XADD s * a 1 b => -ERR wrong number of arguments for 'xadd' command
        XADD s MAXLEN -1 * a 1 => -ERR The MAXLEN argument must be >= 0.
        XADD s NOMKSTREAM * a 1 => nil
        XGROUP CREATE s g - MKSTREAM => -ERR Invalid stream ID specified as stream command argument
        EXISTS s => 0
        SET s 1 => OK => same
        XADD s NOMKSTREAM * a 1 => -WRONGTYPE Operation against a key holding the wrong kind of value
    ",
    );
}

#[test]
fn a_range_may_leave_out_its_ends() {
    stream_of(5).check(
        "
        XADD s 5-1 a 1 a 2 => '5-1' => same
        XRANGE s (4 5 => [['5-0' ['n' '5']] ['5-1' ['a' '1' 'a' '2']]]
        XREVRANGE s (5-0 - COUNT 2 => [['4-0' ['n' '4']] ['3-0' ['n' '3']]]
        XRANGE s 3 2 => []
        XRANGE s - + COUNT 0 => nil
        XRANGE absent - + => []
        XRANGE s - (0-0 => -ERR invalid end ID for the interval
    ",
    );
}

#[test]
fn an_emptied_stream_keeps_its_key_and_its_last_id() {
    stream_of(2).check(
        "
        XDEL s 1 x => -ERR Invalid stream ID specified as stream command argument
        XDEL s 1 2 2 3 => 2 => same
        XDEL s 1 => 0
        TYPE s => stream
        XADD s 2-* a 1 => '2-1' => XADD s 2-1 a 1
        XSETID s 1 => -ERR The ID specified in XSETID is smaller than current max_deleted_entry_id
        XSETID s 2 => -ERR The ID specified in XSETID is smaller than the target stream top item
    ",
    );
}

#[test]
fn an_approximate_trim_drops_whole_nodes_and_is_logged_as_exact() {
    stream_of(14).check(
        "
        XTRIM s MAXLEN ~ 12 => 0
        XTRIM s MAXLEN ~ 10 => 3 => XTRIM s MAXLEN = 11
        XTRIM s MINID ~ 9 => 3 => XTRIM s MINID = 7-0
        XTRIM s MAXLEN ~ 0 LIMIT 5 => 3 => XTRIM s MAXLEN = 5 LIMIT 5
        XADD s MAXLEN ~ 1 15 n 15 => '15-0' => XADD s MAXLEN = 3 15 n 15
        XTRIM s MAXLEN 1 => 2 => same
        XRANGE s - + => [['15-0' ['n' '15']]]
    ",
    );
}

#[test]
fn only_a_log_may_give_an_exact_trim_a_limit() {
    let mut harness = stream_of(5);
    harness.check(
        "XTRIM s MAXLEN = 1 LIMIT 1 => -ERR syntax error, LIMIT cannot be used without the special ~ option",
    );
    harness.expiry = Expiry::Ignore;
    harness.check("XTRIM s MAXLEN = 1 LIMIT 1 => 4 => same");
}

#[test]
fn a_read_names_only_the_streams_that_have_more() {
    let mut harness = stream_of(3);
    harness.check(
        "
        XREAD COUNT 1 STREAMS absent s s 0 1 $ => [['s' [['2-0' ['n' '2']]]]]
        XREAD BLOCK 0 STREAMS s 3 => nil
        XREAD BLOCK -1 STREAMS s 3 => -ERR timeout is negative
    ",
    );
    harness.protocol = Protocol::Resp3;
    harness.check("XREAD STREAMS s 2 => {'s': [['3-0' ['n' '3']]]}");
}

#[test]
fn a_waiting_read_keeps_the_last_id_of_its_first_try() {
    let blocked = blocked(&mut stream_of(3), "XREAD BLOCK 50 STREAMS s absent $ $");
    assert_eq!(blocked.retry_as, Some(words("XREAD BLOCK 50 STREAMS s absent 3-0 0-0")));
    assert_eq!((blocked.timeout, blocked.wakes_on_loss), (Some(Duration::from_millis(50)), false));
}

#[test]
fn info_tells_what_has_been_added_and_deleted() {
    let mut harness = stream_of(4);
    harness.protocol = Protocol::Resp3;
    harness.frame("XDEL s 1");
    assert_eq!(
        show(&harness.frame("XINFO STREAM s")),
        "{'length': 3, 'radix-tree-keys': 2, 'radix-tree-nodes': 3, 'last-generated-id': '4-0', \
         'max-deleted-entry-id': '1-0', 'entries-added': 4, 'recorded-first-entry-id': '2-0', \
         'groups': 0, 'first-entry': ['2-0' ['n' '2']], 'last-entry': ['4-0' ['n' '4']]}"
    );
}
