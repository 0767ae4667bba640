//! Virtual time: one clock and one timer queue for the whole world.
//!
//! Time stands still while any task can run, and then jumps to the next tick at which something is
//! due, so an idle stretch costs nothing.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::ops::Add;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// How long ago the world began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SimTime(pub(crate) Duration);

impl SimTime {
    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for SimTime {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

/// Timers that are due together ring in the order in which they were set.
type TimerKey = (SimTime, u64);

#[derive(Default)]
pub(crate) struct VirtualClock {
    tick: Duration,
    now: Cell<SimTime>,
    timers: RefCell<BTreeMap<TimerKey, Waker>>,
    timers_set: Cell<u64>,
}

impl VirtualClock {
    pub(crate) fn new(tick: Duration) -> Self {
        Self { tick, ..Self::default() }
    }

    pub(crate) fn tick(&self) -> Duration {
        self.tick
    }

    pub(crate) fn now(&self) -> SimTime {
        self.now.get()
    }

    /// Ends at the first tick that is not before `deadline`.
    pub(crate) fn sleep_until(&self, deadline: SimTime) -> Sleep<'_> {
        Sleep { clock: self, deadline, timer: None }
    }

    pub(crate) fn sleep(&self, span: Duration) -> Sleep<'_> {
        self.sleep_until(self.now() + span)
    }

    /// Wakes a task on its host's next turn, before time moves.
    pub(crate) fn wake_next_turn(&self, waker: &Waker) {
        self.timers.borrow_mut().insert(self.new_timer(self.now()), waker.clone());
    }

    /// Ends on the host's next turn, at the same moment.
    pub(crate) async fn next_turn(&self) {
        let mut waited = false;
        poll_fn(|cx| {
            if std::mem::replace(&mut waited, true) {
                return Poll::Ready(());
            }
            self.wake_next_turn(cx.waker());
            Poll::Pending
        })
        .await;
    }

    fn new_timer(&self, deadline: SimTime) -> TimerKey {
        self.timers_set.update(|count| count + 1);
        (deadline, self.timers_set.get())
    }

    /// Returns when the hosts next need a turn, if ever.
    pub(crate) fn next_due(&self) -> Option<SimTime> {
        self.timers.borrow().first_key_value().map(|((deadline, _), _)| *deadline)
    }

    /// Moves to the first tick that is not before `due`, and rings the timers on the way.
    pub(crate) fn advance_to(&self, due: SimTime) {
        let [due, tick] =
            [due.0, self.tick].map(|it| u64::try_from(it.as_nanos()).unwrap_or(u64::MAX));
        let on_tick = Duration::from_nanos(due.div_ceil(tick).saturating_mul(tick));
        self.now.set(self.now().max(SimTime(on_tick)));
        let mut timers = self.timers.borrow_mut();
        while let Some(timer) = timers.first_entry().filter(|timer| timer.key().0 <= self.now()) {
            timer.remove().wake();
        }
    }
}

pub(crate) struct Sleep<'a> {
    clock: &'a VirtualClock,
    deadline: SimTime,
    timer: Option<TimerKey>,
}

impl Future for Sleep<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { clock, deadline, .. } = *self;
        if deadline <= clock.now() {
            return Poll::Ready(());
        }
        let key = *self.timer.get_or_insert_with(|| clock.new_timer(deadline));
        let mut timers = clock.timers.borrow_mut();
        timers
            .entry(key)
            .and_modify(|it| it.clone_from(cx.waker()))
            .or_insert_with(|| cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.timer {
            self.clock.timers.borrow_mut().remove(&key);
        }
    }
}

#[cfg(test)]
impl VirtualClock {
    /// Runs a future that waits for nothing but this clock.
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = std::pin::pin!(future);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(output) => return output,
                Poll::Pending => self.advance_to(self.next_due().expect("a timer is set")),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_ends_on_the_next_tick() {
        let clock = VirtualClock::new(Duration::from_millis(5));
        clock.block_on(clock.sleep(Duration::from_millis(11)));
        assert_eq!(clock.now(), SimTime(Duration::from_millis(15)));
    }

    #[test]
    fn an_abandoned_sleep_wakes_nobody() {
        let clock = VirtualClock::new(Duration::from_millis(1));
        let mut sleep = clock.sleep(Duration::from_secs(1));
        assert!(Pin::new(&mut sleep).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        assert_eq!(clock.next_due(), Some(SimTime(Duration::from_secs(1))));
        drop(sleep);
        assert_eq!(clock.next_due(), None);
    }
}
