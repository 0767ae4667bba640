//! One database. It stores deadlines and finds due keys, but never acts on them by itself.

use lastwrite_base::UnixMillis;
use siphasher::sip::SipHasher13;
use triomphe::Arc;

use crate::chunk::{Chunk, Hash, Keyed};
use crate::deadlines::{Bound, Deadlines};
use crate::table::{Place, Table};
use crate::{Cell, Entry, MemoryModel, Value, redis_memory};

/// A key's share of its table: a pointer, a hash, and some spare room.
const SLOT_LEN: usize = 16;

/// A map from keys to entries.
pub struct Db {
    hasher: SipHasher13,
    table: Table<Entry>,
    model: MemoryModel,
    entry_bytes: usize,
    /// The next sample of deadlines starts in this chunk, at this hash. A slot's number would skip
    /// as many keys as have been deleted before it.
    sampled_to: (usize, Hash),
}

impl Db {
    pub(crate) fn new(hasher: SipHasher13, model: MemoryModel) -> Self {
        Self { hasher, table: Table::new(), model, entry_bytes: 0, sampled_to: (0, 0) }
    }

    pub(crate) fn table(&self) -> &Table<Entry> {
        &self.table
    }

    pub(crate) fn replace_table(&mut self, table: Table<Entry>, entry_bytes: usize) {
        *self = Self { table, entry_bytes, ..Self::new(self.hasher, self.model) };
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of keys that have a deadline.
    pub fn deadline_count(&self) -> usize {
        self.table.deadlines().keys.count
    }

    /// No key has a deadline before this. The bound tightens as `due` and `sample_deadlines` run.
    #[inline]
    pub fn earliest_deadline(&self) -> Option<UnixMillis> {
        self.table.deadlines().keys.get()
    }

    /// Like `earliest_deadline`, for the fields of hashes. It is `None` only if no field has one.
    #[inline]
    pub fn earliest_field_deadline(&self) -> Option<UnixMillis> {
        self.table.deadlines().fields.get()
    }

    /// The mean time that some keys with a deadline have left, in milliseconds.
    pub fn typical_ttl(&self, now: UnixMillis) -> i64 {
        const CHUNKS: usize = 32;
        let next = |from| self.table.find_chunk(from, |part| part.keys.count > 0);
        let chunks = std::iter::successors(next(0), |chunk| next(chunk + 1)).take(CHUNKS);
        let deadlines = chunks.flat_map(|it| &self.table.chunk(it).slots).flat_map(Entry::deadline);
        let left: Vec<_> =
            deadlines.map(|at| i128::from(at.0.saturating_sub(now.0).max(0))).collect();
        (left.iter().sum::<i128>() / left.len().max(1) as i128) as i64
    }

    /// False only if no key is due.
    #[inline]
    pub fn may_have_due(&self, now: UnixMillis) -> bool {
        self.table.deadlines().keys.earliest < now
    }

    pub(crate) fn used_memory(&self) -> usize {
        self.entry_bytes
    }

    pub(crate) fn set_memory_model(&mut self, model: MemoryModel) {
        if std::mem::replace(&mut self.model, model) != model {
            self.entry_bytes = self.iter().map(|entry| self.weigh(entry)).sum();
        }
    }

    #[inline]
    pub(crate) fn weigh(&self, entry: &Entry) -> usize {
        weigh(self.model, entry)
    }

    /// The key's share of `Keyspace::used_memory`.
    pub fn memory_of(&self, key: &[u8]) -> Option<usize> {
        self.get(key).map(|entry| self.weigh(entry))
    }

    /// The key's entry, even if it is due.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&Entry> {
        self.find(self.hash(key), key).ok().map(|place| self.entry(place))
    }

    /// Searches once for a key that is then to be read or changed.
    #[inline]
    pub fn cell<'a, 'k>(&'a mut self, key: &'k [u8]) -> Cell<'a, 'k> {
        Cell::new(self, key)
    }

