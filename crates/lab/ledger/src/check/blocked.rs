//! A client that blocks on a key is served once the key has something for it, or else times out.

use std::ops::Range;
use std::time::Duration;

use lastwrite_history::{Key, Operation};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Block, NodeId, Party, ViolationKind};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Check, Excuse};

use super::durability::was_blocked;
use super::{CheckedRun, until_violated};
use crate::ledger::FaultKind;

/// A reply may wait for this many fsyncs and messages.
const STEPS_TO_ANSWER: u32 = 8;

pub(super) fn clients(run: &CheckedRun) -> Vec<Check> {
    until_violated(run.history.operations().iter().filter_map(|operation| {
        let block = operation.effect.recorded()?.block.as_ref()?;
        let node = run.history.node_of(operation);
        match &operation.answer {
            _ if run.scenario.has_binaries() => None,
            Some(answer) if answer.reply == Frame::Null => {
                // A load wakes no blocked client.
                if !run.ledger.nodes[node.0].keeps_its_data(operation.sent.at..answer.stamp.at) {
                    return Some(Check::Excused(Excuse::Fault));
                }
                // It began to wait after it was sent, and had waited in full when it was answered.
                let (timeout, sent) = (block.timeout?, operation.sent.at);
                let began_by = answer.stamp.at.checked_sub(timeout).filter(|it| sent <= *it)?;
                let waited = began_by..sent + timeout;
                Some(unserved(run, node, operation, block, waited).unwrap_or(Check::Held))
            }
            Some(_) => Some(Check::Held),
            None => unanswered(run, node, operation, block),
        }
    }))
}

/// Gives a violation if one of its keys had something for the client while it surely waited.
fn unserved(
    run: &CheckedRun,
    node: NodeId,
    operation: &Operation,
    block: &Block,
    waited: Range<Duration>,
) -> Option<Check> {
    block.keys.iter().find_map(|awaited| {
        let offers = run.ledger.offers(node, awaited, operation.sent.at..waited.start);
        let mut overlaps = offers.map(|it| it.start.max(waited.start)..it.end.min(waited.end));
        let missed = overlaps.find(|span| span.start + run.slowest_step() < span.end)?;
        let (name, key) = (run.name(node), Key::named(awaited.db, &awaited.key));
        let (command, since) = (&operation.effect.recorded()?.command, seconds(missed.start));
        let detail =
            format!("{name} left a client in {command} though {key} had something from {since} on");
        Some(Check::violated(ViolationKind::Progress, node, missed.end, detail))
    })
}

fn unanswered(
    run: &CheckedRun,
    node: NodeId,
    operation: &Operation,
    block: &Block,
) -> Option<Check> {
    let (sent, gave_up) = (operation.sent.at, run.history.connection(operation.connection).closed?);
    let slack = run.slowest_step() * STEPS_TO_ANSWER + run.ledger.nodes[node.0].longest_tick();
    let waited = sent + slack..gave_up.checked_sub(slack)?;
    let violation = unserved(run, node, operation, block, waited.clone()).or_else(|| {
        let due = sent + block.timeout.filter(|timeout| waited.start + *timeout < waited.end)?;
        let (name, command) = (run.name(node), &operation.effect.recorded()?.command);
        let detail =
            format!("{name} never answered {command}, which timed out at {}", seconds(due));
        Some(Check::violated(ViolationKind::Progress, node, gave_up, detail))
    })?;
    Some(hindrance(run, node, operation, gave_up).map_or(violation, Check::Excused))
}

/// Says what may have kept the command from being read, or its reply from being sent.
fn hindrance(
    run: &CheckedRun,
    node: NodeId,
    operation: &Operation,
    until: Duration,
) -> Option<Excuse> {
    let sent = operation.sent.at;
    let is_up = run.ledger.nodes[node.0].keeps_its_data(sent..until);
    let is_queued =
        run.history.unanswered(operation.connection).next().is_some_and(|it| it.id != operation.id);
    let faults = &run.ledger.faults;
    // TCP may wait long after a link has healed.
    let is_of_client = |kind: FaultKind| matches!(kind.peer(), Some(Party::Client(_)));
    let is_hindered = faults.touched(node, sent..=until, |kind| kind.peer().is_none())
        || faults.touched(node, Duration::ZERO..=until, is_of_client)
        || (run.scenario.is_lossless() && may_lack_majority(run, until));
    Excuse::first_of([
        (!is_up || is_queued || is_hindered, Excuse::Fault),
        (run.may_be_paused_by(until) || was_blocked(run, node, sent, until), Excuse::UserCommand),
    ])
}

/// A member holds replies back until a majority has the writes, so any step or broken link can count.
fn may_lack_majority(run: &CheckedRun, until: Duration) -> bool {
    let mut links = run.scenario.data_nodes().flat_map(|node| &run.ledger.nodes[node.0].links);
    run.history.steps().iter().any(|step| step.at <= until)
        || links.any(|link| !link.span.end.is_zero() && link.span.end <= until)
}
