//! A server that has paused its clients, its master among them, goes on reading what they send.

use std::time::Duration;

use lastwrite_resp::{Args, parse_i64};
use lastwrite_wire::is;

use super::Watch;

/// A server may notice the end of a pause only at its next tick.
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Pause {
    /// `CLIENT PAUSE` has set this time.
    until: Duration,
    /// Each of these waits for replicas. Only a `FAILOVER` ends with a new role.
    pub(super) is_shutting_down: bool,
    pub(super) is_failing_over: bool,
    /// A part of the master's stream waits for the end.
    holds_stream: bool,
}

impl Pause {
    fn awaits_replicas(&self) -> bool {
        self.is_shutting_down || self.is_failing_over
    }
}

/// How long the command pauses clients for. That is zero if it ends a pause.
pub(super) fn length(args: Args<'_>) -> Option<Duration> {
    if is(args, &["client", "unpause"]) {
        return Some(Duration::ZERO);
    }
    let millis = args.get(2).filter(|_| is(args, &["client", "pause"])).and_then(parse_i64)?;
    Some(Duration::from_millis(millis.try_into().ok()?)).filter(|it| !it.is_zero())
}

impl Watch<'_> {
    pub(super) fn on_pause(&mut self, length: Duration) {
        let until = &mut self.process.pause.until;
        *until = if length.is_zero() { self.now } else { (self.now + length).max(*until) };
    }

    pub(super) fn is_paused(&self) -> bool {
        self.process.pause.awaits_replicas() || self.now < self.process.pause.until
    }

    /// Whether a unit that has just come from the master has to wait.
    pub(super) fn holds_stream(&mut self) -> bool {
        self.resume_stream(Duration::ZERO);
        self.process.pause.holds_stream |= self.is_paused();
        self.process.pause.holds_stream
    }

    /// Without any sign of it, the replica has gone on by its next tick.
    pub(super) fn resume_stream_at_tick(&mut self) {
        self.resume_stream(TICK);
    }

    /// The replica stores or passes on its stream, which it would not do in a pause.
    pub(super) fn resume_stream_at_output(&mut self) {
        self.resume_stream(Duration::ZERO);
    }

    /// Only the replica's offset will tell how much of it was applied.
    pub(super) fn doubt_held_stream(&mut self) {
        self.process.pause.holds_stream = false;
    }

    fn resume_stream(&mut self, delay: Duration) {
        let pause = &mut self.process.pause;
        if pause.holds_stream && !pause.awaits_replicas() && pause.until + delay <= self.now {
            pause.holds_stream = false;
            self.on_waiting_stream_applied(|_| true);
        }
    }
}
