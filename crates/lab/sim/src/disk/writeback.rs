//! When the kernel writes a dirty file or directory back by itself.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;

use crate::timeline::Moment;

/// Linux wakes every `vm.dirty_writeback_centisecs`, and writes what has been dirty for
/// `vm.dirty_expire_centisecs`. So what became dirty earlier is never written later.
pub(super) struct Writeback {
    expiry: Duration,
    period: Duration,
    /// How far into a period the machine was when the run began.
    phase: Duration,
}

impl Writeback {
    /// `wait` goes from the shortest time that a change stays dirty to the longest.
    pub(super) fn new(wait: &RangeInclusive<Duration>, mut rng: Rng) -> Self {
        let period = *wait.end() - *wait.start();
        let phase = Duration::from_nanos_u128(rng.u128(..=period.as_nanos()));
        Self { expiry: *wait.start(), period, phase }
    }

    pub(super) fn time_for(&self, dirty_since: Moment) -> Moment {
        let expired = dirty_since + self.expiry;
        let nanos = (expired.since(Moment::default()) + self.phase).as_nanos();
        let wakeup = nanos.checked_next_multiple_of(self.period.as_nanos()).unwrap_or(nanos);
        expired + Duration::from_nanos_u128(wakeup - nanos)
    }
}
