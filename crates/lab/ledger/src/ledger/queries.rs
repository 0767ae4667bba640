//! Answers where an operation stands in the tree of writes, and who has held it.

use std::time::Duration;

use lastwrite_history::{Effect, History, Operation};
use lastwrite_scenario::NodeId;

use super::requests::Request;
use super::{Applied, Ledger, Lineage, MarkId, State, WriteId};

impl Ledger {
    /// What the operation did at the node that it was sent to; `None` if it changed nothing.
    pub(crate) fn applied(&self, history: &History, operation: &Operation) -> Option<Applied> {
        let connection = history.connection(operation.connection);
        let (node, peer, number) = (connection.node, connection.peer, operation.request);
        let request = Request { node, peer, number, at: operation.sent.at };
        let until = operation.answered().map_or(Duration::MAX, |stamp| stamp.at);
        let mut found = self.requests.between(request, until);
        // A command that blocks can change something before it waits, and again when it is served.
        if operation.answer.is_some() { found.next_back() } else { found.next() }
    }

    /// A node promises nothing about a request that may have changed nothing.
    pub(crate) fn surely_applied(
        &self,
        history: &History,
        operation: &Operation,
    ) -> Option<Applied> {
        self.applied(history, operation).filter(|applied| applied.is_sure)
    }

    /// The operation's place in the tree; `None` if it changed nothing.
    pub(crate) fn unit_of(&self, history: &History, operation: &Operation) -> Option<WriteId> {
        match operation.effect {
            Effect::Preloaded(..) => self.preload,
            _ => self.applied(history, operation).map(|applied| applied.write),
        }
    }

    /// The last write that a node's data had gone through at a time.
    pub(crate) fn last_write_by(&self, node: NodeId, at: Duration) -> Option<WriteId> {
        self.tree.last_write(self.nodes[node.0].state_by(at)?.lineage)
    }

    /// Whether the one state has been through every write of the other, or has the same data.
    pub(crate) fn covers(&self, state: State, other: State) -> bool {
        self.tree.last_write(other.lineage).is_none_or(|write| self.holds(state.lineage, write))
            || (!state.fingerprint.is_unseen() && state.fingerprint.matches(other.fingerprint))
    }

    pub(crate) fn holds(&self, lineage: Lineage, write: WriteId) -> bool {
        self.tree.includes(lineage, write)
    }

    pub(crate) fn offset(&self, lineage: Lineage) -> u64 {
        self.tree.depth(lineage).into()
    }

    /// The path that ends with the write, on the node that took it.
    pub(crate) fn origin(&self, write: WriteId) -> Lineage {
        self.tree.origin(write)
    }

    pub(crate) fn offset_of(&self, write: WriteId) -> u64 {
        self.offset(self.origin(write))
    }

    /// Whether a real binary had fsynced the write by a time, but not the end of an increment before
    /// it. A power cut then leaves a gap, behind which the tap cannot follow the data.
    pub(crate) fn is_behind_inherited(&self, node: NodeId, write: WriteId, by: Duration) -> bool {
        let (record, held) = (&self.nodes[node.0], |mark| self.held(node, Some(mark), write));
        let mut fsyncs = record.storage.behind_inherited.iter();
        record.is_opaque && fsyncs.any(|&(at, before, own)| at <= by && !held(before) && held(own))
    }

    /// Whether the node held the write at a point of its trail.
    pub(crate) fn held(&self, node: NodeId, mark: Option<MarkId>, write: WriteId) -> bool {
        mark.is_some_and(|mark| self.holds(self.nodes[node.0].state_at(mark).lineage, write))
    }
}
