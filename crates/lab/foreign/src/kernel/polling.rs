//! Waiting for descriptors: `epoll` and `poll`.

use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use libc::{POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT};

use super::descriptor::{Description, Object};
use super::{Result, Thread, errno, unknown};
use crate::{Activity, Computer};

pub(super) const PIPE_CAPACITY: usize = 64 << 10;
/// A write of up to this many bytes is never split.
const PIPE_BUF: usize = 4096;
/// Each turn of an event loop costs this much, so that one which never waits lets time pass.
const TURN: Duration = Duration::from_micros(5);
const EVENT_LEN: usize = 12;
const MOST_POLLED: u64 = 1024;

/// One entry of an `epoll` set. The flags of `epoll` have the values of those of `poll`.
pub(super) struct Interest<C: Computer> {
    description: Weak<Description<C>>,
    events: i16,
    data: [u8; 8],
}

impl<C: Computer> Description<C> {
    /// Returns those of the `wanted` events that hold, and any error or hang-up.
    pub(super) fn poll_events(&self, wanted: i16, cx: &mut Context<'_>) -> i16 {
        let flag = |holds: bool, event| if holds { event } else { 0 };
        let events = match &self.object {
            Object::Socket(socket) => socket.poll_events(wanted, cx),
            Object::PipeOutlet(buffer) => {
                flag(!buffer.borrow().is_empty(), POLLIN)
                    | flag(Rc::strong_count(buffer) == 1, POLLHUP)
            }
            Object::PipeInlet(buffer) => {
                flag(buffer.borrow().len() + PIPE_BUF <= PIPE_CAPACITY, POLLOUT)
                    | flag(Rc::strong_count(buffer) == 1, POLLERR)
            }
            Object::EventCounter(count) => flag(count.get() > 0, POLLIN) | POLLOUT,
            _ => POLLIN | POLLOUT,
        };
        events & (wanted | POLLERR | POLLHUP)
    }
}

impl<C: Computer> Thread<C> {
    pub(super) fn change_epoll(&self, [epoll, operation, target, event, ..]: [u64; 6]) -> Result {
        let (epoll, description) = (self.description(epoll)?, self.description(target)?);
        let Object::Epoll(set) = &epoll.object else { return errno(libc::EINVAL) };
        let (mut set, description) = (set.borrow_mut(), Rc::downgrade(&description));
        let is_known =
            set.get(&(target as i32)).is_some_and(|it| it.description.ptr_eq(&description));
        match (operation as i32, is_known) {
            (libc::EPOLL_CTL_ADD, true) => return errno(libc::EEXIST),
            (libc::EPOLL_CTL_DEL, true) => _ = set.remove(&(target as i32)),
            (libc::EPOLL_CTL_ADD, false) | (libc::EPOLL_CTL_MOD, true) => {
                let event = self.read_memory(event, EVENT_LEN)?;
                if event[2..4] != [0, 0] {
                    return unknown("epoll_ctl with edge triggering");
                }
                let events = i16::from_le_bytes([event[0], event[1]]);
                let data = std::array::from_fn(|index| event[4 + index]);
                set.insert(target as i32, Interest { description, events, data });
            }
            _ => return errno(libc::ENOENT),
        }
        Ok(0)
    }

    pub(super) async fn wait_for_epoll(&self, [epoll, out, most, timeout, ..]: [u64; 6]) -> Result {
        let epoll = self.description(epoll)?;
        let Object::Epoll(set) = &epoll.object else { return errno(libc::EINVAL) };
        if self.id == self.kernel.server.pid {
            self.tell(Activity::TurnEnded);
        }
        self.spend(TURN).await;
        let look = |cx: &mut Context<'_>| {
            let set = set.borrow();
            let ready = set.values().filter_map(|interest| {
                let events = interest.description.upgrade()?.poll_events(interest.events, cx);
                (events != 0).then_some((events as u32, interest.data))
            });
            let ready: Vec<_> = ready.take(most as u32 as usize).collect();
            if ready.is_empty() { Poll::Pending } else { Poll::Ready(ready) }
        };
        let mut ready = self.wait_for_events(timeout, look).await?.unwrap_or_default();
        // Linux lists them in the order in which they became ready, which within a tick is any.
        self.kernel.order.borrow_mut().shuffle(&mut ready);
        let encode =
            |(events, data): &(u32, [u8; 8])| events.to_le_bytes().into_iter().chain(*data);
        self.write_memory(out, &ready.iter().flat_map(encode).collect::<Vec<_>>())?;
        Ok(ready.len() as i64)
    }

    pub(super) async fn poll(&self, address: u64, count: u64, timeout: u64) -> Result {
        if count > MOST_POLLED {
            return errno(libc::EINVAL);
        }
        let mut entries = self.read_memory(address, count as usize * 8)?;
        self.spend(TURN).await;
        let look = |cx: &mut Context<'_>| {
            let mut ready = 0;
            for [a, b, c, d, low, high, found @ ..] in entries.as_chunks_mut::<8>().0 {
                let descriptor = i32::from_le_bytes([*a, *b, *c, *d]);
                let events = match self.description(descriptor as u64) {
                    Ok(it) => it.poll_events(i16::from_le_bytes([*low, *high]), cx),
                    Err(_) if descriptor < 0 => 0,
                    Err(_) => POLLNVAL,
                };
                *found = events.to_le_bytes();
                ready += i64::from(events != 0);
            }
            if ready == 0 { Poll::Pending } else { Poll::Ready(ready) }
        };
        let ready = self.wait_for_events(timeout, look).await?;
        self.write_memory(address, &entries)?;
        Ok(ready.unwrap_or(0))
    }

    /// A negative timeout waits for ever.
    async fn wait_for_events<T>(
        &self,
        timeout_ms: u64,
        look: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Result<Option<T>> {
        let timeout = u64::try_from(timeout_ms as i32).ok().map(Duration::from_millis);
        let (lateness, sleeps) = (&self.kernel.lateness, timeout != Some(Duration::ZERO));
        let late = if sleeps { lateness.due(self.kernel.computer.tick()) } else { Duration::ZERO };
        let deadline = timeout.map(|span| self.after(span + late));
        let events = self.interruptibly(self.before(deadline, poll_fn(look))).await?;
        if events.is_none() && sleeps {
            lateness.on_timeout(late);
        }
        Ok(events)
    }
}
