//! A replication link breaks only for a reason, and is resumed where the histories allow that.

use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_config::Config;
use lastwrite_history::Operation;
use lastwrite_node::Resync;
use lastwrite_scenario::tcp::PACKET_BYTES;
use lastwrite_scenario::{NodeId, ViolationKind};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Check, Excuse};

use super::durability::was_blocked;
use super::progress::can_apply_stream;
use super::{CheckedRun, commands, until_violated};
use crate::ledger::{FaultKind, GrantedResync, Link, Taint};

/// A replica acknowledges this often.
const ACK_PERIOD: Duration = Duration::from_secs(1);
/// The messages and fsyncs that a ping may wait for, generously counted.
const SPARE_STEPS: u32 = 8;

/// The load of a dataset may rightly outlast a timeout, and a member hangs up for each election.
fn applies(run: &CheckedRun) -> bool {
    !run.scenario.has_binaries() && run.scenario.dataset.is_none() && !run.scenario.is_lossless()
}

/// While nothing befalls either end, a link stays up.
pub(super) fn steadiness(run: &CheckedRun) -> Vec<Check> {
    if !applies(run) {
        return Vec::new();
    }
    let may_time_out = may_time_out(run);
    let of_node = |replica: NodeId| {
        let links = run.ledger.nodes[replica.0].links.iter();
        links.filter_map(move |link| steady(run, replica, link, may_time_out))
    };
    until_violated(run.scenario.data_nodes().flat_map(of_node))
}

fn steady(run: &CheckedRun, replica: NodeId, link: &Link, may_time_out: bool) -> Option<Check> {
    let (master, end) = (link.master?, link.span.end);
    if end == Duration::MAX {
        return Some(Check::Held);
    }
    let is_its_grant = |it: &&GrantedResync| {
        (it.master, it.replica) == (master, Some(replica)) && it.at <= link.span.start
    };
    let granted = run.ledger.resyncs.iter().rfind(is_its_grant).map_or(Duration::ZERO, |it| it.at);
    let (ours, theirs) = (&run.ledger.nodes[replica.0], &run.ledger.nodes[master.0]);
    let has_plain_reason = end.is_zero()
        || !ours.keeps_its_data(link.span.start..end)
        || ours.roles.iter().any(|(at, _)| *at == end)
        || theirs.overflows.iter().any(|at| (granted..=end).contains(at))
        || [replica, master]
            .iter()
            .any(|it| run.ledger.faults.touched(*it, granted..=end, |_| true));
    if has_plain_reason {
        return None;
    }
    let fits = |config: &Config| can_apply_stream(config, theirs.config());
    // As in Redis, a master expects an answer once its socket has taken the snapshot.
    let spare = run.slowest_step() * SPARE_STEPS;
    let arrived_late = end <= link.span.start + spare
        && theirs.config().repl_timeout <= end.saturating_sub(granted) + ACK_PERIOD;
    let is_unfit = may_time_out || arrived_late || !run.settings.always(replica, end..=end, fits);
    // A replica whose data differs hangs up once a command of its master fails on that.
    let taint = [ours, theirs].into_iter().find_map(|record| record.state_by(end)?.taint);
    // These can break a link every second, and what follows reads the whole history.
    if let Some(excuse) = is_unfit.then_some(Excuse::Settings).or(taint.map(Taint::excuse)) {
        return Some(Check::Excused(excuse));
    } else if is_disturbed(run, replica, granted..=end)
        || is_upstream_disturbed(run, replica, master, granted..=end)
    {
        return None;
    }
    let (name, master, when) = (run.name(replica), run.name(master), seconds(end));
    let detail = format!("at {when}, {name} lost its link to {master}, with nothing in its way");
    Some(Check::violated(ViolationKind::Progress, replica, end, detail))
}

