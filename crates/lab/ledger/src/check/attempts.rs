//! A Sentinel begins a failover when it is told to, and pauses before it tries one again.

use std::time::Duration;

use lastwrite_history::Operation;
use lastwrite_resp::Frame;
use lastwrite_scenario::{NodeId, ViolationKind};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Check, Excuse};

use super::durability::was_blocked;
use super::failover::{STEPS_IN_A_PHASE, have_one_password, options, watched};
use super::progress::may_be_full;
use super::{CheckedRun, commands, has_word, until_violated};
use crate::ledger::{Decision, FaultKind};

const LONGEST_TICK: Duration = Duration::from_millis(200);

/// A Sentinel begins an attempt no sooner than two `failover-timeout` periods after its last.
/// An election takes at most one of those, so its ends lie at least the other apart.
pub(super) fn retries(run: &CheckedRun) -> Vec<Check> {
    let Some(options) = options(run).filter(|_| !run.scenario.has_binaries()) else {
        return Vec::new();
    };
    let failovers = &run.ledger.failovers;
    let pause = options.failover_timeout.saturating_sub(LONGEST_TICK + run.slowest_step() * 2);
    let check = |sentinel: NodeId, (last, next): (Duration, Duration)| {
        if next - last >= pause {
            return Check::Held;
        }
        let has_restarted =
            run.ledger.nodes[sentinel.0].configs.iter().any(|it| (last..=next).contains(&it.at));
        let excuse = Excuse::first_of([
            (failovers.has_changed_rules, Excuse::PromiseVoided),
            (run.scenario.has_new_addresses(), Excuse::Settings),
            (has_restarted || run.moves_clock(sentinel), Excuse::Fault),
            // An election can outlast its timeout in a Sentinel that is held up.
            (
                run.ledger.faults.touched(sentinel, Duration::ZERO..=next, FaultKind::holds_up),
                Excuse::Fault,
            ),
        ]);
        excuse.map(Check::Excused).unwrap_or_else(|| {
            let (when, name, last) = (seconds(next), run.name(sentinel), seconds(last));
            let detail =
                format!("at {when}, {name} tried to fail over again, too soon after {last}");
            Check::violated(ViolationKind::Election, sentinel, next, detail)
        })
    };
    let of_sentinel = |sentinel: NodeId| {
        let elections = failovers.decisions.iter().filter(move |it| {
            it.sentinel == sentinel
                && matches!(it.decision, Decision::Elected | Decision::NotElected)
                && failovers.first_promotion.is_none_or(|promoted| it.at < promoted)
        });
        let ends = elections.map(|it| it.at);
        ends.clone().zip(ends.skip(1)).map(move |pair| check(sentinel, pair))
    };
    until_violated(run.scenario.sentinels().flat_map(of_sentinel))
}

/// A plain `SENTINEL FAILOVER` begins a failover. As a run's first step, it is refused only if no
/// replica is fit.
pub(super) fn orders(run: &CheckedRun) -> Vec<Check> {
    let applies = options(run).is_some() && !run.scenario.has_binaries();
    let orders = commands(run.history).filter(|(command, words)| {
        applies
            && words.len() == 3
            && has_word(words, "failover")
            && run.ledger.failovers.is_sentinel(run.history.node_of(command))
    });
    until_violated(orders.filter_map(|(order, _)| match order.reply()? {
        Frame::Error(error) if error.starts_with("NOGOODSLAVE") => refused(run, order),
        Frame::Error(_) => None,
        _ => accepted(run, order),
    }))
}

fn accepted(run: &CheckedRun, order: &Operation) -> Option<Check> {
    let (sentinel, sent, failovers) =
        (run.history.node_of(order), order.sent.at, &run.ledger.failovers);
    let due = order.answered()?.at + LONGEST_TICK * 2 + run.slowest_step() * STEPS_IN_A_PHASE;
    let mut decisions = failovers.decisions.iter();
    if decisions.any(|it| it.sentinel == sentinel && (sent..=due).contains(&it.at)) {
        return Some(Check::Held);
    }
    let has_stayed =
        run.ledger.nodes[sentinel.0].is_up && run.ledger.nodes[sentinel.0].boot_config().at <= sent;
    let excuse = Excuse::first_of([
        (run.end < due, Excuse::TooLittleTime),
        // The news of another Sentinel's failover ends this one.
        (
            failovers.has_changed_rules || failovers.first_promotion.is_some_and(|it| it <= due),
            Excuse::PromiseVoided,
        ),
        (!has_stayed || failovers.last_tilt().is_some(), Excuse::Fault),
        (run.ledger.faults.touched(sentinel, sent..=due, FaultKind::holds_up), Excuse::Fault),
    ]);
    Some(excuse.map_or_else(|| ignored(run, order, due), Check::Excused))
}

fn refused(run: &CheckedRun, order: &Operation) -> Option<Check> {
    let at = order.answered()?.at;
    let is_first = run.history.steps().iter().filter(|step| step.at <= at).count() == 1;
    let is_fit = |node: NodeId| {
        let record = &run.ledger.nodes[node.0];
        let link = record.links.first().filter(|it| it.span.start.is_zero() && at < it.span.end);
        record.config().replica_priority > 0 && link.is_some()
    };
    if !is_first || !watched(run).any(is_fit) {
        return None;
    }
    let is_busy = |node| may_be_full(run, node) || was_blocked(run, node, Duration::ZERO, at);
    let may_seem_down = options(run)?.down_after < run.slowest_step() * STEPS_IN_A_PHASE
        || !have_one_password(run)
        || run.scenario.data_nodes().any(is_busy);
    Some(if may_seem_down { Check::Excused(Excuse::Settings) } else { ignored(run, order, at) })
}

fn ignored(run: &CheckedRun, order: &Operation, by: Duration) -> Check {
    let sentinel = run.history.node_of(order);
    let (when, name) = (seconds(order.sent.at), run.name(sentinel));
    let detail = format!("at {when}, {name} was told to fail over, and began no failover");
    Check::violated(ViolationKind::Progress, sentinel, by, detail)
}
