//! Each cause, and the outcome that tells of it.

use lastwrite_history::{Effect, ReadError, Survivor};
use lastwrite_node::{Event, LoadSource, Origin};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Action, Damage, StoredFile};
use serde_json::json;

use super::rig::{A, AOF, B, C, NOTHING, Rig, key, value};
use crate::Exit;

/// Five writes, of which b gets two and c all.
fn failover(expect: &str) -> Rig {
    let mut rig = Rig::new(&format!("[expect]\n{expect}"));
    rig.set(A, 2);
    rig.catch_up(B, A);
    rig.set(A, 3);
    rig.catch_up(C, A);
    rig.power_off(A);
    rig.promote(B);
    rig.wait(950);
    rig.resync(C, B);
    rig
}

#[test]
fn the_json_holds_the_runs_and_the_fate_of_every_copy() {
    let expected = json!({
        "format": 1, "scenario": "doctored", "seed": 1, "target": "sim", "passed": true,
        "server": "Redis 7.2", "master": "b", "server_faults": [],
        "writes": {
            "acknowledged": 5, "lost": 3, "confirmed_lost": 0, "undecided": 0,
            "rejected": 0, "unknown": 0, "unsent": 0, "retried": 0, "duplicated": 0,
        },
        "loss_window_ms": 20, "causes": { "not-replicated": 3 },
        "losses": [{
            "count": 3, "confirmed": 0, "from_ms": 30, "to_ms": 50, "client": "", "node": "a",
            "first_key": "k3", "last_key": "k5", "cause": "not-replicated",
            "why": "b was promoted without them; a held them until its power failed; \
                    c held them until the full resync",
            "copies": [
                { "node": "a", "fate": "a held them until its power failed at 0.05 s" },
                { "node": "b", "fate": "b never received them" },
                { "node": "c", "fate": "c held them until the full resync at 1.00 s" },
            ],
        }],
        "outage": null,
        "syncs": { "full": 1, "partial": 0 }, "violations": [], "failed_expectations": [],
        "simulated_ms": 1000, "trace_hash": "0000000000000abc",
    });
    assert_eq!(serde_json::to_value(failover("").finish(B)).unwrap(), expected);
}

#[test]
fn each_expectation_that_fails_is_named() {
    let right = "lost = '1..3'\nfull-syncs = 1\nrejected = 0\ncauses = ['not-replicated']";
    assert!(failover(right).finish(B).passed);

    let wrong = "lost = '4..'\nconfirmed-lost = 1\nrejected = 1\nfull-syncs = 0\n\
                 partial-syncs = 1\ncauses = []\nviolations = ['expiry']\nrefused = ['c']";
    let outcome = failover(wrong).finish(B);
    assert!(!outcome.passed);
    let expected = [
        "lost: expected 4 or more, got 3",
        "confirmed-lost: expected 1, but that was not checked: no write was confirmed",
        "rejected: expected 1, got 0",
        "full-syncs: expected 0, got 1",
        "partial-syncs: expected 1, got 0",
        "causes: expected none, got not-replicated",
        "violations: expected expiry, got none",
        "refused: expected c, got none",
    ];
    assert_eq!(outcome.failed_expectations, expected);
}

#[test]
fn a_master_that_cannot_be_read_fails_the_run_unless_it_was_to_refuse() {
    assert!(!Rig::new("").end(Survivor::Absent(ReadError::OnlyReplicas("a".to_owned()))).passed);
    for (expect, passed) in [("", false), ("[expect]\nrefused = ['a']", true)] {
        let mut rig = Rig::new(expect);
        rig.act(Action::Kill(A));
        rig.act(Action::Corrupt { node: A, file: StoredFile::Rdb, how: Damage::Garbage });
        rig.ledger.exited(A, rig.now, Exit::Refused("bad checksum".to_owned()));
        let outcome = rig.end(Survivor::Refused(A));
        assert_eq!(outcome.passed, passed);
        assert_eq!(outcome.sentences(), ["Nothing was checked: a refused to boot."]);
    }
}

#[test]
fn writes_after_the_last_snapshot_are_not_saved() {
    let mut rig = Rig::new("");
    rig.set(A, 2);
    rig.save(A);
    rig.set(A, 1);
    rig.act(Action::Kill(A));
    rig.boot(A, LoadSource::Rdb, 2);
    let sentence = "1 of 3 acknowledged writes lost (at 0.03 s): \
                    a restarted without an AOF, and no snapshot held it.";
    assert_eq!(rig.finish(A).sentences(), [sentence]);
    assert_eq!(rig.summary(A), "not-saved 1");
}

#[test]
fn one_power_cut_tells_the_page_cache_from_the_buffer() {
    let mut rig = Rig::new("appendonly = true");
    rig.set(A, 1);
    rig.fsync(A);
    rig.set(A, 2);
    rig.write_aof(A, "incr");
    rig.set(A, 3);
    rig.power_off(A);
    rig.boot(A, AOF, 1);
    assert_eq!(rig.summary(A), "not-written 3, not-fsynced 2");
    let sentences = [
        "5 of 6 acknowledged writes lost (0.02 s to 0.06 s).",
        "2 of them (0.02 s to 0.03 s): a lost power with them in the page cache.",
        "3 of them (0.04 s to 0.06 s): a died with them in its AOF buffer.",
    ];
    assert_eq!(rig.finish(A).sentences(), sentences);
}

