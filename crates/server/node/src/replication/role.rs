//! Becoming a master, and becoming a replica.

use lastwrite_base::{Bug, Endpoint};
use lastwrite_store::DbIndex;

use super::history::History;
use super::upstream::{self, Upstream};
use crate::event::Event;
use crate::node::Node;
use crate::position::{Position, ReplicationId};
use crate::{lossless, waiters};

pub(crate) fn announce_role(node: &mut Node) {
    let master = node.upstream.as_ref().map(|upstream| upstream.master.clone());
    node.emit(&Event::RoleChanged {
        master: master.as_ref().map(|master| (master.host.as_str(), master.port)),
    });
    node.env.logs_as_replica = master.is_some();
    node.env.config.replicaof = master;
}

/// Takes up the history that the data was stored in.
pub(crate) fn resume_from_file(node: &mut Node, point: Option<(Position, DbIndex)>) {
    let Some((position, selected)) = point else { return };
    node.history = History::at(position, selected);
    // The history may have gone on after the save, and a master is about to write another sequel.
    if node.leads() && !node.env.bugs.has(Bug::MasterAdoptsRdbId) {
        lead_from_here(node);
    }
}

/// `REPLICAOF NO ONE`.
pub(crate) fn promote(node: &mut Node) {
    upstream::hang_up(node);
    node.upstream = None;
    announce_role(node);
    lead_from_here(node);
    node.aof.resume();
}

fn lead_from_here(node: &mut Node) {
    let id = ReplicationId::random(&mut node.env.rng);
    fork(node, id);
    node.history.select_again();
    node.replicas.alone_since = node.env.now.uptime;
}

/// `REPLICAOF host port`. Our own replicas stay, since the new master may share our history.
pub(crate) fn follow(node: &mut Node, master: Endpoint) {
    lossless::step_down(node);
    upstream::hang_up(node);
    waiters::dismiss_all(node);
    // The data is no fresher for having another master, and a Sentinel must know that.
    let lost_at = node.upstream.as_ref().and_then(|former| former.lost_at);
    let upstream = node.upstream.insert(Upstream::new(master));
    (upstream.is_ordered, upstream.lost_at) = (true, lost_at);
    announce_role(node);
}

/// A replica's data no longer matches its place in the stream, so its next resync must be full.
pub(crate) fn abandon_history(node: &mut Node) {
    node.replicas.disconnect(&mut node.clients, |_| true);
    node.history.stop_recording(&mut node.env);
}

/// Goes on under a new id, which our replicas can only learn by reconnecting.
pub(super) fn fork(node: &mut Node, id: ReplicationId) {
    let (old_id, offset, from) =
        (node.history.id(), node.history.offset(), node.history.position());
    node.history.fork(id);
    node.env.notice(format_args!(
        "Setting secondary replication ID to {old_id}, valid up to offset: {}. New replication ID \
         is {id}",
        offset + 1
    ));
    if let Some(from) = from {
        node.emit(&Event::HistoryForked { from, id });
    }
    node.replicas.disconnect(&mut node.clients, |_| true);
}
