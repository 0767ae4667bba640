//! Writes reach the disk when the fsync policy says that they do.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_config::{Config, Fsync};
use lastwrite_history::{Effect, Operation};
use lastwrite_scenario::{Confirm, NodeId, RecordedWrite, ViolationKind};
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Check, Excuse};

use super::confirmation::copy_in_incarnation;
use super::{CheckedRun, until_violated};
use crate::ledger::{Applied, FaultKind, LoadKind, Taint};

/// The second that `everysec` names, and the "about" that goes with it.
const EVERYSEC: Duration = Duration::from_millis(1250);
const USUAL_TICK: Duration = Duration::from_millis(100);
/// The fsync may wait for another, and each may cover two increments and their folders.
const FSYNCS_IN_A_ROW: u32 = 8;

/// A write acknowledged under `always`, or confirmed by `WAITAOF`, survives its node's restarts.
pub(super) fn promised_writes(run: &CheckedRun) -> Vec<Check> {
    let mut broken: BTreeMap<(NodeId, usize), (&Operation, u64)> = BTreeMap::new();
    let mut unbroken = Vec::new();
    for write in run.acknowledged_writes() {
        let node = run.history.node_of(write);
        if let Some(applied) = run.ledger.surely_applied(run.history, write)
            && is_promised(run, write, node, applied)
        {
            match fate_at_boots(run, node, applied) {
                Fate::DroppedBy(boot) => broken.entry((node, boot)).or_insert((write, 0)).1 += 1,
                Fate::Checked(check) => unbroken.push(check),
                Fate::NoBoot => {}
            }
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
    until_violated(unbroken).into_iter().chain(violations).collect()
}

/// Under `always`, the disk has a write by the time that its client hears of it.
pub(super) fn early_reply(run: &CheckedRun) -> Vec<Check> {
    let fsynced = Confirm::WaitAof { local: 1, replicas: 0, timeout_ms: 0 };
    until_violated(run.acknowledged_writes().filter_map(|write| {
        let (node, at) = (run.history.node_of(write), write.answered()?.at);
        if !run.settings.always(node, write.sent.at..=at, |config| obeys(config, Fsync::Always)) {
            return None;
        }
        run.check_at_place(write, |applied| {
            let Applied { incarnation, had_aof, .. } = applied;
            if !had_aof {
                return None;
            } else if copy_in_incarnation(run, node, incarnation, applied.write, fsynced, at) {
                return Some(Check::Held);
            } else if run.ledger.is_behind_inherited(node, applied.write, at) {
                return Some(Check::Excused(Excuse::InheritedFile));
            }
            let (when, name, key) = (seconds(at), run.name(node), write.effect.key()?);
            let detail =
                format!("at {when}, {name} had acknowledged {key} under always, without an fsync");
            Some(Check::violated(ViolationKind::Durability, node, at, detail))
        })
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

enum Fate {
    /// The boot of this incarnation, from an undamaged AOF, lacked the write.
    DroppedBy(usize),
    Checked(Check),
    NoBoot,
}

fn fate_at_boots(run: &CheckedRun, node: NodeId, applied: Applied) -> Fate {
    let (record, mut fate) = (&run.ledger.nodes[node.0], Fate::NoBoot);
    for (index, incarnation) in record.incarnations.iter().enumerate().skip(applied.incarnation + 1)
    {
        let LoadKind::Boot(restart) = incarnation.load else { break };
        let (aof, state) = (restart.files.aof, record.state_at(incarnation.first()));
        let excuse = Excuse::first_of([
            (!restart.appendonly, Excuse::Settings),
            (aof.corruption.is_some() || state.taint == Some(Taint::Damage), Excuse::DamagedFile),
            (aof.may_be_renamed, Excuse::RenamedFile),
        ]);
        if let Some(excuse) = excuse {
            return Fate::Checked(Check::Excused(excuse));
        }
        if !run.ledger.holds(state.lineage, applied.write) {
            let is_unclear = applied.rival.is_some_and(|it| run.ledger.holds(state.lineage, it));
            let is_behind_gap = state.taint == Some(Taint::Gap)
                && run.ledger.is_behind_inherited(node, applied.write, incarnation.began);
            let excuses =
                [(is_unclear, Excuse::UnclearWrite), (is_behind_gap, Excuse::InheritedFile)];
            return Excuse::first_of(excuses)
                .map_or(Fate::DroppedBy(index), |it| Fate::Checked(Check::Excused(it)));
        }
        fate = Fate::Checked(Check::Held);
    }
    fate
}

/// Under `everysec`, what is written becomes durable within about a second.
pub(super) fn fsync_pace(run: &CheckedRun) -> Vec<Check> {
    let hinders = |kind| {
        matches!(
            kind,
            FaultKind::Disk | FaultKind::SlowDisk | FaultKind::Pause | FaultKind::ClockBack
        )
    };
    let mut checks = Vec::new();
    for node in run.scenario.node_ids() {
        let record = &run.ledger.nodes[node.0];
        // An idle Redis sees that the second is over only at its next tick.
        let tick = run.scenario.server.has(Quirk::WaitsForTick).then(|| record.longest_tick());
        let limit = EVERYSEC
            + tick.unwrap_or_default().saturating_sub(USUAL_TICK)
            + run.slowest_step() * FSYNCS_IN_A_ROW;
        let is_everysec = |config: &Config| obeys(config, Fsync::Everysec);
        checks
            .extend(record.configs.iter().any(|it| is_everysec(&it.config)).then_some(Check::Held));
        // Redis keeps its pace after a failed fsync, though nothing behind the hole is durable.
        let forgets = run.scenario.server.has(Quirk::FailedFsyncForgotten);
        let until = record.storage.misled_at.filter(|_| forgets).unwrap_or(Duration::MAX);
        let waits = record.storage.long_waits(run.end).filter(|wait| wait.start + limit < until);
        checks.extend(until_violated(waits.filter_map(|wait| {
            let span = wait.start..=wait.start + limit;
            if !wait.contains(span.end()) || !run.settings.always(node, span.clone(), is_everysec) {
                return None;
            }
            let excuse = Excuse::first_of([
                (run.ledger.faults.touched(node, span.clone(), hinders), Excuse::Fault),
                (was_blocked(run, node, *span.start(), *span.end()), Excuse::UserCommand),
            ]);
            Some(excuse.map(Check::Excused).unwrap_or_else(|| {
                let (name, from, to) = (run.name(node), seconds(wait.start), seconds(wait.end));
                let detail = format!(
                    "under everysec, {name} had not fsynced by {to} what it wrote at {from}"
                );
                Check::violated(ViolationKind::Durability, node, wait.end, detail)
            }))
        })));
    }
    checks
}

/// Whether a script, or a step's command such as `SAVE` or `MIGRATE`, kept the node from its timers.
pub(super) fn was_blocked(run: &CheckedRun, node: NodeId, from: Duration, to: Duration) -> bool {
    let record = &run.ledger.nodes[node.0];
    let slices = &record.script_slices;
    let later_slice = slices.get(slices.partition_point(|at| *at + run.slowest_step() < from));
    if later_slice.is_some_and(|at| *at <= to) {
        return true;
    }
    // A real binary does not tell whether a script ran long or only waited.
    let has_script = |write: &RecordedWrite| {
        let is_eval =
            |name: &[u8]| name.get(..4).is_some_and(|it| it.eq_ignore_ascii_case(b"eval"));
        write.commands.iter().filter_map(|words| words.first()).any(|name| is_eval(name))
    };
    let may_be_slow = |it: &&Operation| {
        matches!(it.effect, Effect::Command(_))
            || (record.is_opaque && it.effect.recorded().is_some_and(has_script))
    };
    let sent = run.history.operations().iter().filter(may_be_slow).map(|command| {
        let closed = run.history.connection(command.connection).closed;
        let done = command.answered().map(|stamp| stamp.at).or(closed).unwrap_or(run.end);
        (run.history.node_of(command), command.sent.at..done)
    });
    sent.chain(run.history.migrations.iter().cloned()).any(|(busy, span)| {
        let is_slow = span.end.saturating_sub(span.start) > run.slowest_step() * FSYNCS_IN_A_ROW;
        busy == node && is_slow && span.start <= to && from <= span.end
    })
}
