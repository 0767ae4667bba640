//! A master keeps up with evicting, expiring and writing its AOF, or else takes no write.

use std::time::Duration;

use lastwrite_disk::DiskFault;
use lastwrite_history::{Effect, Operation};
use lastwrite_scenario::{Action, Impairment, NodeId, ViolationKind};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Check, Excuse};

use super::durability::was_blocked;
use super::{CheckedRun, commands, has_word, until_violated};
use crate::ledger::FaultKind;

/// A write to the AOF waits this long for an fsync under `everysec`, by a clock of whole seconds.
const LONGEST_POSTPONEMENT: Duration = Duration::from_secs(3);
/// A cycle of active expiry looks at so many keys of each database, or more.
const KEYS_PER_CYCLE: usize = 20;
const SPARE_CYCLES: u32 = 4;
const SPARE_STEPS: u32 = 8;

pub(super) fn memory_limit(run: &CheckedRun) -> Vec<Check> {
    if !run.scenario.may_have(|config| config.maxmemory > 0) {
        return Vec::new();
    }
    check_sets(run, |write, node, sent, at| {
        let record = &run.ledger.nodes[node.0];
        let limit = record.config().maxmemory;
        if limit == 0 || !run.settings.always(node, sent..=at, |it| it.maxmemory == limit) {
            return None;
        }
        let Some(_) = record.upkeep.overfull.since(sent, at) else { return Some(Check::Held) };
        let (when, name, key) = (seconds(at), run.name(node), write.effect.key()?);
        let detail =
            format!("at {when}, {name} took {key} far over maxmemory, and evicted nothing");
        Some(Check::violated(ViolationKind::Confirmation, node, at, detail))
    })
}

/// A master whose disk is full refuses writes, since even a kill would lose them.
pub(super) fn aof_writes(run: &CheckedRun) -> Vec<Check> {
    let slows_fsync = |action: &Action| {
        matches!(
            action,
            Action::Impair(_, Impairment::SlowDisk(_))
                | Action::DiskFault { fault: DiskFault::StallFsync, .. }
        )
    };
    let postponed = LONGEST_POSTPONEMENT * u32::from(run.actions().any(slows_fsync));
    check_sets(run, |write, node, sent, at| {
        let record = &run.ledger.nodes[node.0];
        let limit = postponed + record.longest_tick() * 2 + run.slowest_step() * SPARE_STEPS;
        let Some(since) = record.upkeep.unwritten.since(sent.saturating_sub(limit), at) else {
            return record.config().appendonly.then_some(Check::Held);
        };
        let stops_time = |kind| matches!(kind, FaultKind::Pause | FaultKind::ClockBack);
        let excuse = Excuse::first_of([
            (run.ledger.faults.touched(node, since..=at, stops_time), Excuse::Fault),
            (was_blocked(run, node, since, at), Excuse::UserCommand),
        ]);
        let (when, name, key) = (seconds(at), run.name(node), write.effect.key()?);
        Some(excuse.map(Check::Excused).unwrap_or_else(|| {
            let since = seconds(since);
            let detail = format!("at {when}, {name} took {key}, with its AOF stuck since {since}");
            Check::violated(ViolationKind::Durability, node, at, detail)
        }))
    })
}

/// Checks each `SET` that a master of ours acknowledged, given when it was sent and answered.
fn check_sets(
    run: &CheckedRun,
    check: impl Fn(&Operation, NodeId, Duration, Duration) -> Option<Check>,
) -> Vec<Check> {
    until_violated(run.acknowledged_writes().filter_map(|write| {
        let (node, sent, at) = (run.history.node_of(write), write.sent.at, write.answered()?.at);
        let record = &run.ledger.nodes[node.0];
        let is_set = matches!(write.effect, Effect::Set { .. } | Effect::SetExpiring { .. });
        let applies = is_set && !record.is_opaque && !record.follows_in(sent..=at);
        applies.then(|| check(write, node, sent, at))?
    }))
}

/// At the end, a master holds no key that fell due long before, though nobody has asked for it.
pub(super) fn active_expiry(run: &CheckedRun) -> Vec<Check> {
    let checks = run.scenario.data_nodes().filter_map(|node| {
        let record = &run.ledger.nodes[node.0];
        let overdue = record.upkeep.overdue.as_ref().filter(|_| !record.is_opaque)?;
        let cycles = (record.upkeep.most_deadlines / KEYS_PER_CYCLE) as u32 + SPARE_CYCLES;
        let limit = record.longest_tick() * cycles + run.slowest_step() * SPARE_STEPS;
        let (since, at) = (overdue.at.checked_sub(limit)?, overdue.at);
        if record.incarnations.last()?.began > since || record.follows_in(since..=at) {
            return None;
        }
        if overdue.by <= limit {
            return Some(Check::Held);
        }
        let is_held_up = run.may_be_paused_by(at)
            || was_blocked(run, node, since, at)
            || commands(run.history).any(|(_, words)| has_word(words, "set-active-expire"));
        let excuse = Excuse::first_of([
            (run.ledger.faults.touched(node, since..=at, FaultKind::holds_up), Excuse::Fault),
            (run.moves_clock(node), Excuse::Fault),
            (is_held_up, Excuse::UserCommand),
            // A member expires nothing while it does not lead.
            (run.scenario.is_lossless(), Excuse::Settings),
        ]);
        Some(excuse.map(Check::Excused).unwrap_or_else(|| {
            let (when, name, late) = (seconds(at), run.name(node), seconds(overdue.by));
            let detail = format!("at {when}, {name} still held a key {late} past its deadline");
            Check::violated(ViolationKind::Expiry, node, at, detail)
        }))
    });
    checks.collect()
}
