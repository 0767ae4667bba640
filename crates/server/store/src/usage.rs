//! How lately and how often a key has been used, which is what eviction goes by.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use lastwrite_base::UnixMillis;

/// As in Redis, the clock of seconds has 24 bits and so goes round in 194 days.
const CLOCK_MASK: u32 = (1 << 24) - 1;
/// A new key starts above zero, so that it is not the first to go.
const FIRST_FREQUENCY: u8 = 5;

/// The second of the last use, above a logarithmic count of uses; or zero if there has been none.
/// Atomic, so that reading an entry which a snapshot shares copies nothing.
#[derive(Default)]
pub struct Usage(AtomicU32);

/// How uses are counted: `lfu-log-factor` and `lfu-decay-time`.
#[derive(Clone, Copy, Debug)]
pub struct Lfu {
    pub log_factor: u32,
    /// The count falls by one in this many idle minutes; never, if zero.
    pub decay_minutes: u32,
}

impl Clone for Usage {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}

fn clock(now: UnixMillis) -> u32 {
    now.0.div_euclid(1000) as u32 & CLOCK_MASK
}

impl Usage {
    #[inline]
    pub fn set(&self, last_use: UnixMillis, frequency: u8) {
        self.0.store(clock(last_use) << 8 | u32::from(frequency), Relaxed);
    }

    #[inline]
    pub fn touch(&self, now: UnixMillis) {
        self.set(now, self.stored_frequency());
    }

    /// Like `touch`, and raises the count with a chance that falls as it grows.
    pub fn count_use(&self, now: UnixMillis, lfu: Lfu, rng: &mut fastrand::Rng) {
        let frequency = self.frequency(now, lfu);
        let odds = u64::from(frequency.saturating_sub(FIRST_FREQUENCY)) * u64::from(lfu.log_factor);
        self.set(now, frequency.saturating_add((rng.u64(..=odds) == 0).into()));
    }

    /// `None` for a key that has not been used since it was loaded.
    pub fn idle(&self, now: UnixMillis) -> Option<Duration> {
        let stored = self.0.load(Relaxed);
        let seconds = clock(now).wrapping_sub(stored >> 8) & CLOCK_MASK;
        (stored != 0).then(|| Duration::from_secs(seconds.into()))
    }

    pub fn frequency(&self, now: UnixMillis, lfu: Lfu) -> u8 {
        let idle_minutes = self.idle(now).unwrap_or_default().as_secs() / 60;
        let decay = idle_minutes.checked_div(lfu.decay_minutes.into()).unwrap_or(0);
        self.stored_frequency().saturating_sub(decay.try_into().unwrap_or(u8::MAX))
    }

    #[inline]
    fn stored_frequency(&self) -> u8 {
        match self.0.load(Relaxed) {
            0 => FIRST_FREQUENCY,
            stored => stored as u8,
        }
    }
}
