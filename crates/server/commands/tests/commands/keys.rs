use lastwrite_store::DbIndex;

use crate::harness::{Harness, bulk, bulks, check, elements, escaped};

#[test]
fn a_delete_is_logged_only_if_it_deleted() {
    check(
        "
        MSET a 1 b 2 => OK => same
        EXISTS a a c => 2
        DEL a a c => 1 => same
        DEL a => 0
        UNLINK b => 1 => same
    ",
    );
}

#[test]
fn a_deadline_travels_with_its_key() {
    check(
        "
        SET a v PXAT 1000500 => OK => same
        SET b old => OK => same
        RENAME a b => OK => same
        COPY b c => 1 => same
        MOVE c 1 => 1 => same
        MGET a b c => [nil 'v' nil]
        SELECT 1 => OK
        PTTL c => 500
    ",
    );
}

#[test]
fn a_taken_destination_is_left_alone_unless_asked() {
    check(
        "
        MSET a 1 b 2 => OK => same
        RENAMENX a b => 0
        COPY a b => 0
        COPY a b DB 1 => 1 => same
        MOVE b 1 => 0
        GET b => '2'
        COPY a b REPLACE => 1 => same
        APPEND b x => 2 => same
        MGET a b => ['1' '1x']
    ",
    );
}

#[test]
fn a_key_cannot_be_its_own_destination() {
    check(
        "
        RENAME a a => -ERR no such key
        SET a 1 => OK => same
        RENAME a a => OK
        RENAMENX a a => 0
        COPY a a => -ERR source and destination objects are the same
        MOVE a 0 => -ERR source and destination objects are the same
        GET a => '1'
    ",
    );
}

