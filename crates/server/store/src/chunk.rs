//! A few dozen entries in the order of their hashes: the unit of copying.
//!
//! The order makes a `SCAN` cursor a plain hash, makes splitting and merging a cut and a join, and
//! is the same on every machine.

use std::sync::atomic::{AtomicBool, Ordering};

use prefetch_index::prefetch_index;

use crate::{Compaction, Relocate};

pub(crate) type Hash = u32;

/// A key nearly always lies among this many slots around the place that its hash suggests.
const WINDOW: usize = 16;

/// What a chunk holds: a key and whatever goes with it.
pub(crate) trait Keyed: Clone {
    type Summary: Summary;

    fn key(&self) -> &[u8];
    fn summary(&self) -> Self::Summary;
    /// Brings what a clone would touch into the processor's cache.
    fn warm(&self) {}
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
    /// One for each slot. Beside its slot, a hash would bring four bytes of padding.
    hashes: Vec<Hash>,
    pub(crate) slots: Vec<S>,
    depth: u32,
    /// The table has split its own copy of this chunk. Only a planted bug cares.
    is_outgrown: AtomicBool,
}

impl<S: Keyed> Clone for Chunk<S> {
    fn clone(&self) -> Self {
        // An atomic increment waits for memory all alone.
        self.slots.iter().for_each(S::warm);
        Self::of(self.hashes.clone(), self.slots.clone(), self.depth)
    }
}

impl<S: Keyed> Chunk<S> {
    pub(crate) fn new() -> Self {
        Self::of(Vec::new(), Vec::new(), 0)
    }

    fn of(hashes: Vec<Hash>, slots: Vec<S>, depth: u32) -> Self {
        Self { hashes, slots, depth, is_outgrown: false.into() }
    }

    #[inline]
    pub(crate) fn hashes(&self) -> &[Hash] {
        &self.hashes
    }

    /// The position of the key, or else where it belongs.
    #[inline]
    pub(crate) fn find(&self, hash: Hash, key: &[u8]) -> Result<usize, usize> {
        let mut position = self.first_from(hash);
        while self.hashes.get(position) == Some(&hash) {
            if self.slots[position].key() == key {
                return Ok(position);
            }
            position += 1;
        }
        Err(position)
    }

    /// The position of the first hash that is not below `hash`.
    #[inline]
    pub(crate) fn first_from(&self, hash: Hash) -> usize {
        let mut position = self.guess(hash);
        // Counting has no branch to mispredict, and mostly leaves the loops nothing to do.
        let start =
            position.saturating_sub(WINDOW / 2).min(self.hashes.len().saturating_sub(WINDOW));
        if let Some(window) = self.hashes[start..].first_chunk::<WINDOW>() {
            position = start + window.iter().map(|it| u32::from(*it < hash)).sum::<u32>() as usize;
        }
        while position > 0 && self.hashes[position - 1] >= hash {
            position -= 1;
        }
        while self.hashes.get(position).is_some_and(|&other| other < hash) {
            position += 1;
        }
        position
    }

    /// Hashes are spread evenly, so proportion lands within a few slots of the answer.
    #[inline]
    fn guess(&self, hash: Hash) -> usize {
        ((u64::from(hash << self.depth) * self.hashes.len() as u64) >> Hash::BITS) as usize
    }

    /// Brings what `find` is likely to read into the processor's cache.
    #[inline]
    pub(crate) fn warm_near(&self, hash: Hash) {
        let guess = self.guess(hash);
        prefetch_index(&self.hashes, guess.saturating_sub(WINDOW / 2));
        prefetch_index(&self.hashes, guess + WINDOW / 2 - 1);
        prefetch_index(&self.slots, guess.saturating_sub(WINDOW / 4));
        prefetch_index(&self.slots, guess + WINDOW / 4 - 1);
    }

    /// The first hash beyond this chunk, given one within it.
    pub(crate) fn end(&self, within: Hash) -> Option<Hash> {
        (within | (Hash::MAX >> self.depth)).checked_add(1)
    }

    pub(crate) fn insert(&mut self, position: usize, hash: Hash, slot: S) {
        let more = room_for(self.slots.len() + 1) - self.slots.len();
        self.hashes.reserve_exact(more);
        self.slots.reserve_exact(more);
        self.hashes.insert(position, hash);
        self.slots.insert(position, slot);
    }

    /// Takes all of `sorted` into a chunk that is empty.
    pub(crate) fn fill(&mut self, sorted: &mut Vec<(Hash, S)>) {
        self.hashes = fitted(sorted.iter().map(|&(hash, _)| hash));
        self.slots = fitted(sorted.drain(..).map(|(_, slot)| slot));
    }

    pub(crate) fn remove(&mut self, position: usize) -> S {
        self.hashes.remove(position);
        self.slots.remove(position)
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
        self.hashes.partition_point(|hash| (hash << self.depth).leading_ones() == 0)
    }

    /// Divides the chunk's range of hashes, and keeps the lower half.
    pub(crate) fn split(&mut self) -> Self {
        let (middle, depth) = (self.middle(), self.depth + 1);
        let mut take = |from: usize| {
            Self::of(fitted(self.hashes.drain(from..)), fitted(self.slots.drain(from..)), depth)
        };
        let upper = take(middle);
        *self = take(0);
        upper
    }

    /// Undoes `split`.
    pub(crate) fn merge(&mut self, upper: Self) {
        self.depth -= 1;
        self.hashes = fitted(self.hashes.drain(..).chain(upper.hashes));
        self.slots = fitted(self.slots.drain(..).chain(upper.slots));
    }

    pub(crate) fn summary(&self) -> S::Summary {
        self.slots.iter().map(S::summary).fold(S::Summary::default(), Summary::plus)
    }
}

/// Doubling would leave a third of all slots empty. Allocators have four sizes to each doubling.
fn room_for(len: usize) -> usize {
    len.next_multiple_of((len.next_power_of_two() / 8).max(4))
}

/// `shrink_to_fit` would not do: an allocator may keep a block that is half used.
fn fitted<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut vector = Vec::with_capacity(room_for(items.size_hint().0));
    vector.extend(items);
    vector
}

impl<S: Keyed + Relocate> Relocate for Chunk<S> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.hashes.relocate(round);
        self.slots.relocate(round);
    }
}