#[test]
fn the_page_cache_outlives_a_kill_but_not_the_power_cut_after_it() {
    let mut rig = Rig::new("appendonly = true");
    rig.set(A, 2);
    rig.write_aof(A, "incr");
    rig.act(Action::Kill(A));
    rig.boot(A, AOF, 2);
    assert_eq!(rig.summary(A), "");
    rig.power_off(A);
    rig.boot(A, AOF, 0);
    assert_eq!(rig.summary(A), "not-fsynced 2");
}

#[test]
fn a_replica_that_follows_an_emptied_master_is_rolled_back() {
    let mut rig = Rig::new("");
    rig.set(A, 2);
    rig.catch_up(B, A);
    rig.act(Action::Kill(A));
    rig.boot(A, NOTHING, 0);
    rig.resync(B, A);
    assert_eq!(rig.summary(A), "not-saved 2");
    rig.promote(B);
    assert_eq!(rig.summary(B), "rolled-back 2");
}

#[test]
fn harm_is_blamed_only_for_what_was_stored() {
    let mut rig = Rig::new("");
    rig.set(A, 2);
    rig.save(A);
    rig.set(A, 1);
    rig.act(Action::Kill(A));
    rig.act(Action::WipeDisk(A));
    rig.boot(A, NOTHING, 0);
    assert_eq!(rig.summary(A), "not-saved 1, damaged 2");
    assert_eq!(rig.finish(A).losses[0].why, "a had stored them, but its disk was wiped");
}

fn booted_with_a_flipped_value(config: &str) -> Rig {
    let mut rig = Rig::new(config);
    rig.set(A, 3);
    rig.fsync(A);
    rig.act(Action::Kill(A));
    rig.act(Action::Corrupt { node: A, file: StoredFile::Aof, how: Damage::FlipValue });
    rig.nodes[A.0].units[1][0].1 = Some((b"flipped".to_vec(), None));
    rig.boot(A, AOF, 3);
    rig
}

#[test]
fn a_flipped_value_is_damage_on_every_node_that_copies_it() {
    let mut rig = booted_with_a_flipped_value("appendonly = true");
    rig.resync(B, A);
    rig.promote(B);
    assert_eq!([rig.summary(A), rig.summary(B)], ["damaged 1", "damaged 1"]);
}

#[test]
fn a_flipped_value_must_not_get_past_checksums() {
    let rig = booted_with_a_flipped_value("appendonly = true\naof-checksums = true");
    assert_eq!(rig.summary(A), "damaged 1, recovery");
}

#[test]
fn an_rdb_that_appendonly_passes_over_is_not_loaded() {
    let mut rig = Rig::new("");
    rig.set(A, 2);
    rig.save(A);
    rig.set(A, 1);
    rig.ledger.exited(A, rig.now, Exit::Clean);
    rig.scenario.nodes[A.0].config.appendonly = true;
    rig.boot(A, LoadSource::Nothing { passed_over_rdb: true }, 0);
    assert_eq!(rig.summary(A), "not-saved 1, not-loaded 2");
}

#[test]
fn writes_made_while_the_aof_was_off_are_not_saved() {
    let mut rig = Rig::new("appendonly = true\nappendfsync = 'always'");
    rig.set(A, 1);
    rig.fsync(A);
    rig.emit(A, Event::AofStopped);
    rig.set(A, 2);
    rig.write_aof(A, "temp");
    rig.act(Action::Kill(A));
    rig.boot(A, AOF, 1);
    assert_eq!(rig.summary(A), "not-saved 2");
}

#[test]
fn a_key_that_vanishes_is_unexplained_whatever_the_events_say() {
    let mut rig = Rig::new("");
    rig.set(A, 3);
    rig.tamper(A, "k2", None);
    assert_eq!(rig.summary(A), "unexplained 1, unexplained");
    assert!(!rig.finish(A).passed);
}

#[test]
fn the_timeline_gives_each_command_its_own_reply() {
    let mut rig = Rig::new("");
    rig.command(A, "GET k", Frame::Null, &[]);
    rig.command(A, "GET k", Frame::Bulk(vec![b'x'; 100]), &[]);
    rig.act(Action::Kill(B));
    rig.boot(B, NOTHING, 0);
    let lines: Vec<_> = rig.finish(A).timeline.into_iter().map(|line| line.text).collect();
    let long = format!("a is sent GET k, and answers with \"{}...", "x".repeat(59));
    let first = "a is sent GET k, and answers with (nil)";
    assert_eq!(lines, [first, &long, "b is killed", "b comes up empty"]);
}

#[test]
fn an_eviction_explains_a_loss_only_where_it_has_arrived() {
    let mut rig = Rig::new("");
    rig.set(A, 3);
    rig.catch_up(C, A);
    rig.apply(A, Origin::Eviction, vec![(key("k1"), None)]);
    rig.catch_up(B, A);
    [B, C].into_iter().for_each(|replica| rig.promote(replica));
    assert_eq!([rig.summary(A), rig.summary(B), rig.summary(C)], ["evicted 1", "evicted 1", ""]);
    let why =
        "a lost it to an eviction under maxmemory; b held it until the eviction; c still holds it";
    assert_eq!(rig.finish(A).losses[0].why, why);

    rig.tamper(C, "k1", None);
    assert_eq!(rig.summary(C), "unexplained 1, unexplained");
    rig.write(A, Effect::Set { key: key("k1"), value: value(9) }, None);
    rig.tamper(A, "k1", None);
    assert_eq!(rig.summary(A), "evicted 1, unexplained 1, unexplained");
}
