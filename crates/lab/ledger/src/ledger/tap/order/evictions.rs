//! The keys that a server has evicted, as far as its logs and its counters show them.

use lastwrite_config::EvictionPolicy;
use lastwrite_node::StreamOffset;
use lastwrite_resp::Info;

use super::{Cursor, Entry, Unit, Watch};
use crate::ledger::Taint;

impl Watch<'_> {
    /// Any request can make a server evict, and only a log would show that.
    pub(in crate::ledger::tap) fn note_unseen_evictions(&mut self) {
        self.process.order.may_evict_unseen |= self.can_evict()
            && !self.is_any_stream_up_to_date()
            && !self.record().storage.is_logging();
    }

    /// A snapshot stands at this offset. What the other replicas have yet to be sent of the stream
    /// before it may be evictions, which then come too late to get their place.
    pub(in crate::ledger::tap) fn note_unsent_evictions(&mut self, end: StreamOffset) {
        let is_behind = self.process.order.offsets.keys().next_back().is_some_and(|it| *it < end);
        self.process.order.may_evict_unseen |= is_behind && self.can_evict();
    }

    /// A key that has expired looks the same, but the verdict does not count that as lost.
    pub(super) fn on_eviction(&mut self, cursor: &mut Cursor, deletion: &Unit) {
        let applied = &self.process.order.applied;
        let unlogged = cursor.skipped.iter().copied().chain(cursor.passed..applied.len());
        // A plain write is in doubt only if its reply says that it did nothing.
        let is_awaited =
            |it: &Entry| it.unit.is_write() && (it.doubted.is_none() || !it.unit.is_plain());
        if unlogged.map(|index| &applied[index]).any(is_awaited) {
            // The log is behind, so the eviction's place among the writes has passed.
            return self.ledger.may_evict_unseen = true;
        }
        // The logs are written at the end of a turn, so its snapshot may lack the key already.
        let order = &mut self.process.order;
        self.ledger.may_evict_unseen |= order.snapshot_turn == Some(order.turn);
        order.removals_seen += deletion.keys().count() as u64;
        let mut state = self.record().state();
        let (write, lineage) = self.ledger.tree.add_write(state.lineage);
        state.lineage = lineage;
        let keys = Vec::from_iter(deletion.keys().map(|key| (key, true)));
        self.ledger.touches.on_eviction(self.at, write, &keys);
        self.advance(state, deletion.clone(), Some(write), None);
        *cursor = self.process.order.end();
    }

    /// A log may be held up, or its deletion may have been taken for a client's.
    pub(in crate::ledger::tap) fn count_evictions(&mut self, info: &Info) {
        let Some(evicted) = info.number::<u64>("evicted_keys") else { return };
        let (order, expired) = (&mut self.process.order, info.number("expired_keys").unwrap_or(0));
        let was_blind = std::mem::take(&mut order.may_evict_unseen);
        self.ledger.may_evict_unseen |=
            evicted > 0 && (was_blind || order.removals_seen < evicted + expired);
        // A replica that evicts by itself is meant to differ from its master, and stays so if it is promoted.
        let record = self.record();
        let has_followed = record.follows_in(record.boot_config().at..=self.at);
        if evicted > 0
            && has_followed
            && !record.config().replica_ignore_maxmemory
            && self.can_evict()
        {
            self.taint(Taint::Local);
        }
    }

    pub(super) fn can_evict(&self) -> bool {
        let config = self.record().config();
        let is_its_own_master = !self.record().is_replica() || !config.replica_ignore_maxmemory;
        is_its_own_master
            && config.maxmemory > 0
            && config.maxmemory_policy != EvictionPolicy::NoEviction
    }
}
