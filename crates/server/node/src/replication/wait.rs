//! `WAIT` and `WAITAOF`: counting the copies of a client's last write.

use lastwrite_base::Quirk;
use lastwrite_commands::Error;
use lastwrite_config::Fsync;

use super::Replication;
use crate::action::ClientId;
use crate::clients::{Clients, Goal, Waiter};
use crate::context::Context;
use crate::event::Event;
use crate::persistence::Aof;
use crate::position::LogOffsets;

/// Whether a write is on our disk, and how many replicas have acknowledged it.
type Copies = (bool, i64);

impl Replication {
    /// Ends the waits whose goal is met or whose time is up.
    pub(crate) fn tick_waiters(&mut self, aof: &Aof, clients: &mut Clients, cx: &mut Context) {
        // Redis's replica says nothing when it resumes, but finds this request in the backlog.
        let asks_absent = cx.profile.has(Quirk::WaitsForTick) && self.log.has_backlog();
        if clients.take_acks_wanted() && self.leads() && (asks_absent || !self.replicas.is_empty())
        {
            self.log.request_acks();
        }
        let newcomers = clients.take_new_waiters();
        // Redis looks at its waiters before a turn's fsync, and then sleeps.
        let looks_early =
            cx.profile.has(Quirk::WaitaofAnsweredLate) && cx.config.appendfsync == Fsync::Always;
        for (id, waiter) in clients.waiters() {
            let waits_for_own_disk = matches!(waiter.goal, Goal::Fsynced { locally: true, .. });
            if waits_for_own_disk && !cx.config.appendonly {
                clients.take_waiter(id);
                clients.reply_error(id, &local_aof_is_off(), cx);
            } else if waits_for_own_disk && looks_early && newcomers.contains(&id) {
                cx.wake_at(cx.next_tick(cx.now.uptime));
            } else if self.is_met(waiter, aof, cx)
                || waiter.deadline.is_some_and(|at| cx.timed_out(at))
            {
                clients.take_waiter(id);
                self.answer_waiter(id, waiter, aof, clients, cx);
            }
        }
    }

    pub(crate) fn is_met(&self, waiter: Waiter, aof: &Aof, cx: &Context) -> bool {
        let (durable, count) = self.copies_as_told(waiter, aof, cx);
        match waiter.goal {
            Goal::Received { replicas } => count >= replicas,
            Goal::Fsynced { locally, replicas } => count >= replicas && (durable || !locally),
        }
    }

    /// Replies with the counts reached so far.
    pub(crate) fn answer_waiter(
        &self,
        id: ClientId,
        waiter: Waiter,
        aof: &Aof,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        let (durable, count) = self.copies_as_told(waiter, aof, cx);
        let tells_of_disk = matches!(waiter.goal, Goal::Fsynced { .. });
        if let Some(write) = clients[id].last_write
            && let real = self.copies(waiter.goal, write, aof, cx)
            && (count > real.1 || (tells_of_disk && durable && !real.0))
        {
            cx.emit(&Event::FaultStruck(match write == waiter.write {
                true => Quirk::WaitCountsSilentReplica,
                false => Quirk::WaitMissesBlockedWrite,
            }));
        }
        let mut reply = clients.reply(id);
        if tells_of_disk {
            reply.array(2);
            reply.integer(durable.into());
        }
        reply.integer(count);
    }

    fn copies(&self, goal: Goal, write: LogOffsets, aof: &Aof, cx: &Context) -> Copies {
        let acknowledged = self.replicas.iter().map(|replica| match goal {
            Goal::Received { .. } => replica.received,
            Goal::Fsynced { .. } => replica.fsynced,
        });
        let count = acknowledged.filter(|offset| *offset >= Some(write.stream)).count();
        (aof.is_durable(write.aof, cx), count as i64)
    }

    fn copies_as_told(&self, waiter: Waiter, aof: &Aof, cx: &Context) -> Copies {
        let (durable, count) = self.copies(waiter.goal, waiter.write, aof, cx);
        // Redis starts each replica at offset 0, and with neither log a write leaves it at 0 too.
        if waiter.write == LogOffsets::default() && cx.profile.has(Quirk::WaitCountsSilentReplica) {
            return (durable, self.online_replicas() as i64);
        }
        (durable, count)
    }
}

pub(crate) fn local_aof_is_off() -> Error {
    Error::custom("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")
}
