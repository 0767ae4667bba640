//! Which operations are in the surviving master's own history, as far as that shows from outside.
//!
//! While nothing restarts a node or changes its role, its operations form one chain, and the
//! surviving data has gone through a prefix of that chain. One write that is there, or that is
//! not, therefore tells about those before it or after it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_history::{
    ConnectionId, Effect, FinalRead, History, Operation, OperationId, Stamp, Status,
};
use lastwrite_scenario::{Action, NodeId, Scenario};

use super::Certainty;

pub(super) struct Ancestry<'a> {
    history: &'a History,
    read: &'a FinalRead,
    /// For each node, the times in which a step may have replaced its data or changed its role.
    disruptions: Vec<Vec<RangeInclusive<Duration>>>,
    /// A writable replica takes writes that are part of no chain.
    has_writable_replicas: bool,
    /// For each chain, when the last write that is known to be included was sent.
    included_before: BTreeMap<Chain, Stamp>,
    /// For each chain, when the first operation that is known to be excluded was answered.
    excluded_after: BTreeMap<Chain, Stamp>,
    excluded: BTreeSet<OperationId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Chain {
    node: NodeId,
    disruptions_before: usize,
    /// Sentinels change roles at times that no step gives, but they close the connections too.
    connection: Option<ConnectionId>,
}

impl<'a> Ancestry<'a> {
    pub(super) fn new(scenario: &Scenario, history: &'a History, read: &'a FinalRead) -> Self {
        let disruptions = |node| {
            let spans = history.actions().filter_map(|(step, action)| {
                // A handover goes on after its reply, and changes two nodes' roles.
                // A Sentinel that has ordered one may never learn that it has happened.
                if action.sends(&["failover"]) || (is_coordinated(action) && !read.has_failed_over)
                {
                    return Some(step.at..=Duration::MAX);
                }
                disrupts(action, node).then(|| step.at..=step.finished.unwrap_or(Duration::MAX))
            });
            spans.collect()
        };
        Self {
            history,
            read,
            disruptions: scenario.node_ids().map(disruptions).collect(),
            has_writable_replicas: scenario.may_have(|config| !config.replica_read_only),
            included_before: BTreeMap::new(),
            excluded_after: BTreeMap::new(),
            excluded: BTreeSet::new(),
        }
    }

    pub(super) fn note_included(&mut self, write: &Operation) {
        if let Some(chain) = self.chain_of(write) {
            let latest = self.included_before.entry(chain).or_insert(write.sent);
            *latest = write.sent.max(*latest);
        }
    }

    pub(super) fn note_excluded(&mut self, operation: &Operation) {
        self.excluded.insert(operation.id);
        if let Some((chain, answered)) = self.chain_of(operation).zip(operation.answered()) {
            let earliest = self.excluded_after.entry(chain).or_insert(answered);
            *earliest = answered.min(*earliest);
        }
    }

    pub(super) fn includes(&self, operation: &Operation) -> Certainty {
        let chain = self.chain_of(operation);
        let is_last_term = self.is_in_last_term(operation);
        let is_on_survivor = self.history.node_of(operation) == self.read.node;
        let included_before = chain.and_then(|chain| self.included_before.get(&chain));
        let excluded_after = chain.and_then(|chain| self.excluded_after.get(&chain));
        let is_included = operation.answered().is_some_and(|answered| {
            (is_last_term && is_on_survivor) || included_before.is_some_and(|it| answered < *it)
        });
        let is_excluded = (is_last_term && !is_on_survivor)
            || self.excluded.contains(&operation.id)
            || excluded_after.is_some_and(|it| *it < operation.sent);
        match (is_included, is_excluded) {
            (true, false) => Certainty::Yes,
            (false, true) => Certainty::No,
            // Both hold if a tear has left a gap in the middle of an AOF.
            _ => Certainty::Maybe,
        }
    }

    /// Whether both were applied to the same data, with no restart or resync between them.
    pub(super) fn are_chained(&self, one: &Operation, other: &Operation) -> bool {
        self.chain_of(one).is_some_and(|chain| self.chain_of(other) == Some(chain))
    }

    /// Whether the surviving master has been master, on the same data, since before it was sent.
    fn is_in_last_term(&self, operation: &Operation) -> bool {
        let disruptions = &self.disruptions[self.read.node.0];
        !self.read.has_failed_over
            && !matches!(operation.effect, Effect::Preloaded(..))
            && disruptions.iter().all(|span| *span.end() < operation.sent.at)
    }

    fn chain_of(&self, operation: &Operation) -> Option<Chain> {
        let (node, answered) = (self.history.node_of(operation), operation.answered()?);
        let disruptions = &self.disruptions[node.0];
        let begun = disruptions.iter().filter(|span| *span.start() <= answered.at);
        let is_calm = begun.clone().all(|span| *span.end() < operation.sent.at);
        let is_chained = is_calm
            && !self.has_writable_replicas
            && operation.status() == Status::Acknowledged
            && !matches!(operation.effect, Effect::Preloaded(..));
        let connection = self.read.has_failed_over.then_some(operation.connection);
        is_chained.then(|| Chain { node, disruptions_before: begun.count(), connection })
    }
}

fn is_coordinated(action: &Action) -> bool {
    let Action::Send { command, .. } = action else { return false };
    action.sends(&["sentinel"])
        && command.last().is_some_and(|it| it.eq_ignore_ascii_case(b"coordinated"))
}

/// Whether the step can replace the node's data or change its role.
fn disrupts(action: &Action, subject: NodeId) -> bool {
    match *action {
        Action::Start { node, .. }
        | Action::Promote(node)
        | Action::Follow { replica: node, .. } => node == subject,
        Action::Send { node, .. } => {
            node == subject && (action.sets_role() || action.sends(&["debug", "lossless"]))
        }
        // Data that a crash or damage takes is missed only at the next start.
        Action::Pause(_)
        | Action::Resume(_)
        | Action::KillChild(_)
        | Action::Impair(..)
        | Action::Relieve(..)
        | Action::StopClient(_)
        | Action::StartClient(_)
        | Action::SlowLink(..)
        | Action::Reshard { .. }
        | Action::Clock { .. }
        | Action::Cut { .. }
        | Action::Sever(..)
        | Action::Isolate(_)
        | Action::Heal(..)
        | Action::HealAll
        | Action::DiskFault { .. }
        | Action::Shutdown(_)
        | Action::Kill(_)
        | Action::PowerOff { .. }
        | Action::Corrupt { .. }
        | Action::WipeDisk(_) => false,
    }
}
