//! Pausing clients: for `CLIENT PAUSE`, a failover or a shutdown.
//!
//! While writes are paused, the data stands still: requests that could reach the replicas wait,
//! nothing is evicted, and keys that are due are only hidden.

use std::time::Duration;

use lastwrite_base::UnixMillis;

use super::Clients;
use crate::context::Context;

/// Which requests wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PauseScope {
    Writes,
    All,
}

/// Each pauses for itself, so `CLIENT UNPAUSE` does not cut a failover short.
#[derive(Clone, Copy)]
pub(crate) enum PauseCause {
    Command,
    Failover,
    Shutdown,
}

#[derive(Default)]
pub(super) struct Pauses {
    by_cause: [Option<PauseScope>; 3],
    /// When the pause that `CLIENT PAUSE` asked for ends.
    until: UnixMillis,
}

impl Clients {
    #[inline]
    pub(crate) fn are_writes_paused(&self) -> bool {
        self.pauses.by_cause.iter().any(Option::is_some)
    }

    pub(crate) fn are_all_paused(&self) -> bool {
        self.pauses.by_cause.contains(&Some(PauseScope::All))
    }

    /// A second pause for the same cause can only widen the first.
    pub(crate) fn pause(&mut self, cause: PauseCause, scope: PauseScope) {
        let held = &mut self.pauses.by_cause[cause as usize];
        *held = (*held).max(Some(scope));
    }

    /// `CLIENT PAUSE`, which never shortens a pause either.
    pub(crate) fn pause_until(&mut self, scope: PauseScope, until: UnixMillis) {
        let is_running = self.pauses.by_cause[PauseCause::Command as usize].is_some();
        self.pauses.until = if is_running { self.pauses.until.max(until) } else { until };
        self.pause(PauseCause::Command, scope);
    }

    pub(crate) fn unpause(&mut self, cause: PauseCause, cx: &mut Context) {
        if self.pauses.by_cause[cause as usize].take().is_some() {
            self.release_held();
            // Expiry and eviction may have had their part of this turn.
            cx.wake_now();
        }
    }

    /// Ends a `CLIENT PAUSE` whose time is up.
    pub(crate) fn expire_pauses(&mut self, cx: &mut Context) {
        if self.pauses.by_cause[PauseCause::Command as usize].is_some()
            && cx.elapsed(self.pauses.until, Duration::ZERO)
        {
            self.unpause(PauseCause::Command, cx);
        }
    }
}
