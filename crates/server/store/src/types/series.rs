//! A time series: samples in order of time, in chunks that clones share until they write to them.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use lastwrite_base::UnixMillis;
use triomphe::Arc;

use super::filter::MODULE_TYPE;
use crate::{Collection, Digest};

const CHUNK_LEN: usize = 256;

/// The time is never negative, and the value is finite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub time: UnixMillis,
    pub value: f64,
}

/// What becomes of a sample whose time is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DuplicatePolicy {
    #[default]
    Block,
    First,
    Last,
    Min,
    Max,
    Sum,
}

impl DuplicatePolicy {
    /// In the order of the variants.
    const NAMED: [(Self, &str); 6] = [
        (Self::Block, "block"),
        (Self::First, "first"),
        (Self::Last, "last"),
        (Self::Min, "min"),
        (Self::Max, "max"),
        (Self::Sum, "sum"),
    ];

    pub fn named(name: &[u8]) -> Option<Self> {
        let found = Self::NAMED.iter().find(|(_, own)| own.as_bytes().eq_ignore_ascii_case(name));
        found.map(|&(policy, _)| policy)
    }

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }

    /// Plain comparisons, because `f64::min` may give either of two zeros.
    fn resolve(self, old: f64, new: f64) -> Result<f64, Rejection> {
        match self {
            Self::Block => Err(Rejection::Duplicate),
            Self::Last => Ok(new),
            Self::Min if new < old => Ok(new),
            Self::Max if new > old => Ok(new),
            Self::First | Self::Min | Self::Max => Ok(old),
            Self::Sum => Some(old + new).filter(|sum| sum.is_finite()).ok_or(Rejection::Overflow),
        }
    }
}

/// Why a sample was not added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    TooOld,
    Duplicate,
    Overflow,
}

#[derive(Clone, Debug, Default)]
pub struct SeriesOptions {
    /// How much older than the newest sample another may be. Zero keeps them all.
    pub retention_ms: i64,
    pub duplicates: DuplicatePolicy,
    pub labels: Vec<[Vec<u8>; 2]>,
}

#[derive(Clone, Debug)]
pub struct Series {
    /// None is empty.
    chunks: VecDeque<Arc<Vec<Sample>>>,
    len: usize,
    /// With the bytes that they take.
    options: Arc<(SeriesOptions, usize)>,
}

impl Series {
    /// The bytes of a full chunk.
    pub const CHUNK_SIZE: usize = CHUNK_LEN * size_of::<Sample>();

    pub fn new(options: SeriesOptions) -> Self {
        let labels = options.labels.iter().flatten().map(|text| size_of_val(text) + text.len());
        let footprint = size_of::<SeriesOptions>() + labels.sum::<usize>();
        Self { chunks: VecDeque::new(), len: 0, options: Arc::new((options, footprint)) }
    }

    pub fn options(&self) -> &SeriesOptions {
        &self.options.0
    }

    pub fn sample_count(&self) -> usize {
        self.len
    }

    pub fn oldest(&self) -> Option<Sample> {
        self.chunks.front()?.first().copied()
    }

    pub fn newest(&self) -> Option<Sample> {
        self.chunks.back()?.last().copied()
    }

    pub fn chunks(&self) -> impl ExactSizeIterator<Item = &[Sample]> {
        self.chunks.iter().map(|chunk| chunk.as_slice())
    }

    pub fn range(
        &self,
        times: RangeInclusive<UnixMillis>,
    ) -> impl DoubleEndedIterator<Item = Sample> {
        let chunks = self.chunks.range(self.chunks_within(&times));
        chunks.flat_map(move |chunk| &chunk[within(chunk, &times)]).copied()
    }

    /// Also drops the samples that this one makes too old, so that no clock has a say in that.
    pub fn add(&mut self, sample: Sample, duplicates: DuplicatePolicy) -> Result<(), Rejection> {
        if self.newest().is_some_and(|newest| sample.time <= newest.time) {
            return self.insert(sample, duplicates);
        }
        match self.chunks.back_mut().filter(|chunk| chunk.len() < CHUNK_LEN) {
            Some(chunk) => Arc::make_mut(chunk).push(sample),
            None => self.chunks.push_back(Arc::new(vec![sample])),
        }
        self.len += 1;
        if self.oldest().is_some_and(|oldest| oldest.time < self.horizon()) {
            self.remove(UnixMillis(0)..=UnixMillis(self.horizon().0 - 1));
        }
        Ok(())
    }

