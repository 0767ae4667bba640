//! Writes reach the disk when the fsync policy says that they do.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_config::{Config, Fsync};
use lastwrite_history::Operation;
use lastwrite_scenario::{Confirm, NodeId, ViolationKind};
use lastwrite_verdict::Check;
use lastwrite_verdict::words::{count, seconds};

use super::confirmation::copy_in_incarnation;
use super::{CheckedRun, commands, until_violated};
use crate::ledger::{Applied, FaultKind, LoadKind, Taint};

/// The second that `everysec` names, and the "about" that goes with it.
const EVERYSEC: Duration = Duration::from_millis(1250);
/// The fsync may wait for another, and each may cover two increments and their folders.
const FSYNCS_IN_A_ROW: u32 = 8;

/// A write acknowledged under `always`, or confirmed by `WAITAOF`, survives its node's restarts.
pub(super) fn promised_writes(run: &CheckedRun) -> Vec<Check> {
    let mut broken: BTreeMap<(NodeId, usize), (&Operation, u64)> = BTreeMap::new();
    for write in run.acknowledged_writes() {
        let node = run.history.node_of(write);
        if let Some(applied) = run.ledger.surely_applied(run.history, write)
            && is_promised(run, write, node, applied)
            && let Some(incarnation) = boot_that_dropped(run, node, applied)
        {
            broken.entry((node, incarnation)).or_insert((write, 0)).1 += 1;
        }
    }
    let violations = broken.into_iter().map(|((node, incarnation), (first, writes))| {
        let (name, writes) = (run.name(node), count(writes, "write"));
        let at = run.ledger.nodes[node.0].incarnations[incarnation].began;
        let booted = seconds(at);
        let first = seconds(first.answered().unwrap_or(first.sent).at);
        let detail = format!(
            "at {booted}, {name} booted without {writes} that it had promised were on its disk, \
             the first at {first}"
        );
        Check::violated(ViolationKind::Durability, node, at, detail)
    });
    violations.collect()
}

/// Under `always`, the disk has a write by the time that its client hears of it.
pub(super) fn early_reply(run: &CheckedRun) -> Vec<Check> {
    let fsynced = Confirm::WaitAof { local: 1, replicas: 0, timeout_ms: 0 };
    until_violated(run.acknowledged_writes().filter_map(|write| {
        let (node, at) = (run.history.node_of(write), write.answered()?.at);
        if !run.settings.always(node, write.sent.at..=at, |config| obeys(config, Fsync::Always)) {
            return None;
        }
        let applied = run.ledger.surely_applied(run.history, write).filter(|it| it.had_aof)?;
        if copy_in_incarnation(run, node, applied.incarnation, applied.write, fsynced, at) {
            return None;
        }
        let (when, name, key) = (seconds(at), run.name(node), write.effect.key()?);
        let detail =
            format!("at {when}, {name} had acknowledged {key} under always, without an fsync");
        Some(Check::violated(ViolationKind::Durability, node, at, detail))
    }))
}

fn is_promised(run: &CheckedRun, write: &Operation, node: NodeId, applied: Applied) -> bool {
    let reported = write.confirmation.as_ref().and_then(|confirmation| confirmation.reported());
    let span = write.sent.at..=write.answered().unwrap_or(write.sent).at;
    let by_policy =
        applied.had_aof && run.settings.always(node, span, |config| obeys(config, Fsync::Always));
    by_policy || reported.is_some_and(|copies| copies.local > 0)
}

fn obeys(config: &Config, policy: Fsync) -> bool {
    config.appendonly && config.appendfsync == policy && !config.no_appendfsync_on_rewrite
}

/// The incarnation whose boot from an undamaged AOF lacked the write.
fn boot_that_dropped(run: &CheckedRun, node: NodeId, applied: Applied) -> Option<usize> {
    let record = &run.ledger.nodes[node.0];
    for (index, incarnation) in record.incarnations.iter().enumerate().skip(applied.incarnation + 1)
    {
        let LoadKind::Boot(restart) = incarnation.load else { return None };
        let (aof, state) = (restart.files.aof, record.state_at(incarnation.first()));
        if !restart.appendonly
            || aof.corruption.is_some()
            || aof.may_be_renamed
            || state.taint == Some(Taint::Damage)
        {
            return None;
        }
        if !run.ledger.holds(state.lineage, applied.write) {
            return Some(index);
        }
    }
    None
}

/// Under `everysec`, what is written becomes durable within about a second.
pub(super) fn fsync_pace(run: &CheckedRun) -> Vec<Check> {
    let limit = EVERYSEC + run.slowest_step() * FSYNCS_IN_A_ROW;
    let hinders = |kind| {
        matches!(
            kind,
            FaultKind::Disk | FaultKind::SlowDisk | FaultKind::Pause | FaultKind::ClockBack
        )
    };
    let mut violations = Vec::new();
    for node in run.scenario.node_ids() {
        let storage = &run.ledger.nodes[node.0].storage;
        // Redis keeps its pace after a failed fsync, though nothing behind the hole is durable.
        let forgets = run.scenario.server.has(Quirk::FailedFsyncForgotten);
        let until = storage.misled_at.filter(|_| forgets).unwrap_or(Duration::MAX);
        let mut waits = storage.long_waits(run.end).filter(|wait| wait.start + limit < until);
        let late = waits.find(|wait| {
            let span = wait.start..=wait.start + limit;
            wait.contains(span.end())
                && run.settings.always(node, span.clone(), |config| obeys(config, Fsync::Everysec))
                && !run.ledger.faults.touched(node, span.clone(), hinders)
                && !was_blocked(run, node, *span.start(), *span.end())
        });
        violations.extend(late.map(|wait| {
            let (name, from, to) = (run.name(node), seconds(wait.start), seconds(wait.end));
            let detail =
                format!("under everysec, {name} had not fsynced by {to} what it wrote at {from}");
            Check::violated(ViolationKind::Durability, node, wait.end, detail)
        }));
    }
    violations
}

/// Whether a step's command, such as `SAVE` or `MIGRATE`, kept the node from its timers.
pub(super) fn was_blocked(run: &CheckedRun, node: NodeId, from: Duration, to: Duration) -> bool {
    let sent = commands(run.history).map(|(command, _)| {
        let closed = run.history.connection(command.connection).closed;
        let done = command.answered().map(|stamp| stamp.at).or(closed).unwrap_or(run.end);
        (run.history.node_of(command), command.sent.at..done)
    });
    sent.chain(run.history.migrations.iter().cloned()).any(|(busy, span)| {
        let is_slow = span.end.saturating_sub(span.start) > run.slowest_step() * FSYNCS_IN_A_ROW;
        busy == node && is_slow && span.start <= to && from <= span.end
    })
}
