//! `WAIT` and `WAITAOF`: clients that wait for their writes to reach replicas or disks.

use std::collections::BTreeMap;

use lastwrite_base::{Quirk, Uptime};
use lastwrite_commands::Error;

use crate::blocking;
use crate::clients::ClientId;
use crate::dispatch::{Context, reply_error};
use crate::event::Event;
use crate::node::Node;
use crate::position::Mark;

#[derive(Default)]
pub(crate) struct Waiters {
    waiting: BTreeMap<ClientId, Waiter>,
    /// One `GETACK` serves all the clients that began to wait in a turn.
    acks_wanted: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Waiter {
    pub(crate) goal: Goal,
    pub(crate) write: Mark,
    pub(crate) deadline: Option<Uptime>,
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Received { replicas: i64 },
    Fsynced { locally: bool, replicas: i64 },
}

impl Waiters {
    pub(crate) fn with_deadline(&self) -> usize {
        self.waiting.values().filter(|waiter| waiter.deadline.is_some()).count()
    }

    pub(crate) fn forget(&mut self, id: ClientId) {
        self.waiting.remove(&id);
    }
}

impl Waiter {
    /// Whether a write is on our disk, and how many replicas have acknowledged it.
    fn copies(&self, node: &Node, write: Mark) -> (bool, i64) {
        let replicas = match self.goal {
            Goal::Received { .. } => node.replicas.count_received(write.stream),
            Goal::Fsynced { .. } => node.replicas.count_fsynced(write.stream),
        };
        (node.aof.is_durable(write.aof, &node.env), replicas as i64)
    }

    /// The same, as the client is told it.
    fn progress(&self, node: &Node) -> (bool, i64) {
        let (durable, replicas) = self.copies(node, self.write);
        // Redis starts each replica at offset 0, and with neither log a write leaves it at 0 too.
        if self.write == Mark::default() && node.env.profile.has(Quirk::WaitCountsSilentReplica) {
            return (durable, node.replicas.iter().filter(|it| it.is_online()).count() as i64);
        }
        (durable, replicas)
    }

    /// The fault by which the client is told of more copies than its last write has.
    fn fault(&self, node: &Node, id: ClientId) -> Option<Quirk> {
        let write = node.clients[id].last_write?;
        let (told, real) = (self.progress(node), self.copies(node, write));
        let tells_of_disk = matches!(self.goal, Goal::Fsynced { .. });
        (told.1 > real.1 || (tells_of_disk && told.0 && !real.0)).then_some(
            match write == self.write {
                true => Quirk::WaitCountsSilentReplica,
                false => Quirk::WaitMissesBlockedWrite,
            },
        )
    }

    fn is_met(&self, node: &Node) -> bool {
        let (durable, count) = self.progress(node);
        match self.goal {
            Goal::Received { replicas } => count >= replicas,
            Goal::Fsynced { locally, replicas } => count >= replicas && (durable || !locally),
        }
    }

    fn answer(&self, node: &mut Node, id: ClientId) {
        if let Some(fault) = self.fault(node, id) {
            node.emit(&Event::FaultStruck(fault));
        }
        let (durable, count) = self.progress(node);
        let mut reply = node.clients.reply(id);
        if let Goal::Fsynced { .. } = self.goal {
            reply.array(2);
            reply.integer(durable.into());
        }
        reply.integer(count);
    }
}

pub(crate) fn begin(node: &mut Node, id: ClientId, waiter: Waiter, context: Context) {
    if context == Context::Nested || waiter.is_met(node) {
        return waiter.answer(node, id);
    }
    node.clients.block(id);
    node.waiters.waiting.insert(id, waiter);
    node.waiters.acks_wanted = true;
}

/// Answers the waiters whose goal is met or whose time is up.
pub(crate) fn release(node: &mut Node) {
    // A request for acknowledgements would move the offset.
    if !node.pauses.stop_writes()
        && std::mem::take(&mut node.waiters.acks_wanted)
        && node.leads()
        && !node.replicas.is_empty()
    {
        node.history.request_acks();
    }
    if node.waiters.waiting.is_empty() {
        return;
    }
    for (id, waiter) in node.waiters.waiting.clone() {
        if matches!(waiter.goal, Goal::Fsynced { locally: true, .. }) && !node.env.config.appendonly
        {
            end(node, id, Some(&local_aof_is_off()));
        } else if waiter.is_met(node) || waiter.deadline.is_some_and(|at| node.env.timed_out(at)) {
            end(node, id, None);
        }
    }
}

pub(crate) fn local_aof_is_off() -> Error {
    Error::custom("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")
}

/// Ends a wait with the counts reached so far, or with an error. False if there was none.
fn end(node: &mut Node, id: ClientId, error: Option<&Error>) -> bool {
    let Some(waiter) = node.waiters.waiting.remove(&id) else { return false };
    match error {
        Some(error) => reply_error(node, id, error),
        None => waiter.answer(node, id),
    }
    node.clients.unblock(id);
    true
}

/// A master that turns replica may yet lose the writes that clients wait on, and pops nothing.
pub(crate) fn dismiss_all(node: &mut Node) {
    let error = Error::custom(
        "UNBLOCKED force unblock from blocking operation, instance state changed (master -> \
         replica?)",
    );
    let waiting: Vec<_> =
        node.waiters.waiting.keys().copied().chain(node.data.blocking.clients()).collect();
    for id in waiting {
        interrupt(node, id, Some(&error));
        node.clients.close_after_replies(id);
    }
}

/// Like `end`, for a client that waits for a key too.
pub(crate) fn interrupt(node: &mut Node, id: ClientId, error: Option<&Error>) -> bool {
    end(node, id, error) || blocking::end(node, id, error)
}
