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
