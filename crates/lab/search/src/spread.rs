//! A distribution in four figures.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Spread {
    pub min: u64,
    pub p50: u64,
    pub p99: u64,
    pub max: u64,
}

impl Spread {
    /// By nearest rank, so each figure is that of some run.
    pub fn of(counts: impl Iterator<Item = u64>) -> Option<Self> {
        let mut counts: Vec<_> = counts.collect();
        counts.sort_unstable();
        let (min, max) = (*counts.first()?, *counts.last()?);
        let rank = |percent: usize| counts[(counts.len() * percent).div_ceil(100) - 1];
        Some(Self { min, p50: rank(50), p99: rank(99), max })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        assert_eq!(
            Spread::of((1..=200).rev()),
            Some(Spread { min: 1, p50: 100, p99: 198, max: 200 })
        );
        assert_eq!(Spread::of(7..=7), Some(Spread { min: 7, p50: 7, p99: 7, max: 7 }));
        assert_eq!(Spread::of(0..0), None);
    }
}
