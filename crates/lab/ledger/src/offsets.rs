//! How far each copy of the data had got at a time, for charts.
//!
//! An offset here counts the writes that some data has been through. Unlike one in bytes, it means
//! the same on a node, on its disk and to a client, with or without replication.

use std::time::Duration;

use lastwrite_history::{History, Status};
use lastwrite_scenario::NodeId;

use crate::ledger::Ledger;

impl Ledger {
    /// What the node held in memory, unless it was down.
    pub fn held_offset(&self, node: NodeId, at: Duration) -> Option<u64> {
        let record = &self.nodes[node.0];
        let incarnation =
            record.incarnations.iter().rfind(|incarnation| incarnation.began <= at)?;
        let mark = record
            .mark_by(incarnation, at)
            .filter(|_| incarnation.end.is_none_or(|(end, _)| at < end))?;
        Some(self.offset(record.state_at(mark).lineage))
    }

    /// What its latest fsynced AOF or snapshot held, if it had one.
    pub fn fsynced_offset(&self, node: NodeId, at: Duration) -> Option<u64> {
        let record = &self.nodes[node.0];
        Some(self.offset(record.state_at(record.storage.stored_by(at)?).lineage))
    }

    /// When `node` acknowledged each write, and that write's offset. In order of time.
    pub fn acknowledged_offsets(&self, history: &History, node: NodeId) -> Vec<(Duration, u64)> {
        let writes = history.operations().iter().filter(|it| it.status() == Status::Acknowledged);
        let offsets = writes.filter(|write| history.node_of(write) == node).filter_map(|write| {
            Some((write.answered()?.at, self.offset_of(self.applied(history, write)?.write)))
        });
        let mut offsets: Vec<_> = offsets.collect();
        offsets.sort_unstable();
        offsets
    }
}
