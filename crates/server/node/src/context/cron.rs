//! The beat of Redis's timed work, and the timing of commands.

use std::time::Duration;

use lastwrite_base::Uptime;

/// Redis does its timed work `hz` times a second, and sets each tick when the last has ended, so its
/// seconds are slightly long. The node keeps that beat wherever clients can tell, without ticking.
#[derive(Clone, Copy)]
pub(crate) struct Cron {
    pub(crate) second: Duration,
    /// Redis makes up for no tick that it has missed, so each stall puts off all later ones.
    lag: Duration,
    pub(crate) has_begun: bool,
    /// What the node does now, Redis does within a tick.
    pub(crate) is_in_tick: bool,
}

/// A moment by the count of Redis's ticks, which is the uptime less the lag of that moment.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Beat(Duration);

impl Cron {
    const LONGEST_OVERRUN_MICROS: u64 = 10_000;

    pub(crate) fn new(rng: &mut fastrand::Rng) -> Self {
        let overrun = Duration::from_micros(rng.u64(..=Self::LONGEST_OVERRUN_MICROS));
        Self { second: SECOND + overrun, lag: Duration::ZERO, has_begun: false, is_in_tick: false }
    }

    /// The first tick comes a millisecond from now.
    pub(crate) fn begin(&mut self, now: Uptime) {
        (self.lag, self.has_begun) = (now.0 + Duration::from_millis(1), true);
    }

    pub(crate) fn beat(self, at: Uptime) -> Beat {
        Beat(at.0.saturating_sub(self.lag))
    }

    /// The node has stood still from `since` until `now`.
    pub(crate) fn on_stall(&mut self, since: Uptime, now: Uptime, hz: u32) {
        let missed = self.next_tick(since + Duration::from_nanos(1), hz);
        self.lag += now.since(if self.is_in_tick { since } else { missed });
    }

    /// The first tick that is not before `at`.
    pub(crate) fn next_tick(self, at: Uptime, hz: u32) -> Uptime {
        round_up(self.beat(at).0.as_nanos(), (self.second / hz.max(1)).as_nanos()) + self.lag
    }

    /// The first end of a period of whole seconds that lies after `at`.
    pub(crate) fn next_period(self, at: Beat, period: Duration) -> Uptime {
        let step = self.second.as_nanos() * u128::from(period.as_secs().max(1));
        round_up(at.0.as_nanos() + 1, step) + self.lag
    }

    pub(crate) fn after(self, at: Beat, span: Duration) -> Uptime {
        Uptime(at.0) + span + self.lag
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
