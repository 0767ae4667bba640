//! Time as the node is told it.

use std::ops::Add;
use std::time::Duration;

use lastwrite_store::UnixMillis;

/// A reading of the monotonic clock: how long ago the process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uptime(pub Duration);

impl Uptime {
    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Uptime {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

/// Both clocks, read together. The wall clock may be stepped in either direction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub uptime: Uptime,
    pub wall: UnixMillis,
}

impl Now {
    /// Redis keeps much of its time in whole seconds, and that shows in when it acts.
    pub(crate) fn second(self) -> UnixSeconds {
        UnixSeconds(self.wall.0.div_euclid(1000))
    }

    /// How long ago `then` was by the wall clock; zero if the clock has gone back since.
    pub(crate) fn since(self, then: UnixMillis) -> Duration {
        Duration::from_millis(u64::try_from(self.wall.0.saturating_sub(then.0)).unwrap_or(0))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UnixSeconds(pub(crate) i64);

impl UnixSeconds {
    pub(crate) fn start(self) -> UnixMillis {
        UnixMillis(self.0.saturating_mul(1000))
    }
}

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
        let period = (self.second / hz.max(1)).as_nanos();
        let tick = at.0.as_nanos().div_ceil(period) * period;
        Uptime(Duration::from_nanos_u128(tick.min(Duration::MAX.as_nanos())))
    }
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
