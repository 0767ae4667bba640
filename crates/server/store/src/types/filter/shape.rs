//! The size of a Bloom filter, and where an item falls in it.
//!
//! The cells are cut into one slice for each hash, and an item marks a cell in each. A slice has
//! room to stay under half marked, so every hash halves the error rate. No logarithm is taken,
//! since machines round those differently.

use std::ops::RangeInclusive;

use super::derive;

/// With fewer, so many items pass uncounted as false positives that slices fill past half. The
/// most are enough for the least rate that a double can hold.
const HASHES: RangeInclusive<u16> = 4..=1074;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub(super) capacity: u32,
    pub(super) hashes: u16,
}

impl Shape {
    /// Both must be above zero. A capacity past 32 bits is too large for any filter anyway.
    pub fn new(capacity: u64, error_rate: f64) -> Self {
        let rates = std::iter::successors(Some(0.5), |rate| Some(rate / 2.0));
        let hashes = (1..).zip(rates).find(|&(_, rate)| rate <= error_rate).map_or(0, |(n, _)| n);
        let capacity = capacity.try_into().unwrap_or(u32::MAX);
        Self { capacity, hashes: hashes.max(*HASHES.start()) }
    }

    pub(super) fn from_numbers(capacity: u64, hashes: u64) -> Option<Self> {
        let shape = Self { capacity: capacity.try_into().ok()?, hashes: hashes.try_into().ok()? };
        (shape.capacity > 0 && HASHES.contains(&shape.hashes)).then_some(shape)
    }

    fn slice_len(self) -> u64 {
        (u64::from(self.capacity) * 3).div_ceil(2) + 1
    }

    pub(super) fn cell_count(self) -> u64 {
        self.slice_len() * u64::from(self.hashes)
    }

    /// The cells of the item with this hash. No two are the same.
    pub(super) fn cells(self, hash: u64) -> impl Iterator<Item = usize> + Clone {
        let len = self.slice_len();
        (0..u64::from(self.hashes)).map(move |slice| {
            let within = (u128::from(derive(hash, slice)) * u128::from(len)) >> u64::BITS;
            (slice * len + within as u64) as usize
        })
    }
}
