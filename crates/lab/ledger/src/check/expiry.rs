//! No read shows a key past its deadline, and a read-only replica deletes none itself.

use lastwrite_history::{Effect, Key, Operation, Status};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Action, ViolationKind};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Check, Clocks, Commands, Excuse, WritesByKey};

use super::{CheckedRun, until_violated};

pub(super) fn reads(run: &CheckedRun) -> Vec<Check> {
    let history = run.history;
    let mut sightings = history.operations().iter().filter_map(sighting).peekable();
    if sightings.peek().is_none() {
        return Vec::new();
    }
    // A flipped byte may lie in a deadline.
    let is_damaged = run.actions().any(|action| matches!(action, Action::Corrupt { .. }));
    let (writes, commands) = (WritesByKey::of(history), Commands::of(history));
    let clocks = Clocks::of(history);
    until_violated(sightings.filter_map(|(read, key)| {
        let (node, answered) = (history.node_of(read), read.answered()?);
        let [set, rescues @ ..] = writes.get(key) else { return None };
        let is_rescued = rescues
            .iter()
            .any(|persist| persist.sent < answered && persist.reply() != Some(&Frame::Integer(0)));
        let deadline = *clocks.deadline(history, set)?.end();
        let late_ms = clocks.readings(node, read.sent.at, answered.at).start() - deadline;
        Some(if late_ms <= 0 || is_rescued {
            Check::Held
        } else if is_damaged {
            Check::Excused(Excuse::DamagedFile)
        } else if commands.may_single_out(key) {
            Check::Excused(Excuse::UserCommand)
        } else {
            let (at, name) = (seconds(read.sent.at), run.name(node));
            let detail =
                format!("at {at}, {name} showed {key}, {late_ms} ms or more past its deadline");
            Check::violated(ViolationKind::Expiry, node, read.sent.at, detail)
        })
    }))
}

/// A read that found its key.
fn sighting(operation: &Operation) -> Option<(&Operation, &Key)> {
    let Effect::Read(key) = &operation.effect else { return None };
    let found =
        operation.status() == Status::Acknowledged && operation.reply() != Some(&Frame::Integer(0));
    found.then_some((operation, key))
}

pub(super) fn replica_deletions(run: &CheckedRun) -> Vec<Check> {
    let has_replica = run.ledger.nodes.iter().any(|node| !node.is_opaque && !node.links.is_empty());
    let deletions = run.ledger.replica_expiries.iter().map(|&(node, at)| {
        if !run.settings.always(node, at..=at, |config| config.replica_read_only) {
            return Check::Excused(Excuse::LocalWrite);
        }
        let (when, name) = (seconds(at), run.name(node));
        let detail =
            format!("at {when}, the read-only replica {name} deleted a key by its own clock");
        Check::violated(ViolationKind::Expiry, node, at, detail)
    });
    until_violated(has_replica.then_some(Check::Held).into_iter().chain(deletions))
}
