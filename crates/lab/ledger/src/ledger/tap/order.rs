//! The order in which a server has applied writes.
//!
//! A write counts as applied when it first shows in the AOF or in a replication stream, since those
//! have the true order. One that has only been answered by the end of the turn is applied then.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_config::EvictionPolicy;
use lastwrite_foreign::SocketId;
use lastwrite_node::{AofOffset, StreamOffset};
use lastwrite_resp::Frame;

use super::units::{Likeness, Unit};
use super::{Connection, Watch};
use crate::ledger::{Applied, MarkId, Request, State, Taint, WriteId};

/// Counts the writes that a process has been asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RequestId(u64);

#[derive(Default)]
pub(super) struct Order {
    /// The writes that have been read and not applied, oldest first.
    pending: VecDeque<Pending>,
    last_request: RequestId,
    /// The writes since the last load.
    applied: Vec<Entry>,
    /// These of them will be in the AOF if they had an effect. Each was applied at that time.
    awaited: Vec<(usize, Duration)>,
    /// Where the node stood after that load.
    loaded: Option<MarkId>,
    /// How many of `applied` lie before each offset of the replication stream.
    pub(super) offsets: BTreeMap<StreamOffset, usize>,
    turn: u64,
}

pub(super) struct Asked {
    pub(super) socket: SocketId,
    pub(super) peer: SocketAddr,
    pub(super) number: u64,
    pub(super) unit: Unit,
    /// It, or a request before it on its connection, may be waiting.
    pub(super) may_wait: bool,
}

struct Pending {
    id: RequestId,
    asked: Asked,
    read_at: Duration,
    read_in_turn: u64,
    reply: Option<Reply>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reply {
    /// It is an error or nil, or the connection has gone.
    Nothing,
    Zero,
    Something,
}

struct Entry {
    unit: Unit,
    mark: MarkId,
    write: Option<WriteId>,
    turn: u64,
    /// The request may have had no effect, until it shows in a log.
    doubted: Option<Request>,
}

/// How far an AOF or a replication stream has got through the applied writes.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    pub(super) passed: usize,
    /// These were applied in the same turn as the last one that was logged, and may yet follow it.
    skipped: Vec<usize>,
}

impl Cursor {
    pub(super) fn at(passed: usize) -> Self {
        Self { passed, skipped: Vec::new() }
    }
}

impl Order {
    pub(super) fn ask(&mut self, asked: Asked, read_at: Duration) -> RequestId {
        self.last_request.0 += 1;
        let (id, read_in_turn) = (self.last_request, self.turn);
        self.pending.push_back(Pending { id, asked, read_at, read_in_turn, reply: None });
        id
    }

    pub(super) fn answer(&mut self, id: RequestId, reply: &Frame) {
        if let Ok(index) = self.pending.binary_search_by_key(&id, |pending| pending.id) {
            self.pending[index].reply = Some(match reply {
                Frame::Error(_) | Frame::Null => Reply::Nothing,
                Frame::Array(items) if items.is_empty() => Reply::Nothing,
                Frame::Integer(0) => Reply::Zero,
                _ => Reply::Something,
            });
        }
    }

    pub(super) fn abandon(&mut self, socket: SocketId) {
        for pending in self.pending.iter_mut().filter(|it| it.asked.socket == socket) {
            pending.reply.get_or_insert(Reply::Nothing);
        }
    }

    pub(super) fn restart_from(&mut self, loaded: MarkId) {
        self.awaited.clear();
        (self.applied, self.offsets, self.loaded) = (Vec::new(), BTreeMap::new(), Some(loaded));
    }

    pub(super) fn end(&self) -> Cursor {
        Cursor::at(self.applied.len())
    }

    /// Returns `None` before the first load.
    pub(super) fn mark(&self, cursor: &Cursor) -> Option<MarkId> {
        self.last(cursor).map(|entry| entry.mark).or(self.loaded)
    }

    pub(super) fn write(&self, cursor: &Cursor) -> Option<WriteId> {
        self.last(cursor)?.write
    }

