//! The keys that `MIGRATE` has carried from one shard of a Cluster to another.

use std::collections::BTreeMap;

use lastwrite_history::Operation;
use lastwrite_scenario::NodeId;

use super::{KeyId, Ledger, WriteId};

/// For each key, the last write by which a node restored it, and that node.
pub(crate) struct Moves(BTreeMap<KeyId, (NodeId, WriteId)>);

impl Ledger {
    /// Only for a `MIGRATE` does one node write to another as a client.
    pub(crate) fn moves(&self) -> Moves {
        let mut moves = BTreeMap::new();
        for (request, applied) in self.requests.iter().filter(|_| self.cluster.is_some()) {
            if self.nodes.iter().any(|node| node.addresses.contains(&request.peer.ip())) {
                for touch in self.touches_of(applied.write) {
                    let last = moves.entry(touch.key).or_insert((request.node, applied.write));
                    *last = std::cmp::max_by_key(*last, (request.node, applied.write), |it| it.1);
                }
            }
        }
        Moves(moves)
    }
}

impl Moves {
    pub(crate) fn last_of(&self, write: &Operation) -> Option<(NodeId, WriteId)> {
        self.0.get(&KeyId::of(write.effect.key()?)).copied()
    }
}