    /// The earliest time that is kept.
    fn horizon(&self) -> UnixMillis {
        match (self.newest(), self.options().retention_ms) {
            (None, _) | (_, 0) => UnixMillis(0),
            (Some(newest), retention_ms) => UnixMillis(newest.time.0 - retention_ms),
        }
    }

    /// For a sample that is no later than the newest.
    fn insert(&mut self, sample: Sample, duplicates: DuplicatePolicy) -> Result<(), Rejection> {
        if sample.time < self.horizon() {
            return Err(Rejection::TooOld);
        }
        let index = self.chunks_within(&(sample.time..=sample.time)).start;
        let chunk = &mut self.chunks[index];
        match chunk.binary_search_by_key(&sample.time, |other| other.time) {
            Ok(place) => {
                let value = duplicates.resolve(chunk[place].value, sample.value)?;
                Arc::make_mut(chunk)[place].value = value;
            }
            Err(place) => {
                let chunk = Arc::make_mut(chunk);
                chunk.insert(place, sample);
                self.len += 1;
                if chunk.len() > CHUNK_LEN {
                    let later = chunk.split_off(CHUNK_LEN / 2);
                    chunk.shrink_to_fit();
                    self.chunks.insert(index + 1, Arc::new(later));
                }
            }
        }
        Ok(())
    }

    /// Says how many samples it removed.
    pub fn remove(&mut self, times: RangeInclusive<UnixMillis>) -> usize {
        let (before, mut emptied) = (self.len, None::<Range<usize>>);
        for index in self.chunks_within(&times) {
            let chunk = &mut self.chunks[index];
            let doomed = within(chunk, &times);
            self.len -= doomed.len();
            if doomed.len() == chunk.len() {
                emptied.get_or_insert(index..index).end = index + 1;
            } else if !doomed.is_empty() {
                let chunk = Arc::make_mut(chunk);
                chunk.drain(doomed);
                chunk.shrink_to(chunk.len().next_power_of_two());
            }
        }
        self.chunks.drain(emptied.unwrap_or_default());
        before - self.len
    }

    /// Those that reach into the times. If none does, it starts at the first chunk after them.
    fn chunks_within(&self, times: &RangeInclusive<UnixMillis>) -> Range<usize> {
        let start =
            self.chunks.partition_point(|chunk| chunk[chunk.len() - 1].time < *times.start());
        start..self.chunks.partition_point(|chunk| chunk[0].time <= *times.end()).max(start)
    }
}

fn within(chunk: &[Sample], times: &RangeInclusive<UnixMillis>) -> Range<usize> {
    let start = chunk.partition_point(|sample| sample.time < *times.start());
    start..chunk.partition_point(|sample| sample.time <= *times.end()).max(start)
}

impl Sample {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.value.to_bits()) << 64 | self.time.0 as u128).to_le_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Option<Self> {
        let bits = u128::from_le_bytes(bytes);
        let (time, value) = (bits as i64, f64::from_bits((bits >> 64) as u64));
        (time >= 0 && value.is_finite()).then_some(Self { time: UnixMillis(time), value })
    }
}

impl Collection for Series {
    const TYPE_NAME: &'static str = "lw-series";

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn footprint(&self) -> usize {
        // A pointer, a reference count and a vector.
        const PER_CHUNK: usize = 40;
        self.options.1 + self.chunks.len() * PER_CHUNK + self.len * size_of::<Sample>()
    }

    fn element_count(&self) -> usize {
        self.chunks.len()
    }

    fn is_vacant(&self) -> bool {
        false
    }

    fn digest(&self, digest: &mut Digest) {
        let SeriesOptions { retention_ms, duplicates, labels } = self.options();
        digest.add_type(MODULE_TYPE);
        digest.add_ordered(format!("{} {retention_ms} {}", Self::TYPE_NAME, duplicates.name()));
        labels.iter().flatten().for_each(|text| digest.add_ordered(text));
        self.chunks().flatten().for_each(|sample| digest.add_ordered(sample.to_bytes()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_to_a_shared_series_copies_one_chunk() {
        let add = |series: &mut Series, time, value| {
            series.add(Sample { time: UnixMillis(time), value }, DuplicatePolicy::Last).unwrap();
        };
        let mut original = Series::new(SeriesOptions::default());
        (0..10_000).for_each(|time| add(&mut original, time, 0.0));
        let mut edited = original.clone();
        add(&mut edited, 5_000, 1.0);
        assert_eq!(edited.chunks.iter().filter(|chunk| chunk.is_unique()).count(), 1);
        assert!(original.chunks().flatten().all(|sample| sample.value == 0.0));
    }
}
