//! The periods of the protocol, and the clock that they are measured by.

use std::ops::Add;
use std::time::Duration;

use lastwrite_base::UnixMillis;

/// A reading of the wall clock. As in Redis, every period is measured by it, and TILT mode is the
/// only defence against a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) UnixMillis);

impl Moment {
    /// The result is zero if the clock has gone back.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.0.saturating_sub(earlier.0.0).try_into().unwrap_or(0))
    }

    /// What has never happened is longer ago than any period.
    pub(crate) fn since_any(self, earlier: Option<Self>) -> Duration {
        earlier.map_or(Duration::MAX, |earlier| self.since(earlier))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(UnixMillis(self.0.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX))))
    }
}

/// What `SENTINEL DEBUG` shows and sets.
#[derive(Clone)]
pub(crate) struct Periods {
    pub(crate) info: Duration,
    pub(crate) ping: Duration,
    /// Another Sentinel is asked this often about a master that is down.
    pub(crate) ask: Duration,
    pub(crate) hello: Duration,
    /// A longer gap between two ticks starts TILT mode.
    pub(crate) tilt_trigger: Duration,
    pub(crate) tilt: Duration,
    /// A replica has this long to show that it has taken its new master.
    pub(crate) reconf: Duration,
    /// A connection is kept this long, however idle.
    pub(crate) connection_life: Duration,
    pub(crate) election: Duration,
}

impl Default for Periods {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            info: seconds(10),
            ping: seconds(1),
            ask: seconds(1),
            hello: seconds(2),
            tilt_trigger: seconds(2),
            tilt: seconds(30),
            reconf: seconds(10),
            connection_life: seconds(15),
            election: seconds(10),
        }
    }
}

impl Periods {
    pub(crate) fn by_name(&mut self) -> [(&'static str, &mut Duration); 9] {
        [
            ("INFO-PERIOD", &mut self.info),
            ("PING-PERIOD", &mut self.ping),
            ("ASK-PERIOD", &mut self.ask),
            ("PUBLISH-PERIOD", &mut self.hello),
            ("TILT-TRIGGER", &mut self.tilt_trigger),
            ("TILT-PERIOD", &mut self.tilt),
            ("SLAVE-RECONF-TIMEOUT", &mut self.reconf),
            ("MIN-LINK-RECONNECT-PERIOD", &mut self.connection_life),
            ("ELECTION-TIMEOUT", &mut self.election),
        ]
    }
}
