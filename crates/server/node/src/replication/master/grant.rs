//! `PSYNC` and `SYNC`: choosing between a partial and a full resync.

use lastwrite_commands::Error;

use super::replica::{Dialect, Replica, Stage};
use super::transfer;
use crate::clients::{ClientId, Peer};
use crate::event::{Event, Refusal, Resync};
use crate::incident::Incident;
use crate::lossless;
use crate::node::Node;
use crate::position::Position;

#[derive(Clone, Copy)]
pub(crate) enum Request {
    Sync,
    /// Where the replica is, or why its words name no place that we could have.
    Psync(Result<Position, Refusal>),
}

pub(crate) fn serve_sync(node: &mut Node, id: ClientId, request: Request) -> Result<(), Error> {
    if node.clients[id].peer_kind != Peer::Client || node.clients[id].session.monitors {
        return Ok(());
    }
    node.subscribers.forget(&mut node.clients[id]);
    if node.failover.is_some() {
        return Err(Error::custom("NOMASTERLINK Can't SYNC while failing over"));
    }
    if node.upstream.as_ref().is_some_and(|upstream| !upstream.is_up()) {
        return Err(Error::custom("NOMASTERLINK Can't SYNC while not connected with my master"));
    }
    lossless::check_may_sync(node, id)?;
    let (dialect, position) = match request {
        Request::Sync => (Dialect::Sync, Err(Refusal::NotAsked)),
        Request::Psync(position) => (Dialect::Psync, position),
    };
    node.clients[id].peer_kind = Peer::Replica;
    let mut replica = Replica::new(&node.clients[id], dialect, node.env.now);
    node.env.notice(format_args!("Replica {replica} asks for synchronization"));
    let resync = match position.and_then(|position| resume_point(node, position)) {
        Ok(position) => grant_partial(node, &mut replica, position),
        Err(refusal) => grant_full(node, &mut replica, refusal),
    };
    node.replicas.table.insert(id, replica);
    node.emit(&Event::ResyncGranted { replica: node.clients[id].peer, resync });
    Ok(())
}

fn resume_point(node: &Node, replica: Position) -> Result<Position, Refusal> {
    match (node.replicas.dropped_history, node.history.backlog()) {
        (Some(old), Some(backlog)) if replica.id == old.id && replica.offset <= old.offset => {
            Ok(Position { offset: backlog.start(), ..replica })
        }
        _ => node.history.can_continue(replica).map(|()| replica),
    }
}

fn grant_partial(node: &mut Node, replica: &mut Replica, from: Position) -> Resync {
    if from.id != node.history.id() {
        node.note(Incident::SecondIdResync);
    }
    if !node.is_master() {
        node.note(Incident::ChainedResync);
    }
    let reply = match node.clients[replica.id].announced.follows_new_id {
        true => format!("+CONTINUE {}\r\n", node.history.id()),
        false => "+CONTINUE\r\n".to_owned(),
    };
    node.clients.send(replica.id, reply.as_bytes());
    (replica.stage, replica.cursor) = (Stage::Streaming, from.offset);
    let bytes = node.history.offset().since(from.offset);
    node.env.notice(format_args!(
        "Partial resynchronization request from {replica} accepted. Sending {bytes} bytes of \
         backlog starting from offset {}.",
        from.offset + 1
    ));
    node.stats.partial_syncs += 1;
    Resync::Partial { bytes }
}

fn grant_full(node: &mut Node, replica: &mut Replica, refusal: Refusal) -> Resync {
    if refusal == Refusal::NotAsked {
        node.env.notice(format_args!("Full resync requested by replica {replica}"));
    } else {
        node.env.notice(format_args!(
            "Partial resynchronization not accepted for replica {replica}: {}",
            explain(node, refusal)
        ));
        node.stats.refused_partial_syncs += 1;
    }
    node.stats.full_syncs += 1;
    if !node.history.has_backlog() {
        node.history.start_recording(&mut node.env);
    }
    transfer::join_running_save(node, replica);
    Resync::Full(refusal)
}

fn explain(node: &Node, refusal: Refusal) -> String {
    match refusal {
        Refusal::NotAsked => "it asked for everything".to_owned(),
        Refusal::UnknownId => format!(
            "Replication ID mismatch: it does not follow our history, {}, or the one that this \
             branched from",
            node.history.id()
        ),
        Refusal::PastFork { fork, replica } => format!(
            "it followed our former history to offset {replica}, but we left that at offset \
             {fork}, so it holds writes that we lack"
        ),
        Refusal::NoBacklog => "there is no backlog".to_owned(),
        Refusal::BacklogTooShort { needed } => format!(
            "lack of backlog: it missed {needed} bytes, and repl-backlog-size is {}",
            node.env.config.repl_backlog_size
        ),
        Refusal::Ahead => {
            format!("it claims to be beyond our own offset, {}", node.history.offset())
        }
    }
}
