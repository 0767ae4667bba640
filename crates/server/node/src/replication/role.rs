//! The node's role, and the changes from one to another.

use lastwrite_base::{Bug, Endpoint};
use lastwrite_store::DbIndex;

use super::lossless::Term;
use super::{Failover, Replication, ReplicationLog, Upstream};
use crate::clients::Clients;
use crate::context::Context;
use crate::event::Event;
use crate::position::{Position, ReplicationId};

pub(super) enum Role {
    Master(Master),
    Replica(Box<Upstream>),
    /// A `lossless` member that follows nobody, and takes no write until the Sentinels elect it.
    Fenced,
}

#[derive(Default)]
pub(super) struct Master {
    /// A `FAILOVER` that waits for its replica to catch up.
    pub(super) failover: Option<Failover>,
    /// Under `lossless`, a master leads the epoch that it promised last.
    pub(super) term: Option<Term>,
}

impl Role {
    pub(super) fn upstream_mut(&mut self) -> Option<&mut Upstream> {
        if let Self::Replica(upstream) = self { Some(upstream) } else { None }
    }
}

impl Replication {
    /// Whether it follows nobody. To its clients, even a fenced member is a master.
    #[inline]
    pub(crate) fn is_master(&self) -> bool {
        self.upstream().is_none()
    }

    /// Whether it may add to the stream.
    #[inline]
    pub(crate) fn leads(&self) -> bool {
        matches!(self.role, Role::Master(_))
    }

    #[inline]
    pub(crate) fn upstream(&self) -> Option<&Upstream> {
        if let Role::Replica(upstream) = &self.role { Some(upstream) } else { None }
    }

    pub(crate) fn announce_role(&self, cx: &mut Context) {
        let master = self.upstream().map(Upstream::master);
        cx.emit(&Event::RoleChanged { master: master.map(|it| (it.host.as_str(), it.port)) });
        cx.config.replicaof = master.cloned();
    }

    /// Takes up the history that the data was stored in.
    pub(crate) fn resume_from_file(
        &mut self,
        (position, selected): (Position, DbIndex),
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        self.log = ReplicationLog::at(position, selected);
        // The history may have gone on after the save, and a master is about to write other things.
        if self.leads() && !cx.bugs.has(Bug::MasterAdoptsRdbId) {
            self.lead_from_here(clients, cx);
        }
    }

    /// `REPLICAOF NO ONE`.
    pub(crate) fn promote(&mut self, clients: &mut Clients, cx: &mut Context) {
        self.hang_up(clients, cx);
        self.role = Role::Master(Master::default());
        self.announce_role(cx);
        self.lead_from_here(clients, cx);
    }

    fn lead_from_here(&mut self, clients: &mut Clients, cx: &mut Context) {
        self.fork(ReplicationId::random(&mut cx.rng), clients, cx);
        self.log.select_again();
        self.replicas.alone_since = cx.now.uptime;
    }

    /// `REPLICAOF host port`. Our own replicas stay, since the new master may share our history.
    pub(crate) fn follow(&mut self, master: Endpoint, clients: &mut Clients, cx: &mut Context) {
        self.step_down(clients, cx);
        self.hang_up(clients, cx);
        clients.dismiss_waiting(cx);
        self.role = Role::Replica(Upstream::ordered(master, self.upstream()).into());
        self.announce_role(cx);
    }

    /// A replica's data no longer matches its offset, so its next resync must be full.
    pub(crate) fn abandon_history(&mut self, clients: &mut Clients, cx: &mut Context) {
        self.replicas.disconnect(clients, |_| true);
        self.log.stop_recording(cx);
    }

    /// Goes on under a new id, which our replicas can only learn by reconnecting.
    pub(super) fn fork(&mut self, id: ReplicationId, clients: &mut Clients, cx: &mut Context) {
        let (old_id, offset, from) = (self.log.id(), self.log.offset(), self.log.position());
        self.log.fork(id);
        cx.notice(format_args!(
        "Setting secondary replication ID to {old_id}, valid up to offset: {}. New replication ID \
         is {id}",
        offset + 1
    ));
        if let Some(from) = from {
            cx.emit(&Event::HistoryForked { from, id });
        }
        self.replicas.disconnect(clients, |_| true);
    }
}
