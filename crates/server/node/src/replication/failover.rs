//! `FAILOVER`: a master hands its role to a replica, and loses no write.
//!
//! It pauses writes until a replica has acknowledged the whole stream. Then it follows that
//! replica, and asks it in the handshake, with `PSYNC ... FAILOVER`, to become a master.

use std::time::Duration;

use lastwrite_base::{Endpoint, Quirk, UnixMillis};
use lastwrite_commands::Error;

use super::Replication;
use super::master::Replica;
use super::role::Role;
use crate::clients::{Clients, PauseCause, PauseScope};
use crate::context::Context;
use crate::event::Event;
use crate::position::{ReplicationId, StreamOffset};

pub(crate) struct Failover {
    /// Until there is one, any replica will do.
    target: Option<Endpoint>,
    deadline: Option<UnixMillis>,
    /// At the deadline, hand over to the target even though it is behind.
    force: bool,
}

impl Failover {
    pub(crate) fn new(target: Option<Endpoint>, deadline: Option<UnixMillis>, force: bool) -> Self {
        Self { target, deadline, force }
    }

    /// As in Redis, only a failover with a timeout does without pings, since one that waited for
    /// ever would leave the replicas to time out.
    pub(super) fn silences_pings(&self) -> bool {
        self.deadline.is_some()
    }

    fn target_name(&self) -> String {
        let name = |target: &Endpoint| format!("{}:{}", target.host, target.port);
        self.target.as_ref().map_or("any replica".to_owned(), name)
    }
}

impl Replication {
    pub(crate) fn failover(&self) -> Option<&Failover> {
        match &self.role {
            Role::Master(master) => master.failover.as_ref(),
            Role::Replica(upstream) => upstream.handover.as_ref(),
            Role::Fenced => None,
        }
    }

    /// Whether our `PSYNC` asks its receiver to take over.
    pub(super) fn is_handing_over(&self) -> bool {
        !self.is_master() && self.failover().is_some()
    }

    pub(crate) fn begin_failover(
        &mut self,
        failover: Failover,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Result<(), Error> {
        if let Some(reason) = self.obstacle(&failover) {
            return Err(Error::custom(format!("ERR FAILOVER {reason}.")));
        }
        cx.notice(format_args!("FAILOVER requested to {}.", failover.target_name()));
        clients.pause(PauseCause::Failover, PauseScope::Writes);
        self.set_failover(Some(failover));
        Ok(())
    }

    fn set_failover(&mut self, failover: Option<Failover>) {
        match &mut self.role {
            Role::Master(master) => master.failover = failover,
            Role::Replica(upstream) => upstream.handover = failover,
            Role::Fenced => {}
        }
    }

    fn obstacle(&self, failover: &Failover) -> Option<&'static str> {
        if self.failover().is_some() {
            return Some("already in progress");
        }
        if self.lossless.is_some() {
            return Some("is not valid under lossless, where SENTINEL FAILOVER loses no write");
        }
        if !self.is_master() {
            return Some("is not valid when server is a replica");
        }
        if self.replicas.is_empty() {
            return Some("requires connected replicas");
        }
        if failover.force && (failover.deadline.is_none() || failover.target.is_none()) {
            return Some("with force option requires both a timeout and target HOST and IP");
        }
        let target = failover.target.as_ref()?;
        match self.replicas.iter().find(|replica| replica.listens_at(target)) {
            None => Some("target HOST and PORT is not a replica"),
            Some(replica) if !replica.is_online() => Some("target replica is not online"),
            Some(_) => None,
        }
    }

    /// No script may be half done, since its writes are in no stream yet.
    pub(crate) fn tick_failover(&mut self, clients: &mut Clients, cx: &mut Context) {
        let Some(failover) = self.failover().filter(|_| self.is_master()) else { return };
        let target = if failover.deadline.is_some_and(|at| cx.elapsed(at, Duration::ZERO)) {
            let Some(target) = failover.target.clone().filter(|_| failover.force) else {
                return self.abort_failover("Replica never caught up before timeout", clients, cx);
            };
            let name = failover.target_name();
            cx.notice(format_args!("FAILOVER to {name} time out exceeded, failing over."));
            target
        } else {
            let Some(replica) = self.replica_in_step(failover, cx) else { return };
            cx.notice(format_args!("Failover target {replica} is synced, failing over."));
            Endpoint { host: replica.host.clone(), port: replica.port }
        };
        let handover = Failover { target: Some(target.clone()), ..*failover };
        self.follow(target, clients, cx);
        self.set_failover(Some(handover));
    }

    /// A replica that has connected anew may have lost what it acknowledged on its dead link.
    fn replica_in_step(&self, failover: &Failover, cx: &mut Context) -> Option<&Replica> {
        let is_in_step = |replica: &Replica| replica.received == Some(self.log.offset());
        let is_ghost = |old: &Replica| {
            let mut later = self.replicas.iter().filter(|it| it.id > old.id);
            later.any(|it| (&it.host, it.port) == (&old.host, old.port) && !is_in_step(it))
        };
        let trusts_ghosts = cx.profile.has(Quirk::FailoverToAGhost);
        let found = self.replicas.iter().find(|replica| {
            is_in_step(replica)
                && failover.target.as_ref().is_none_or(|target| replica.listens_at(target))
                && (trusts_ghosts || !is_ghost(replica))
        })?;
        if is_ghost(found) {
            cx.emit(&Event::FaultStruck(Quirk::FailoverToAGhost));
        }
        Some(found)
    }

    /// The writes that waited go on. On a replica they are now refused.
    pub(super) fn end_failover(&mut self, clients: &mut Clients, cx: &mut Context) {
        self.set_failover(None);
        clients.unpause(PauseCause::Failover, cx);
    }

    pub(super) fn on_handover_rejected(&mut self, clients: &mut Clients, cx: &mut Context) {
        self.abort_failover("Failover target rejected psync request", clients, cx);
    }

    pub(crate) fn abort_failover(&mut self, why: &str, clients: &mut Clients, cx: &mut Context) {
        let Some(failover) = self.failover() else { return };
        cx.notice(format_args!("FAILOVER to {} aborted: {why}", failover.target_name()));
        if self.is_handing_over() {
            self.promote(clients, cx);
        }
        self.end_failover(clients, cx);
    }

    /// The target's side: `PSYNC ... FAILOVER` from a master that is at `offset` of `history`.
    pub(crate) fn take_over(
        &mut self,
        history: Option<ReplicationId>,
        offset: Option<StreamOffset>,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Result<(), Error> {
        if self.is_master() {
            return Err(Error::custom("ERR PSYNC FAILOVER can't be sent to a master."));
        }
        if self.lossless.is_some() {
            return Err(Error::custom("ERR PSYNC FAILOVER is not valid under lossless."));
        }
        if history != Some(self.log.id()) {
            return Err(Error::custom("ERR PSYNC FAILOVER replid must match my replid."));
        }
        // The master has then gone by what an earlier process of ours acknowledged.
        let is_new = self.upstream().is_some_and(|it| !it.has_streamed());
        if is_new && offset > Some(self.log.offset()) {
            if !cx.profile.has(Quirk::FailoverToAGhost) {
                return Err(Error::custom(
                    "ERR PSYNC FAILOVER can't be sent to a replica that has restarted and is behind.",
                ));
            }
            cx.emit(&Event::FaultStruck(Quirk::FailoverToAGhost));
        }
        self.promote(clients, cx);
        cx.notice("MASTER MODE enabled (failover request from our master)");
        // A failover of our own has nobody left to hand over to.
        self.end_failover(clients, cx);
        Ok(())
    }
}
