use lastwrite_commands::{Counters, Expiry, expire_key};
use lastwrite_store::DbIndex;

use crate::harness::{Harness, check, show};

/// A node on which `k` holds 5 and has just become due.
fn with_due_key(expiry: Expiry) -> Harness {
    let mut harness = check("SET k 5 PXAT 1000010 => OK => same");
    harness.wait(11).expiry = expiry;
    harness
}

#[test]
fn lifetimes_are_logged_as_absolute_times() {
    check(
        "
        SET k v EX 5 NX GET => nil => SET k v PXAT 1005000
        SET k v EXAT 2000 => OK => SET k v PXAT 2000000
        set k v XX pxat 3000000 GET => 'v' => same
        SETEX k 7 v => OK => SET k v PXAT 1007000
        PSETEX k 7 v => OK => SET k v PXAT 1000007
        EXPIRE k 9 => 1 => PEXPIREAT k 1009000
        PEXPIRE k 9 XX => 1 => PEXPIREAT k 1000009 XX
        EXPIREAT k 2000 => 1 => PEXPIREAT k 2000000
        pexpireat k 2000001 => 1 => same
        GETEX k EX 3 => 'v' => PEXPIREAT k 1003000
        GETEX k => 'v'
        GETEX k PERSIST => 'v' => PERSIST k
        GETEX k PERSIST => 'v'
    ",
    );
}

#[test]
fn a_deadline_is_read_to_the_nearest_second() {
    check(
        "
        TTL k => -2
        SET k v => OK => same
        PEXPIRETIME k => -1
        PEXPIREAT k 1001500 => 1 => same
        TTL k => 2
        EXPIRETIME k => 1002
    ",
    )
    .wait(1)
    .check(
        "
        TTL k => 1
        PTTL k => 1499
        PEXPIRETIME k => 1001500
        PERSIST k => 1 => same
        PERSIST k => 0
    ",
    );
}

#[test]
fn editing_keeps_a_deadline_and_replacing_drops_it() {
    for (command, left) in [
        ("INCR k", 500),
        ("INCRBYFLOAT k 1.5", 500),
        ("APPEND k x", 500),
        ("SETRANGE k 9000 x", 500),
        ("SET k x KEEPTTL", 500),
        ("SET k x", -1),
        ("GETSET k x", -1),
        ("MSET k x", -1),
    ] {
        let mut harness = check("SET k 1 PXAT 1000500 => OK => same");
        harness.frame(command);
        assert_eq!(show(&harness.frame("PTTL k")), left.to_string(), "after {command}");
    }
}

#[test]
fn no_deadline_counts_as_later_than_any() {
    check(
        "
        SET k v => OK => same
        PEXPIREAT k 2000000 XX => 0
        PEXPIREAT k 2000000 GT => 0
        PEXPIREAT k 2000000 LT => 1 => same
        PEXPIREAT k 2000001 NX => 0
        PEXPIREAT k 2000000 LT => 0
        PEXPIREAT k 2000000 GT => 0
        PEXPIREAT k 2000001 GT XX => 1 => same
        EXPIRE k 1 NX GT => -ERR NX and XX, GT or LT options at the same time are not compatible
        EXPIRE k 1 LT GT => -ERR GT and LT options at the same time are not compatible
        EXPIRE k x soon => -ERR Unsupported option soon
    ",
    );
}

#[test]
fn a_lifetime_out_of_range_is_refused() {
    check(
        "
        SET k v EX 0 => -ERR invalid expire time in 'set' command
        SETEX k 9223372036854776 v => -ERR invalid expire time in 'setex' command
        PSETEX k 9223372036854775807 v => -ERR invalid expire time in 'psetex' command
        EXPIRE k -9223372036854776 => -ERR invalid expire time in 'expire' command
        GETEX k PX -1 => nil
        SET k v => OK => same
        GETEX k PX -1 => -ERR invalid expire time in 'getex' command
    ",
    );
}

#[test]
fn a_key_lives_through_the_millisecond_of_its_deadline() {
    let mut harness = check("SET k v PXAT 1000010 => OK => same");
    harness.wait(10).check("GET k => 'v'").wait(1).check("GET k => nil => DEL k");
    assert_eq!(harness.counters, Counters { hits: 1, misses: 1, expired: 1, expired_fields: 0 });
    assert_eq!((harness.effects.expired(), harness.effects.take_changes()), (1, 0));
}

#[test]
fn a_master_logs_an_expiry_before_the_command_that_met_it() {
    for script in [
        "INCR k => 1 => DEL k => same",
        "SET k v KEEPTTL => OK => DEL k => same \n TTL k => -1",
        "DEL k => 0 => DEL k",
        "PERSIST k => 0 => DEL k",
        "RENAME k j => -ERR no such key => DEL k",
        "SCAN 0 => ['0' []] => DEL k",
        "RANDOMKEY => nil => DEL k",
    ] {
        with_due_key(Expiry::Delete).check(script);
    }
}

#[test]
fn an_expiry_at_a_destination_is_logged_in_that_database() {
    let mut harness = with_due_key(Expiry::Delete);
    harness.check("SELECT 3 => OK \n SET k v => OK => same \n MOVE k 0 => 1 => DEL k => same");
    assert!(harness.effects.commands().map(|(db, _)| db).eq([DbIndex(0), DbIndex(3)]));
}

#[test]
fn only_a_master_deletes_for_a_deadline_in_the_past() {
    for (command, reply) in [("PEXPIREAT k 1000000", "1"), ("GETEX k PXAT 1000000", "'v'")] {
        let mut harness = check("SET k v => OK => same");
        harness.expiry = Expiry::Ignore;
        harness.check(&format!("{command} => {reply} => PEXPIREAT k 1000000 \n DBSIZE => 1"));
        harness.expiry = Expiry::Delete;
        harness.check(&format!("{command} => {reply} => DEL k \n DBSIZE => 0"));
    }
}

#[test]
fn a_replica_hides_a_due_key_but_keeps_it() {
    for expiry in [Expiry::Hide, Expiry::HideUnlessWriting] {
        with_due_key(expiry).check(
            "
            GET k => nil
            EXISTS k => 0
            TTL k => -2
            TYPE k => none
            KEYS * => []
            SCAN 0 => ['0' []]
            DBSIZE => 1
        ",
        );
    }
}

#[test]
fn a_writable_replica_deletes_a_due_key_to_write_it() {
    for script in ["INCR k => 1 => DEL k => same", "DEL k => 1 => same", "GETDEL k => nil => DEL k"]
    {
        with_due_key(Expiry::HideUnlessWriting).check(script);
    }
}

#[test]
fn a_replayed_command_finds_the_key_that_its_master_found() {
    with_due_key(Expiry::Ignore).check("INCR k => 6 => same \n PERSIST k => 1 => same");
}

#[test]
fn randomkey_ends_on_a_replica_full_of_due_keys() {
    let mut harness = with_due_key(Expiry::Hide);
    harness.check("RANDOMKEY => 'k'");
    for key in 0..5000 {
        harness.frame(&format!("SET {key} v PXAT 1"));
    }
    harness.check("SET live v => OK => same \n RANDOMKEY => 'live'");
}

#[test]
fn active_expiry_logs_each_key_once() {
    let mut harness = with_due_key(Expiry::Delete);
    harness.effects.clear();
    for _ in 0..2 {
        expire_key(&mut harness.keyspace, DbIndex(0), b"k", &mut harness.effects);
    }
    assert_eq!(harness.logged(), [(DbIndex(0), ["DEL", "k"].into_iter().collect())]);
    assert_eq!(harness.keyspace.key_count(), 0);
}