    fn last(&self, cursor: &Cursor) -> Option<&Entry> {
        self.applied.get(cursor.passed.checked_sub(1)?)
    }

    /// Whether the unit is one of the writes between two cursors, word for word.
    pub(super) fn has_between(&self, from: &Cursor, to: &Cursor, logged: &Unit) -> bool {
        let between = self.applied.get(from.passed..to.passed).unwrap_or_default();
        between.iter().any(|entry| logged.likeness(&entry.unit) == Some(Likeness::Words))
    }

    /// Moves the cursor past the applied write that was logged as this unit, and returns its index.
    fn find_applied(&self, cursor: &mut Cursor, logged: &Unit) -> Option<usize> {
        let likeness = |index: &usize| {
            let Entry { unit, doubted, .. } = &self.applied[*index];
            // A command that did nothing must not be taken for a later one on the same key.
            let is_enough = |it: &Likeness| {
                *it == Likeness::Words || doubted.is_none() || unit.may_be_reworded()
            };
            logged.likeness(unit).filter(is_enough)
        };
        let is_same = |index: &usize| likeness(index) == Some(Likeness::Words);
        if let Some(place) = cursor.skipped.iter().position(is_same) {
            return Some(cursor.skipped.remove(place));
        }
        // A deletion may be the server's own, and must not be taken for a client's much later one.
        let ahead = cursor.passed.min(self.applied.len())..self.applied.len();
        let first_sure = ahead.clone().find(|index| self.applied[*index].doubted.is_none());
        let limit = first_sure.filter(|_| logged.is_lone_deletion());
        let last_turn = limit.map_or(u64::MAX, |index| self.applied[index].turn);
        let mut near = ahead.clone().take_while(|index| self.applied[*index].turn <= last_turn);
        let first = near.find(|index| likeness(index).is_some())?;
        let is_in_turn = |index: &usize| self.applied[*index].turn == self.applied[first].turn;
        let rivals = (first..ahead.end).take_while(is_in_turn);
        let found = best(rivals, likeness).unwrap_or(first);
        cursor.skipped.extend(ahead.start..found);
        cursor.skipped.retain(is_in_turn);
        cursor.passed = found + 1;
        Some(found)
    }
}

/// Returns the first of the most alike.
fn best(
    candidates: impl Iterator<Item = usize>,
    likeness: impl Fn(&usize) -> Option<Likeness>,
) -> Option<usize> {
    let mut best = (None, None);
    for candidate in candidates {
        match likeness(&candidate) {
            Some(Likeness::Words) => return Some(candidate),
            found if found > best.0 => best = (found, Some(candidate)),
            _ => {}
        }
    }
    best.1
}

