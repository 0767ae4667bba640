//! Time as a server is told it.

use std::ops::Add;
use std::time::Duration;

/// A wall-clock time, in milliseconds since the Unix epoch. Deadlines are always absolute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnixMillis(pub i64);

/// A reading of the monotonic clock: how long ago the process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uptime(pub Duration);

impl Uptime {
    pub fn since(self, earlier: Self) -> Duration {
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
    pub fn second(self) -> UnixSeconds {
        UnixSeconds(self.wall.0.div_euclid(1000))
    }

    /// How long ago `then` was by the wall clock; zero if the clock has gone back since.
    pub fn since(self, then: UnixMillis) -> Duration {
        Duration::from_millis(u64::try_from(self.wall.0.saturating_sub(then.0)).unwrap_or(0))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnixSeconds(pub i64);

impl UnixSeconds {
    pub fn start(self) -> UnixMillis {
        UnixMillis(self.0.saturating_mul(1000))
    }
}
