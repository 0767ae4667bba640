//! Random choices that come out alike on every machine.

use std::ops::RangeInclusive;
use std::time::Duration;

pub(super) struct Rng(pub(super) fastrand::Rng);

impl Rng {
    pub(super) fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    pub(super) fn below(&mut self, count: usize) -> usize {
        self.0.u64(..count as u64) as usize
    }

    pub(super) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// Picks an item in `percent` of all calls, if there is one.
    pub(super) fn maybe<T: Copy>(&mut self, percent: u32, items: &[T]) -> Option<T> {
        (self.chance(percent) && !items.is_empty()).then(|| self.pick(items))
    }

    pub(super) fn millis(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.0.u64(range))
    }
}
