//! The order in which a server has applied writes.
//!
//! A write counts as applied when it first shows in the AOF or in a replication stream, since those
//! have the true order. One that has only been answered by the end of the turn is applied then.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_config::{EvictionPolicy, Fsync};
use lastwrite_foreign::SocketId;
use lastwrite_node::{AofOffset, StreamOffset};
use lastwrite_resp::Frame;

use super::units::{Likeness, Unit};
use super::{Connection, Watch};
use crate::ledger::{Applied, MarkId, Request, State, Taint, WriteId};

/// So many writes are looked at, from the first that could have been logged as a unit.
const MOST_RIVALS: usize = 256;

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
    /// A request for a snapshot is unanswered. It came after this write, and in this turn.
    pub(super) snapshot_asked: Option<(RequestId, u64)>,
    /// It has taken requests under `maxmemory` while no log would have shown an eviction.
    pub(super) may_evict_unseen: bool,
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
    /// A later write of its connection has been logged, so this one will not be.
    is_passed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
    /// It is `None` for what no client has asked for.
    asked: Option<RequestId>,
}

/// How far an AOF or a replication stream has got through the applied writes.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    pub(super) passed: usize,
    /// These were applied in the same turn as the last one that was logged, and may yet follow it.
    skipped: Vec<usize>,
}

impl Reply {
    fn of(reply: &Frame) -> Self {
        match reply {
            Frame::Error(_) | Frame::Null => Self::Nothing,
            Frame::Integer(0) => Self::Zero,
            Frame::Array(items) => {
                items.iter().map(|it| Self::of(it).max(Self::Zero)).max().unwrap_or(Self::Nothing)
            }
            _ => Self::Something,
        }
    }
}

impl Entry {
    /// The request has had no effect, unless a log has shown one.
    fn retract(&mut self, requests: &mut BTreeMap<Request, Applied>) {
        if let Some(request) = &self.doubted {
            requests.remove(request);
            self.unit = Unit::default();
        }
    }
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
        self.pending.push_back(Pending {
            id,
            asked,
            read_at,
            read_in_turn,
            reply: None,
            is_passed: false,
        });
        id
    }

    pub(super) fn ask_for_snapshot(&mut self) {
        self.snapshot_asked.get_or_insert((self.last_request, self.turn));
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

    /// Returns the applied write ahead of the cursor that is most like the unit.
    fn find_applied(&self, cursor: &Cursor, logged: &Unit) -> Option<(Likeness, usize)> {
        let likeness = |index: usize| {
            let Entry { unit, doubted, .. } = &self.applied[index];
            // A command that did nothing must not be taken for a later one on the same key.
            let is_enough = |it: &Likeness| {
                *it == Likeness::Words || doubted.is_none() || unit.may_be_reworded()
            };
            logged.likeness(unit).filter(is_enough)
        };
        let is_same = |index: &&usize| likeness(**index) == Some(Likeness::Words);
        if let Some(index) = cursor.skipped.iter().find(is_same) {
            return Some((Likeness::Words, *index));
        }
        let (turn, is_sure) = (
            |index: usize| self.applied[index].turn,
            |index: &usize| self.applied[*index].doubted.is_none(),
        );
        // A deletion may be the server's own, and must not be taken for a client's much later one.
        let ahead = cursor.passed.min(self.applied.len())..self.applied.len();
        let limit = logged.is_lone_deletion().then(|| ahead.clone().find(is_sure)).flatten();
        let mut near =
            ahead.clone().take_while(|it| limit.is_none_or(|last| turn(*it) <= turn(last)));
        let first = near.find(|index| likeness(*index).is_some())?;
        // No log can pass a write that is sure to have had an effect, but it can pass the others.
        let rivals = first..ahead.end.min(first + MOST_RIVALS);
        let last = rivals.clone().filter(is_sure).find(|index| likeness(*index).is_some());
        best(rivals.take_while(|it| last.is_none_or(|last| turn(*it) <= turn(last))), likeness)
    }

    fn pass(&self, cursor: &mut Cursor, found: usize) {
        cursor.skipped.extend(cursor.passed..found);
        cursor.passed = cursor.passed.max(found + 1);
        let last_turn = self.applied[cursor.passed - 1].turn;
        cursor.skipped.retain(|it| *it != found && self.applied[*it].turn == last_turn);
    }
}

