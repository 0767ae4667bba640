//! Holds a Sentinel's choice against what had really happened to the replicas.
//!
//! A Sentinel can follow its rules and still promote the wrong replica, if a node misreports itself
//! or the Sentinel misreads it. It may only be as far behind the truth as its last `INFO` is old.

use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_scenario::NodeId;
use lastwrite_sentinel::Candidate;
use lastwrite_verdict::words::seconds;

use super::STALE_AFTER_PERIODS;
use crate::ledger::{FaultKind, Ledger, LoadKind, State};

/// `INFO` counts the time since a link broke in whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);
/// It waits for four hellos, which is 8 s by a clock that may be stepped a little.
const TIME_FOR_HELLOS: Duration = Duration::from_secs(4);
/// The reply to `INFO` may wait for this many fsyncs and messages.
const STEPS_TO_ANSWER: u32 = 8;

/// A replica as it was when it sent its last `INFO`, or earlier.
struct Truth {
    node: NodeId,
    asked_at: Duration,
    master: NodeId,
    link_down_for: Duration,
}

impl Ledger {
    /// Says why the chosen replica was not in fact the one to promote.
    pub(super) fn misjudgement(
        &self,
        at: Duration,
        chosen: &Endpoint,
        among: &[Candidate],
        master_down_for: Option<Duration>,
    ) -> Option<String> {
        let belief = among.iter().find(|it| it.address == *chosen)?;
        let record = &self.nodes[self.find(&chosen.host)?.0];
        let name = &record.name;
        // A node that is a master already tells no Sentinel its priority.
        let is_barred = record.configs.iter().all(|change| change.config.replica_priority == 0);
        if is_barred && record.is_replica() {
            return Some(format!("chose {name}, whose priority really is 0"));
        }
        let truth = self.truth(at, belief)?;
        let stale =
            master_down_for.unwrap_or_default() + self.failovers.down_after * STALE_AFTER_PERIODS;
        // A replica that refuses a rollback has what its master lacks, however long ago that began.
        if truth.link_down_for > stale + ROUNDING && !record.config().replica_refuse_rollback {
            let since = seconds(truth.asked_at - truth.link_down_for);
            return Some(format!("chose {name}, which had really lost its master at {since}"));
        }
        let is_rival = |it: &&Candidate| {
            it.priority == belief.priority && self.failovers.unfit(it, master_down_for).is_none()
        };
        let mut rivals = among.iter().filter(is_rival).filter_map(|it| self.truth(at, it));
        let better = rivals.find(|rival| self.is_ahead(rival, &truth))?;
        Some(format!(
            "chose {name}, which really lacked writes that {} had",
            self.name(better.node)
        ))
    }

    /// A Sentinel that only watches must leave a new master alone until a hello could have told of it.
    pub(super) fn hasty_demotion(
        &self,
        sentinel: NodeId,
        at: Duration,
        node: &Endpoint,
    ) -> Option<String> {
        let record = &self.nodes[self.find(&node.host)?.0];
        // Of a node that has been a master before, it may have missed the time in between.
        let [(Duration::ZERO, Some(_)), (promoted, None)] = record.roles[..] else { return None };
        let is_watching = !self.failovers.has_led(sentinel)
            && !self.failovers.are_periods_changed
            && !record.config().lossless;
        (is_watching && at < promoted + TIME_FOR_HELLOS).then(|| {
            format!(
                "demoted {}, which had only been promoted at {}",
                record.name,
                seconds(promoted)
            )
        })
    }

    /// There is none if the `INFO` may have been held up, or tells of no link of its process.
    fn truth(&self, at: Duration, belief: &Candidate) -> Option<Truth> {
        let node = self.find(&belief.address.host)?;
        let age = belief.info_age + self.failovers.slowest_reply * STEPS_TO_ANSWER;
        let (record, asked_at) = (&self.nodes[node.0], at.checked_sub(age)?);
        let link = record.links.last().filter(|link| link.span.start <= asked_at)?;
        let has_left = record.incarnations.last()?.began > link.span.start
            || record.promoted > Some(link.span.start);
        let master = link.master.filter(|it| record.master() == Some(*it) && !has_left)?;
        let is_held_up = |kind| !matches!(kind, FaultKind::Link(it) if it == master.into());
        let mut involved = self.failovers.sentinels.iter().copied().chain([node]);
        let is_late = involved.any(|it| self.faults.touched(it, Duration::ZERO..=at, is_held_up));
        let link_down_for = asked_at.saturating_sub(link.span.end);
        (!is_late).then_some(Truth { node, asked_at, master, link_down_for })
    }

    /// Offsets can be compared only if both stem from the same life of the same master.
    fn is_ahead(&self, rival: &Truth, chosen: &Truth) -> bool {
        let since = [rival, chosen].map(|it| self.nodes[it.node.0].last_granted_after());
        let since = since[0].min(since[1]);
        let mut loads = self.nodes[chosen.master.0].incarnations.iter();
        let has_started_over =
            loads.any(|it| it.began > since && !matches!(it.load, LoadKind::Reload));
        // A writable replica's own writes move no offset.
        let lacks = |theirs: State| {
            theirs.taint.is_none() && !self.covers(self.nodes[chosen.node.0].state(), theirs)
        };
        rival.master == chosen.master
            && !has_started_over
            && self.nodes[rival.node.0].state_by(rival.asked_at).is_some_and(lacks)
    }
}
