//! The beat of Redis's timed work, and the timing of commands.

use std::time::Duration;

use lastwrite_base::Uptime;

/// Redis does its timed work `hz` times a second, and sets each tick when the last has ended, so its
/// seconds are slightly long. The node keeps that beat wherever clients can tell, without ticking.
#[derive(Clone, Copy)]
pub(crate) struct Cron {
    pub(crate) second: Duration,
}

impl Cron {
    const LONGEST_OVERRUN_MICROS: u64 = 10_000;

    pub(crate) fn new(rng: &mut fastrand::Rng) -> Self {
        Self { second: SECOND + Duration::from_micros(rng.u64(..=Self::LONGEST_OVERRUN_MICROS)) }
    }

    /// The first tick that is not before `at`.
    pub(crate) fn next_tick(self, at: Uptime, hz: u32) -> Uptime {
        round_up(at.0.as_nanos(), (self.second / hz.max(1)).as_nanos())
    }

    /// The first end of a period of whole seconds that lies after `at`.
    pub(crate) fn next_period(self, at: Uptime, period: Duration) -> Uptime {
        round_up(at.0.as_nanos() + 1, self.second.as_nanos() * u128::from(period.as_secs().max(1)))
    }
}

fn round_up(nanos: u128, step: u128) -> Uptime {
    Uptime(Duration::from_nanos_u128(nanos.next_multiple_of(step).min(Duration::MAX.as_nanos())))
}

/// Times commands. No decision about the data depends on it.
pub(crate) struct Stopwatch {
    read: Box<dyn Fn() -> Uptime>,
    last: Uptime,
}

impl Stopwatch {
    pub(crate) fn new(read: Box<dyn Fn() -> Uptime>) -> Self {
        Self { read, last: Uptime::default() }
    }

    /// One command's end serves as the next one's start, which halves the readings.
    pub(crate) fn lap_start(&self) -> Uptime {
        self.last
    }

    pub(crate) fn lap(&mut self) -> Uptime {
        self.last = (self.read)();
        self.last
    }
}

pub(crate) const SECOND: Duration = Duration::from_secs(1);
