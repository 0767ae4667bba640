//! Filling a database with many keys at once.
//!
//! Adding a key to a large table waits for main memory several times. Sorting all the keys by hash
//! first, and then making each chunk once, hardly waits at all.

use crate::chunk::Hash;
use crate::table::Table;
use crate::{Db, Entry};

/// Enough for a bin of a large database to be sorted within the processor's cache.
const BIN_BITS: u32 = 8;

/// Entries on their way into one database, each with a number that rises from one to the next.
#[derive(Default)]
pub struct Bulk {
    /// By the first bits of the hash.
    bins: Vec<Vec<Numbered>>,
    len: usize,
    entry_bytes: usize,
    has_deadlines: bool,
}

struct Numbered {
    hash: Hash,
    number: u64,
    entry: Entry,
}

impl Bulk {
    #[inline]
    pub fn push(&mut self, db: &Db, number: u64, entry: Entry) {
        self.bins.resize_with(1 << BIN_BITS, Vec::new);
        self.len += 1;
        self.entry_bytes += db.weigh(&entry);
        self.has_deadlines |= entry.deadline().or(entry.field_deadline()).is_some();
        let hash = db.hash(entry.key());
        self.bins[(hash >> (Hash::BITS - BIN_BITS)) as usize].push(Numbered {
            hash,
            number,
            entry,
        });
    }

    /// `db` is the one that `push` was given. If any key occurs twice, nothing is stored, and the
    /// error is the first entry that repeats one.
    pub fn store(mut self, db: &mut Db) -> Result<(), (u64, Entry)> {
        for bin in &mut self.bins {
            bin.sort_unstable_by_key(|each| (each.hash, each.number));
        }
        let alike = self.bins.iter().flat_map(|bin| bin.chunk_by(|a, b| a.hash == b.hash));
        let repeats = alike.filter_map(|alike| first_repeat(alike, db));
        if let Some(first) = repeats.min_by_key(|each| each.number) {
            return Err((first.number, first.entry.clone()));
        }
        let sorted = self.bins.into_iter().flatten().map(|each| (each.hash, each.entry));
        if db.is_empty() {
            db.replace_table(
                Table::of_sorted(sorted, self.len, self.has_deadlines),
                self.entry_bytes,
            );
        } else {
            sorted.for_each(|(_, entry)| _ = db.insert(entry));
        }
        Ok(())
    }
}

/// Among entries of one hash.
fn first_repeat<'a>(alike: &'a [Numbered], db: &Db) -> Option<&'a Numbered> {
    let repeats = |(index, each): &(usize, &Numbered)| {
        alike[..*index].iter().any(|earlier| earlier.entry.key() == each.entry.key())
            || (!db.is_empty() && db.find(each.hash, each.entry.key()).is_ok())
    };
    alike.iter().enumerate().find(repeats).map(|(_, each)| each)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DbIndex, Keyspace};
    use lastwrite_base::UnixMillis;

    fn empty() -> Db {
        Keyspace::new(1, [7; 16]).db_mut(DbIndex(0)).take()
    }

    fn entry(key: u32) -> Entry {
        let deadline = key.is_multiple_of(7).then_some(UnixMillis(1000 + i64::from(key)));
        Entry::new(&key.to_le_bytes(), i64::from(key).into(), deadline)
    }

    fn store(db: &mut Db, keys: impl IntoIterator<Item = u32>) -> Result<(), u64> {
        let mut bulk = Bulk::default();
        (0..).zip(keys).for_each(|(number, key)| bulk.push(db, number, entry(key)));
        bulk.store(db).map_err(|(number, _)| number)
    }

    #[test]
    fn the_database_is_the_one_that_adding_each_key_gives() {
        // Some of 200,000 keys share a hash.
        let into_empty = [0, 1, 48, 49, 97, 1000, 200_000].map(|len| (0, len));
        for (present, len) in into_empty.into_iter().chain([(90, 900)]) {
            let (mut plain, mut bulk) = (empty(), empty());
            (0..len).for_each(|key| _ = plain.insert(entry(key)));
            (0..present).for_each(|key| _ = bulk.insert(entry(key)));
            store(&mut bulk, present..len).unwrap();
            assert!(plain.iter().map(Entry::key).eq(bulk.iter().map(Entry::key)));
            assert!(plain.iter().all(|entry| bulk.get(entry.key()).is_some()));
            let figures = |db: &mut Db| {
                let due = db.due(UnixMillis(1500), usize::MAX).len();
                (db.len(), db.used_memory(), db.deadline_count(), db.earliest_deadline(), due)
            };
            assert_eq!(figures(&mut bulk), figures(&mut plain));
            assert_eq!(bulk.random(&mut fastrand::Rng::with_seed(1)).is_some(), len > 0);
        }
    }

    #[test]
    fn the_first_repeated_key_is_named() {
        assert_eq!(store(&mut empty(), (0..500).chain((0..500).rev())), Err(500));
        let mut db = empty();
        store(&mut db, [300]).unwrap();
        assert_eq!(store(&mut db, (0..500).chain([4])), Err(300));
    }
}
