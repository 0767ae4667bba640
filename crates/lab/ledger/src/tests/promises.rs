//! Each checker fires when its promise is broken, and stays quiet when it is kept or excused.

use std::time::Duration;

use lastwrite_disk::DiskFault;
use lastwrite_history::Effect;
use lastwrite_node::{AofOffset, Event, LoadSource, Origin};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Action, Confirm, Damage, StoredFile, Unsynced};
use lastwrite_verdict::{Excuse, Promise};

use super::rig::{A, AOF, B, C, NOTHING, Rig, Unit, key, ok, value};
use crate::Exit;

const ALWAYS: &str = "appendonly = true\nappendfsync = 'always'";
const WAIT: Confirm = Confirm::Wait { replicas: 1, timeout_ms: 0 };

fn stray() -> Unit {
    vec![(key("stray"), Some((b"x".to_vec(), None)))]
}

#[test]
fn a_replica_that_applies_something_else_diverges_once() {
    let mut rig = Rig::new("");
    rig.set(A, 3);
    rig.catch_up(B, A);
    assert_eq!(rig.summary(A), "");
    rig.apply(C, Origin::Master, stray());
    rig.catch_up(C, A);
    assert_eq!(rig.summary(A), "divergence");
}

#[test]
fn a_deadline_that_differs_is_divergence() {
    let mut rig = Rig::new("");
    let lifetime = Duration::from_secs(9);
    rig.write(A, Effect::SetExpiring { key: key("x"), value: value(1), lifetime }, None);
    let mut unit = rig.nodes[A.0].units[0].clone();
    unit[0].1.as_mut().unwrap().1.as_mut().unwrap().0 += 1;
    rig.apply(B, Origin::Master, unit);
    assert_eq!(rig.summary(A), "divergence");
}

#[test]
fn an_offset_that_runs_ahead_of_the_data_is_divergence() {
    let mut rig = Rig::new("");
    rig.set(A, 1);
    rig.emit(B, Event::RoleReported { position: Some(rig.position(B)) });
    assert_eq!(rig.summary(A), "");
    rig.emit(B, Event::RoleReported { position: Some(rig.position(A)) });
    assert_eq!(rig.summary(A), "divergence");
}

/// Changes the node's data without moving its offset.
fn write_aside(rig: &mut Rig, node: lastwrite_scenario::NodeId, origin: Origin) {
    rig.tamper(node, "aside", Some("x"));
    rig.emit(node, Event::Applied { origin, keys: None, expired: 0, position: None, logged: None });
}

