//! When a client acts: on a steady beat, or after a pause that grows.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use lastwrite_scenario::{ClientSpec, Seed, Traffic};

const FIRST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_millis(100);
/// This is past the end of any run, and can still be added to.
const NEVER: Duration = Duration::from_secs(u32::MAX as u64);
const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// Evenly spaced times, which do not drift, or those of recorded traffic.
#[derive(Clone)]
pub struct Pace {
    from: Duration,
    rate: u128,
    next: u128,
    /// There is one time for each of its writes.
    traffic: Option<Arc<Traffic>>,
}

impl Pace {
    pub fn new(from: Duration, rate: u32) -> Self {
        Self { from, rate: rate.into(), next: 0, traffic: None }
    }

    pub(crate) fn of(client: &ClientSpec) -> Self {
        Self { traffic: client.traffic.clone(), ..Self::new(client.from, client.rate) }
    }

    /// So many times have passed, or were skipped.
    pub(crate) fn index(&self) -> u64 {
        self.next as u64
    }

    pub(crate) fn due(&self) -> Duration {
        self.time_of(self.next)
    }

    fn time_of(&self, index: u128) -> Duration {
        let offset = match self.times() {
            _ if index >= self.total() => NEVER,
            Some(times) => times[index as usize],
            None => Duration::from_nanos_u128(index * NANOS_PER_SECOND / self.rate),
        };
        self.from + offset
    }

    /// Skips all but the last of the times up to `time`, and says how many those were.
    pub fn skip_to(&mut self, time: Duration) -> u64 {
        let (elapsed, before) = (time.saturating_sub(self.from), self.next);
        let last = match self.times() {
            Some(times) => times.partition_point(|it| *it < elapsed) as u128,
            None => elapsed.as_nanos() * self.rate / NANOS_PER_SECOND,
        };
        self.next = self.next.max(last.min(self.total()));
        (self.next - before) as u64
    }

    /// Moves all the times to come, so that the next is not before `time`.
    pub(crate) fn postpone_to(&mut self, time: Duration) {
        self.from += time.saturating_sub(self.due());
    }

    /// Skips all the times before `time`.
    pub(crate) fn resume_at(&mut self, time: Duration) {
        self.next += u128::from(self.left_before(time));
    }

    /// How many of the times to come are before `end`.
    pub(crate) fn left_before(&self, end: Duration) -> u64 {
        let span = end.saturating_sub(self.from);
        let before = match self.times() {
            Some(times) => times.partition_point(|it| *it < span) as u128,
            None => (span.as_nanos() * self.rate).div_ceil(NANOS_PER_SECOND),
        };
        before.min(self.total()).saturating_sub(self.next) as u64
    }

    /// Gives the time of the first write among the next `count` requests, and the number of those.
    pub(crate) fn writes_among(&self, count: u64) -> (Duration, u64) {
        let Some(traffic) = &self.traffic else { return (self.due(), count) };
        let requests = self.next..self.next + u128::from(count);
        let mut writes = requests.filter(|index| !traffic.writes[*index as usize].only_reads);
        writes.next().map_or((NEVER, 0), |first| (self.time_of(first), 1 + writes.count() as u64))
    }

    pub(crate) fn is_over(&self) -> bool {
        self.next >= self.total()
    }

    fn times(&self) -> Option<&[Duration]> {
        self.traffic.as_ref()?.times.as_deref()
    }

    fn total(&self) -> u128 {
        self.traffic.as_ref().map_or(u128::MAX, |traffic| traffic.writes.len() as u128)
    }
}

impl Iterator for Pace {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        let due = self.due();
        self.next += 1;
        Some(due)
    }
}

/// The pauses after failures in a row. As in client libraries, each is cut short by a random part,
/// or all retries would fall at fixed times after a fault.
pub(crate) struct RetryDelay {
    limit: Duration,
    rng: Rng,
}

impl RetryDelay {
    pub(crate) fn new(seed: Seed, client: &str) -> Self {
        Self { limit: Duration::ZERO, rng: seed.stream(&format!("back-off {client}")) }
    }

    pub(crate) fn reset(&mut self) {
        self.limit = Duration::ZERO;
    }

    pub(crate) fn next(&mut self) -> Duration {
        self.limit = (self.limit * 2).clamp(FIRST_DELAY, LONGEST_DELAY);
        self.limit * self.rng.u32(50..=100) / 100
    }
}
