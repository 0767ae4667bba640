//! `replica-refuse-rollback`: keeping our data from a master that has come back with less.
//!
//! The master's `INFO` is read before `PSYNC` is sent, so a refusal costs it no snapshot, and any
//! Redis can answer.

use super::give_up;
use crate::incident::Incident;
use crate::node::Node;
use crate::position::{Position, ReplicationId, StreamOffset};

/// What a master's `INFO replication` says of its history.
#[derive(Default)]
pub(super) struct Credentials {
    id: Option<ReplicationId>,
    former_id: Option<ReplicationId>,
    /// The first byte that the former history lacks.
    fork: Option<StreamOffset>,
    /// It is a replica that has lost its own master, and so grants no resync.
    is_adrift: bool,
}

impl Credentials {
    pub(super) fn note(&mut self, line: &str) {
        let Some((name, value)) = line.split_once(':') else { return };
        match name {
            "master_replid" => self.id = ReplicationId::parse(value.as_bytes()),
            "master_replid2" => self.former_id = ReplicationId::parse(value.as_bytes()),
            "second_repl_offset" => self.fork = StreamOffset::parse(value.as_bytes()),
            "master_link_status" => self.is_adrift = value != "up",
            _ => {}
        }
    }

    fn cover(&self, ours: Position) -> bool {
        self.id == Some(ours.id)
            || (self.former_id == Some(ours.id) && self.fork.is_some_and(|fork| ours.offset < fork))
    }
}

/// Our place, if a master must show that it has come that far.
pub(super) fn guarded_position(node: &Node) -> Option<Position> {
    let is_ordered = node.upstream.as_ref().is_some_and(|upstream| upstream.is_ordered);
    node.history.position().filter(|_| node.env.config.replica_refuse_rollback && !is_ordered)
}

/// Whether the handshake may go on. If not, we have hung up, and will ask again.
pub(super) fn admit(node: &mut Node, master: Option<&Credentials>) -> bool {
    let uncovered = guarded_position(node).filter(|ours| master.is_some_and(|it| !it.cover(*ours)));
    let is_adrift = master.is_some_and(|master| master.is_adrift);
    let Some(upstream) = &mut node.upstream else { return false };
    let refuses = uncovered.is_some() && !is_adrift;
    let is_news = !std::mem::replace(&mut upstream.refuses_rollback, refuses);
    let command = upstream.override_command();
    match uncovered {
        None => return true,
        Some(_) if is_adrift => give_up(node, "Master has lost its own master"),
        Some(Position { id, offset }) if is_news => {
            node.note(Incident::RollbackRefused);
            give_up(
                node,
                format_args!(
                    "Refusing a full resync, by replica-refuse-rollback: the master cannot show \
                     that it has our history, {id}, up to offset {offset}. Our data is kept. \
                     REPLICAOF NO ONE makes this node a master; {command} takes the master's \
                     data instead"
                ),
            );
        }
        Some(_) => super::retry_later(node),
    }
    false
}
