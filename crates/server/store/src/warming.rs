//! Bringing keys into the processor's cache before they are needed.
//!
//! A lookup follows four pointers, and in a large database each leads to main memory. Loads that do
//! not depend on each other wait at the same time, so taking one step for many keys, and then the
//! next, costs little more than one lookup does. Nothing here has any other effect.

use std::hint::black_box;

use crate::chunk::Keyed;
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
        let mut hashes = [0; WARMED_AT_ONCE];
        let hashed = hashes.iter_mut().zip(keys).map(|(hash, key)| *hash = self.hash(key)).count();
        let mut located = [self.table().chunk(0); WARMED_AT_ONCE];
        for (chunk, &hash) in located.iter_mut().zip(&hashes[..hashed]) {
            *chunk = self.table().chunk_of(hash);
            black_box(chunk.hashes().len());
        }
        let chunks = || hashes[..hashed].iter().copied().zip(located);
        chunks().for_each(|(hash, chunk)| chunk.warm_near(hash, Entry::address));

        // Apart from the loads that follow, since a wrongly guessed branch would hold those up.
        let mut found = [None; WARMED_AT_ONCE];
        for (found, (hash, chunk)) in found.iter_mut().zip(chunks()) {
            let position = chunk.first_from(hash);
            if chunk.hashes().get(position) == Some(&hash) {
                *found = chunk.slots.get(position);
            } else {
                warm_for_moving(&chunk.hashes()[position..], |&hash| hash as usize);
                warm_for_moving(&chunk.slots[position..], Entry::address);
            }
        }
        warm_entries(found.into_iter().flatten());
    }
}

pub(crate) fn warm_entries<'e>(entries: impl Iterator<Item = &'e Entry> + Clone) {
    entries.clone().for_each(Entry::warm);
    entries.for_each(Entry::warm_contents);
}

/// A new key moves all that come after it in its chunk.
fn warm_for_moving<T>(items: &[T], read: impl Fn(&T) -> usize) {
    let one_in_each_line = items.iter().step_by(CACHE_LINE_LEN / size_of::<T>());
    black_box(one_in_each_line.chain(items.last()).map(read).fold(0, usize::wrapping_add));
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
