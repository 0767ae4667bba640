//! Whether a string is worth trying to compress, going by how others of its size have fared.
//!
//! At worst, when about one string in 25 would compress, some 2% of the strings miss out.

/// After this many failures in a row, most strings of that size are written as they are.
const MAX_MISSES: u64 = 64;
/// A prime, so that no short pattern in the data can keep the tries off one kind of string.
const RETRY_EVERY: u64 = 17;

pub(super) struct CompressionHeuristic {
    /// The index is the logarithm of the length. The last is for all that are longer.
    since_success: [u64; 16],
}

impl CompressionHeuristic {
    pub(super) fn new() -> Self {
        Self { since_success: [0; _] }
    }

    /// Returns what `attempt` does, or false without calling it.
    #[inline]
    pub(super) fn try_with(&mut self, len: usize, attempt: impl FnOnce() -> bool) -> bool {
        let size = (len.ilog2() as usize).min(self.since_success.len() - 1);
        let misses = &mut self.since_success[size];
        let succeeded = (*misses < MAX_MISSES || misses.is_multiple_of(RETRY_EVERY)) && attempt();
        *misses = if succeeded { 0 } else { *misses + 1 };
        succeeded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRINGS: u32 = 100_000;

    #[test]
    fn few_strings_that_would_compress_are_skipped() {
        let mut rng = fastrand::Rng::with_seed(1);
        for percent in [1, 2, 4, 8, 20, 50, 100] {
            let mut heuristic = CompressionHeuristic::new();
            let missed = (0..STRINGS).filter(|_| {
                let compresses = rng.u32(..100) < percent;
                heuristic.try_with(100, || compresses) != compresses
            });
            assert!(missed.count() < STRINGS as usize / 40, "{percent}%");
        }
    }

    #[test]
    fn noise_is_seldom_tried_and_spoils_nothing_for_other_sizes() {
        let (mut heuristic, mut tries) = (CompressionHeuristic::new(), 0);
        for _ in 0..STRINGS {
            heuristic.try_with(100, || {
                tries += 1;
                false
            });
        }
        assert!(tries < STRINGS / 16);
        assert!(heuristic.try_with(1000, || true));
    }
}
