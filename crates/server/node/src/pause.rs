//! Pausing clients: for `CLIENT PAUSE`, a failover or a shutdown.
//!
//! While writes are paused, the data stands still: requests that could reach the replicas wait,
//! nothing is evicted, and keys that are due are only hidden.

use std::time::Duration;

use lastwrite_base::UnixMillis;

use crate::node::Node;

/// Which requests wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Writes,
    All,
}

/// Each pauses for itself, so `CLIENT UNPAUSE` does not cut a failover short.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Command,
    Failover,
    Shutdown,
}

#[derive(Default)]
pub(crate) struct Pauses {
    by_cause: [Option<Scope>; 3],
    /// When the pause that `CLIENT PAUSE` asked for ends.
    until: UnixMillis,
}

impl Pauses {
    #[inline]
    pub(crate) fn stop_writes(&self) -> bool {
        self.by_cause.iter().any(Option::is_some)
    }

    pub(crate) fn stop_all(&self) -> bool {
        self.by_cause.contains(&Some(Scope::All))
    }

    /// A second pause for the same cause can only widen the first.
    pub(crate) fn begin(&mut self, cause: Cause, scope: Scope) {
        let held = &mut self.by_cause[cause as usize];
        *held = (*held).max(Some(scope));
    }

    /// `CLIENT PAUSE`, which never shortens a pause either.
    pub(crate) fn begin_until(&mut self, scope: Scope, until: UnixMillis) {
        let is_running = self.by_cause[Cause::Command as usize].is_some();
        self.until = if is_running { self.until.max(until) } else { until };
        self.begin(Cause::Command, scope);
    }
}

pub(crate) fn end(node: &mut Node, cause: Cause) {
    if node.pauses.by_cause[cause as usize].take().is_some() {
        node.clients.release_held();
        // Expiry and eviction may have had their part of this turn.
        node.env.wake_now();
    }
}

/// Ends a `CLIENT PAUSE` whose time is up.
pub(crate) fn lapse(node: &mut Node) {
    if node.pauses.by_cause[Cause::Command as usize].is_some()
        && node.env.elapsed(node.pauses.until, Duration::ZERO)
    {
        end(node, Cause::Command);
    }
}
