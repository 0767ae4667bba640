//! The hash map inside large collections, on the same table as a database.

use std::collections::BTreeSet;
use std::fmt;

use siphasher::sip::SipHasher13;

use crate::allocator::block;
use crate::chunk::{Hash, Keyed};
use crate::table::{Table, below};
use crate::{Compaction, Element, Relocate, redis_memory};

/// A table's directory, its first page and its first chunk, without any slots.
const EMPTY_TABLE: usize = 160;

/// A value that a map can count the memory of.
pub trait Weigh {
    /// The bytes that it holds outside itself.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// The bytes of the string that Redis would keep it in.
    fn sds_bytes(&self) -> usize {
        0
    }
}

impl Weigh for () {}
impl Weigh for f64 {}

#[derive(Clone)]
struct Pair<V> {
    key: Element,
    value: V,
}

impl<V> Pair<V> {
    fn parts(&self) -> (&[u8], &V) {
        (&self.key, &self.value)
    }
}

impl<V: Clone> Keyed for Pair<V> {
    type Summary = ();

    #[inline]
    fn key(&self) -> &[u8] {
        &self.key
    }

    fn summary(&self) {}
}

/// A map from byte strings, in the order of their hashes. A clone copies one pointer for every
/// few thousand entries, and a write then copies only the few dozen entries beside its own.
#[derive(Clone)]
pub struct Map<V: Clone> {
    hasher: SipHasher13,
    table: Table<Pair<V>>,
    heap_bytes: usize,
    sds_bytes: usize,
}

impl<V: Clone + Weigh> Map<V> {
    pub fn new(hasher: SipHasher13) -> Self {
        Self { hasher, table: Table::new(), heap_bytes: 0, sds_bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that the map takes, counted from its contents.
    pub fn footprint(&self) -> usize {
        // Chunks keep spare slots, and each has a header.
        let slots = self.len().max(4) * (size_of::<Hash>() + size_of::<Pair<V>>());
        block(size_of::<Self>()) + EMPTY_TABLE + slots + slots / 4 + self.heap_bytes
    }

    /// What Redis would take, with `per_entry` bytes for each entry beside its strings.
    pub(crate) fn redis_footprint(&self, per_entry: usize) -> usize {
        redis_memory::dict(self.len()) + self.len() * per_entry + self.sds_bytes
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&V> {
        let place = self.table.find(self.hash(key), key).ok()?;
        Some(&self.table.slot(place).value)
    }

    /// Gives back the value that it replaced.
    pub fn insert(&mut self, key: &[u8], value: V) -> Option<V> {
        self.insert_with(key, || key.into(), value)
    }

    /// As `insert`, but a new key shares its bytes with the one given.
    pub fn insert_shared(&mut self, key: &Element, value: V) -> Option<V> {
        self.insert_with(key, || key.clone(), value)
    }

    #[inline]
    fn insert_with(&mut self, key: &[u8], own: impl FnOnce() -> Element, value: V) -> Option<V> {
        let hash = self.hash(key);
        self.heap_bytes += value.heap_bytes();
        self.sds_bytes += value.sds_bytes();
        match self.table.find(hash, key) {
            Ok(place) => {
                let old = std::mem::replace(&mut self.table.slot_mut(place).value, value);
                self.heap_bytes -= old.heap_bytes();
                self.sds_bytes -= old.sds_bytes();
                Some(old)
            }
            Err(place) => {
                let key = own();
                self.heap_bytes += key.heap_bytes();
                self.sds_bytes += key.sds_bytes();
                self.table.insert(place, hash, Pair { key, value });
                None
            }
        }
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<V> {
        let pair = self.table.remove(self.table.find(self.hash(key), key).ok()?);
        self.heap_bytes -= pair.key.heap_bytes() + pair.value.heap_bytes();
        self.sds_bytes -= pair.key.sds_bytes() + pair.value.sds_bytes();
        Some(pair.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &V)> {
        self.table.chunks().flat_map(|chunk| &chunk.slots).map(Pair::parts)
    }

    /// Visits about `count` entries from `cursor` on, and gives the next cursor. Zero is both the
    /// first and the last. A key that is present for a whole scan is visited exactly once.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], &'a V),
    ) -> u64 {
        self.table.scan(cursor, count, |pair| visit(&pair.key, &pair.value))
    }

    /// Any entry, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<(&[u8], &V)> {
        self.table.random(rng).map(|place| self.table.slot(place).parts())
    }

    /// `count` different entries, or all if there are fewer. Each choice has the same chance.
    pub fn sample(&self, count: usize, rng: &mut fastrand::Rng) -> Vec<(&[u8], &V)> {
        if count > self.len() / 8 {
            return choose(self.iter(), self.len(), count, rng).collect();
        }
        let mut drawn = BTreeSet::new();
        let places = std::iter::from_fn(|| self.table.random(rng));
        let fresh = places.filter(|&place| drawn.insert(place));
        fresh.take(count).map(|place| self.table.slot(place).parts()).collect()
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> Hash {
        self.hasher.hash(key) as Hash
    }
}

impl<V: Clone + Weigh + fmt::Debug> fmt::Debug for Map<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(key, value)| (Element::from(key), value))).finish()
    }
}

/// `count` of the `len` items, or all if there are fewer, in their order. Each choice has the same
/// chance.
pub(crate) fn choose<T>(
    items: impl Iterator<Item = T>,
    len: usize,
    count: usize,
    rng: &mut fastrand::Rng,
) -> impl Iterator<Item = T> {
    let mut wanted = count;
    let chosen = items.zip((1..=len).rev()).filter_map(move |(item, left)| {
        let is_chosen = below(left, rng) < wanted;
        wanted -= usize::from(is_chosen);
        is_chosen.then_some(item)
    });
    chosen.take(count)
}

/// The items at random, without end.
pub(crate) fn draw_from<T: Copy>(
    items: impl Iterator<Item = T>,
    mut rng: fastrand::Rng,
) -> impl Iterator<Item = T> {
    let items: Vec<_> = items.collect();
    std::iter::from_fn(move || (!items.is_empty()).then(|| items[below(items.len(), &mut rng)]))
}

impl<V: Clone + Relocate> Relocate for Map<V> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.table.relocate(round);
    }
}

impl<V: Relocate> Relocate for Pair<V> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.key.relocate(round);
        self.value.relocate(round);
    }
}
