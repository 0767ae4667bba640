//! `WAIT` and `WAITAOF` count only the copies that exist.

use std::time::Duration;

use lastwrite_history::Operation;
use lastwrite_scenario::{Confirm, NodeId, ViolationKind};
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Check, Excuse};

use super::{CheckedRun, until_violated};
use crate::ledger::{LoadKind, Taint, WriteId};

pub(super) fn counts(run: &CheckedRun) -> Vec<Check> {
    let (mut checks, mut violations) = (Vec::new(), Vec::new());
    let confirmed = run.acknowledged_writes().filter(|write| write.confirmation.is_some());
    let check = |write| run.check_at_place(write, |applied| count_of(run, write, applied.write));
    for check in confirmed.filter_map(check) {
        match check {
            Check::Violated(violation) => violations.push(violation),
            other => checks.push(other),
        }
    }
    let (mut checks, others) = (until_violated(checks), violations.len().saturating_sub(1) as u64);
    if let Some(mut first) = violations.into_iter().next() {
        if others > 0 {
            first.detail += &format!(" (and likewise {})", count(others, "more write"));
        }
        checks.push(Check::Violated(first));
    }
    checks
}

fn count_of(run: &CheckedRun, operation: &Operation, write: WriteId) -> Option<Check> {
    let confirmation = operation.confirmation.as_ref()?;
    let (reported, at) = (confirmation.reported()?, confirmation.answer.as_ref()?.stamp.at);
    let master = run.history.node_of(operation);
    let counts = |node| had_copy(run, node, write, confirmation.asked, at);
    // As in Redis, a link that has died unnoticed counts beside the one that replaced it.
    let dead_links = |node: NodeId| {
        let links = run.ledger.nodes[node.0].links.iter().filter(|it| it.master == Some(master));
        let dead = links.rev().skip(1).map(|link| link.span.end).filter(|end| *end <= at);
        let recent = dead.filter(|end| operation.sent.at <= *end);
        recent.filter(|end| had_copy(run, node, write, confirmation.asked, *end)).count()
    };
    let holders = run.scenario.node_ids().filter(|node| *node != master && counts(*node));
    let replicas: usize = holders.map(|node| 1 + dead_links(node)).sum();
    let is_behind = |node| {
        matches!(confirmation.asked, Confirm::WaitAof { .. })
            && run.ledger.is_behind_inherited(node, write, at)
    };
    let claim = if reported.local > 0 && !counts(master) {
        if is_behind(master) {
            return Some(Check::Excused(Excuse::InheritedFile));
        }
        "its own AOF, which had not been fsynced that far".to_owned()
    } else if reported.replicas as usize > replicas {
        // On other data than its master's, a replica can apply the write without any effect.
        let taints = run.ledger.nodes.iter().filter_map(|it| it.state_by(at)?.taint);
        if let Some(taint) = taints.filter(|taint| *taint != Taint::Reported).max() {
            return Some(Check::Excused(taint.excuse()));
        }
        if run.scenario.node_ids().any(|node| node != master && is_behind(node) && !counts(node)) {
            return Some(Check::Excused(Excuse::InheritedFile));
        }
        format!("{}, of which {replicas} qualified", count(reported.replicas, "replica"))
    } else {
        return Some(Check::Held);
    };
    let (when, name, key) = (seconds(at), run.name(master), operation.effect.key()?);
    let asked = confirmation.asked;
    let has_blocked = operation.effect.recorded().is_some_and(|it| it.block.is_some());
    let write = if has_blocked { format!("a blocking command on {key}") } else { key.to_string() };
    let detail = format!("at {when}, {name} answered {asked} for {write} by counting {claim}");
    Some(Check::violated(ViolationKind::Confirmation, master, at, detail))
}

/// Whether, at some time up to `at`, the node had a copy of the kind that the command counts.
fn had_copy(run: &CheckedRun, node: NodeId, write: WriteId, asked: Confirm, at: Duration) -> bool {
    (0..run.ledger.nodes[node.0].incarnations.len())
        .rev()
        .any(|incarnation| copy_in_incarnation(run, node, incarnation, write, asked, at))
}

pub(super) fn copy_in_incarnation(
    run: &CheckedRun,
    node: NodeId,
    incarnation: usize,
    write: WriteId,
    asked: Confirm,
    at: Duration,
) -> bool {
    let record = &run.ledger.nodes[node.0];
    // One fsync can cover the writes on both sides of a `DEBUG RELOAD`.
    let [own, later @ ..] = &record.incarnations[incarnation..] else { return false };
    let reloads = later.iter().take_while(|it| matches!(it.load, LoadKind::Reload));
    let reached = reloads.chain([own]).filter_map(|it| record.mark_by(it, at)).max();
    let mark = match asked {
        Confirm::Wait { .. } => reached,
        Confirm::WaitAof { .. } => reached.and_then(|mark| record.storage.durable_by(at, mark)),
    };
    run.ledger.held(node, mark, write)
}
