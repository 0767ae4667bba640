//! The one write path: the effects of a command, a transaction or a script go, as a unit, to the
//! AOF and to the replication stream.

use super::Node;
use crate::action::ClientId;
use crate::clients::Peer;
use crate::event::{Event, Origin};
use crate::position::LogOffsets;

/// Readies the effects for a command. With no AOF and no backlog, nobody needs them encoded.
#[inline]
pub(super) fn prepare(node: &mut Node) {
    let wanted = node.persistence.aof().is_logging() || node.replication.is_recording();
    node.data.effects_mut().set_recording(wanted);
}

/// Logs what has changed since the last commit. Returns whether anything had.
pub(super) fn commit(node: &mut Node, origin: Origin) -> bool {
    let Node { data, persistence, replication, clients, scripts, cx, .. } = node;
    if scripts.is_suspended() {
        return false;
    }
    if let Some(fault) = data.effects_mut().take_fault() {
        cx.emit(&Event::FaultStruck(fault));
    }
    // As in Redis, an `XREADGROUP` can count as a change and have nothing to log.
    persistence.count_changes(data.effects_mut().take_changes());
    if data.effects().is_empty() {
        return false;
    }
    let logged = persistence.append(data.effects(), cx);
    let position =
        replication.append(data.effects(), origin).filter(|_| !data.effects().is_withheld());
    clients.touch(data.effects(), data.keyspace(), cx.now.wall);
    data.end_unit(origin, position, logged, cx);
    true
}

/// Ends the unit that a connection's request has been building, and notes where it ends for `WAIT`.
pub(super) fn commit_for(node: &mut Node, id: ClientId) {
    let client = &node.clients[id];
    let origin = match client.peer_kind {
        Peer::Master => Origin::Master,
        _ => Origin::Client { peer: client.peer, request: client.requests },
    };
    if commit(node, origin) {
        let (aof, stream) = (node.persistence.aof().end(), node.replication.log().offset());
        node.clients[id].last_write = Some(LogOffsets { aof, stream });
    }
    if node.replication.is_member() && !node.scripts.is_suspended() {
        node.replication.seal(id, &mut node.clients);
    }
}
