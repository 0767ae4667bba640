//! The order in which a server has applied writes.
//!
//! A write counts as applied when it first shows in the AOF or in a replication stream, since those
//! have the true order. One that has only been answered by the end of the turn is applied then.

mod evictions;
mod rivals;
mod turns;

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_foreign::SocketId;
use lastwrite_node::{AofOffset, StreamOffset};
use lastwrite_resp::Frame;
use lastwrite_scenario::NodeId;

use super::units::{Likeness, Unit};
use super::{Connection, Watch};
use crate::ledger::{Applied, MarkId, Request, Requests, State, Taint, WriteId};

/// So many writes are looked at, from the first that could have been logged as a unit.
const MOST_RIVALS: usize = 256;

/// Counts the writes that a process has been asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RequestId(u64);

#[derive(Default)]
pub(super) struct Order {
    /// The writes that have been read and not applied, oldest first.
    pending: VecDeque<Pending>,
    /// These have been applied in this turn, for a unit that may have been another's.
    winners: Vec<Pending>,
    last_request: RequestId,
    /// The writes since the last load.
    applied: Vec<Entry>,
    /// These of them will be in the AOF if they had an effect. Each was applied at that time.
    awaited: Vec<(usize, Duration)>,
    /// Units that no request explains, as when a field expires. Each came after so many of `applied`.
    unclaimed: Vec<(usize, Unit)>,
    /// Where the node stood after that load.
    loaded: Option<MarkId>,
    /// How many of `applied` lie before each offset of the replication stream.
    pub(super) offsets: BTreeMap<StreamOffset, usize>,
    turn: u64,
    /// A request for a snapshot is unanswered. It came after this write, and in this turn.
    pub(super) snapshot_asked: Option<(RequestId, u64)>,
    /// It has last taken a snapshot in this turn.
    snapshot_turn: Option<u64>,
    /// It has taken requests under `maxmemory` while no log would have shown an eviction.
    pub(super) may_evict_unseen: bool,
    /// The logs have shown so many keys that were evicted, or had expired.
    removals_seen: u64,
}

#[derive(Clone)]
pub(super) struct Asked {
    pub(super) socket: SocketId,
    pub(super) peer: SocketAddr,
    pub(super) number: u64,
    pub(super) unit: Unit,
    /// It, or a request before it on its connection, may be waiting.
    pub(super) may_wait: bool,
}

#[derive(Clone)]
struct Pending {
    id: RequestId,
    asked: Asked,
    read_at: Duration,
    read_in_turn: u64,
    reply: Option<Reply>,
    /// A later write of its connection has been logged, so this one will not be.
    is_passed: bool,
    /// The same holds if a guess was right.
    may_be_passed: bool,
    /// The first unit that may have been its own has been taken for this write.
    rival: Option<WriteId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reply {
    /// It is an error, or a nil that means no change, or the connection has gone.
    Nothing,
    Zero,
    Something,
}

struct Entry {
    unit: Unit,
    /// How one log has put it. The others will have the same words, whatever the request's were.
    logged: Option<Unit>,
    mark: MarkId,
    write: Option<WriteId>,
    turn: u64,
    /// The request may have had no effect, until it shows in a log.
    doubted: Option<Request>,
    /// It is `None` for what no client has asked for.
    asked: Option<(RequestId, Request)>,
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

impl Pending {
    fn note_reply(&mut self, reply: &Frame) {
        let unit = &self.asked.unit;
        let replies = unit.answers_to_writes(reply).into_iter().map(|answer| match answer {
            Frame::Null if unit.may_answer_nil => Reply::Zero,
            // A script may have written before it failed, and its transaction is acknowledged.
            Frame::Error(_) if unit.is_script && matches!(reply, Frame::Array(_)) => Reply::Zero,
            _ => Reply::of(answer),
        });
        self.reply = Some(replies.max().unwrap_or(Reply::Nothing));
    }

    /// Whether its reply shows that it has changed something.
    fn is_proven(&self) -> bool {
        self.reply == Some(Reply::Something) && self.asked.unit.has_telling_reply()
    }

    fn request(&self, node: NodeId) -> Request {
        Request { node, peer: self.asked.peer, number: self.asked.number, at: self.read_at }
    }
}

impl Entry {
    fn is_sure_to_be_logged(&self) -> bool {
        self.doubted.is_none() && self.unit.is_write()
    }

