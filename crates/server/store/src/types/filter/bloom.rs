//! A scalable Bloom filter. When the newest layer has its fill of items, another is added with
//! half its error rate, so that all the rates together stay below the one that was asked for.

use std::num::NonZero;

use super::{Filter, Layer, NoRoom, Shape};
use crate::murmur::murmur;

/// Every lookup visits each layer.
const MAX_LAYERS: usize = 1024;

#[derive(Clone, Debug)]
pub struct Bloom {
    shape: Shape,
    /// How many times more items each layer holds than the last. `None` if there is only ever one.
    expansion: Option<NonZero<u16>>,
    items: u64,
    layers: Vec<Layer>,
}

impl Bloom {
    pub fn new(shape: Shape, expansion: Option<NonZero<u16>>) -> Result<Self, NoRoom> {
        let mut filter = Self { shape, expansion, items: 0, layers: Vec::new() };
        filter.grow()?;
        Ok(filter)
    }

    /// The items that it can hold before it grows again.
    pub fn capacity(&self) -> u64 {
        self.shapes().take(self.layers.len()).map(|shape| u64::from(shape.capacity)).sum()
    }

    pub fn expansion(&self) -> Option<NonZero<u16>> {
        self.expansion
    }

    /// Leaves out those that seemed to be there already.
    pub fn item_count(&self) -> u64 {
        self.items
    }

    /// Says whether the item was new.
    pub fn add(&mut self, item: &[u8]) -> Result<bool, NoRoom> {
        let hash = murmur(item);
        if self.has(hash) {
            return Ok(false);
        }
        if self.items == self.capacity() {
            self.grow()?;
        }
        let (shape, layer) = self.shapes().zip(&mut self.layers).last().expect("there is a layer");
        shape.cells(hash).for_each(|cell| layer[cell / 8] |= 1 << (cell % 8));
        self.items += 1;
        Ok(true)
    }

    fn has(&self, hash: u64) -> bool {
        self.shapes().zip(&self.layers).any(|(shape, layer)| {
            shape.cells(hash).all(|cell| layer[cell / 8] & 1 << (cell % 8) != 0)
        })
    }

    /// Of every layer that it may ever have.
    fn shapes(&self) -> impl Iterator<Item = Shape> + use<> {
        let expansion = self.expansion;
        let first =
            Shape { hashes: self.shape.hashes + u16::from(expansion.is_some()), ..self.shape };
        let next = move |last: &Shape| {
            let capacity = last.capacity.saturating_mul(expansion?.get().into());
            Some(Shape { capacity, hashes: last.hashes + 1 })
        };
        std::iter::successors(Some(first), next).take(MAX_LAYERS)
    }

    fn grow(&mut self) -> Result<(), NoRoom> {
        let shape = self.shapes().nth(self.layers.len()).ok_or(NoRoom::Full)?;
        self.layers.push(Layer::after(&self.layers, len_of(shape))?);
        Ok(())
    }
}

fn len_of(shape: Shape) -> u64 {
    shape.cell_count().div_ceil(8)
}

impl Filter for Bloom {
    fn contains(&self, item: &[u8]) -> bool {
        self.has(murmur(item))
    }

    fn numbers(&self) -> Vec<u64> {
        let expansion = self.expansion.map_or(0, NonZero::get);
        vec![self.shape.capacity.into(), self.shape.hashes.into(), expansion.into(), self.items]
    }

    fn layers(&self) -> &[Layer] {
        &self.layers
    }

    fn assemble(numbers: &[u64], layers: Vec<Layer>) -> Option<Self> {
        let &[capacity, hashes, expansion, items] = numbers else { return None };
        let shape = Shape::from_numbers(capacity, hashes)?;
        let filter =
            Self { shape, expansion: NonZero::new(expansion.try_into().ok()?), items, layers };
        let expected = filter.shapes().take(filter.layers.len().max(1)).map(len_of);
        let is_shaped = expected.eq(filter.layers.iter().map(|layer| layer.len() as u64));
        (is_shaped && items <= filter.capacity()).then_some(filter)
    }
}