/// Returns the first of the most alike.
fn best(
    candidates: impl Iterator<Item = usize>,
    likeness: impl Fn(usize) -> Option<Likeness>,
) -> Option<(Likeness, usize)> {
    let mut best = None;
    for candidate in candidates {
        match likeness(candidate) {
            Some(Likeness::Words) => return Some((Likeness::Words, candidate)),
            Some(found) if best.is_none_or(|(most, _)| found > most) => {
                best = Some((found, candidate))
            }
            _ => {}
        }
    }
    best
}

impl Watch<'_> {
    /// The server has put a unit into an AOF or a replication stream.
    pub(super) fn on_logged(&mut self, cursor: &mut Cursor, logged: &Unit) {
        if !logged.is_write() {
            return;
        }
        let order = &mut self.process.order;
        let applied = order.find_applied(cursor, logged);
        let likeness = |index: usize| {
            let asked = &Some(&order.pending[index]).filter(|it| !it.is_passed)?.asked.unit;
            let may_be_its_effect = asked.is_script && !logged.is_lone_deletion();
            logged.likeness(asked).or(may_be_its_effect.then_some(Likeness::Script))
        };
        let is_open = applied.is_none_or(|(_, index)| order.applied[index].doubted.is_some());
        let pending = is_open.then(|| best(0..order.pending.len(), likeness)).flatten();
        let pending = pending.filter(|(it, _)| applied.is_none_or(|(rival, _)| *it > rival));
        if let Some((likeness, index)) = pending
            && let Some(pending) = order.pending.remove(index)
        {
            for earlier in order.pending.range_mut(..index) {
                earlier.is_passed |=
                    likeness == Likeness::Words && earlier.asked.socket == pending.asked.socket;
            }
            self.apply(pending, true);
            *cursor = self.process.order.end();
        } else if let Some((likeness, index)) = applied {
            order.pass(cursor, index);
            let entry = &mut order.applied[index];
            let doubted = entry.doubted.take().filter(|_| likeness == Likeness::Words);
            let applied = doubted.and_then(|request| self.ledger.requests.get_mut(&request));
            applied.into_iter().for_each(|applied| applied.is_sure = true);
        } else if logged.is_lone_deletion() && self.can_evict() {
            self.on_eviction(cursor, logged);
        }
    }

    pub(super) fn on_answer(&mut self, id: RequestId, reply: &Frame) {
        let order = &mut self.process.order;
        if let Ok(index) = order.pending.binary_search_by_key(&id, |pending| pending.id) {
            order.pending[index].reply = Some(Reply::of(reply));
        } else if matches!(reply, Frame::Error(_)) {
            // A fork in its turn has taken it for applied.
            let mut recent = order.applied.iter_mut().rev().take(MOST_RIVALS);
            if let Some(entry) = recent.find(|entry| entry.asked == Some(id)) {
                entry.retract(&mut self.ledger.requests);
            }
        }
    }

    /// Any request can make a server evict, and only a log would show that.
    pub(super) fn note_unseen_evictions(&mut self) {
        self.process.order.may_evict_unseen |= self.can_evict()
            && !self.is_any_stream_up_to_date()
            && !self.record().storage.is_logging();
    }

    /// A key that has expired looks the same, but the verdict does not count that as lost.
    fn on_eviction(&mut self, cursor: &mut Cursor, deletion: &Unit) {
        let ahead = self.process.order.applied.get(cursor.passed..).unwrap_or_default();
        if ahead.iter().any(|entry| entry.doubted.is_none() && entry.unit.is_write()) {
            // The log is behind, so the eviction's place among the writes has passed.
            return self.ledger.may_evict_unseen = true;
        }
        let (write, mut state) = (self.ledger.tree.new_write(), self.record().state());
        state.lineage = self.ledger.tree.extend(state.lineage, write);
        let keys = Vec::from_iter(deletion.keys().map(|key| (key, true)));
        self.ledger.touches.on_eviction(self.at, write, &keys);
        self.advance(state, deletion.clone(), Some(write), None);
        *cursor = self.process.order.end();
    }

    /// A write that a log leaves out, though that is up to date, has had no effect.
    pub(super) fn apply_answered(&mut self) {
        let order = &mut self.process.order;
        if order.pending.iter().any(|pending| pending.reply.is_some()) {
            let (answered, waiting): (VecDeque<_>, _) =
                order.pending.drain(..).partition(|pending| pending.reply.is_some());
            order.pending = waiting;
            let (is_streaming, is_logging) =
                (self.is_any_stream_up_to_date(), self.record().storage.is_logging());
            self.note_unseen_evictions();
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
    }

    pub(super) fn end_turn(&mut self) {
        self.apply_answered();
        // An fsync that was asked for in this moment may not have begun, and yet holds the AOF up.
        let (now, may_put_off) = (self.at, self.record().config().appendfsync == Fsync::Everysec);
        self.forget_unlogged(|since| since < now || !may_put_off);
        self.process.order.turn += 1;
    }

    /// The server has tried to write its AOF since these were applied. `is_over` says, of the time
    /// at which one was, that nothing can have put that off.
    pub(super) fn forget_unlogged(&mut self, is_over: impl Fn(Duration) -> bool) {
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
    pub(super) fn forget_unlogged_between_turns(&mut self, until: Duration) {
        let fsynced_at = self.process.open.fsynced_at;
        self.forget_unlogged(|since| fsynced_at < Some(since) && since < until);
    }

    /// A snapshot is being taken in the middle of a turn. It has the writes that have been read in
    /// this turn, though nothing shows them yet.
    pub(super) fn apply_executed(&mut self) {
        let (is_master, order) = (!self.record().is_replica(), &mut self.process.order);
        // When a pause ends, the clients that it has held up run in the order in which they came.
        let held_up = order.snapshot_asked.filter(|(_, turn)| *turn < order.turn);
        let came_before = |it: &&Pending| held_up.is_some_and(|(last, _)| it.id <= last);
        let resumed =
            Vec::from_iter(order.pending.iter().filter(came_before).map(|it| it.asked.socket));
        let has_run = |pending: &Pending| match pending.reply {
            _ if pending.is_passed && pending.asked.unit.is_plain() => false,
            Some(reply) => reply != Reply::Nothing,
            None if pending.asked.may_wait => false,
            None => pending.read_in_turn == order.turn || resumed.contains(&pending.asked.socket),
        };
        let (executed, others): (VecDeque<_>, _) =
            order.pending.drain(..).partition(|pending| is_master && has_run(pending));
        order.pending = others;
        executed.into_iter().for_each(|pending| self.apply(pending, false));
    }

    fn apply(&mut self, Pending { id, asked, read_at: at, .. }: Pending, is_sure: bool) {
        let (ledger, node, Asked { peer, number, unit, .. }) =
            (&mut *self.ledger, self.node, asked);
        let request = Request { node, peer, number, at };
        let (record, write) = (&mut ledger.nodes[node.0], ledger.tree.new_write());
        let mut state = record.state();
        state.lineage = ledger.tree.extend(state.lineage, write);
        if record.is_replica() {
            state.taint.get_or_insert(Taint::Local);
        }
        let (incarnation, had_aof) = (record.incarnation(), record.storage.is_logging());
        ledger.requests.insert(request, Applied { write, incarnation, had_aof, is_sure });
        ledger.touches.on_write(write, &Vec::from_iter(unit.keys().map(|key| (key, false))));
        self.advance(state, unit, Some(write), (!is_sure).then_some(request));
        let entry = self.process.order.applied.last_mut().expect("it has just been added");
        entry.asked = Some(id);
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
        order.applied.push(Entry { unit, mark, write, turn: order.turn, doubted, asked: None });
    }

    fn is_any_stream_up_to_date(&self) -> bool {
        let mut connections = self.process.connections.values();
        connections.any(|it| matches!(it, Connection::ToReplica(it) if it.is_up_to_date))
    }

    fn can_evict(&self) -> bool {
        let config = self.record().config();
        let is_its_own_master = !self.record().is_replica() || !config.replica_ignore_maxmemory;
        is_its_own_master
            && config.maxmemory > 0
            && config.maxmemory_policy != EvictionPolicy::NoEviction
    }
}
