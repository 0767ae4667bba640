//! Which writes count as lost, for each workload.

use std::time::Duration;

use lastwrite_history::{Effect, Key};
use lastwrite_node::{LoadSource, Origin};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Action, Confirm};

use super::rig::{A, B, Rig, key, ok, value};

fn set(name: &str, number: u64) -> Effect {
    Effect::Set { key: key(name), value: value(number) }
}

fn expiring(name: &str, ms: u64) -> Effect {
    Effect::SetExpiring { key: key(name), value: value(1), lifetime: Duration::from_millis(ms) }
}

fn transfer(number: u64) -> Effect {
    let (from, to, receipt) = (key("from"), key("to"), key(&format!("receipt{number}")));
    Effect::Transfer { from: from.into(), to: to.into(), amount: 7, receipt, value: value(number) }
}

/// Makes the writes, with a snapshot after the first `saved`, and restarts from that.
fn restarted(saved: usize, effects: impl IntoIterator<Item = Effect>) -> Rig {
    let mut rig = Rig::new("");
    for (index, effect) in effects.into_iter().enumerate() {
        rig.write(A, effect, None);
        if index + 1 == saved {
            rig.save(A);
        }
    }
    rig.act(Action::Kill(A));
    rig.act(Action::start(A));
    rig.boot(A, LoadSource::Rdb, saved);
    rig
}

#[test]
fn errors_and_silence_are_neither_acknowledged_nor_lost() {
    let mut rig = Rig::new("");
    rig.send(A, set("refused", 1), None);
    rig.answer(Frame::Error("READONLY".to_owned()));
    rig.send(A, set("unheard", 2), None);
    rig.command(A, "SET other 1", ok(), &[]);
    let writes = rig.finish(A).writes;
    assert_eq!([writes.acknowledged, writes.rejected, writes.unknown], [0, 1, 1]);
    assert_eq!(writes.lost, None);
}

#[test]
fn only_a_confirmation_that_reached_its_count_makes_a_confirmed_loss() {
    let mut rig = Rig::new("");
    for count in [1, 0] {
        let (effect, wait) = (rig.new_key(), Confirm::Wait { replicas: 1, timeout_ms: 5 });
        let connection = rig.write(A, effect, Some(wait));
        rig.catch_up(B, A);
        rig.history.receive(connection, Frame::Integer(count), rig.now);
    }
    let writes = rig.finish(super::rig::C).writes;
    assert_eq!([writes.lost, writes.confirmed_lost], [Some(2), Some(1)]);
}

#[test]
fn a_counter_that_went_back_and_on_again_loses_the_counts_between() {
    let mut rig = restarted(2, vec![Effect::Increment(key("n")); 5]);
    for _ in 0..4 {
        rig.write(A, Effect::Increment(key("n")), None);
    }
    let loss = &rig.finish(A).losses[0];
    assert_eq!([loss.count, loss.from_ms, loss.to_ms], [3, 30, 50]);
    assert_eq!(rig.summary(A), "not-saved 3");
}

#[test]
fn a_counter_may_include_an_unanswered_increment_but_no_more() {
    let mut rig = Rig::new("");
    rig.write(A, Effect::Increment(key("n")), None);
    rig.send(A, Effect::Increment(key("n")), None);
    rig.execute();
    assert_eq!(rig.summary(A), "");
    rig.tamper(A, "n", Some("3"));
    assert_eq!(rig.summary(A), "divergence");
}

#[test]
fn unanswered_increments_do_not_add_to_what_an_evicted_counter_loses() {
    let increment = || Effect::Increment(key("n"));
    for (unanswered, saved) in (0..4).flat_map(|n| (1..=5).map(move |saved| (n, saved))) {
        let mut rig = Rig::new("");
        for count in 1..=5 {
            rig.write(A, increment(), None);
            if count == saved {
                rig.save(A);
            }
        }
        rig.apply(A, Origin::Eviction, vec![(key("n"), None)]);
        for _ in 0..2 {
            rig.write(A, increment(), None);
        }
        for _ in 0..unanswered {
            rig.send(A, increment(), None);
        }
        rig.act(Action::Kill(A));
        rig.boot(A, LoadSource::Rdb, saved);
        let outcome = rig.finish(A);
        assert_eq!(
            (outcome.writes.exactly_lost(), outcome.violations.len()),
            (Some(7 - saved as u64), 0)
        );
    }
}

