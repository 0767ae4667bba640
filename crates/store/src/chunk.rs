//! A few dozen entries in the order of their hashes: the unit of copying.
//!
//! The order makes a `SCAN` cursor a plain hash, makes splitting and merging a cut and a join, and
//! is the same on every machine.

use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) type Hash = u32;

/// What a chunk holds: a key, its hash and whatever goes with them.
pub(crate) trait Keyed: Clone {
    type Summary: Summary;

    fn hash(&self) -> Hash;
    fn key(&self) -> &[u8];
    fn summary(&self) -> Self::Summary;
}

/// What a table knows of a group of slots without looking at them.
pub(crate) trait Summary: Copy + Default + PartialEq {
    fn plus(self, other: Self) -> Self;
}

impl Summary for () {
    fn plus(self, (): Self) {}
}

/// The slots whose hashes share their first `depth` bits.
pub(crate) struct Chunk<S> {
    pub(crate) slots: Vec<S>,
    depth: u32,
    /// The table has split its own copy of this chunk. Only a planted bug cares.
    is_outgrown: AtomicBool,
}

impl<S: Clone> Clone for Chunk<S> {
    fn clone(&self) -> Self {
        Self { slots: self.slots.clone(), depth: self.depth, is_outgrown: false.into() }
    }
}

impl<S: Keyed> Chunk<S> {
    pub(crate) fn new() -> Self {
        Self { slots: Vec::new(), depth: 0, is_outgrown: false.into() }
    }

    /// The position of the key, or else where it belongs.
    #[inline]
    pub(crate) fn find(&self, hash: Hash, key: &[u8]) -> Result<usize, usize> {
        let mut position = self.first_from(hash);
        while let Some(slot) = self.slots.get(position).filter(|slot| slot.hash() == hash) {
            if slot.key() == key {
                return Ok(position);
            }
            position += 1;
        }
        Err(position)
    }

    /// The position of the first hash that is not below `hash`.
    #[inline]
    pub(crate) fn first_from(&self, hash: Hash) -> usize {
        // Hashes are spread evenly, so proportion lands within a few slots of the answer.
        let fraction = u64::from(hash << self.depth);
        let mut position = ((fraction * self.slots.len() as u64) >> Hash::BITS) as usize;
        while position > 0 && self.slots[position - 1].hash() >= hash {
            position -= 1;
        }
        while self.slots.get(position).is_some_and(|slot| slot.hash() < hash) {
            position += 1;
        }
        position
    }

    /// The first hash beyond this chunk, given one within it.
    pub(crate) fn end(&self, within: Hash) -> Option<Hash> {
        (within | (Hash::MAX >> self.depth)).checked_add(1)
    }

    pub(crate) fn insert(&mut self, position: usize, slot: S) {
        // Doubling would leave a third of all slots empty.
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(4 + self.slots.len() / 4);
        }
        self.slots.insert(position, slot);
    }

    /// Tells the snapshots that share this chunk that it is about to be split.
    pub(crate) fn mark_outgrown(&self) {
        self.is_outgrown.store(true, Ordering::Relaxed);
    }

    /// The slots that no split has moved elsewhere.
    pub(crate) fn unmoved(&self) -> &[S] {
        match self.is_outgrown.load(Ordering::Relaxed) {
            true => &self.slots[..self.middle()],
            false => &self.slots,
        }
    }

    fn middle(&self) -> usize {
        self.slots.partition_point(|slot| (slot.hash() << self.depth).leading_ones() == 0)
    }

    /// Gives up the upper half of the chunk's range of hashes.
    pub(crate) fn split(&mut self) -> Self {
        let slots = self.slots.split_off(self.middle());
        (self.depth, self.is_outgrown) = (self.depth + 1, false.into());
        let upper = Self { slots, depth: self.depth, is_outgrown: false.into() };
        self.slots.shrink_to_fit();
        upper
    }

    /// Undoes `split`.
    pub(crate) fn merge(&mut self, upper: Self) {
        self.depth -= 1;
        self.slots.extend(upper.slots);
        self.slots.shrink_to_fit();
    }

    pub(crate) fn summary(&self) -> S::Summary {
        self.slots.iter().map(S::summary).fold(S::Summary::default(), Summary::plus)
    }
}
