//! Bringing keys into the processor's cache before they are needed.
//!
//! A lookup follows four pointers, and in a large database each leads to main memory. A prefetch does
//! not wait, so taking one step for many keys, and then the next, costs little more than one lookup
//! does. Nothing here has any other effect.

use std::slice;

use prefetch_index::prefetch_index;

use crate::{Db, Entry};

/// How many keys `Db::warm` takes. A processor cannot wait for more loads than about this.
pub const WARMED_AT_ONCE: usize = 32;
/// A database with fewer keys stays in the cache by itself.
const FEW_KEYS: usize = 2048;
pub(crate) const CACHE_LINE_LEN: usize = 64;

impl Db {
    /// Makes it quick to read, change or add the first few of these keys.
    pub fn warm<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        if self.len() < FEW_KEYS {
            return;
        }
        let (mut located, mut count) = ([(0, self.table().chunk(0)); WARMED_AT_ONCE], 0);
        for (place, key) in located.iter_mut().zip(keys) {
            let hash = self.hash(key);
            (*place, count) = ((hash, self.table().chunk_of(hash)), count + 1);
            warm_all(slice::from_ref(place.1));
        }
        located[..count].iter().for_each(|(hash, chunk)| chunk.warm_near(*hash));
        // An entry's own length is not known until its first line has come.
        let lines = lines_for(self.used_memory() / self.len());
        for (hash, chunk) in &located[..count] {
            let position = chunk.first_from(*hash);
            if chunk.hashes().get(position) == Some(hash) {
                chunk.slots[position].prefetch(lines);
            } else {
                // A new key moves all that come after it in its chunk.
                warm_all(&chunk.hashes()[position..]);
                warm_all(&chunk.slots[position..]);
            }
        }
    }
}

pub(crate) fn warm_entries(entries: &[Entry]) {
    entries.iter().for_each(|entry| entry.prefetch(1));
    entries.iter().for_each(|entry| entry.prefetch(lines_for(entry.allocation_len())));
}

/// An entry need not start where a line does. Once a longer copy is under way, the processor fetches
/// ahead by itself.
fn lines_for(len: usize) -> usize {
    (len / CACHE_LINE_LEN + 2).min(6)
}

#[inline]
fn warm_all<T>(items: &[T]) {
    let step = (CACHE_LINE_LEN / size_of::<T>()).max(1);
    (0..items.len()).step_by(step).chain([items.len()]).for_each(|it| prefetch_index(items, it));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DbIndex, Keyspace};

    #[test]
    fn any_keys_can_be_warmed_and_none_counts_as_used() {
        let mut keyspace = Keyspace::new(1, [7; 16]);
        let db = keyspace.db_mut(DbIndex(0));
        let keys: Vec<_> = (0..3 * FEW_KEYS).map(|len| vec![b'k'; len]).collect();
        for key in keys.iter().step_by(2) {
            db.set(key, key.as_slice(), None);
        }
        for batch in keys.chunks(WARMED_AT_ONCE + 1).chain([&[][..]]) {
            db.warm(batch.iter().map(Vec::as_slice));
        }
        assert!(db.iter().all(|entry| entry.usage().idle(Default::default()).is_none()));
    }
}
