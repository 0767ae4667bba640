//! Under `lossless`, no acknowledged write is lost, and a healthy majority takes writes.

use std::time::Duration;

use lastwrite_scenario::{Action, NodeId, ViolationKind};
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Check, Excuse, Loss};

use super::CheckedRun;
use super::progress::allowance;
use crate::ledger::{FaultKind, TILT};

/// Noticing, split votes and failed elections take at most this many periods of `down-after`.
const PERIODS_TO_ELECT: u32 = 12;
const SHORTEST_PERIOD: Duration = Duration::from_secs(2);

pub(super) fn losses(run: &CheckedRun) -> Vec<Check> {
    if !run.scenario.is_lossless() {
        return Vec::new();
    }
    let Some(first) = run.losses.first() else {
        return vec![run.read.map_or(Check::Excused(Excuse::NoFinalRead), |_| Check::Held)];
    };
    if is_voided(run) {
        return vec![Check::Excused(Excuse::PromiseVoided)];
    }
    let (Loss { node: name, first_key, why, .. }, (node, at)) = (first, run.place_of(first));
    let lost: u64 = run.losses.iter().map(|loss| loss.count).sum();
    let (writes, from) = (count(lost, "acknowledged write"), seconds(at));
    let detail = format!("lossless lost {writes}, first {first_key} on {name} at {from}: {why}");
    vec![Check::violated(ViolationKind::Loss, node, at, detail)]
}

pub(super) fn stall(run: &CheckedRun) -> Vec<Check> {
    let Some((running, sentinel)) = run.leaderless.zip(run.scenario.sentinel.as_ref()) else {
        return Vec::from_iter(run.scenario.is_lossless().then_some(Check::Held));
    };
    if is_voided(run) {
        return vec![Check::Excused(Excuse::PromiseVoided)];
    }
    let (scenario, ledger) = (run.scenario, run.ledger);
    let is_healthy = |node: &NodeId| {
        running.contains(node)
            && !ledger.nodes[node.0].is_wiped
            && ledger.faults.over_at(*node, |_| true) <= run.end
    };
    let spec = &sentinel.options;
    let (members, sentinels) = (scenario.data_nodes().count(), scenario.sentinels().count());
    let healthy: Vec<_> = scenario.node_ids().filter(is_healthy).collect();
    let voters = healthy.iter().filter(|node| scenario.is_sentinel(**node)).count();
    if healthy.len() - voters <= members / 2 || voters < spec.quorum.max(sentinels / 2 + 1) {
        return vec![Check::Excused(Excuse::NoMajority)];
    }
    if scenario.may_have(|config| config.min_replicas_to_write >= healthy.len() - voters) {
        return vec![Check::Excused(Excuse::Settings)];
    }
    // A connection whose other end lost power stays open until it times out.
    let timeout = ledger.nodes.iter().map(|node| node.config().repl_timeout).take(members).max();
    let over = healthy.iter().map(|node| ledger.faults.over_at(*node, |_| true));
    let last_step = run.history.steps().last().map(|step| step.at);
    let retried = run.outages.over_among(|it| healthy.contains(&it));
    let tilted = ledger.failovers.last_tilt().map(|at| at + TILT);
    let calm = over.chain(last_step).chain([retried]).chain(tilted).max();
    let was_cut = |node| ledger.faults.touched(node, Duration::ZERO..=run.end, is_power_cut);
    let calm = calm.unwrap_or_default()
        + if scenario.data_nodes().any(was_cut) {
            timeout.unwrap_or_default()
        } else {
            Duration::ZERO
        };
    let enough = spec.down_after.max(SHORTEST_PERIOD) * PERIODS_TO_ELECT + allowance(run);
    if run.end.saturating_sub(calm) < enough {
        return vec![Check::Excused(Excuse::TooLittleTime)];
    }
    let names: Vec<_> = healthy.iter().map(|node| run.name(*node)).collect();
    let (names, end, calm) = (names.join(", "), seconds(run.end), seconds(calm));
    let detail = format!("no write was taken by {end}, with {names} healthy since {calm}");
    vec![Check::violated(ViolationKind::Stall, healthy[0], run.end, detail)]
}

fn is_power_cut(kind: FaultKind) -> bool {
    kind == FaultKind::Vanished
}

/// The manual lists what voids the promise.
fn is_voided(run: &CheckedRun) -> bool {
    let voids = |action: &Action| match action {
        Action::Promote(_) | Action::Corrupt { .. } => true,
        Action::Start { config: Some(config), .. } => !config.lossless,
        Action::Send { command, .. } => {
            let is = |index: usize, word: &str| {
                command.get(index).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
            };
            is(0, "lossless") || is(0, "debug") || (is(1, "no") && is(2, "one"))
        }
        _ => false,
    };
    let was_wiped =
        |node| run.actions().any(|it| matches!(it, Action::WipeDisk(wiped) if *wiped == node));
    run.actions().any(voids) || run.scenario.data_nodes().all(was_wiped)
}
