//! A Bloom filter of one-byte counters, from which items can be removed.

use super::{Filter, Layer, NoRoom, Shape};
use crate::murmur::murmur;

/// A counter that gets here has lost count. It stays, or an item that is there could go missing.
const STUCK: u8 = u8::MAX;

#[derive(Clone, Debug)]
pub struct CountingBloom {
    shape: Shape,
    items: u64,
    counters: Layer,
}

impl CountingBloom {
    pub fn new(shape: Shape) -> Result<Self, NoRoom> {
        Ok(Self { shape, items: 0, counters: Layer::after(&[], shape.cell_count())? })
    }

    pub fn capacity(&self) -> u64 {
        self.shape.capacity.into()
    }

    /// Each copy counts.
    pub fn item_count(&self) -> u64 {
        self.items
    }

    /// Never fewer than the copies of the item, unless that is over 255.
    pub fn count(&self, item: &[u8]) -> u64 {
        self.shape.cells(murmur(item)).map(|cell| self.counters[cell]).min().map_or(0, u64::from)
    }

    pub fn add(&mut self, item: &[u8]) -> Result<(), NoRoom> {
        if self.items == self.capacity() {
            return Err(NoRoom::Full);
        }
        self.items += 1;
        self.adjust(item, |count| count + 1);
        Ok(())
    }

    /// Removes one copy, and says whether there seemed to be one.
    pub fn remove(&mut self, item: &[u8]) -> bool {
        let is_there = self.items > 0 && self.contains(item);
        if is_there {
            self.items -= 1;
            self.adjust(item, |count| count - 1);
        }
        is_there
    }

    fn adjust(&mut self, item: &[u8], change: impl Fn(u8) -> u8) {
        for cell in self.shape.cells(murmur(item)) {
            if self.counters[cell] != STUCK {
                self.counters[cell] = change(self.counters[cell]);
            }
        }
    }
}

impl Filter for CountingBloom {
    fn contains(&self, item: &[u8]) -> bool {
        self.shape.cells(murmur(item)).all(|cell| self.counters[cell] > 0)
    }

    fn numbers(&self) -> Vec<u64> {
        vec![self.capacity(), self.shape.hashes.into(), self.items]
    }

    fn layers(&self) -> &[Layer] {
        std::slice::from_ref(&self.counters)
    }

    fn assemble(numbers: &[u64], layers: Vec<Layer>) -> Option<Self> {
        let &[capacity, hashes, items] = numbers else { return None };
        let (shape, [counters]) =
            (Shape::from_numbers(capacity, hashes)?, <[Layer; 1]>::try_from(layers).ok()?);
        let is_shaped = counters.len() as u64 == shape.cell_count();
        (is_shaped && items <= capacity).then_some(Self { shape, items, counters })
    }
}