#[test]
fn data_that_changes_under_a_frozen_offset_is_divergence_unless_debug_did_it() {
    for (origin, summary) in [(Origin::Expiry, "divergence"), (Origin::Debug, "")] {
        let mut rig = Rig::new("");
        write_aside(&mut rig, A, origin);
        for node in [B, A] {
            rig.emit(node, Event::RoleReported { position: Some(rig.position(node)) });
        }
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_writable_replica_may_differ_and_still_holds_its_masters_writes() {
    let mut rig = Rig::new("replica-read-only = false");
    write_aside(&mut rig, B, Origin::Client { peer: ([127, 0, 0, 2], 1).into(), request: 1 });
    rig.set(A, 2);
    rig.catch_up(B, A);
    rig.promote(C);
    assert_eq!(rig.summary(C), "not-replicated 2");
    assert_eq!(rig.finish(C).losses[0].copies[B.0].fate, "b still holds them");
}

#[test]
fn a_master_that_reuses_offsets_under_its_old_id_diverges() {
    let mut rig = Rig::new("");
    let id = rig.nodes[A.0].id;
    rig.save(A);
    rig.set(A, 1);
    rig.act(Action::Kill(A));
    rig.boot(A, LoadSource::Rdb, 0);
    rig.nodes[A.0].id = id;
    rig.set(A, 1);
    assert_eq!(rig.summary(A), "not-saved 1, divergence");
}

#[test]
fn a_snapshot_that_misses_a_key_is_divergence() {
    let mut rig = Rig::new("");
    rig.set(A, 2);
    rig.resync(B, A);
    rig.nodes[B.0].units.remove(0);
    rig.load(B, LoadSource::Master);
    assert_eq!(rig.summary(A), "divergence");
}

#[test]
fn a_boot_must_reach_the_last_completed_save() {
    let mut rig = Rig::new("");
    for _ in 0..2 {
        rig.set(A, 1);
        rig.save(A);
    }
    rig.power_off(A);
    rig.boot(A, LoadSource::Rdb, 1);
    assert_eq!(rig.summary(A), "unexplained 1, recovery, unexplained");
}

#[test]
fn a_gap_is_allowed_only_after_a_tear_across_two_increments() {
    let cases = [
        (Unsynced::Torn, "incr2", "not-fsynced 1"),
        (Unsynced::Torn, "incr", "not-fsynced 1, recovery"),
        (Unsynced::Dropped, "incr2", "not-fsynced 1, recovery"),
    ];
    for (unsynced, second_file, summary) in cases {
        let mut rig = Rig::new("appendonly = true");
        for file in ["incr", second_file] {
            rig.set(A, 1);
            rig.write_aof(A, file);
        }
        rig.act(Action::PowerOff { node: A, unsynced });
        rig.nodes[A.0].units.remove(0);
        rig.boot(A, AOF, 1);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn only_a_tear_in_an_unsynced_tail_may_stop_a_boot() {
    let cases = [
        (Unsynced::Torn, 1, ""),
        (Unsynced::Torn, 0, "recovery"),
        (Unsynced::Dropped, 1, "recovery"),
    ];
    for (unsynced, tail, summary) in cases {
        let mut rig = Rig::new("appendonly = true");
        rig.set(A, tail);
        rig.catch_up(B, A);
        rig.write_aof(B, "incr");
        rig.act(Action::PowerOff { node: B, unsynced });
        rig.ledger.exited(B, rig.now, Exit::Refused("zeros".to_owned()));
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_node_with_checksums_must_cut_a_torn_tail_unless_it_is_told_not_to() {
    for (cuts, summary) in [(true, "recovery"), (false, "")] {
        let config =
            format!("appendonly = true\naof-checksums = true\naof-load-truncated = {cuts}");
        let mut rig = Rig::new(&config);
        rig.set(A, 1);
        rig.catch_up(B, A);
        rig.write_aof(B, "incr");
        rig.act(Action::PowerOff { node: B, unsynced: Unsynced::Torn });
        rig.ledger.exited(B, rig.now, Exit::Refused("zeros".to_owned()));
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn our_server_must_keep_a_copy_of_an_rdb_that_it_passes_over() {
    for (server, summary) in [("lastwrite", "recovery"), ("redis-7.2", "")] {
        let mut rig = Rig::of(&format!("server = '{server}'"), "appendonly = true");
        rig.act(Action::Kill(B));
        rig.boot(B, LoadSource::Nothing { passed_over_rdb: true }, 0);
        rig.act(Action::Kill(B));
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn our_server_must_keep_the_increments_that_no_manifest_lists() {
    for (overwrites, summary) in [(true, "recovery"), (false, "")] {
        let mut rig = Rig::of("server = 'lastwrite'", "appendonly = true");
        rig.set(A, 1);
        rig.catch_up(B, A);
        rig.write_aof(B, "incr");
        rig.act(Action::Kill(B));
        rig.act(Action::Corrupt { node: B, file: StoredFile::Manifest, how: Damage::Remove });
        rig.nodes[B.0].units.clear();
        rig.ledger.booted(B, rig.now, &rig.scenario.node(B).config);
        rig.load(B, NOTHING);
        rig.nodes[B.0].disk.files.borrow_mut().retain(|_| !overwrites);
        rig.emit(B, Event::AofEstablished);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_write_acknowledged_under_always_must_survive_a_restart() {
    let relaxed = format!("{ALWAYS}\nno-appendfsync-on-rewrite = true");
    // One for the early reply, and one for the loss.
    let broken = "not-fsynced 1, durability, durability";
    let cases = [
        (ALWAYS, None, broken),
        (&relaxed, None, "not-fsynced 1"),
        (ALWAYS, Some("CONFIG SET appendfsync no"), "not-fsynced 1"),
        ("appendonly = true", Some("config set appendfsync always"), broken),
    ];
    for (config, change, summary) in cases {
        let mut rig = Rig::new(config);
        change.into_iter().for_each(|change| rig.command(A, change, ok(), &[]));
        rig.set(A, 1);
        rig.write_aof(A, "incr");
        // The disk knows better.
        rig.emit(A, Event::AofSynced { end: AofOffset(1) });
        rig.power_off(A);
        rig.wait(1);
        rig.boot(A, AOF, 0);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn under_always_the_fsync_must_come_before_the_reply() {
    for (is_in_time, summary) in [(true, ""), (false, "durability")] {
        let mut rig = Rig::new(ALWAYS);
        let effect = rig.new_key();
        rig.send(A, effect, None);
        let reply = rig.execute();
        if is_in_time {
            rig.fsync(A);
        }
        rig.answer(reply);
        rig.wait(1);
        rig.fsync(A);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn an_fsync_is_not_enough_while_an_inherited_manifest_is_not_durable() {
    for (is_still_unsynced, summary) in [(false, ""), (true, "durability")] {
        let mut rig = Rig::new(ALWAYS);
        rig.nodes[A.0].disk.has_unsynced_manifest.set(true);
        rig.act(Action::Kill(A));
        rig.boot(A, AOF, 0);
        rig.nodes[A.0].disk.has_unsynced_manifest.set(is_still_unsynced);
        let effect = rig.new_key();
        rig.send(A, effect, None);
        let reply = rig.execute();
        rig.fsync(A);
        rig.answer(reply);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn waitaof_must_not_count_an_unsynced_file() {
    for (synced, summary) in [
        (&[A, B][..], ""),
        (&[A], "confirmation"),
        (&[B], "not-fsynced 1, durability, confirmation"),
    ] {
        let mut rig = Rig::new("appendonly = true");
        let (effect, confirm) =
            (rig.new_key(), Confirm::WaitAof { local: 1, replicas: 1, timeout_ms: 0 });
        let connection = rig.write(A, effect, Some(confirm));
        rig.catch_up(B, A);
        [A, B].into_iter().for_each(|node| rig.write_aof(node, "incr"));
        synced.iter().for_each(|node| rig.fsync(*node));
        rig.history.receive(connection, Frame::Array(vec![Frame::Integer(1); 2]), rig.now);
        rig.power_off(A);
        rig.boot(A, AOF, synced.contains(&A).into());
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn wait_must_not_count_a_replica_that_gets_the_write_later() {
    for (count, summary) in [(1, ""), (2, "confirmation")] {
        let mut rig = Rig::new("");
        let effect = rig.new_key();
        let connection = rig.write(A, effect, Some(WAIT));
        rig.catch_up(B, A);
        rig.history.receive(connection, Frame::Integer(count), rig.now);
        rig.wait(1);
        rig.catch_up(C, A);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn everysec_must_fsync_an_idle_tail_unless_it_is_hindered() {
    let span = Some(Duration::from_secs(9));
    let cases = [
        (None, 1000, ""),
        (None, 3000, "durability"),
        (Some(Action::Pause(B)), 3000, "durability"),
        (Some(Action::Pause(A)), 3000, ""),
        (Some(Action::Clock { node: A, by_ms: -5000 }), 3000, ""),
        (Some(Action::DiskFault { node: A, fault: DiskFault::StallFsync, span }), 3000, ""),
    ];
    for (fault, ms, summary) in cases {
        let mut rig = Rig::new("appendonly = true");
        rig.set(A, 1);
        rig.write_aof(A, "incr");
        fault.into_iter().for_each(|fault| rig.act(fault));
        rig.wait(ms);
        assert_eq!(rig.summary(A), summary);
        rig.fsync(A);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_read_must_not_show_a_key_past_its_deadline_by_that_nodes_clock() {
    for (ms, skew_ms, summary) in
        [(400, 0, ""), (600, 0, "expiry"), (600, -200, ""), (400, 200, "expiry")]
    {
        let mut rig = Rig::new("");
        rig.act(Action::Clock { node: B, by_ms: skew_ms });
        let lifetime = Duration::from_millis(500);
        rig.write(A, Effect::SetExpiring { key: key("x"), value: value(1), lifetime }, None);
        rig.wait(ms);
        rig.send(B, Effect::Read(key("x")), None);
        rig.answer(Frame::Integer(1));
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn only_a_writable_replica_may_expire_a_key_itself() {
    for (config, node, summary) in
        [("", B, "expiry"), ("", A, ""), ("replica-read-only = false", B, "")]
    {
        let mut rig = Rig::new(config);
        let origin = Origin::Expiry;
        rig.emit(
            node,
            Event::Applied { origin, keys: None, expired: 1, position: None, logged: None },
        );
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_replica_must_catch_up_when_it_has_had_the_time() {
    let stall = || Action::DiskFault { node: B, fault: DiskFault::StallFsync, span: None };
    let cases = [
        (None, 30_000, "progress", None),
        (None, 3000, "", Some(Excuse::TooLittleTime)),
        (Some(stall()), 30_000, "", Some(Excuse::Fault)),
    ];
    for (fault, ms, summary, excuse) in cases {
        let mut rig = Rig::new("");
        rig.set(A, 1);
        fault.into_iter().for_each(|fault| rig.act(fault));
        rig.wait(ms);
        rig.laggards.push(B);
        assert_eq!(rig.summary(A), summary);
        let outcome = rig.finish(A);
        let excused = &outcome.checks[&Promise::CatchUp].excused;
        assert_eq!(*excused, excuse.map(|excuse| (excuse, 1)).into_iter().collect());
        assert!(outcome.violations.iter().all(|it| (it.node, it.at) == (B, rig.now)));
    }
}

#[test]
fn a_waiter_must_return_once_its_condition_is_met() {
    let cases = [(true, None, "progress"), (false, None, ""), (true, Some(Action::Isolate(B)), "")];
    for (replicated, fault, summary) in cases {
        let mut rig = Rig::new("");
        let effect = rig.new_key();
        let connection = rig.write(A, effect, Some(WAIT));
        if replicated {
            rig.catch_up(B, A);
        }
        fault.into_iter().for_each(|fault| rig.act(fault));
        rig.wait(5000);
        rig.history.close(connection, rig.now);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_waiter_must_not_time_out_long_after_its_condition_is_met() {
    for (replicated, summary) in [(true, "progress"), (false, "")] {
        let mut rig = Rig::new("");
        let effect = rig.new_key();
        let confirm = Confirm::Wait { replicas: 1, timeout_ms: 5000 };
        let connection = rig.write(A, effect, Some(confirm));
        if replicated {
            rig.catch_up(B, A);
        }
        rig.wait(5000);
        rig.history.receive(connection, Frame::Integer(0), rig.now);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_panic_is_a_violation_and_an_orderly_exit_is_not() {
    for (exit, summary) in
        [(Exit::Panicked("oops".into()), "panic"), (Exit::Failed("no space".into()), "")]
    {
        let mut rig = Rig::new("");
        rig.ledger.exited(B, rig.now, exit);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn an_fsync_during_the_first_rewrite_counts_once_that_has_finished_if_the_disk_agrees() {
    let cases = [(true, 1, ""), (false, 1, "confirmation"), (true, 0, "confirmation")];
    for (finished, durable, summary) in cases {
        let mut rig = Rig::new("appendonly = true");
        rig.emit(B, Event::AofStopped);
        let (effect, confirm) =
            (rig.new_key(), Confirm::WaitAof { local: 0, replicas: 1, timeout_ms: 0 });
        let connection = rig.write(A, effect, Some(confirm));
        rig.catch_up(B, A);
        rig.write_aof(B, "temp");
        rig.nodes[B.0].disk.durable.set(durable);
        rig.emit(B, Event::AofSynced { end: AofOffset(1) });
        if finished {
            rig.emit(B, Event::AofEstablished);
        }
        rig.history.receive(
            connection,
            Frame::Array(vec![Frame::Integer(0), Frame::Integer(1)]),
            rig.now,
        );
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_master_whose_save_may_have_failed_can_keep_its_replicas_out() {
    for (saved_since, summary) in [(false, ""), (true, "progress")] {
        let mut rig = Rig::new("");
        let span = Some(Duration::from_secs(1));
        rig.act(Action::DiskFault { node: A, fault: DiskFault::Full, span });
        rig.wait(2000);
        if saved_since {
            rig.save(A);
        }
        rig.wait(30_000);
        rig.laggards.push(B);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_waiter_is_not_owed_an_answer_by_a_process_that_has_ended() {
    let mut rig = Rig::new("");
    let effect = rig.new_key();
    let connection = rig.send(A, effect, Some(WAIT));
    let reply = rig.execute();
    rig.catch_up(B, A);
    rig.power_off(A);
    rig.wait(2);
    rig.answer(reply);
    rig.wait(5000);
    rig.history.close(connection, rig.now);
    rig.promote(B);
    assert_eq!(rig.summary(B), "");
}

#[test]
fn booting_from_an_unfinished_save_does_not_make_it_durable() {
    let mut rig = Rig::new("");
    rig.set(A, 1);
    rig.save(A);
    rig.set(A, 1);
    rig.act(Action::Kill(A));
    rig.boot(A, LoadSource::Rdb, 2);
    rig.power_off(A);
    rig.boot(A, LoadSource::Rdb, 1);
    assert_eq!(rig.summary(A), "not-saved 1");
}

#[test]
fn with_the_aof_off_a_damaged_manifest_may_stop_a_boot_but_not_a_damaged_increment() {
    for (file, summary) in [(StoredFile::Manifest, ""), (StoredFile::Aof, "recovery")] {
        let mut rig = Rig::new("");
        rig.act(Action::Kill(B));
        rig.act(Action::Corrupt { node: B, file, how: Damage::ZeroTail });
        rig.ledger.exited(B, rig.now, Exit::Refused("zeros".to_owned()));
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_waiter_must_not_give_up_before_its_timeout() {
    for (ms, summary) in [(100, "confirmation"), (500, "")] {
        let mut rig = Rig::new("");
        let effect = rig.new_key();
        let connection = rig.write(A, effect, Some(Confirm::Wait { replicas: 1, timeout_ms: 500 }));
        rig.wait(ms);
        rig.history.receive(connection, Frame::Integer(0), rig.now);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_master_must_not_grow_far_past_its_maxmemory() {
    for (writes, summary) in [(3, ""), (1000, "confirmation")] {
        let mut rig = Rig::new("maxmemory = '20kb'");
        rig.set(A, writes);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_short_time_far_past_maxmemory_counts_too() {
    let mut rig = Rig::new("maxmemory = '20kb'");
    rig.apply(A, Origin::Debug, vec![(key("big"), Some((vec![b'x'; 40_000], None)))]);
    rig.set(A, 1);
    rig.apply(A, Origin::Debug, vec![(key("big"), None)]);
    assert_eq!(rig.summary(A), "confirmation");
}

#[test]
fn a_master_must_not_go_on_while_its_aof_is_stuck() {
    for (is_written, summary) in [(true, ""), (false, "durability")] {
        let mut rig = Rig::new("appendonly = true");
        rig.set(A, 1);
        rig.fsync(A);
        rig.set(A, 1);
        if is_written {
            rig.fsync(A);
        }
        rig.wait(1000);
        rig.set(A, 1);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn a_master_must_not_keep_a_key_long_past_its_deadline() {
    for (deadline_ms, summary) in [(4900, ""), (1000, "expiry")] {
        let mut rig = Rig::new("");
        let deadline = lastwrite_base::UnixMillis(lastwrite_scenario::EPOCH.0 + deadline_ms);
        rig.apply(A, Origin::Debug, vec![(key("k"), Some((b"v".to_vec(), Some(deadline))))]);
        rig.wait(5000);
        rig.emit(A, Event::RoleReported { position: Some(rig.position(A)) });
        assert_eq!(rig.summary(A), summary);
    }
}
