//! `replica-refuse-rollback`: keeping our data from a master that has come back with less.
//!
//! The master's `INFO` is read before `PSYNC` is sent, so a refusal costs it no snapshot, and any
//! Redis can answer.

use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::position::{Position, ReplicationId, StreamOffset};
use crate::replication::Replication;

/// What a master's `INFO replication` says of its history.
#[derive(Default)]
pub(super) struct MasterInfo {
    pub(super) id: Option<ReplicationId>,
    offset: Option<StreamOffset>,
    former_id: Option<ReplicationId>,
    /// The first byte that the former history lacks.
    fork: Option<StreamOffset>,
    /// It is a replica that has lost its own master, and so grants no resync.
    is_adrift: bool,
}

impl MasterInfo {
    pub(super) fn note(&mut self, line: &str) {
        let Some((name, value)) = line.split_once(':') else { return };
        match name {
            "master_replid" => self.id = ReplicationId::parse(value.as_bytes()),
            "master_repl_offset" => self.offset = StreamOffset::parse(value.as_bytes()),
            "master_replid2" => self.former_id = ReplicationId::parse(value.as_bytes()),
            "second_repl_offset" => self.fork = StreamOffset::parse(value.as_bytes()),
            "master_link_status" => self.is_adrift = value != "up",
            _ => {}
        }
    }

    /// A replica that has started from an older file has our id, and yet less than we have.
    fn covers(&self, ours: Position) -> bool {
        (self.id == Some(ours.id) && self.offset >= Some(ours.offset))
            || (self.former_id == Some(ours.id) && self.fork.is_some_and(|fork| ours.offset < fork))
    }
}

impl Replication {
    /// Our position, if a master must show that it has come that far.
    pub(super) fn guarded_position(&self, cx: &Context) -> Option<Position> {
        let is_ordered = self.upstream().is_some_and(|upstream| upstream.is_ordered);
        self.log.position().filter(|_| cx.config.replica_refuse_rollback && !is_ordered)
    }

    /// Whether the handshake may go on. A refusal is an error only the first time, to spare the log.
    pub(super) fn accepts_master(
        &mut self,
        master: Option<&MasterInfo>,
        cx: &mut Context,
    ) -> Result<bool, String> {
        let uncovered =
            self.guarded_position(cx).filter(|ours| master.is_some_and(|it| !it.covers(*ours)));
        let is_adrift = master.is_some_and(|master| master.is_adrift);
        let Some(upstream) = self.role.upstream_mut() else { return Ok(false) };
        let refuses = uncovered.is_some() && !is_adrift;
        let is_news = !std::mem::replace(&mut upstream.refuses_rollback, refuses);
        match uncovered {
            Some(_) if is_adrift => Err("Master has lost its own master".to_owned()),
            Some(Position { id, offset }) if is_news => {
                cx.cover(CoveragePoint::RollbackRefused);
                Err(format!(
                    "Refusing a full resync, by replica-refuse-rollback: the master cannot show \
                     that it has our history, {id}, up to offset {offset}. Our data is kept. \
                     REPLICAOF NO ONE makes this node a master; {} takes the master's data instead",
                    upstream.override_command()
                ))
            }
            uncovered => Ok(uncovered.is_none()),
        }
    }
}