#[test]
fn a_wrong_database_is_refused() {
    check("
        SELECT 16 => -ERR DB index is out of range
        MOVE k -1 => -ERR DB index is out of range
        COPY a b DB x => -ERR value is not an integer or out of range
        SELECT 2147483648 => -ERR value is out of range, value must between -2147483648 and 2147483647
        SWAPDB x 0 => -ERR invalid first DB index
        SWAPDB 99 x => -ERR invalid second DB index
        SWAPDB 0 16 => -ERR DB index is out of range
    ");
}

#[test]
fn a_flush_is_always_logged_and_leaves_the_freeing_for_later() {
    let mut harness = check(
        "
        FLUSHDB => OK => same
        FLUSHALL SYNC ASYNC => -ERR syntax error
        MSET a 1 b 2 => OK => same
        COPY a a DB 5 => 1 => same
        FLUSHALL async => OK => same
    ",
    );
    assert_eq!((harness.keyspace.key_count(), harness.effects.take_changes()), (0, 3));
    assert_eq!(harness.effects.whole_dbs(), [DbIndex(0), DbIndex(5)]);
    let garbage = harness.effects.take_garbage().unwrap();
    assert!(garbage.dbs.iter().map(|db| db.len()).eq([2, 1]));
}

#[test]
fn a_swap_changes_what_the_connection_sees() {
    check(
        "SET k v => OK => same \n SWAPDB 0 1 => OK => same \n GET k => nil \n SELECT 1 => OK \n GET k => 'v'",
    );
}

#[test]
fn a_scan_ends_having_given_what_keys_gives() {
    let mut harness = Harness::new();
    for key in 0..500 {
        harness.frame(&format!("SET k{key} v"));
    }
    let (mut cursor, mut found) = (b"0".to_vec(), Vec::new());
    for calls in 1.. {
        let command = format!("SCAN {} MATCH k*7 COUNT 50 TYPE STRING", escaped(&cursor));
        let [next, keys] = elements(harness.frame(&command)).try_into().unwrap();
        found.extend(bulks(keys));
        cursor = bulk(next);
        if cursor == b"0" {
            assert_eq!(calls, 10);
            break;
        }
    }
    let mut all = bulks(harness.frame("KEYS k*7"));
    all.sort();
    found.sort();
    assert_eq!((found.len(), found), (50, all));
}

#[test]
fn scan_reads_its_arguments_as_redis_does() {
    check(
        "
        SET '' v => OK => same
        SCAN '' => ['0' ['']]
        SCAN -0 MATCH ** => ['0' []]
        SCAN 0 TYPE list => ['0' []]
        SCAN -1 => ['0' []]
        SCAN 18446744073709551616 => -ERR invalid cursor
        SCAN ' 0' => -ERR invalid cursor
        SCAN 0 COUNT 0 => -ERR syntax error
        SCAN 0 MATCH => -ERR syntax error
    ",
    );
}

#[test]
fn encodings_are_named_as_in_redis() {
    let mut harness = Harness::new();
    for (command, encoding) in [
        ("SET k 12", "int"),
        ("APPEND k 3", "raw"),
        ("INCR k", "int"),
        ("INCRBYFLOAT k 1", "embstr"),
        (&format!("SET k {}", "x".repeat(44)), "embstr"),
        (&format!("SET k {}", "x".repeat(45)), "raw"),
    ] {
        harness.frame(command);
        harness.check(&format!("OBJECT ENCODING k => '{encoding}'"));
    }
}

#[test]
fn idle_time_is_reset_by_use_and_not_by_inspection() {
    let mut harness = check("SET k v => OK => same");
    harness.wait(5000).check(
        "
        TYPE k => string
        TTL k => -1
        EXISTS k => 1
        OBJECT IDLETIME k => 5
        GET k => 'v'
        OBJECT IDLETIME k => 0
    ",
    );
    harness.wait(3000).settings.touch = false;
    harness.check(
        "
        GET k => 'v'
        OBJECT IDLETIME k => 3
        TOUCH k j => 1
        OBJECT IDLETIME k => 0
        OBJECT IDLETIME j => nil
    ",
    );
}

/// A master on which `k` holds `v`, and the payload that `DUMP` gives for it.
fn dumped() -> (Harness, String) {
    let mut harness = check("DUMP k => nil \n SET k v => OK => same");
    let payload = escaped(&bulk(harness.frame("DUMP k")));
    (harness, payload)
}

#[test]
fn a_restored_lifetime_is_logged_as_an_absolute_time() {
    let (mut harness, payload) = dumped();
    harness.check(&format!(
        "
        RESTORE a 0 {payload} IDLETIME 60 => OK => same
        OBJECT IDLETIME a => 60
        RESTORE a 500 {payload} REPLACE => OK => RESTORE a 1000500 {payload} REPLACE ABSTTL
        RESTORE b 1000700 {payload} ABSTTL => OK => same
        MGET a b => ['v' 'v']
        PTTL b => 700
        RESTORE b 5 {payload} ABSTTL REPLACE => OK => DEL b
        RESTORE b 5 {payload} ABSTTL => OK
    "
    ));
}

#[test]
fn a_refused_restore_leaves_the_key_as_it_was() {
    let (mut harness, payload) = dumped();
    harness.check(&format!("
        RESTORE k 0 {payload} => -BUSYKEY Target key name already exists.
        RESTORE k -1 {payload} REPLACE => -ERR Invalid TTL value, must be >= 0
        RESTORE k 9223372036854775807 junk REPLACE => -ERR DUMP payload version or checksum are wrong
        RESTORE k 0 {payload} FREQ 256 => -ERR Invalid FREQ value, must be >= 0 and <= 255
        RESTORE k 0 {payload} FREQ 1 IDLETIME 1 => -ERR syntax error
    "));
    // Redis lets this deadline wrap round, and logs a command that fails when it is replayed.
    let overflow = format!("RESTORE k 9223372036854775807 {payload} REPLACE");
    harness.check(&format!("{overflow} => -ERR invalid expire time in 'restore' command"));
    harness.check("GET k => 'v' \n TTL k => -1");
}
