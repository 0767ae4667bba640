//! Moving values out of some of the allocator's pages, so that those become free for any size.
//!
//! An allocator keeps each size in pages of its own. When the sizes of values change, a few old
//! values hold on to every old page. One round vacates a part of all addresses, and its copies fill
//! the holes in the others.

use triomphe::Arc;

use crate::warming::warm_entries;
use crate::{DbIndex, Keyspace};

/// A stretch of addresses with this many bits holds whole pages of mimalloc.
const STRETCH_BITS: u32 = 19;
/// A round vacates one of so many stretches. Until it ends, that part of the data takes twice its room.
const STRETCHES_PER_ROUND: usize = 32;

/// One round through all keys.
pub struct Compaction {
    number: usize,
    db: DbIndex,
    chunk: usize,
    /// These blocks fill the holes in the pages that are being vacated, so that no copy lands there.
    plugs: Vec<Vec<u8>>,
}

/// Something that owns allocations. One that is shared stays where it is.
pub(crate) trait Relocate {
    fn relocate(&mut self, _round: &mut Compaction) {}
}

impl Compaction {
    /// So many rounds vacate every address once.
    pub const ROUNDS: usize = STRETCHES_PER_ROUND;

    /// Rounds with successive numbers vacate different addresses.
    pub fn new(number: usize) -> Self {
        Self { number, db: DbIndex(0), chunk: 0, plugs: Vec::new() }
    }

    /// Visits about `keys` keys. Returns false once there are no more.
    pub fn advance(&mut self, keyspace: &mut Keyspace, keys: usize) -> bool {
        let mut visited = 0;
        while visited < keys && self.db.0 < keyspace.databases() {
            let Some(chunk) = keyspace.db_mut(self.db).shared_chunk_mut(self.chunk) else {
                (self.db.0, self.chunk) = (self.db.0 + 1, 0);
                continue;
            };
            warm_entries(&chunk.slots);
            chunk.relocate(self);
            (visited, self.chunk) = (visited + chunk.slots.len(), self.chunk + 1);
        }
        self.db.0 < keyspace.databases()
    }

    /// Replaces the owner of an allocation of `len` bytes with copies, until one lies elsewhere.
    pub(crate) fn evacuate<T>(
        &mut self,
        owner: &mut T,
        len: usize,
        address: fn(&T) -> usize,
        copy: fn(&T) -> T,
    ) {
        /// The allocator need not give a copy the block that it would give a plug.
        const TRIES: usize = 3;
        for _ in 0..TRIES {
            if len == 0 || !self.vacates(address(owner)) {
                return;
            }
            self.plug(len);
            *owner = copy(owner);
        }
    }

    fn plug(&mut self, len: usize) {
        let mut block = Vec::with_capacity(len);
        while self.vacates(<[u8]>::as_ptr(&block).addr()) {
            self.plugs.push(std::mem::replace(&mut block, Vec::with_capacity(len)));
        }
    }

    pub(crate) fn vacates(&self, address: usize) -> bool {
        (address >> STRETCH_BITS) % STRETCHES_PER_ROUND == self.number % STRETCHES_PER_ROUND
    }
}

impl<T: Relocate + Clone> Relocate for Vec<T> {
    fn relocate(&mut self, round: &mut Compaction) {
        let copy = |old: &Self| {
            let mut new = Self::with_capacity(old.capacity());
            new.extend_from_slice(old);
            new
        };
        round.evacuate(self, self.capacity() * size_of::<T>(), |it| it.as_ptr().addr(), copy);
        self.iter_mut().for_each(|item| item.relocate(round));
    }
}

impl<T: Copy> Relocate for Box<[T]> {
    fn relocate(&mut self, round: &mut Compaction) {
        round.evacuate(self, size_of_val::<[T]>(self), |it| it.as_ptr().addr(), Self::clone);
    }
}

impl<T: Relocate + Clone> Relocate for Box<T> {
    fn relocate(&mut self, round: &mut Compaction) {
        round.evacuate(self, size_of::<T>(), |it| (&raw const **it).addr(), Self::clone);
        T::relocate(self, round);
    }
}

impl<T: Relocate + Clone> Relocate for Arc<T> {
    fn relocate(&mut self, round: &mut Compaction) {
        if self.is_unique() {
            let len = size_of::<(usize, T)>();
            round.evacuate(self, len, |it| it.heap_ptr().addr(), |it| Self::new(T::clone(it)));
            Self::make_mut(self).relocate(round);
        }
    }
}

impl<T: Relocate> Relocate for Option<T> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.iter_mut().for_each(|it| it.relocate(round));
    }
}

/// The first of the two is a key, of which there may be other copies.
impl<K, V: Relocate> Relocate for (K, V) {
    fn relocate(&mut self, round: &mut Compaction) {
        self.1.relocate(round);
    }
}

impl Relocate for () {}
impl Relocate for u8 {}
impl Relocate for u32 {}
impl Relocate for i64 {}
impl Relocate for f64 {}

#[cfg(test)]
mod tests {
    use lastwrite_base::UnixMillis;

    use super::*;
    use crate::{Entry, Hash, List, Object, Set, SortedSet};

    fn filled() -> Keyspace {
        let mut keyspace = Keyspace::new(3, [7; 16]);
        let layout = keyspace.layout();
        for number in 0..3000u32 {
            let (key, value) = (number.to_le_bytes(), vec![b'v'; number as usize % 60]);
            let db = keyspace.db_mut(DbIndex(number % 2 * 2));
            let object: Object = match number % 7 {
                0 => Hash::packed(&[&key[..], &value], &layout).unwrap().into(),
                1 => Set::packed(&[&value], &layout).unwrap().into(),
                2 => List::packed(&[&value], &layout.packing).unwrap().into(),
                3 => {
                    let mut set = SortedSet::default();
                    set.insert(&value.repeat(2), 1.5, &layout);
                    set.into()
                }
                _ => {
                    db.set(&key, &value.repeat(200)[..], Some(UnixMillis(number.into())));
                    continue;
                }
            };
            db.cell(&key).set_object(object, None);
        }
        keyspace
    }

    fn entries(keyspace: &Keyspace) -> impl Iterator<Item = &Entry> {
        keyspace.occupied().flat_map(|(_, db)| db.iter())
    }

    #[test]
    fn rounds_move_the_keys_and_leave_the_data_as_it_was() {
        let mut keyspace = filled();
        let describe =
            |it: &Keyspace| (format!("{:?}", Vec::from_iter(entries(it))), it.used_memory());
        let (before, mut moved) = (describe(&keyspace), 0);
        for number in 0..STRETCHES_PER_ROUND {
            let mut round = Compaction::new(number);
            let staying = |keyspace: &Keyspace, round: &Compaction| {
                entries(keyspace).filter(|entry| round.vacates(entry.address())).count()
            };
            moved += staying(&keyspace, &round);
            while round.advance(&mut keyspace, 100) {}
            moved -= staying(&keyspace, &round);
        }
        assert!(moved > keyspace.key_count() / 2);
        assert!(describe(&keyspace) == before);
    }
}
