//! How long the calls of one command have taken, for `INFO latencystats`.

use std::time::Duration;

/// Each doubling of the time has 2 to this power buckets, so a percentile is at most 13% too high.
const PRECISION_BITS: u32 = 3;

/// It counts the calls in each bucket, up to the slowest so far.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Latencies(Vec<u64>);

impl Latencies {
    #[inline]
    pub(crate) fn record(&mut self, took: Duration) {
        let nanos = u64::try_from(took.as_nanos()).unwrap_or(u64::MAX);
        let shift = (nanos >> PRECISION_BITS | 1).ilog2();
        let bucket = ((shift as usize) << PRECISION_BITS) + (nanos >> shift) as usize;
        if bucket >= self.0.len() {
            self.0.resize(bucket + 1, 0);
        }
        self.0[bucket] += 1;
    }

    /// No more than the rest of the calls took longer. It is `None` before the first call.
    pub(crate) fn percentile(&self, percent: f64) -> Option<Duration> {
        let mut wanted = (self.0.iter().sum::<u64>() as f64 * percent / 100.0).ceil() as u64;
        let bucket = self.0.iter().position(|count| {
            wanted = wanted.saturating_sub(*count);
            wanted == 0
        })?;
        let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
        let end = ((bucket - (shift << PRECISION_BITS)) as u128 + 1) << shift;
        Some(Duration::from_nanos_u128(end - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_at_most_an_eighth_above_the_true_one() {
        let mut latencies = Latencies::default();
        assert_eq!(latencies.percentile(50.0), None);
        (1..=1000).for_each(|micros| latencies.record(Duration::from_micros(micros)));
        for (percent, micros) in [(0.1, 1), (50.0, 500), (99.0, 990), (100.0, 1000)] {
            let exact = Duration::from_micros(micros);
            assert!((exact..=exact * 9 / 8).contains(&latencies.percentile(percent).unwrap()));
        }
    }
}
