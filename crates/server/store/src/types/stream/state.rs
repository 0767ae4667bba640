//! What a stream holds beside its entries, as plain data to compare between nodes.
//!
//! Times are left out: each node reads them from its own clock.

use std::collections::BTreeMap;

use super::{Group, History, Progress, Stream, StreamId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StreamState {
    pub history: History,
    pub groups: BTreeMap<Vec<u8>, GroupState>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupState {
    pub progress: Progress,
    /// Each consumer's pending ids, with the number of times that each was delivered.
    pub consumers: BTreeMap<Vec<u8>, BTreeMap<StreamId, i64>>,
}

impl Stream {
    pub fn state(&self) -> StreamState {
        let groups = self.groups().map(|(name, group)| (name.to_vec(), group.state()));
        StreamState { history: self.entries.history(), groups: groups.collect() }
    }
}

impl Group {
    fn state(&self) -> GroupState {
        let consumers = self.consumers().map(|(name, consumer)| {
            let pending = self.pending_of(consumer, StreamId::ZERO);
            (name.to_vec(), pending.map(|(id, pending)| (id, pending.delivery.count)).collect())
        });
        GroupState { progress: self.progress, consumers: consumers.collect() }
    }
}
