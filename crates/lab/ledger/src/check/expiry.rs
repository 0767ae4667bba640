//! No read shows a key past its deadline, and a read-only replica deletes none itself.

use lastwrite_history::{Effect, Key, Operation, Status};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Action, ViolationKind};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Clocks, Commands, Violation, writes_by_key};

use super::{FinishedRun, Settings};

pub(super) fn reads(run: &FinishedRun) -> Option<Violation> {
    let history = run.history;
    let mut actions = history.steps().iter().map(|step| &run.scenario.steps[step.index].action);
    // A flipped byte may lie in a deadline.
    if actions.any(|action| matches!(action, Action::Corrupt { .. })) {
        return None;
    }
    let mut sightings = history.operations().iter().filter_map(sighting).peekable();
    sightings.peek()?;
    let (writes, commands) = (writes_by_key(history), Commands::of(history));
    let clocks = Clocks::of(run.scenario, history);
    sightings.find_map(|(read, key)| {
        let (node, answered) = (history.node_of(read), read.answered()?);
        let [set, rescues @ ..] = writes.get(key)?.as_slice() else { return None };
        let is_rescued = rescues
            .iter()
            .any(|persist| persist.sent < answered && persist.reply() != Some(&Frame::Integer(0)));
        let deadline = *clocks.deadline(history, set)?.end();
        let late_ms = clocks.readings(node, read.sent.at, answered.at).start() - deadline;
        (late_ms > 0 && !is_rescued && !commands.may_single_out(key)).then(|| {
            let (at, name) = (seconds(read.sent.at), run.name(node));
            let detail =
                format!("at {at}, {name} showed {key}, {late_ms} ms or more past its deadline");
            Violation::new(ViolationKind::Expiry, detail)
        })
    })
}

/// A read that found its key.
fn sighting(operation: &Operation) -> Option<(&Operation, &Key)> {
    let Effect::Read(key) = &operation.effect else { return None };
    let found =
        operation.status() == Status::Acknowledged && operation.reply() != Some(&Frame::Integer(0));
    found.then_some((operation, key))
}

pub(super) fn replica_deletions(run: &FinishedRun, settings: &Settings) -> Option<Violation> {
    let (node, at) =
        run.ledger.replica_expiries.iter().find(|(node, at)| {
            settings.always(*node, *at..=*at, |config| config.replica_read_only)
        })?;
    let (at, name) = (seconds(*at), run.name(*node));
    let detail = format!("at {at}, the read-only replica {name} deleted a key by its own clock");
    Some(Violation::new(ViolationKind::Expiry, detail))
}
