//! The clocks, sleeping, and the time that work takes.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use lastwrite_base::Uptime;

use super::{Result, Thread};
use crate::{Computer, GRAIN};

/// The monotonic clock shows this when a server starts, since Redis takes zero for "never".
const UP_BEFORE: Duration = Duration::from_secs(1000);

/// A real timeout ends a little late. Redis sets each tick when the last has ended, so that adds up,
/// and its seconds drift against the clock's. Time moves here in whole ticks, so the lateness is
/// saved up until it fills one.
pub(super) struct Lateness {
    each: Duration,
    saved: Cell<Duration>,
}

impl Lateness {
    const MOST_MICROS: u64 = 1000;

    pub(super) fn draw(rng: &mut fastrand::Rng) -> Self {
        Self { each: Duration::from_micros(rng.u64(..=Self::MOST_MICROS)), saved: Cell::default() }
    }

    /// Returns how late the next timeout ends.
    pub(super) fn due(&self, tick: Duration) -> Duration {
        if self.saved.get() >= tick { tick } else { Duration::ZERO }
    }

    pub(super) fn on_timeout(&self, was_late_by: Duration) {
        self.saved.update(|saved| (saved + self.each).saturating_sub(was_late_by));
    }
}

impl<C: Computer> Thread<C> {
    fn uptime(&self) -> Uptime {
        self.kernel.computer.uptime()
    }

    /// Returns nanoseconds: of the monotonic clock, and of the wall clock.
    fn clocks(&self) -> [i64; 2] {
        let now = self.kernel.computer.now();
        [(UP_BEFORE + now.uptime.0).as_nanos() as i64, now.wall.0.saturating_mul(1_000_000)]
    }

    /// A child starts a moment after its fork, as the first block of our own snapshot does.
    pub(super) async fn greet(&self, clock_address: u64) -> Result {
        self.process.clock.set(Some((clock_address, [0; 2])));
        if self.is_in_child() {
            self.spend(GRAIN).await;
        }
        Ok(0)
    }

    /// Sets the shim's clock, before the real thread runs.
    pub(super) fn show_time(&self) {
        // This fails only if the process has died, which its next call shows.
        let _ = self.write_memory(0, &[]);
    }

    /// Gives the address of the shim's clock and what it must show, unless it shows that already.
    pub(super) fn take_clock_news(&self) -> Option<(u64, [[u8; 8]; 2])> {
        let now = self.clocks();
        let (address, _) = self.process.clock.get().filter(|(_, shown)| *shown != now)?;
        self.process.clock.set(Some((address, now)));
        Some((address, now.map(i64::to_le_bytes)))
    }

    pub(super) fn read_timespec(&self, address: u64) -> Result<Option<Duration>> {
        let span = |[seconds, nanos]: [u64; 2]| {
            Duration::from_secs(seconds.min(u32::MAX.into())) + Duration::from_nanos(nanos)
        };
        (address != 0).then(|| self.read_words(address).map(span)).transpose()
    }

    pub(super) fn after(&self, span: Duration) -> Uptime {
        self.uptime() + span
    }

    /// Returns when one of the clocks will show a time, unless it is stepped before.
    pub(super) fn at(&self, time: Duration, is_wall: bool) -> Uptime {
        let shown = Duration::from_nanos(self.clocks()[usize::from(is_wall)].max(0) as u64);
        self.after(time.saturating_sub(shown))
    }

    async fn sleep_until(&self, deadline: Uptime) {
        while self.uptime() < deadline {
            self.kernel.computer.sleep_until(deadline).await;
        }
    }

    /// Gives `None` if the deadline comes first.
    pub(super) async fn before<T>(
        &self,
        deadline: Option<Uptime>,
        wait: impl Future<Output = T>,
    ) -> Option<T> {
        let began = self.uptime();
        let mut wait = pin!(wait);
        let mut timeout = pin!(async {
            match deadline {
                Some(deadline) => self.sleep_until(deadline).await,
                None => pending().await,
            }
        });
        let result = poll_fn(|cx| match wait.as_mut().poll(cx) {
            Poll::Pending => timeout.as_mut().poll(cx).map(|()| None),
            ready => ready.map(Some),
        })
        .await;
        if self.uptime() > began {
            self.busy_until.set(self.uptime());
        }
        result
    }

    /// Accounts for work. A sleep ends on a tick, and what it took too long counts for the work that
    /// follows.
    pub(super) async fn spend(&self, cost: Duration) {
        self.busy_until.update(|until| until + cost);
        if self.busy_until.get() >= self.after(GRAIN) {
            self.sleep_until(self.after(GRAIN).max(Uptime(self.busy_until.get().0 - GRAIN))).await;
        }
    }

    pub(super) async fn sleep(&self, clock: u64, flags: u64, time: u64) -> Result {
        let time = self.read_timespec(time)?.unwrap_or_default();
        let deadline = match flags as i32 & libc::TIMER_ABSTIME {
            0 if time < GRAIN => return self.interruptibly(self.spend(time)).await.map(|()| 0),
            0 => self.after(time),
            _ => self.at(time, clock as i32 == libc::CLOCK_REALTIME),
        };
        self.interruptibly(self.before(Some(deadline), pending::<()>())).await.map(|_| 0)
    }
}