impl Watch<'_> {
    /// The server has put a unit into an AOF or a replication stream.
    pub(super) fn on_logged(&mut self, cursor: &mut Cursor, logged: &Unit) {
        let order = &mut self.process.order;
        if !logged.is_write() {
            return;
        } else if let Some(index) = order.find_applied(cursor, logged) {
            let doubted = order.applied[index].doubted.take();
            let applied = doubted.and_then(|request| self.ledger.requests.get_mut(&request));
            return applied.into_iter().for_each(|applied| applied.is_sure = true);
        }
        let likeness = |index: &usize| {
            let asked = &order.pending[*index].asked.unit;
            let may_be_its_effect = asked.is_script && !logged.is_lone_deletion();
            logged.likeness(asked).or(may_be_its_effect.then_some(Likeness::Script))
        };
        match best(0..order.pending.len(), likeness).and_then(|it| order.pending.remove(it)) {
            Some(pending) => {
                self.apply(pending, true);
                *cursor = self.process.order.end();
            }
            None => self.ledger.may_evict_unseen |= logged.is_lone_deletion() && self.can_evict(),
        }
    }

    /// Ends a turn. A write that a log leaves out, though that is up to date, has had no effect.
    pub(super) fn apply_answered(&mut self) {
        let order = &mut self.process.order;
        if order.pending.iter().any(|pending| pending.reply.is_some()) {
            let (answered, waiting): (VecDeque<_>, _) =
                order.pending.drain(..).partition(|pending| pending.reply.is_some());
            order.pending = waiting;
            let (is_streaming, is_logging) =
                (self.is_any_stream_up_to_date(), self.record().storage.is_logging());
            self.ledger.may_evict_unseen |= !is_streaming && !is_logging && self.can_evict();
            for pending in answered.into_iter().filter(|it| it.reply != Some(Reply::Nothing)) {
                if pending.reply == Some(Reply::Something) && pending.asked.unit.is_plain() {
                    self.apply(pending, true);
                } else if !is_streaming && !self.record().is_replica() {
                    let index = self.process.order.applied.len();
                    self.process.order.awaited.extend(is_logging.then_some((index, self.at)));
                    self.apply(pending, false);
                }
            }
        }
        self.forget_unlogged();
        self.process.order.turn += 1;
    }

    /// An fsync that was asked for in the same moment may not have begun, and yet holds the AOF up.
    fn forget_unlogged(&mut self) {
        let (is_logging, is_up_to_date) =
            (self.record().storage.is_logging(), self.is_aof_up_to_date());
        let Order { awaited, applied, .. } = &mut self.process.order;
        awaited.retain(|_| is_logging);
        for (index, _) in awaited.extract_if(.., |(_, since)| is_up_to_date && *since < self.at) {
            if let Some(request) = &applied[index].doubted {
                self.ledger.requests.remove(request);
                applied[index].unit = Unit::default();
            }
        }
    }

    /// A snapshot is being taken in the middle of a turn. It has the writes that have been read in
    /// this turn, though nothing shows them yet.
    pub(super) fn apply_executed(&mut self) {
        let (is_master, order) = (!self.record().is_replica(), &mut self.process.order);
        let has_run = |pending: &Pending| match pending.reply {
            Some(reply) => reply != Reply::Nothing,
            None => pending.read_in_turn == order.turn && !pending.asked.may_wait,
        };
        let (executed, others): (VecDeque<_>, _) =
            order.pending.drain(..).partition(|pending| is_master && has_run(pending));
        order.pending = others;
        executed.into_iter().for_each(|pending| self.apply(pending, false));
    }

    fn apply(&mut self, Pending { asked, read_at: at, .. }: Pending, is_sure: bool) {
        let (ledger, node, Asked { peer, number, unit, .. }) =
            (&mut *self.ledger, self.node, asked);
        let (record, write) = (&mut ledger.nodes[node.0], ledger.tree.new_write());
        let mut state = record.state();
        state.lineage = ledger.tree.extend(state.lineage, write);
        if record.is_replica() {
            state.taint.get_or_insert(Taint::Local);
        }
        let (incarnation, had_aof) = (record.incarnation(), record.storage.is_logging());
        let request = Request { node, peer, number, at };
        ledger.requests.insert(request, Applied { write, incarnation, had_aof, is_sure });
        ledger.touches.on_write(write, &Vec::from_iter(unit.keys().map(|key| (key, false))));
        self.advance(state, unit, Some(write), (!is_sure).then_some(request));
    }

    /// An offset in the AOF is the number of a mark here, since the bytes are not known yet.
    pub(super) fn advance(
        &mut self,
        state: State,
        unit: Unit,
        write: Option<WriteId>,
        doubted: Option<Request>,
    ) {
        let (at, has_log) = (self.at, self.process.open.has_log());
        let record = self.record_mut();
        let logged = has_log.then(|| AofOffset(record.mark().0 as u64 + 1));
        record.advance(at, state, logged);
        record.peak_bytes += unit.len;
        let (mark, order) = (record.mark(), &mut self.process.order);
        order.applied.push(Entry { unit, mark, write, turn: order.turn, doubted });
    }

    fn is_any_stream_up_to_date(&self) -> bool {
        let mut connections = self.process.connections.values();
        connections.any(|it| matches!(it, Connection::ToReplica(it) if it.is_up_to_date))
    }

    fn can_evict(&self) -> bool {
        let config = self.record().config();
        config.maxmemory > 0 && config.maxmemory_policy != EvictionPolicy::NoEviction
    }
}