#[test]
fn balances_must_match_the_transfers_that_survived() {
    let mut rig = restarted(2, (1..=3).map(transfer));
    assert_eq!(rig.summary(A), "not-saved 1");
    rig.tamper(A, "from", Some("-21"));
    assert_eq!(rig.summary(A), "not-saved 1, recovery");
}

#[test]
fn a_write_that_a_surviving_one_covers_is_not_lost() {
    let delete = Effect::Delete(key("y"));
    let mut rig =
        restarted(2, [set("x", 1), set("y", 2), set("x", 3), set("x", 4), delete.clone()]);
    assert_eq!(rig.summary(A), "not-saved 3");
    rig.write(A, set("x", 5), None);
    assert_eq!(rig.summary(A), "not-saved 1");
    rig.write(A, delete, None);
    assert_eq!(rig.summary(A), "");
}

#[test]
fn one_name_in_two_databases_is_two_keys() {
    let other = Effect::Set { key: Key { db: 5, ..key("x") }, value: value(2) };
    let mut rig = restarted(1, [set("x", 1), other]);
    rig.command(A, "DEL x", Frame::Integer(1), &["x"]);
    assert_eq!(rig.summary(A), "not-saved 1");
}

#[test]
fn a_deadline_accounts_for_a_missing_key_once_it_has_come() {
    let mut rig = restarted(1, [set("x", 1), expiring("soon", 500), expiring("late", 5000)]);
    assert_eq!(rig.summary(A), "not-saved 2");
    rig.wait(600);
    assert_eq!(rig.summary(A), "not-saved 1");
    rig.act(Action::Clock { node: B, by_ms: 60_000 });
    assert_eq!(rig.summary(A), "not-saved 1");
    rig.act(Action::Clock { node: A, by_ms: 60_000 });
    rig.act(Action::Clock { node: A, by_ms: -60_000 });
    assert_eq!(rig.summary(A), "");
}

#[test]
fn a_persist_is_lost_whether_or_not_its_key_has_expired_yet() {
    let mut rig = restarted(1, [expiring("x", 500), Effect::Persist(key("x"))]);
    assert_eq!(rig.summary(A), "not-saved 1");
    rig.wait(600);
    rig.apply(A, Origin::Expiry, vec![(key("x"), None)]);
    assert_eq!(rig.summary(A), "not-saved 1");
}

#[test]
fn only_a_later_write_by_a_step_accounts_for_a_missing_key() {
    let mut rig = Rig::new("");
    rig.command(A, "FLUSHALL", ok(), &[]);
    rig.set(A, 2);
    rig.command(A, "GET k1", Frame::Null, &[]);
    rig.command(B, "DEL k1", Frame::Error("READONLY".to_owned()), &[]);
    rig.command(A, "UNLINK k2", Frame::Integer(1), &["k2"]);
    rig.tamper(A, "k1", None);
    assert_eq!(rig.summary(A), "unexplained 1, unexplained");
    rig.command(A, "FLUSHDB", ok(), &[]);
    assert_eq!(rig.summary(A), "");
}

#[test]
fn a_flush_that_the_survivor_never_saw_accounts_for_nothing() {
    let mut rig = Rig::new("");
    rig.set(A, 1);
    rig.catch_up(B, A);
    rig.set(A, 2);
    rig.command(A, "FLUSHALL", ok(), &["k1", "k2", "k3"]);
    rig.promote(B);
    assert_eq!([rig.summary(A), rig.summary(B)], ["", "not-replicated 2"]);
}

#[test]
fn a_loss_that_only_the_ledger_sees_is_counted_and_is_a_violation() {
    let mut rig = Rig::new("");
    rig.set(A, 1);
    rig.tamper(B, "k1", Some(str::from_utf8(&value(1).bytes()).unwrap()));
    rig.promote(B);
    assert_eq!(rig.summary(B), "not-replicated 1, unexplained");
    assert!(rig.finish(B).violations[0].detail.starts_with("the ledger has lost 1 write"));
}

#[test]
fn a_replica_is_never_taken_for_the_surviving_master() {
    let mut rig = Rig::new("");
    rig.set(A, 1);
    rig.catch_up(B, A);
    assert_eq!(rig.summary(B), "unexplained");
}
