//! What an operator does to keep a failover from losing writes must have its effect.

use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_history::{Effect, Operation, Status};
use lastwrite_scenario::{Action, Direction, NodeId, ViolationKind};
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Check, Excuse, ServerFault};

use super::{CheckedRun, commands, has_word, until_violated};
use crate::ledger::{FaultKind, LoadKind};

/// A lag counts in whole seconds, and Redis looks at it once a second.
const LAG_ROUNDING: Duration = Duration::from_secs(2);
/// The round trips and fsyncs of a handshake, generously counted.
const STEPS_IN_A_HANDSHAKE: u32 = 16;

/// A master takes no write long after fewer than `min-replicas-to-write` replicas could answer it.
pub(super) fn enough_replicas(run: &CheckedRun) -> Vec<Check> {
    let is_guarded = run.scenario.may_have(|config| config.min_replicas_to_write > 0);
    // A script's reads are let through, and can delete keys that are due or cache a count.
    let is_plain = |write: &&Operation| match write.effect.recorded() {
        Some(recorded) => !["EVAL", "MULTI"].contains(&recorded.command.as_str()),
        None => !matches!(write.effect, Effect::Call(_)),
    };
    let writes = run.acknowledged_writes().filter(|_| is_guarded).filter(is_plain);
    until_violated(writes.filter_map(|write| enough_for(run, write)))
}

fn enough_for(run: &CheckedRun, write: &Operation) -> Option<Check> {
    let (master, sent, at) = (run.history.node_of(write), write.sent.at, write.answered()?.at);
    let config = run.ledger.nodes[master.0].config();
    let (wanted, lag) = (config.min_replicas_to_write, config.min_replicas_max_lag);
    let is_in_force = run.settings.always(master, sent..=at, |it| {
        (it.min_replicas_to_write, it.min_replicas_max_lag) == (wanted, lag)
    });
    // The setting does not hold back a writable replica.
    let applies =
        is_in_force && !lag.is_zero() && !run.ledger.nodes[master.0].follows_in(sent..=at);
    run.ledger.surely_applied(run.history, write).filter(|_| applies)?;
    let since = sent.saturating_sub(lag + LAG_ROUNDING + run.slowest_step() * STEPS_IN_A_HANDSHAKE);
    // A replica's acknowledgements may still get through a link that is cut the other way.
    let has_one_way_cut =
        run.actions().any(|it| matches!(it, Action::Cut { direction: Direction::OneWay, .. }));
    let may_count = |replica: &NodeId| {
        let record = &run.ledger.nodes[replica.0];
        let is_silent = run.ledger.faults.lasts(*replica, since..=at, |kind| {
            kind == FaultKind::Pause || (kind == FaultKind::Link(master.into()) && !has_one_way_cut)
        });
        // A replica counts from the end of its snapshot on, though its link is not up yet.
        let follows = record.roles.iter().any(|(from, it)| *from <= at && *it == Some(master));
        let was_up =
            record.incarnations.iter().any(|it| it.end.is_none_or(|(end, _)| since <= end));
        !is_silent && follows && was_up
    };
    let others = || run.scenario.data_nodes().filter(|it| *it != master);
    // As in Redis, a link that has died unnoticed counts beside the one that replaced it.
    let links = others().flat_map(|replica| &run.ledger.nodes[replica.0].links);
    let ghosts =
        links.filter(|it| it.master == Some(master) && (since..=at).contains(&it.span.end));
    // A replica also counts anew once its snapshot is sent, even if that never arrives.
    let lately = since.saturating_sub(config.repl_timeout)..=at;
    let grants =
        run.ledger.resyncs.iter().filter(|it| it.master == master && lately.contains(&it.at));
    let replicas = others().filter(may_count).count() + ghosts.count() + grants.count();
    // A master that was held up reads old acknowledgements as new, and its clock decides their age.
    let is_misled = run.ledger.faults.touched(master, Duration::ZERO..=at, |kind| {
        !matches!(kind, FaultKind::Link(_) | FaultKind::Vanished | FaultKind::Child)
    });
    Some(match (replicas >= wanted, is_misled) {
        (true, _) => Check::Held,
        (false, true) => Check::Excused(Excuse::Fault),
        (false, false) => {
            let (name, key) = (run.name(master), write.effect.key()?);
            let (when, replicas) = (seconds(at), count(replicas as u64, "replica"));
            let detail = format!(
                "at {when}, {name} took {key} against min-replicas-to-write, with {replicas} in touch"
            );
            Check::violated(ViolationKind::Confirmation, master, at, detail)
        }
    })
}

/// Such a write would excuse every later difference from the master, so it must be reported itself.
pub(super) fn read_only(run: &CheckedRun) -> Vec<Check> {
    let has_replica = run.ledger.nodes.iter().any(|node| !node.is_opaque && !node.links.is_empty());
    let writes = run.ledger.replica_writes.iter().map(|&(node, at)| {
        let is_own_fault = |it: &ServerFault| {
            it.node == run.name(node) && it.fault == Quirk::ReplicaStoresPfcount.name()
        };
        if !run.settings.always(node, at..=at, |config| config.replica_read_only)
            || run.ledger.server_faults.iter().any(is_own_fault)
        {
            return Check::Excused(Excuse::LocalWrite);
        }
        let (when, name) = (seconds(at), run.name(node));
        let detail =
            format!("at {when}, a client changed the data of the read-only replica {name}");
        Check::violated(ViolationKind::Divergence, node, at, detail)
    });
    until_violated(has_replica.then_some(Check::Held).into_iter().chain(writes))
}

