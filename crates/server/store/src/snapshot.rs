//! A point in time of the keyspace, read once and released as it is read.

use std::collections::VecDeque;

use triomphe::Arc;

use crate::chunk::Chunk;
use crate::table::Page;
use crate::warming::warm_entries;
use crate::{DbIndex, Entry, Keyspace, Libraries};

/// How many chunks each step examines in search of one that writers have replaced.
const PROBES: usize = 8;

/// Yields each database that held keys, in order.
pub struct Snapshot {
    dbs: VecDeque<DbSnapshot>,
    libraries: Libraries,
    has_field_deadlines: bool,
}

impl Snapshot {
    pub(crate) fn of(keyspace: &Keyspace) -> Self {
        let dbs = keyspace.occupied().map(|(index, db)| DbSnapshot {
            index,
            key_count: db.len(),
            deadline_count: db.deadline_count(),
            pages: db.table().share_pages(),
            chunks: VecDeque::new(),
            misses_moved_keys: false,
        });
        let has_field_deadlines = keyspace.earliest_field_deadline().is_some();
        Self { dbs: dbs.collect(), libraries: keyspace.libraries().clone(), has_field_deadlines }
    }

    pub fn has_field_deadlines(&self) -> bool {
        self.has_field_deadlines
    }

    /// Plants a bug: the keys that the table's growth moves from now on may be left out.
    pub fn missing_moved_keys(mut self) -> Self {
        self.dbs.iter_mut().for_each(|db| db.misses_moved_keys = true);
        self
    }

    pub fn libraries(&self) -> &Libraries {
        &self.libraries
    }

    /// The number of keys in the databases not yet yielded.
    pub fn key_count(&self) -> usize {
        self.dbs.iter().map(DbSnapshot::key_count).sum()
    }
}

impl Iterator for Snapshot {
    type Item = DbSnapshot;

    fn next(&mut self) -> Option<DbSnapshot> {
        self.dbs.pop_front()
    }
}

/// Yields one database's entries in small batches, in no particular order.
pub struct DbSnapshot {
    index: DbIndex,
    key_count: usize,
    deadline_count: usize,
    pages: Vec<Arc<Page<Entry>>>,
    chunks: VecDeque<Arc<Chunk<Entry>>>,
    misses_moved_keys: bool,
}

impl DbSnapshot {
    pub fn index(&self) -> DbIndex {
        self.index
    }

    /// The number of keys when the snapshot was taken.
    pub fn key_count(&self) -> usize {
        self.key_count
    }

    /// How many of those had a deadline.
    pub fn deadline_count(&self) -> usize {
        self.deadline_count
    }
}

impl Iterator for DbSnapshot {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        // Letting go of pages early saves writers from copying them.
        if let Some(page) = self.pages.pop() {
            self.chunks.extend(page.iter().map(|chunk| chunk.content.clone()));
        }
        // Only the chunks that writers have replaced cost extra memory, so those go first.
        for _ in 0..PROBES {
            if self.chunks.front()?.is_unique() {
                break;
            }
            self.chunks.rotate_left(1);
        }
        let chunk = self.chunks.pop_front()?;
        let len = if self.misses_moved_keys { chunk.unmoved().len() } else { chunk.slots.len() };
        warm_entries(&chunk.slots);
        Some(Batch { chunk, len })
    }
}

/// A few dozen entries, or none. Dropping it frees whatever only the snapshot kept alive.
pub struct Batch {
    chunk: Arc<Chunk<Entry>>,
    len: usize,
}

impl Batch {
    pub fn get(&self, index: usize) -> Option<&Entry> {
        self.chunk.slots[..self.len].get(index)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.chunk.slots[..self.len].iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DB: DbIndex = DbIndex(0);

    fn filled(keys: u32) -> Keyspace {
        let mut keyspace = Keyspace::new(1, [7; 16]);
        for key in 0..keys {
            keyspace.db_mut(DB).set(&key.to_le_bytes(), 0, None);
        }
        keyspace
    }

    #[test]
    fn a_write_copies_only_its_own_chunk() {
        let mut keyspace = filled(50_000);
        let snapshot = keyspace.snapshot();
        keyspace.db_mut(DB).set(&1u32.to_le_bytes(), 1, None);
        assert_eq!(snapshot.flatten().filter(|batch| batch.chunk.is_unique()).count(), 1);
    }

    #[test]
    fn a_replaced_chunk_is_released_early() {
        for key in 0..10u32 {
            let mut keyspace = filled(5_000);
            let snapshot = keyspace.snapshot();
            keyspace.db_mut(DB).set(&key.to_le_bytes(), 1, None);
            let replaced: Vec<_> =
                snapshot.flatten().map(|batch| batch.chunk.is_unique()).collect();
            assert!(replaced[..replaced.len() / 4].contains(&true));
        }
    }
}
