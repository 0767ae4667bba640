//! A cuckoo filter: each item leaves a one-byte fingerprint in either of two buckets. The other
//! bucket follows from the fingerprint alone, so one can be moved there to make room.

use std::num::NonZero;
use std::ops::Range;

use super::{Filter, Layer, NoRoom, derive};
use crate::murmur::murmur;

/// Each layer adds to the error rate.
const MAX_LAYERS: usize = 32;
const EMPTY: u8 = 0;

#[derive(Clone, Copy, Debug)]
pub struct CuckooOptions {
    pub bucket_size: NonZero<u8>,
    /// How many fingerprints may be moved to make room for one.
    pub max_moves: NonZero<u16>,
    /// How many times larger each layer is than the last: a power of two, or zero for one layer.
    pub expansion: u16,
}

#[derive(Clone, Debug)]
pub struct Cuckoo {
    options: CuckooOptions,
    items: u64,
    removed: u64,
    /// Each has a power of two of buckets.
    layers: Vec<Layer>,
}

/// An item's fingerprint, and the hash whose low bits give one of its buckets in any layer.
#[derive(Clone, Copy)]
struct Mark {
    fingerprint: u8,
    hash: u64,
}

impl Mark {
    fn of(item: &[u8]) -> Self {
        let hash = murmur(item);
        Self { fingerprint: ((hash >> 32) % 255 + 1) as u8, hash }
    }

    /// The same fingerprint in its other bucket.
    fn moved(self) -> Self {
        Self { hash: self.hash ^ (derive(0, self.fingerprint.into()) | 1), ..self }
    }
}

impl Cuckoo {
    pub fn new(capacity: u64, options: CuckooOptions) -> Result<Self, NoRoom> {
        let size = u64::from(options.bucket_size.get());
        let buckets = capacity.div_ceil(size).max(2).checked_next_power_of_two();
        let len = buckets.unwrap_or(u64::MAX).saturating_mul(size);
        Ok(Self { options, items: 0, removed: 0, layers: vec![Layer::after(&[], len)?] })
    }

    pub fn options(&self) -> CuckooOptions {
        self.options
    }

    /// In the first layer.
    pub fn bucket_count(&self) -> usize {
        self.layers[0].len() / self.bucket_size()
    }

    pub fn item_count(&self) -> u64 {
        self.items
    }

    pub fn removed_count(&self) -> u64 {
        self.removed
    }

    /// Never fewer than the copies of the item.
    pub fn count(&self, item: &[u8]) -> u64 {
        let mark = Mark::of(item);
        self.slots_with(mark.fingerprint, mark).count() as u64
    }

    /// Adds a copy of the item.
    pub fn add(&mut self, item: &[u8]) -> Result<(), NoRoom> {
        let mark = Mark::of(item);
        if !self.replace(EMPTY, mark.fingerprint, mark) && !self.push_in(mark) {
            self.layers.push(Layer::after(&self.layers, self.next_len(self.layers.len())?)?);
            self.replace(EMPTY, mark.fingerprint, mark);
        }
        self.items += 1;
        Ok(())
    }

    /// Removes one copy, and says whether there seemed to be one.
    pub fn remove(&mut self, item: &[u8]) -> bool {
        let mark = Mark::of(item);
        let was_there = self.replace(mark.fingerprint, EMPTY, mark);
        if was_there {
            (self.items, self.removed) = (self.items - 1, self.removed.saturating_add(1));
        }
        was_there
    }

    fn bucket_size(&self) -> usize {
        self.options.bucket_size.get().into()
    }

    /// The slots of the mark's bucket in a layer.
    fn bucket(&self, layer: usize, mark: Mark) -> Range<usize> {
        let size = self.bucket_size();
        let first = (mark.hash as usize & (self.layers[layer].len() / size - 1)) * size;
        first..first + size
    }

    /// The layer and the slot of each of the mark's places that holds `wanted`.
    ///
    /// The newest layer comes first. Items that are alike there are alike in every smaller layer,
    /// so if one's removal takes the other's fingerprint, it leaves its own to stand for that.
    fn slots_with(&self, wanted: u8, mark: Mark) -> impl Iterator<Item = (usize, usize)> {
        (0..self.layers.len()).rev().flat_map(move |layer| {
            let slots = self.bucket(layer, mark).chain(self.bucket(layer, mark.moved()));
            slots
                .filter(move |&slot| self.layers[layer][slot] == wanted)
                .map(move |slot| (layer, slot))
        })
    }

    fn replace(&mut self, old: u8, new: u8, mark: Mark) -> bool {
        let found = self.slots_with(old, mark).next();
        found.map(|(layer, slot)| self.layers[layer][slot] = new).is_some()
    }

    /// Makes room in the newest layer by moving fingerprints on, or else puts them all back.
    fn push_in(&mut self, mut mark: Mark) -> bool {
        let (newest, seed, mut path) = (self.layers.len() - 1, mark.hash, Vec::new());
        for step in 0..self.options.max_moves.get().into() {
            let victim = derive(seed, step) % self.bucket_size() as u64;
            let slot = self.bucket(newest, mark).start + victim as usize;
            std::mem::swap(&mut mark.fingerprint, &mut self.layers[newest][slot]);
            path.push(slot);
            mark = mark.moved();
            if let Some(free) =
                self.bucket(newest, mark).find(|&slot| self.layers[newest][slot] == EMPTY)
            {
                self.layers[newest][free] = mark.fingerprint;
                return true;
            }
        }
        for slot in path.into_iter().rev() {
            std::mem::swap(&mut mark.fingerprint, &mut self.layers[newest][slot]);
        }
        false
    }

    /// Of the layer that comes after the first `count`.
    fn next_len(&self, count: usize) -> Result<u64, NoRoom> {
        let len = self.layers[count - 1].len() as u64 * u64::from(self.options.expansion);
        if len > 0 && count < MAX_LAYERS { Ok(len) } else { Err(NoRoom::Full) }
    }

    fn is_sound(&self) -> bool {
        let Some(first) = self.layers.first() else { return false };
        let follows = |index| self.next_len(index) == Ok(self.layers[index].len() as u64);
        let slots = self.layers.iter().flat_map(Layer::pages).flatten();
        first.len().is_multiple_of(self.bucket_size())
            && self.bucket_count() >= 2
            && self.bucket_count().is_power_of_two()
            && self.options.expansion.count_ones() <= 1
            && (1..self.layers.len()).all(follows)
            && slots.filter(|&&slot| slot != EMPTY).count() as u64 == self.items
    }
}

impl Filter for Cuckoo {
    fn contains(&self, item: &[u8]) -> bool {
        let mark = Mark::of(item);
        self.slots_with(mark.fingerprint, mark).next().is_some()
    }

    fn numbers(&self) -> Vec<u64> {
        let CuckooOptions { bucket_size, max_moves, expansion } = self.options;
        vec![
            bucket_size.get().into(),
            max_moves.get().into(),
            expansion.into(),
            self.items,
            self.removed,
        ]
    }

    fn layers(&self) -> &[Layer] {
        &self.layers
    }

    fn assemble(numbers: &[u64], layers: Vec<Layer>) -> Option<Self> {
        let &[bucket_size, max_moves, expansion, items, removed] = numbers else { return None };
        let options = CuckooOptions {
            bucket_size: NonZero::new(bucket_size.try_into().ok()?)?,
            max_moves: NonZero::new(max_moves.try_into().ok()?)?,
            expansion: expansion.try_into().ok()?,
        };
        Some(Self { options, items, removed, layers }).filter(Self::is_sound)
    }
}