    /// Creates the key, or replaces both its value and its deadline.
    #[inline]
    pub fn set<'v>(
        &mut self,
        key: &[u8],
        value: impl Into<Value<'v>>,
        deadline: Option<UnixMillis>,
    ) -> &Entry {
        self.cell(key).set(value.into(), deadline)
    }

    /// Gives the entry back if its key exists.
    #[inline]
    pub fn insert(&mut self, entry: Entry) -> Result<&Entry, Entry> {
        let hash = self.hash(entry.key());
        match self.find(hash, entry.key()) {
            Ok(_) => Err(entry),
            Err(place) => Ok(self.add(hash, place, entry)),
        }
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<Entry> {
        self.cell(key).remove()
    }

    /// Empties the database at once, and gives its contents to be freed at leisure.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.hasher, self.model))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.table.chunks().flat_map(|chunk| &chunk.slots)
    }

    /// The caller changes no key, deadline or footprint.
    pub(crate) fn shared_chunk_mut(&mut self, index: usize) -> Option<&mut Arc<Chunk<Entry>>> {
        self.table.shared_chunk_mut(index)
    }

    /// Visits about `count` entries from `cursor` on, and gives the next cursor. Zero is both the
    /// first and the last. A key that is present for a whole scan is visited exactly once.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, visit: impl FnMut(&'a Entry)) -> u64 {
        self.table.scan(cursor, count, visit)
    }

    /// Any entry, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<&Entry> {
        self.table.random(rng).map(|place| self.entry(place))
    }

    /// The next `count` entries that have deadlines, or all if there are fewer. Successive samples
    /// go round the database in an order unrelated to keys and deadlines.
    pub fn sample_deadlines(&mut self, count: usize) -> Vec<Entry> {
        let count = count.min(self.deadline_count());
        let mut sample = Vec::with_capacity(count);
        while sample.len() < count {
            let (from, hash) = std::mem::take(&mut self.sampled_to);
            let Some(chunk) = self.table.find_chunk(from, |part| part.keys.count > 0) else {
                continue;
            };
            let first = if chunk == from { self.table.chunk(chunk).first_from(hash) } else { 0 };
            let slots = self.table.chunk(chunk).slots.iter().enumerate().skip(first);
            let mut candidates = slots.filter(|(_, entry)| entry.deadline().is_some());
            let wanted = candidates.by_ref().take(count - sample.len());
            sample.extend(wanted.map(|(_, entry)| entry.clone()));
            if let Some((slot, _)) = candidates.next() {
                self.sampled_to = (chunk, self.table.chunk(chunk).hashes()[slot]);
            } else {
                self.sampled_to = (chunk + 1, 0);
                self.table.tighten(chunk);
            }
        }
        sample
    }

    /// Up to `limit` due entries, found by looking into at most `limit` chunks. To find them all,
    /// remove these and call again for as long as `may_have_due`.
    pub fn due(&mut self, now: UnixMillis, limit: usize) -> Vec<Entry> {
        self.due_by(|deadlines| deadlines.keys, now, limit)
    }

    /// Like `due`, for the names of the hashes that have a field that is due.
    pub fn with_due_fields(&mut self, now: UnixMillis, limit: usize) -> Vec<Vec<u8>> {
        let hashes = self.due_by(|deadlines| deadlines.fields, now, limit);
        hashes.iter().map(|entry| entry.key().to_vec()).collect()
    }

    fn due_by(
        &mut self,
        bound: fn(Deadlines) -> Bound,
        now: UnixMillis,
        limit: usize,
    ) -> Vec<Entry> {
        let is_due = |deadlines| bound(deadlines).earliest < now;
        let (mut due, mut from) = (Vec::new(), 0);
        for _ in 0..limit {
            let found = self.table.find_chunk(from, is_due);
            let Some(chunk) = found.filter(|_| due.len() < limit) else { break };
            self.table.tighten(chunk);
            let entries = self.table.chunk(chunk).slots.iter();
            due.extend(
                entries.filter(|entry| is_due(entry.summary())).take(limit - due.len()).cloned(),
            );
            from = chunk + 1;
        }
        due
    }

    #[inline]
    pub(crate) fn hash(&self, key: &[u8]) -> Hash {
        self.hasher.hash(key) as Hash
    }

    /// The key's place, or else where it belongs.
    #[inline]
    pub(crate) fn find(&self, hash: Hash, key: &[u8]) -> Result<Place, Place> {
        self.table.find(hash, key)
    }

    #[inline]
    pub(crate) fn entry(&self, place: Place) -> &Entry {
        self.table.slot(place)
    }

    /// Stores a new entry where `find` said that it belongs.
    pub(crate) fn add(&mut self, hash: Hash, place: Place, entry: Entry) -> &Entry {
        self.entry_bytes += self.weigh(&entry);
        let deadlines = entry.summary();
        let place = self.table.insert(place, hash, entry);
        self.table.note_deadlines(place.chunk, Deadlines::default(), deadlines);
        self.entry(place)
    }

    pub(crate) fn remove_at(&mut self, place: Place) -> Entry {
        self.table.note_deadlines(place.chunk, self.entry(place).summary(), Deadlines::default());
        let entry = self.table.remove(place);
        self.entry_bytes -= self.weigh(&entry);
        entry
    }

    #[inline]
    pub(crate) fn change(&mut self, place: Place, change: impl FnOnce(&mut Entry)) -> &Entry {
        let entry = self.table.slot_mut(place);
        let old = entry.summary();
        self.entry_bytes -= weigh(self.model, entry);
        change(entry);
        self.entry_bytes += weigh(self.model, entry);
        let new = entry.summary();
        self.table.note_deadlines(place.chunk, old, new);
        self.entry(place)
    }
}

#[inline]
fn weigh(model: MemoryModel, entry: &Entry) -> usize {
    match model {
        MemoryModel::Own => entry.footprint() + SLOT_LEN,
        MemoryModel::Redis { shares_integers } => redis_memory::entry(entry, shares_integers),
    }
}
