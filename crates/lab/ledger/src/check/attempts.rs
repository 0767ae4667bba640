//! A Sentinel begins a failover when it is told to, and pauses before it tries one again.

use std::time::Duration;

use lastwrite_resp::Frame;
use lastwrite_scenario::{NodeId, ViolationKind};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Check, Excuse};

use super::durability::was_blocked;
use super::failover::{have_one_password, options, watched};
use super::progress::may_be_full;
use super::{CheckedRun, commands, has_word, until_violated};
use crate::ledger::{Decision, FaultKind};

const LONGEST_TICK: Duration = Duration::from_millis(200);
/// The round trips and saved files before a Sentinel leads, generously counted.
const STEPS_TO_LEAD: u32 = 16;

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
        // An election can outlast its timeout in a Sentinel that is held up.
        let holds_up =
            |kind| matches!(kind, FaultKind::Pause | FaultKind::Disk | FaultKind::SlowDisk);
        let has_restarted =
            run.ledger.nodes[sentinel.0].configs.iter().any(|it| (last..=next).contains(&it.at));
        let excuse = Excuse::first_of([
            (failovers.has_changed_rules, Excuse::PromiseVoided),
            (run.scenario.has_new_addresses(), Excuse::Settings),
            (has_restarted || run.moves_clock(sentinel), Excuse::Fault),
            (run.ledger.faults.touched(sentinel, Duration::ZERO..=next, holds_up), Excuse::Fault),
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

/// A plain `SENTINEL FAILOVER` that is a run's first step begins a failover, if a replica is fit.
pub(super) fn orders(run: &CheckedRun) -> Vec<Check> {
    let applies = options(run).is_some() && !run.scenario.has_binaries();
    Vec::from_iter(applies.then(|| first_order(run)).flatten())
}

fn first_order(run: &CheckedRun) -> Option<Check> {
    let (command, words) = commands(run.history).next()?;
    let (sentinel, sent) = (run.history.node_of(command), command.sent.at);
    let due = command.answered()?.at + LONGEST_TICK * 2 + run.slowest_step() * STEPS_TO_LEAD;
    let is_order = words.len() == 3
        && has_word(words, "sentinel")
        && has_word(words, "failover")
        && run.ledger.failovers.is_sentinel(sentinel);
    let is_alone = run.history.steps().iter().filter(|step| step.at <= due).count() == 1;
    let decisions = &run.ledger.failovers.decisions;
    let is_fit = |node: NodeId| {
        let record = &run.ledger.nodes[node.0];
        record.config().replica_priority > 0
            && record
                .links
                .first()
                .is_some_and(|link| link.span.start.is_zero() && sent < link.span.end)
    };
    let was_calm = decisions.first().is_none_or(|it| sent <= it.at);
    if !is_order || !is_alone || !was_calm || run.end < due || !watched(run).any(is_fit) {
        return None;
    } else if decisions.first().is_some_and(|it| it.at <= due) {
        return Some(Check::Held);
    }
    let is_refused = match command.reply()? {
        Frame::Error(error) if !error.starts_with("NOGOODSLAVE") => return None,
        reply => matches!(reply, Frame::Error(_)),
    };
    let is_slow = options(run)?.down_after < run.slowest_step() * STEPS_TO_LEAD;
    let may_seem_down = is_slow
        || !have_one_password(run)
        || run
            .scenario
            .data_nodes()
            .any(|it| may_be_full(run, it) || was_blocked(run, it, Duration::ZERO, sent));
    if is_refused && may_seem_down {
        return Some(Check::Excused(Excuse::Settings));
    }
    let (when, name) = (seconds(sent), run.name(sentinel));
    let detail = format!("at {when}, {name} was told to fail over, and began no failover");
    Some(Check::violated(ViolationKind::Progress, sentinel, due, detail))
}
