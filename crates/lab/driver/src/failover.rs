//! Whether the Sentinels still have a failover to carry out when the clients stop.
//!
//! Until they are done, the master that they name may be one that they are about to replace.

use std::time::Duration;

use lastwrite_scenario::NodeId;

use crate::context::RunContext;
use crate::probe::Probe;
use crate::sentinels::{self, MasterView};
use crate::topology::Topology;

/// A split vote costs an attempt. Five in a row mean that something else is wrong.
const ATTEMPTS: u32 = 5;
/// A Sentinel takes this long to leave TILT, and to mark as down a master that reports as a replica.
const SLOWEST_TO_NOTICE: Duration = Duration::from_secs(30 + 20);
const LONGEST_ELECTION: Duration = Duration::from_secs(10);
/// A replica's link may have been down for this many `down-after` periods longer than its master.
const STALE_AFTER_PERIODS: u32 = 10;
/// The time for which a link has been down is whole seconds, from an `INFO` of up to a second ago.
const INFO_PRECISION: Duration = Duration::from_secs(2);

/// The longest that a failover which is due can take to end.
pub(crate) fn longest(views: &[MasterView]) -> Duration {
    let of = |view: &MasterView| {
        let attempt = view.failover_timeout.saturating_mul(2).saturating_add(LONGEST_ELECTION);
        let waits = view.down_after.saturating_add(SLOWEST_TO_NOTICE);
        waits.saturating_add(attempt.saturating_mul(ATTEMPTS))
    };
    views.iter().map(of).max().unwrap_or_default()
}

/// Whether a failover is under way, or can follow with no further step. The clients stopped at
/// `stopped`.
pub(crate) async fn is_due(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    (views, topology): (&[MasterView], &Topology<'_>),
    stopped: Duration,
) -> bool {
    if views.iter().any(|view| view.is_failing_over) {
        return true;
    }
    let mut doubters = Vec::new();
    for view in views {
        let doubts = view.is_master_down
            || !view.has_address
            || view.master_answered_at <= stopped
            || !context.is_link_open(view.sentinel, view.master)
            || !topology.is_master(view.master)
            || sees_refusal(context, probe, view, topology).await;
        doubters.extend(doubts.then_some(view.sentinel));
    }
    let doubts = |view: &&MasterView| doubters.contains(&view.sentinel);
    for leader in views.iter().filter(doubts) {
        let voters = views.iter().filter(|other| {
            other.master == leader.master
                && (other.sentinel == leader.sentinel
                    || context.is_link_open(leader.sentinel, other.sentinel))
        });
        if voters.clone().filter(doubts).count() >= leader.quorum
            && voters.count() > leader.known_sentinels / 2
            && has_candidate(context, probe, leader, topology).await
        {
            return true;
        }
    }
    false
}

/// A replica that has never had a link to a watched master refuses it unnoticed.
async fn sees_refusal(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    view: &MasterView,
    topology: &Topology<'_>,
) -> bool {
    let refusers = Vec::from_iter(topology.refusers_of(view.master));
    let is_heard =
        |node: NodeId| refusers.contains(&node) && context.is_link_open(view.sentinel, node);
    !refusers.is_empty()
        && sentinels::replicas(context, probe, view.sentinel)
            .await
            .iter()
            .any(|it| is_heard(it.node))
}

/// Whether the Sentinel has a replica that it may promote, now or later.
async fn has_candidate(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    leader: &MasterView,
    topology: &Topology<'_>,
) -> bool {
    let is_reachable =
        |node: NodeId| topology.is_running(node) && context.is_link_open(leader.sentinel, node);
    let replicas = sentinels::replicas(context, probe, leader.sentinel).await;
    replicas.iter().filter(|replica| is_reachable(replica.node)).any(|replica| {
        // Both times grow alike, so a replica that is too stale stays so.
        let allowed = leader.down_after.saturating_mul(STALE_AFTER_PERIODS);
        let is_stale = leader.is_master_down
            && replica.info_age <= INFO_PRECISION
            && replica.link_down_for > leader.master_down_for + allowed + INFO_PRECISION
            && !topology.refusers_of(leader.master).any(|it| it == replica.node);
        !is_stale && topology.priority(replica.node) != Some(0)
    })
}
