//! A small list, or a part of a large one. It is full when Redis's listpack would be.

use std::ops::Range;

use crate::redis_memory::{EMPTY_LISTPACK, allocation, listpack_item};
use crate::{Compaction, Packed, Packing, Relocate};

/// What Redis allows for the framing of an item that it has yet to encode.
const FRAMING_ALLOWANCE: usize = 8;

/// How much a chunk may hold.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    weight: usize,
    len: usize,
}

impl Limit {
    #[inline]
    pub(super) fn of(packing: &Packing) -> Self {
        match packing.list_max_listpack_size {
            class @ ..0 => Self { weight: 2048 << class.unsigned_abs().min(5), len: usize::MAX },
            len => Self { weight: 8192, len: len.max(1) as usize },
        }
    }

    /// What a list must shrink to before it is packed again, so that it does not flip to and fro.
    pub(super) fn halved(self) -> Self {
        match self.len {
            usize::MAX => Self { weight: self.weight / 2, ..self },
            len => Self { len: len / 2, ..self },
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Chunk {
    items: Packed,
    /// The bytes that the items would take in a listpack.
    weight: usize,
}

impl Chunk {
    pub(super) fn of_all<'a>(items: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        Self { weight: items.clone().map(listpack_item).sum(), items: Packed::of(items) }
    }

    pub(super) fn of(item: &[u8]) -> Self {
        Self::of_all([item].into_iter())
    }

    #[inline]
    pub(super) fn items(&self) -> &Packed {
        &self.items
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    #[inline]
    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn redis_footprint(&self) -> usize {
        allocation(EMPTY_LISTPACK + self.weight)
    }

    /// Whether it would be within the limit with `count` more items, of `bytes` in all.
    #[inline]
    pub(super) fn has_room(&self, count: usize, bytes: usize, limit: Limit) -> bool {
        EMPTY_LISTPACK + self.weight + bytes <= limit.weight && self.len() + count <= limit.len
    }

    #[inline]
    pub(super) fn admits(&self, item: &[u8], limit: Limit) -> bool {
        self.has_room(1, item.len() + FRAMING_ALLOWANCE, limit)
    }

    pub(super) fn admits_all(&self, other: &Self, limit: Limit) -> bool {
        self.has_room(other.len(), other.weight, limit)
    }

    #[inline]
    pub(super) fn insert(&mut self, index: usize, item: &[u8]) {
        self.weight += listpack_item(item);
        self.items.insert(index, item);
    }

    #[inline]
    pub(super) fn remove(&mut self, range: Range<usize>) {
        self.weight -= self.items.range(range.clone()).map(listpack_item).sum::<usize>();
        self.items.remove(range);
    }

    pub(super) fn split_off(&mut self, index: usize) -> Self {
        let items = self.items.split_off(index);
        let upper = Self { weight: items.iter().map(listpack_item).sum(), items };
        self.weight -= upper.weight;
        upper
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.items.append(&other.items);
        self.weight += other.weight;
    }
}

impl Relocate for Chunk {
    fn relocate(&mut self, round: &mut Compaction) {
        self.items.relocate(round);
    }
}
