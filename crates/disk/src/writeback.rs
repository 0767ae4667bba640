//! When the kernel writes a dirty file or directory back by itself.
//!
//! Writeback needs no timer: whoever touches a file or a directory first catches up on it.

use std::ops::{Add, RangeInclusive};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fastrand::Rng;

use crate::{DiskFault, Faults};

/// A reading of the disk's clock, which may be simulated or real.
pub trait Time: Copy + Ord + Add<Duration, Output = Self> {
    fn since_origin(self) -> Duration;
}

impl Time for SystemTime {
    fn since_origin(self) -> Duration {
        self.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

/// Linux wakes every `vm.dirty_writeback_centisecs`, and writes what has been dirty for
/// `vm.dirty_expire_centisecs`. So what became dirty earlier is never written later.
pub struct Writeback {
    expiry: Duration,
    period: Duration,
    /// The machine was this far into a period at the clock's origin.
    phase: Duration,
}

impl Writeback {
    pub const LINUX: Self = Self {
        expiry: Duration::from_secs(30),
        period: Duration::from_secs(5),
        phase: Duration::ZERO,
    };

    /// `wait` goes from the shortest time that a change stays dirty to the longest.
    pub fn new(wait: &RangeInclusive<Duration>, mut rng: Rng) -> Self {
        let period = *wait.end() - *wait.start();
        let phase = Duration::from_nanos_u128(rng.u128(..=period.as_nanos()));
        Self { expiry: *wait.start(), period, phase }
    }

    /// Returns whether the kernel has by `now` written back what has been dirty `since`. It waits
    /// while fsyncs stall or fail.
    pub(crate) fn is_due<T: Time>(&self, since: T, faults: Faults<T>, now: T) -> bool {
        let [expiry, period, phase] =
            [self.expiry, self.period, self.phase].map(|it| it.as_nanos());
        let expired = since.since_origin().as_nanos() + expiry + phase;
        let now_in_phase = now.since_origin().as_nanos() + phase;
        expired <= now_in_phase
            && expired.checked_next_multiple_of(period).unwrap_or(expired) <= now_in_phase
            && !faults.has(DiskFault::StallFsync, now)
            && !faults.has(DiskFault::FailFsync, now)
    }
}
