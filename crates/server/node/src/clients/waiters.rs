//! `WAIT` and `WAITAOF`: clients that wait for their writes to reach replicas or disks.

use std::collections::BTreeMap;

use lastwrite_base::Uptime;
use lastwrite_commands::Error;

use super::{ClientId, Clients};
use crate::context::Context;
use crate::position::LogOffsets;

#[derive(Default)]
pub(super) struct Waiters {
    waiting: BTreeMap<ClientId, Waiter>,
    /// One `GETACK` serves all the clients that began to wait in a turn.
    acks_wanted: bool,
    /// The clients that began to wait in this turn.
    newcomers: Vec<ClientId>,
}

#[derive(Clone, Copy)]
pub(crate) struct Waiter {
    pub(crate) goal: Goal,
    pub(crate) write: LogOffsets,
    pub(crate) deadline: Option<Uptime>,
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Received { replicas: i64 },
    Fsynced { locally: bool, replicas: i64 },
}

impl Waiters {
    pub(super) fn with_deadline(&self) -> usize {
        self.waiting.values().filter(|waiter| waiter.deadline.is_some()).count()
    }
}

impl Clients {
    pub(crate) fn add_waiter(&mut self, id: ClientId, waiter: Waiter) {
        self.block(id);
        self.waiters.waiting.insert(id, waiter);
        self.waiters.acks_wanted = true;
        self.waiters.newcomers.push(id);
    }

    pub(crate) fn take_new_waiters(&mut self) -> Vec<ClientId> {
        std::mem::take(&mut self.waiters.newcomers)
    }

    pub(crate) fn waiters(&self) -> Vec<(ClientId, Waiter)> {
        self.waiters.waiting.iter().map(|(&id, &waiter)| (id, waiter)).collect()
    }

    /// Ends a client's wait. The caller replies.
    pub(crate) fn take_waiter(&mut self, id: ClientId) -> Option<Waiter> {
        self.waiters.waiting.remove(&id).inspect(|_| self.unblock(id))
    }

    /// Whether to ask the replicas for acknowledgements now. A pause puts that off, since the
    /// request would move the offset.
    pub(crate) fn take_acks_wanted(&mut self) -> bool {
        !self.are_writes_paused() && std::mem::take(&mut self.waiters.acks_wanted)
    }

    /// A master that turns replica may yet lose the writes that clients wait on, and pops nothing.
    pub(crate) fn dismiss_waiting(&mut self, cx: &mut Context) {
        let error = Error::custom(
            "UNBLOCKED force unblock from blocking operation, instance state changed (master -> \
             replica?)",
        );
        let waiting = self.waiters.waiting.keys().copied().chain(self.blocking.clients());
        for id in waiting.collect::<Vec<_>>() {
            if self.take_waiter(id).is_some() {
                self.reply_error(id, &error, cx);
            }
            self.end_blocked(id, Some(&error), cx);
            self.close_after_replies(id);
        }
    }
}
