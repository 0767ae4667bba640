//! The writes that no log has shown, which count as applied or not by how far a turn has got.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use lastwrite_config::Fsync;

use super::{Order, Pending, Reply, Watch};

impl Watch<'_> {
    /// A write that a log leaves out, though that is up to date, has had no effect.
    pub(in crate::ledger::tap) fn apply_answered(&mut self, is_turn_over: bool) {
        self.settle_guesses(is_turn_over);
        let order = &mut self.process.order;
        if order.pending.iter().any(|pending| pending.reply.is_some()) {
            let (answered, waiting): (VecDeque<_>, _) =
                order.pending.drain(..).partition(|pending| pending.reply.is_some());
            order.pending = waiting;
            let (is_streaming, is_logging) =
                (self.is_any_stream_up_to_date(), self.record().storage.is_logging());
            // A replica's own writes are in no stream.
            let is_streaming = is_streaming && !self.record().is_replica();
            self.note_unseen_evictions();
            for pending in answered.into_iter().filter(|it| it.reply != Some(Reply::Nothing)) {
                let (is_sure, has_rival) = (pending.is_proven(), pending.rival.is_some());
                if !is_sure && !has_rival && (is_streaming || !self.takes_writes()) {
                    continue;
                }
                self.apply(pending, is_sure);
                let order = &mut self.process.order;
                let index = order.applied.len() - 1;
                // If its unit has gone to a rival, it must not take a later one in turn.
                if has_rival && is_streaming {
                    order.applied[index].retract(&mut self.ledger.requests);
                } else if is_logging && (has_rival || !is_sure) {
                    order.awaited.push((index, self.at));
                }
            }
        }
    }

    pub(in crate::ledger::tap) fn end_turn(&mut self) {
        self.apply_answered(true);
        // An fsync that was asked for in this moment may not have begun, and yet holds the AOF up.
        let (now, may_put_off) = (self.at, self.record().config().appendfsync == Fsync::Everysec);
        self.forget_unlogged(|since| since < now || !may_put_off);
        self.process.order.turn += 1;
    }

    /// The server has tried to write its AOF since these were applied. `is_over` says, of the time
    /// at which one was, that nothing can have put that off.
    pub(in crate::ledger::tap) fn forget_unlogged(&mut self, is_over: impl Fn(Duration) -> bool) {
        if self.process.order.awaited.is_empty() {
            return;
        }
        let (is_logging, is_up_to_date) =
            (self.record().storage.is_logging(), self.is_aof_up_to_date());
        let Order { awaited, applied, .. } = &mut self.process.order;
        awaited.retain(|_| is_logging);
        for (index, _) in awaited.extract_if(.., |(_, since)| is_up_to_date && is_over(*since)) {
            applied[index].retract(&mut self.ledger.requests);
        }
    }

    /// Between two turns, only an fsync that ran at or after a write's time can have held it up.
    pub(in crate::ledger::tap) fn forget_unlogged_between_turns(&mut self, until: Duration) {
        let fsynced_at = self.process.open.fsynced_at;
        self.forget_unlogged(|since| fsynced_at < Some(since) && since < until);
    }

    fn takes_writes(&self) -> bool {
        !self.record().is_replica() || !self.record().config().replica_read_only
    }

    /// A snapshot is being taken in the middle of a turn. It has the writes that have been read in
    /// this turn, though nothing shows them yet.
    pub(in crate::ledger::tap) fn apply_executed(&mut self) {
        let takes_writes = self.takes_writes();
        let (is_paused, order) = (self.is_paused(), &mut self.process.order);
        order.snapshot_turn = Some(order.turn);
        // When a pause ends, the clients that it has held up run in the order in which they came.
        let held_up = order.snapshot_asked.filter(|(_, turn)| *turn < order.turn);
        let came_before = |it: &&Pending| held_up.is_some_and(|(last, _)| it.id <= last);
        let resumed =
            Vec::from_iter(order.pending.iter().filter(came_before).map(|it| it.asked.socket));
        let has_run = |pending: &Pending| match pending.reply {
            _ if pending.is_passed && pending.asked.unit.is_plain() => false,
            Some(reply) => reply != Reply::Nothing,
            None if pending.asked.may_wait || is_paused => false,
            None => pending.read_in_turn == order.turn || resumed.contains(&pending.asked.socket),
        };
        // One connection's requests run in order, so a new one waits behind any that is held up.
        let mut waiting = BTreeSet::new();
        let (executed, others): (VecDeque<_>, _) = order.pending.drain(..).partition(|pending| {
            let is_behind = pending.reply.is_none() && waiting.contains(&pending.asked.socket);
            let has_run = takes_writes && !is_behind && has_run(pending);
            if !has_run && pending.reply.is_none() && !pending.is_passed {
                waiting.insert(pending.asked.socket);
            }
            has_run
        });
        order.pending = others;
        executed.into_iter().for_each(|pending| _ = self.apply(pending, false));
    }
}
