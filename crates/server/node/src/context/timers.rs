//! The node's timers. Each turn starts with none, and every part that waits for a time says so again.

use std::time::Duration;

use lastwrite_base::{Now, Quirk, UnixMillis, Uptime};

use super::{Beat, Context};

/// A timer may fire this late without the process having been stopped.
const TICK_SLACK: Duration = Duration::from_millis(20);

impl Context {
    /// Returns whether the turn that was asked for is more than a tick late, as after a pause.
    pub(crate) fn begin_turn(&mut self, now: Now) -> bool {
        let slack = TICK_SLACK.max(self.host.clock_step);
        let is_late = |wake| wake < now.uptime && self.next_tick(wake) + slack < now.uptime;
        let has_overslept = self.wake.is_some_and(is_late);
        if let Some(since) = self.blocked_since.take().or(has_overslept.then_some(self.last_turn))
            && self.profile.has(Quirk::WaitsForTick)
        {
            self.cron.on_stall(since, now.uptime, self.config.hz);
        }
        (self.now, self.last_turn, self.wake) = (now, now.uptime, None);
        has_overslept
    }

    pub(crate) fn begin_flush(&mut self) {
        self.flushing_since.get_or_insert(self.now.uptime);
    }

    pub(crate) fn end_turn(&mut self) {
        self.flushing_since = None;
    }

    /// Whether timed work may add to the AOF. After a flush it waits for the next turn, or else
    /// each flush could call for another, and no reply would ever leave.
    pub(crate) fn may_add_to_flush(&mut self) -> bool {
        if self.flushing_since.is_some() {
            self.wake_now();
        }
        self.flushing_since.is_none()
    }

    pub(crate) fn listen(&mut self, now: Now) {
        (self.now, self.last_listened) = (now, now);
    }

    pub(crate) fn next_wake(&self) -> Option<Uptime> {
        self.wake
    }

    pub(crate) fn wake_at(&mut self, at: Uptime) {
        self.wake = Some(self.wake.map_or(at, |wake| wake.min(at)));
    }

    /// Asks for another turn at once.
    pub(crate) fn wake_now(&mut self) {
        self.wake_at(self.now.uptime);
    }

    /// Whether `at` has come. If not, the node is woken when it does.
    pub(crate) fn reached(&mut self, at: Uptime) -> bool {
        let reached = self.now.uptime >= at;
        if !reached {
            self.wake_at(at);
        }
        reached
    }

    /// Like `reached`, for a client's timeout. An idle Redis notices one only at its next tick.
    pub(crate) fn timed_out(&mut self, at: Uptime) -> bool {
        self.now.uptime >= at || self.reached(self.next_tick(at))
    }

    pub(crate) fn next_tick(&self, at: Uptime) -> Uptime {
        self.cron.next_tick(at, self.config.hz)
    }

    /// When to act on what has just become due. Redis does so at its next tick.
    pub(crate) fn when_noticed(&self) -> Uptime {
        let now = self.now.uptime;
        if self.profile.has(Quirk::WaitsForTick) { self.next_tick(now) } else { now }
    }

    /// Like `reached`, for `span` after a reading of the wall clock.
    pub(crate) fn elapsed(&mut self, since: UnixMillis, span: Duration) -> bool {
        let span_ms = i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
        let left_ms = since.0.saturating_add(span_ms).saturating_sub(self.now.wall.0);
        self.reached(self.now.uptime + Duration::from_millis(left_ms.max(0).unsigned_abs()))
    }

    /// Like `elapsed`, for a peer's silence. After the node itself has stood still, it first looks
    /// at what arrived meanwhile.
    pub(crate) fn silent_for(&mut self, last_heard: UnixMillis, span: Duration) -> bool {
        let elapsed = self.elapsed(last_heard, span);
        let listened = self.last_listened.since(last_heard) >= span;
        if elapsed && !listened {
            self.wake_now();
        }
        elapsed && listened
    }

    /// True once each `period`; `last` keeps when. Redis counts its periods from its boot.
    pub(crate) fn every(&mut self, period: Duration, last: &mut Beat) -> bool {
        let at = self.period_after(*last, period);
        let was_due_before_flush = self.flushing_since.is_some_and(|since| at <= since);
        let due = self.reached(at) && (was_due_before_flush || self.may_add_to_flush());
        if due {
            *last = self.beat();
            self.wake_at(self.period_after(*last, period));
        }
        due
    }

    pub(crate) fn beat(&self) -> Beat {
        self.cron.beat(self.now.uptime)
    }

    /// When to repeat what was done at `last`.
    pub(crate) fn period_after(&self, last: Beat, period: Duration) -> Uptime {
        match self.profile.has(Quirk::WaitsForTick) {
            true => self.cron.next_period(last, period),
            false => self.cron.after(last, period),
        }
    }
}