    /// No log will show the request any more. It has had no effect, unless one has or may have.
    fn retract(&mut self, requests: &mut Requests) {
        let applied = self.asked.and_then(|(_, request)| requests.get_mut(&request));
        if applied.is_some_and(|it| it.rival.is_some()) {
            self.unit = self.logged.clone().unwrap_or_default();
        } else if let Some(request) = &self.doubted {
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
            may_be_passed: false,
            rival: None,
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
        self.winners.clear();
        self.unclaimed.clear();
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

    pub(super) fn is_from_client(&self, cursor: &Cursor) -> bool {
        self.last(cursor).is_some_and(|entry| entry.asked.is_some())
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
            let Entry { unit, doubted, logged: earlier, .. } = &self.applied[index];
            if let Some(earlier) = earlier {
                return logged.has_same_words(earlier).then_some(Likeness::Words);
            }
            // A command that did nothing must not be taken for a later one on the same key.
            let is_enough = |it: &Likeness| {
                *it == Likeness::Words || doubted.is_none() || unit.may_be_reworded()
            };
            let may_be_its_effect = logged.may_be_effect_of(unit);
            logged
                .likeness(unit)
                .filter(is_enough)
                .or(may_be_its_effect.then_some(Likeness::Script))
        };
        let skipped = best(cursor.skipped.iter().copied(), likeness);
        if skipped.is_some_and(|(found, _)| found == Likeness::Words) {
            return skipped;
        }
        let (turn, is_sure) = (
            |index: usize| self.applied[index].turn,
            |index: &usize| self.applied[*index].is_sure_to_be_logged(),
        );
        // A deletion may be the server's own, and must not be taken for a client's much later one.
        let ahead = cursor.passed.min(self.applied.len())..self.applied.len();
        let limit = logged.is_lone_deletion().then(|| ahead.clone().find(is_sure)).flatten();
        let mut near =
            ahead.clone().take_while(|it| limit.is_none_or(|last| turn(*it) <= turn(last)));
        let Some(first) = near.find(|index| likeness(*index).is_some()) else {
            return skipped.filter(|(found, _)| *found == Likeness::Name);
        };
        // No log can pass a write that is sure to have had an effect, but it can pass the others.
        let rivals = first..ahead.end.min(first + MOST_RIVALS);
        let last = rivals.clone().filter(is_sure).find(|index| likeness(*index).is_some());
        best(rivals.take_while(|it| last.is_none_or(|last| turn(*it) <= turn(last))), likeness)
    }

    /// Whether another log has shown the unit before that write was applied.
    fn is_unclaimed(&self, cursor: &Cursor, logged: &Unit, index: usize) -> bool {
        let ahead = &self.unclaimed[self.unclaimed.partition_point(|it| it.0 < cursor.passed)..];
        let mut earlier = ahead.iter().take_while(|it| it.0 <= index).take(MOST_RIVALS);
        earlier.any(|(_, unit)| logged.has_same_words(unit))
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
        let may_evict = logged.has_deletion() && self.can_evict();
        let may_be_eviction = may_evict && logged.is_lone_deletion();
        let order = &mut self.process.order;
        let applied = order.find_applied(cursor, logged);
        if applied
            .is_some_and(|(it, at)| it < Likeness::Words && order.is_unclaimed(cursor, logged, at))
        {
            return;
        }
        let likeness = |index: usize| {
            let asked = &Some(&order.pending[index]).filter(|it| !it.is_passed)?.asked.unit;
            logged.likeness_or_effect(asked)
        };
        let is_open = applied.is_none_or(|(_, index)| order.applied[index].doubted.is_some());
        let pending = is_open.then(|| best(0..order.pending.len(), likeness)).flatten();
        let pending = pending.filter(|(it, _)| applied.is_none_or(|(rival, _)| *it > rival));
        // A log that is behind another has yet to reach the requests of this turn.
        let is_behind = || order.applied.iter().skip(cursor.passed).any(|it| it.logged.is_some());
        let is_behind = applied.is_none() && is_behind();
        let pending = pending.filter(|(it, _)| !is_behind || *it >= Likeness::Name);
        // What a server evicts for a client that it has woken is in one unit with that client's write.
        let is_verbatim = pending.or(applied).is_some_and(|(it, _)| it == Likeness::Words);
        self.ledger.may_evict_unseen |= may_evict && !may_be_eviction && !is_verbatim;
        if let Some((likeness, index)) = pending
            && let Some(pending) = order.pending.remove(index)
        {
            self.award(cursor, logged, likeness, pending, applied.is_some());
        } else if let Some((likeness, index)) = applied {
            order.pass(cursor, index);
            let is_contested = self.note_rivals_of_entry(logged, likeness, index);
            let entry = &mut self.process.order.applied[index];
            entry.logged.get_or_insert_with(|| logged.clone());
            let is_sure = likeness == Likeness::Words && !is_contested;
            let doubted = entry.doubted.take().filter(|_| is_sure);
            let applied = doubted.and_then(|request| self.ledger.requests.get_mut(&request));
            applied.into_iter().for_each(|applied| applied.is_sure = true);
        } else if may_be_eviction {
            self.on_eviction(cursor, logged);
        } else if !is_behind {
            self.award_again(cursor, logged);
        }
    }

    pub(super) fn on_answer(&mut self, id: RequestId, reply: &Frame) {
        let order = &mut self.process.order;
        if let Ok(index) = order.pending.binary_search_by_key(&id, |pending| pending.id) {
            return order.pending[index].note_reply(reply);
        }
        order.winners.iter_mut().filter(|it| it.id == id).for_each(|it| it.note_reply(reply));
        let is_error = |it: &Frame| matches!(it, Frame::Error(_));
        if is_error(reply) || matches!(reply, Frame::Array(items) if items.iter().any(is_error)) {
            let is_its = |it: &usize| order.applied[*it].asked.is_some_and(|(own, _)| own == id);
            let Some(index) = (0..order.applied.len()).rev().take(MOST_RIVALS).find(is_its) else {
                return;
            };
            let entry = &mut order.applied[index];
            if entry.doubted.is_some() && is_error(reply) {
                // A fork in its turn has taken it for applied.
                entry.retract(&mut self.ledger.requests);
            } else if entry.doubted.is_none()
                && entry.unit.is_plain()
                && entry.unit.answers_to_writes(reply).into_iter().all(is_error)
            {
                self.pass_to_twins(index);
            }
        }
    }

    /// The request of this entry was refused, so what was logged stems from its connection's next
    /// request with the same words. That moves each later one up as well.
    fn pass_to_twins(&mut self, index: usize) {
        let Order { applied, pending, .. } = &mut self.process.order;
        let (Some((_, refused)), words) = (applied[index].asked, applied[index].unit.clone())
        else {
            return;
        };
        let is_twin = |peer, unit: &Unit| {
            peer == refused.peer && words.likeness(unit) == Some(Likeness::Words)
        };
        let next = pending.iter().position(|it| is_twin(it.asked.peer, &it.asked.unit));
        let mut heir = next
            .and_then(|it| pending.remove(it))
            .map(|it| (it.id, Request { number: it.asked.number, at: it.read_at, ..refused }));
        for entry in applied[index..].iter_mut().rev() {
            let Some((_, own)) = entry.asked.filter(|(_, it)| is_twin(it.peer, &entry.unit)) else {
                continue;
            };
            let found = self.ledger.requests.remove(&own);
            if let Some(((_, request), applied)) = heir.zip(found) {
                self.ledger.requests.insert(request, applied);
            }
            entry.doubted = entry.doubted.and(heir.map(|(_, request)| request));
            heir = std::mem::replace(&mut entry.asked, heir);
        }
    }

    fn apply(&mut self, pending: Pending, is_sure: bool) -> WriteId {
        let (ledger, request) = (&mut *self.ledger, pending.request(self.node));
        let Pending { id, asked: Asked { unit, .. }, rival, .. } = pending;
        let record = &mut ledger.nodes[self.node.0];
        let (write, lineage) = ledger.tree.add_write(record.state().lineage);
        let mut state = State { lineage, ..record.state() };
        if record.is_replica() {
            state.taint.get_or_insert(Taint::Local);
            ledger.unpropagated.push(write);
        }
        let (incarnation, had_aof) = (record.incarnation(), record.storage.is_logging());
        // A replica's AOF mixes its own writes with its master's, in an order that does not show.
        let is_placed = is_sure && !record.is_replica();
        ledger.requests.insert(
            request,
            Applied { write, incarnation, had_aof, is_sure: is_placed, is_idle: false, rival },
        );
        ledger.touches.on_write(write, &Vec::from_iter(unit.keys().map(|key| (key, false))));
        self.advance(state, unit, Some(write), (!is_sure).then_some(request));
        let entry = self.process.order.applied.last_mut().expect("it has just been added");
        entry.asked = Some((id, request));
        write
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
        let turn = order.turn;
        order.applied.push(Entry { unit, logged: None, mark, write, turn, doubted, asked: None });
    }

    /// The data is no longer what its writes imply, though no write shows that.
    pub(super) fn taint(&mut self, taint: Taint) {
        let state = self.record().state();
        if state.taint < Some(taint) {
            self.advance(State { taint: Some(taint), ..state }, Unit::default(), None, None);
        }
    }

    fn is_any_stream_up_to_date(&self) -> bool {
        let mut connections = self.process.connections.values();
        connections.any(|it| matches!(it, Connection::ToReplica(it) if it.is_up_to_date))
    }
}
