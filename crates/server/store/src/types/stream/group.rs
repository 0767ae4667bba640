//! A consumer group: how far it has read, and who has yet to acknowledge what.

use std::ops::RangeInclusive;

use lastwrite_base::UnixMillis;

use super::tree::Tree;
use super::{Entries, History, Name, StreamId};

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub progress: Progress,
    pub(super) pending: Tree<StreamId, Pending>,
    pub(super) consumers: Tree<Name, Consumer>,
    /// The length of all the consumers' names.
    names_len: usize,
}

/// What `XGROUP SETID` sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Progress {
    pub last_id: StreamId,
    /// How many entries the stream had been given up to that one, if that is known.
    pub entries_read: Option<i64>,
}

/// An entry that was delivered and not acknowledged. It may since have left the stream.
#[derive(Clone, Debug)]
pub struct Pending {
    owner: Name,
    pub delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// Of the latest.
    pub time: UnixMillis,
    pub count: i64,
}

#[derive(Clone, Debug)]
pub struct Consumer {
    /// When it last tried to read or claim.
    pub seen: UnixMillis,
    /// When it last got something.
    pub active: Option<UnixMillis>,
    pub(super) pending: Tree<StreamId, ()>,
}

impl Group {
    pub fn new(progress: Progress) -> Self {
        Self { progress, ..Self::default() }
    }

    pub(super) fn footprint(&self) -> usize {
        /// A tree's first page has room for this many.
        const FEWEST: usize = 4;
        let pending = size_of::<(StreamId, Pending)>() + size_of::<StreamId>();
        let consumer = size_of::<(Name, Consumer)>() + FEWEST * size_of::<StreamId>();
        let slots =
            (self.pending.len() + FEWEST) * pending + (self.consumers.len() + FEWEST) * consumer;
        // Pages keep spare room.
        size_of::<(Name, Self)>() + slots * 3 / 2 + self.names_len
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In order of their names.
    pub fn consumers(&self) -> impl Iterator<Item = (&[u8], &Consumer)> {
        self.consumers.iter().map(|(name, consumer)| (&**name, consumer))
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name).map(|(_, consumer)| consumer)
    }

    /// Notes that a consumer was seen, and adds it if it is new.
    pub fn see(&mut self, name: &[u8], now: UnixMillis) -> &mut Consumer {
        if self.consumer(name).is_none() {
            let consumer = Consumer { seen: now, active: None, pending: Tree::default() };
            self.consumers.insert(name.into(), consumer);
            self.names_len += name.len();
        }
        let consumer = self.consumers.get_mut(name).expect("it was there, or was just added");
        consumer.seen = now;
        consumer
    }

    /// Removes a consumer with its pending entries, and counts those.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        self.names_len -= name.len();
        for (id, ()) in consumer.pending.iter() {
            self.pending.remove(id);
        }
        Some(consumer.pending.len())
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending(&self, id: StreamId) -> Option<&Pending> {
        self.pending.get(&id).map(|(_, pending)| pending)
    }

    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = (StreamId, &Pending)> {
        self.pending.ascending(move |&id| id < start).map(|(id, pending)| (*id, pending))
    }

    /// The part of `pending_from` that one of the group's consumers owns.
    pub fn pending_of<'a>(
        &'a self,
        consumer: &'a Consumer,
        start: StreamId,
    ) -> impl Iterator<Item = (StreamId, &'a Pending)> {
        let ids = consumer.pending.ascending(move |&id| id < start);
        ids.map(|&(id, ())| (id, self.pending(id).expect("the group lists what its consumers do")))
    }

    pub fn pending_span(&self) -> Option<RangeInclusive<StreamId>> {
        Some(self.pending.iter().next()?.0..=self.pending.floor(&StreamId::MAX)?.0)
    }

    /// Makes an entry pending for a consumer that exists, whoever had it before.
    pub fn assign(&mut self, id: StreamId, consumer: &[u8], delivery: Delivery) {
        let owner = self.consumers.get(consumer).expect("the consumer was seen").0.clone();
        if let Some(old) = self.pending.insert(id, Pending { owner, delivery }) {
            self.ids_of(&old.owner).remove(&id);
        }
        self.ids_of(consumer).insert(id, ());
    }

    /// Whether the entry was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        self.pending.remove(&id).is_some_and(|old| self.ids_of(&old.owner).remove(&id).is_some())
    }

    fn ids_of(&mut self, owner: &[u8]) -> &mut Tree<StreamId, ()> {
        &mut self.consumers.get_mut(owner).expect("a pending entry has an owner").pending
    }
}

impl Progress {
    /// Moves on to the next entry.
    pub fn advance(&mut self, id: StreamId, entries: &Entries) {
        let missed_some = self.last_id < entries.first_id() || entries.has_gap_from(self.last_id);
        self.entries_read = match self.entries_read {
            Some(read) if !missed_some => Some(read.saturating_add(1)),
            _ => entries.added_up_to(id),
        };
        self.last_id = id;
    }

    /// How many entries are still to be delivered, where Redis can tell without counting them.
    pub fn lag(self, entries: &Entries) -> Option<i64> {
        let History { max_deleted_id, added, .. } = entries.history();
        if entries.is_empty() || self.last_id.max(max_deleted_id) < entries.first_id() {
            return Some(entries.len() as i64);
        }
        let read = self.entries_read.filter(|_| !entries.has_gap_from(self.last_id));
        read.or_else(|| entries.added_up_to(self.last_id)).map(|read| added - read)
    }
}

impl Delivery {
    pub fn idle_ms(self, now: UnixMillis) -> i64 {
        now.0.saturating_sub(self.time.0).max(0)
    }
}

impl Pending {
    pub fn owner(&self) -> &[u8] {
        &self.owner
    }
}

impl Consumer {
    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }
}
