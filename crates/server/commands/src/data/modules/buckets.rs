//! Summing up a time series in buckets of equal width.

use lastwrite_base::UnixMillis;
use lastwrite_store::Sample;

use super::series::refusal;
use crate::Error;
use crate::arguments::Keyword;

/// Two samples far apart could otherwise ask for a reply of any size.
const MAX_EMPTY_BUCKETS: usize = 1_000_000;

pub(super) struct Buckets {
    pub(super) aggregator: Aggregator,
    pub(super) width_ms: i64,
    /// A time at which a bucket starts.
    pub(super) origin: i64,
    pub(super) stamp: Stamp,
    /// Whether to report the empty buckets between those that have samples.
    pub(super) reports_empty: bool,
}

/// The time by which a bucket is reported.
#[derive(Clone, Copy)]
pub(super) enum Stamp {
    Start,
    Middle,
    End,
}

impl Buckets {
    /// The first `count` buckets. The samples may come oldest first or newest first.
    pub(super) fn aggregate(
        &self,
        samples: impl Iterator<Item = Sample>,
        count: usize,
    ) -> Result<Vec<Sample>, Error> {
        let (mut samples, mut members) = (samples.peekable(), Vec::new());
        let (mut results, mut empty, mut previous) = (Vec::new(), 0, None);
        while let Some(first) = samples.next().filter(|_| results.len() < count) {
            let bucket = self.number_of(first);
            members.clear();
            members.push(first);
            members.extend(std::iter::from_fn(|| {
                samples.next_if(|&next| self.number_of(next) == bucket)
            }));
            // Sums round the same in either direction.
            members.sort_unstable_by_key(|sample| sample.time);
            let newest = members[members.len() - 1];
            if let Some(previous) = previous.replace(newest).filter(|_| self.reports_empty) {
                let (before, room) = (results.len(), MAX_EMPTY_BUCKETS + 1 - empty);
                results.extend(self.gap(previous, newest).take(room.min(count - before)));
                empty += results.len() - before;
                if empty > MAX_EMPTY_BUCKETS {
                    return Err(refusal(&format!(
                        "more than {MAX_EMPTY_BUCKETS} buckets are empty"
                    )));
                }
            }
            results.push(self.result(bucket, self.aggregator.of(&members)));
        }
        results.truncate(count);
        Ok(results)
    }

    fn number_of(&self, sample: Sample) -> i64 {
        (sample.time.0 - self.origin).div_euclid(self.width_ms)
    }

    /// The empty buckets on the way from one bucket's newest sample to another's.
    fn gap(&self, from: Sample, to: Sample) -> impl Iterator<Item = Sample> {
        let value = match self.aggregator {
            Aggregator::Sum | Aggregator::Count => 0.0,
            Aggregator::Last => {
                if from.time < to.time {
                    from.value
                } else {
                    to.value
                }
            }
            _ => f64::NAN,
        };
        let (from, to) = (self.number_of(from), self.number_of(to));
        (1..(to - from).abs())
            .map(move |step| self.result(from + step * (to - from).signum(), value))
    }

    fn result(&self, bucket: i64, value: f64) -> Sample {
        let offset = match self.stamp {
            Stamp::Start => 0,
            Stamp::Middle => self.width_ms / 2,
            Stamp::End => self.width_ms,
        };
        let time = i128::from(bucket) * i128::from(self.width_ms)
            + i128::from(self.origin)
            + i128::from(offset);
        Sample { time: UnixMillis(time.clamp(0, i64::MAX.into()) as i64), value }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Aggregator {
    Avg,
    Sum,
    Min,
    Max,
    Range,
    Count,
    First,
    Last,
    Variance(Of),
    Deviation(Of),
}

#[derive(Clone, Copy)]
pub(super) enum Of {
    Population,
    Sample,
}

impl Aggregator {
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Some(match Keyword::new(name).as_bytes() {
            b"AVG" => Self::Avg,
            b"SUM" => Self::Sum,
            b"MIN" => Self::Min,
            b"MAX" => Self::Max,
            b"RANGE" => Self::Range,
            b"COUNT" => Self::Count,
            b"FIRST" => Self::First,
            b"LAST" => Self::Last,
            b"VAR.P" => Self::Variance(Of::Population),
            b"VAR.S" => Self::Variance(Of::Sample),
            b"STD.P" => Self::Deviation(Of::Population),
            b"STD.S" => Self::Deviation(Of::Sample),
            _ => return None,
        })
    }

    /// There is at least one sample, and they are in order.
    fn of(self, samples: &[Sample]) -> f64 {
        let (values, count) = (samples.iter().map(|sample| sample.value), samples.len() as f64);
        match self {
            Self::Avg => match Self::Sum.of(samples) {
                sum if sum.is_finite() => sum / count,
                _ => values.map(|value| value / count).sum(),
            },
            Self::Sum => values.sum(),
            Self::Min => values.min_by(f64::total_cmp).unwrap_or_default(),
            Self::Max => values.max_by(f64::total_cmp).unwrap_or_default(),
            Self::Range => Self::Max.of(samples) - Self::Min.of(samples),
            Self::Count => count,
            Self::First => samples[0].value,
            Self::Last => samples[samples.len() - 1].value,
            Self::Variance(of) => {
                let mean = Self::Avg.of(samples);
                let squares: f64 = values.map(|value| (value - mean) * (value - mean)).sum();
                match of {
                    Of::Population => squares / count,
                    Of::Sample => squares / (count - 1.0).max(1.0),
                }
            }
            Self::Deviation(of) => Self::Variance(of).of(samples).sqrt(),
        }
    }
}