/// A replica relays its master's pings, so the whole chain counts.
fn is_upstream_disturbed(
    run: &CheckedRun,
    mut replica: NodeId,
    mut master: NodeId,
    span: RangeInclusive<Duration>,
) -> bool {
    let (from, to) = (*span.start(), *span.end());
    // Replicas may follow one another in a circle.
    for _ in run.scenario.data_nodes() {
        let record = &run.ledger.nodes[master.0];
        if !record.keeps_its_data(from..to)
            || record.roles.iter().any(|(at, _)| !at.is_zero() && span.contains(at))
            || is_disturbed(run, master, span.clone())
            || run.outages.delayed(replica, master, span.clone())
        {
            return true;
        } else if !record.follows_in(span.clone()) {
            return false;
        }
        let link = record.links.iter().find(|it| it.span.start <= from && to < it.span.end);
        let Some(next) = link.and_then(|link| link.master) else { return true };
        (replica, master) = (master, next);
    }
    true
}

/// Whether a fault, a command or a shutdown may have acted on the node during the span.
fn is_disturbed(run: &CheckedRun, node: NodeId, span: RangeInclusive<Duration>) -> bool {
    let (from, to) = (*span.start(), *span.end());
    let is_during = |command: &Operation| {
        run.history.node_of(command) == node
            && command.sent.at <= to
            && command.answered().is_none_or(|answered| from <= answered.at)
    };
    run.ledger.faults.touched(node, span, |_| true)
        || run.moves_clock(node)
        || run.may_be_paused_by(to)
        || commands(run.history).any(|(command, _)| is_during(command))
        || was_blocked(run, node, from, to)
}

/// Whether some node's `repl-timeout` leaves too little time for a sign of life.
pub(super) fn may_time_out(run: &CheckedRun) -> bool {
    let configs = || run.scenario.data_nodes().flat_map(|it| &run.ledger.nodes[it.0].configs);
    let period = configs().map(|it| it.config.repl_ping_replica_period).fold(ACK_PERIOD, Ord::max);
    let ticks = run.scenario.data_nodes().map(|it| run.ledger.nodes[it.0].longest_tick());
    let packet = Duration::from_secs(PACKET_BYTES as u64 / run.scenario.network.bytes_per_second);
    let silence = period + ticks.max().unwrap_or_default() + packet;
    configs().any(|it| it.config.repl_timeout < silence + run.slowest_step() * SPARE_STEPS)
}

/// A master that has what a replica lacks does not make it load a snapshot.
pub(super) fn partial_resyncs(run: &CheckedRun) -> Vec<Check> {
    let grants = run.ledger.resyncs.iter().filter(|_| applies(run));
    until_violated(grants.filter_map(|grant| match grant.resync {
        Resync::Partial { .. } => Some(Check::Held),
        Resync::Full(_) => Some(needless(run, grant, grant.replica?, grant.resumable_since?)),
    }))
}

fn needless(run: &CheckedRun, grant: &GrantedResync, replica: NodeId, since: Duration) -> Check {
    let GrantedResync { master, at, .. } = *grant;
    let cuts = |kind| kind == FaultKind::Link(master.into());
    let was_cut = run.ledger.faults.touched(replica, since..=since, cuts);
    // A `PSYNC` that was on its way stems from a time when the replica had another history.
    let was_on_its_way = at <= since + *run.scenario.network.latency.end() + run.scenario.tick
        || run.ledger.faults.touched(master, since..=since, FaultKind::holds_up)
        || run.outages.delayed(replica, master, since..=since)
        || (was_cut
            && run.outages.delayed(replica, master, at.saturating_sub(run.slowest_step())..=at))
        || was_blocked(run, master, since, since);
    // A replica gives up its history for a transaction that it could apply only in part.
    let first = run.ledger.nodes[run.scenario.first_master().0].config();
    let fits = |node| run.settings.always(node, since..=at, |it| can_apply_stream(it, first));
    let excuses =
        [(was_on_its_way, Excuse::Fault), (!fits(master) || !fits(replica), Excuse::Settings)];
    if let Some(excuse) = Excuse::first_of(excuses) {
        return Check::Excused(excuse);
    }
    let (when, master, name) = (seconds(at), run.name(master), run.name(replica));
    let detail =
        format!("at {when}, {master} gave {name} a full resync where a partial one would do");
    Check::violated(ViolationKind::Progress, grant.master, at, detail)
}