/// Under `replica-refuse-rollback`, a full resync that nobody has ordered takes no write away.
pub(super) fn rollbacks(run: &CheckedRun) -> Vec<Check> {
    let of_node = |node: NodeId| {
        let record = &run.ledger.nodes[node.0];
        record.incarnations.array_windows().filter_map(move |[before, after]| {
            let (LoadKind::Resync(_), LoadKind::Resync(_)) = (before.load, after.load) else {
                return None;
            };
            let span = before.began..=after.began;
            let is_order = |action: &Action| match action {
                Action::Follow { replica, .. } => *replica == node,
                Action::Send { node: to, .. } => *to == node,
                _ => false,
            };
            let mut actions = run.history.actions().filter(|(step, _)| step.at <= after.began);
            if !run.settings.always(node, span, |config| config.replica_refuse_rollback) {
                return None;
            }
            let (old, new) = (record.state_at(before.last()), record.state_at(after.first()));
            // A replica that is loading takes the order afterwards, in the same instant.
            let may_follow = |finished: Option<_>| finished.is_none_or(|it| before.began <= it);
            let is_ordered = run.ledger.failovers.last_order > Duration::ZERO
                || actions.any(|(step, it)| is_order(it) && may_follow(step.finished));
            Some(match old.taint.or(new.taint) {
                _ if run.ledger.covers(new, old) => Check::Held,
                Some(taint) => Check::Excused(taint.excuse()),
                None if is_ordered => Check::Excused(Excuse::PromiseVoided),
                None => {
                    let (when, name) = (seconds(after.began), run.name(node));
                    let detail =
                        format!("at {when}, {name} rolled back, against replica-refuse-rollback");
                    Check::violated(ViolationKind::Durability, node, after.began, detail)
                }
            })
        })
    };
    run.scenario.data_nodes().flat_map(of_node).collect()
}

/// Unless it is forced, `FAILOVER` waits until its target has every write, and then promotes it.
pub(super) fn hand_overs(run: &CheckedRun) -> Vec<Check> {
    let is_asked = |(operation, words): &(&Operation, &[Vec<u8>])| {
        has_word(&words[..1], "failover")
            && !has_word(words, "force")
            && !has_word(words, "abort")
            && operation.status() == Status::Acknowledged
    };
    let is_own = !run.scenario.has_binaries() && run.scenario.sentinel.is_none();
    let asked = commands(run.history).filter(is_asked).filter(|_| is_own);
    asked.filter_map(|(operation, _)| hand_over(run, operation)).collect()
}

fn hand_over(run: &CheckedRun, asked: &Operation) -> Option<Check> {
    let (old, sent) = (run.history.node_of(asked), asked.sent.at);
    let record = &run.ledger.nodes[old.0];
    let &(at, new) = record.roles.iter().find(|(at, _)| sent <= *at)?;
    let (new, due) = (new?, at + run.slowest_step() * STEPS_IN_A_HANDSHAKE);
    let gives_order = |action: &Action| match action {
        Action::Follow { .. } | Action::Promote(_) => true,
        Action::Send { command, .. } => {
            ["failover", "replicaof"].iter().any(|it| has_word(command, it))
        }
        _ => false,
    };
    let has_order_by = |until| {
        let during = run.history.actions().filter(|(step, _)| {
            step.at <= until && step.finished.is_none_or(|finished| sent <= finished)
        });
        during.filter(|(_, action)| gives_order(action)).count() > 1
    };
    let successor = &run.ledger.nodes[new.0];
    if has_order_by(at) || !record.keeps_its_data(sent..at) || !successor.keeps_its_data(sent..at) {
        return None;
    }
    // A replica that lacks writes may refuse, and then the old master takes its role back.
    let given_up = record.roles.iter().map(|(since, _)| *since).find(|since| at < *since);
    let mut promotions =
        successor.roles.iter().filter(|(_, master)| master.is_none()).map(|it| it.0);
    let took_over = promotions.find(|since| at <= *since && given_up.is_none_or(|it| *since <= it));
    // What was on its way when the old master stepped down may have arrived since.
    let later = took_over
        .filter(|it| successor.keeps_its_data(at..*it))
        .and_then(|it| successor.state_by(it));
    let (ours, theirs) = (record.state_by(at)?, successor.state_by(at)?);
    let (when, names) = (seconds(at), [old, new].map(|node| run.name(node)));
    let is_behind = !later.into_iter().chain([theirs]).any(|it| run.ledger.covers(it, ours));
    if let Some(taint) = ours.taint.or(theirs.taint) {
        return Some(Check::Excused(taint.excuse()));
    } else if is_behind && took_over.is_some_and(|it| !has_order_by(it)) {
        let detail =
            format!("at {when}, {} handed over to {}, which lacked writes", names[0], names[1]);
        return Some(Check::violated(ViolationKind::Durability, old, at, detail));
    } else if is_behind || took_over.is_some_and(|it| it <= due) {
        return Some(Check::Held);
    }
    let has_other_step = run.history.steps().iter().filter(|step| step.at <= due).count() > 1;
    Some(match (has_other_step, run.end < due) {
        (true, _) => Check::Excused(Excuse::Fault),
        (_, true) => Check::Excused(Excuse::TooLittleTime),
        _ => {
            let detail = format!(
                "at {when}, {} handed over to {}, which never took over",
                names[0], names[1]
            );
            Check::violated(ViolationKind::Progress, new, due, detail)
        }
    })
}
