//! `PSYNC` and `SYNC`: choosing between a partial and a full resync.

use lastwrite_commands::Error;

use super::replica::{Dialect, Replica, Stage};
use crate::action::ClientId;
use crate::clients::{Clients, Peer};
use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::event::{Event, Refusal, Resync};
use crate::position::Position;
use crate::replication::Replication;

#[derive(Clone, Copy)]
pub(crate) enum Request {
    Sync,
    /// Where the replica is, or why its words name no position that we could have.
    Psync(Result<Position, Refusal>),
}

impl Replication {
    pub(crate) fn serve_sync(
        &mut self,
        id: ClientId,
        request: Request,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Result<(), Error> {
        if clients[id].peer_kind != Peer::Client || clients[id].session.monitors {
            return Ok(());
        }
        clients.unsubscribe_all(id);
        if self.failover().is_some() {
            return Err(Error::custom("NOMASTERLINK Can't SYNC while failing over"));
        }
        if self.upstream().is_some_and(|upstream| !upstream.is_up()) {
            return Err(Error::custom(
                "NOMASTERLINK Can't SYNC while not connected with my master",
            ));
        }
        self.check_may_sync(&clients[id], cx)?;
        let (dialect, position) = match request {
            Request::Sync => (Dialect::Sync, Err(Refusal::NotAsked)),
            Request::Psync(position) => (Dialect::Psync, position),
        };
        clients[id].peer_kind = Peer::Replica;
        let mut replica = Replica::new(&clients[id], dialect, cx.now);
        cx.notice(format_args!("Replica {replica} asks for synchronization"));
        let resync = match position.and_then(|position| self.resume_point(position)) {
            Ok(position) => self.grant_partial(&mut replica, position, clients, cx),
            Err(refusal) => self.grant_full(&mut replica, refusal, clients, cx),
        };
        self.replicas.table.insert(id, replica);
        cx.emit(&Event::ResyncGranted { replica: clients[id].peer, resync });
        Ok(())
    }

    fn resume_point(&self, replica: Position) -> Result<Position, Refusal> {
        match (self.replicas.dropped_history, self.log.backlog()) {
            (Some(old), Some(backlog)) if replica.id == old.id && replica.offset <= old.offset => {
                Ok(Position { offset: backlog.start(), ..replica })
            }
            _ => self.log.can_continue(replica).map(|()| replica),
        }
    }

    fn grant_partial(
        &self,
        replica: &mut Replica,
        from: Position,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Resync {
        if from.id != self.log.id() {
            cx.cover(CoveragePoint::SecondIdResync);
        }
        if !self.is_master() {
            cx.cover(CoveragePoint::ChainedResync);
        }
        let reply = match clients[replica.id].announced.follows_new_id {
            true => format!("+CONTINUE {}\r\n", self.log.id()),
            false => "+CONTINUE\r\n".to_owned(),
        };
        clients.send(replica.id, reply.as_bytes());
        (replica.stage, replica.cursor) = (Stage::Streaming, from.offset);
        let bytes = self.log.offset().since(from.offset);
        cx.notice(format_args!(
            "Partial resynchronization request from {replica} accepted. Sending {bytes} bytes of \
         backlog starting from offset {}.",
            from.offset + 1
        ));
        cx.stats.partial_syncs += 1;
        Resync::Partial { bytes }
    }

    fn grant_full(
        &mut self,
        replica: &mut Replica,
        refusal: Refusal,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Resync {
        if refusal == Refusal::NotAsked {
            cx.notice(format_args!("Full resync requested by replica {replica}"));
        } else {
            cx.notice(format!(
                "Partial resynchronization not accepted for replica {replica}: {}",
                self.explain(refusal, cx)
            ));
            cx.stats.refused_partial_syncs += 1;
        }
        cx.stats.full_syncs += 1;
        if !self.log.has_backlog() {
            self.log.start_recording(cx);
        }
        self.join_running_save(replica, clients, cx);
        Resync::Full(refusal)
    }

    fn explain(&self, refusal: Refusal, cx: &Context) -> String {
        match refusal {
            Refusal::NotAsked => "it asked for everything".to_owned(),
            Refusal::UnknownId => format!(
                "Replication ID mismatch: it does not follow our history, {}, or the one that this \
             branched from",
                self.log.id()
            ),
            Refusal::PastFork { fork, replica } => format!(
                "it followed our former history to offset {replica}, but we left that at offset \
             {fork}, so it holds writes that we lack"
            ),
            Refusal::NoBacklog => "there is no backlog".to_owned(),
            Refusal::BacklogTooShort { needed } => format!(
                "lack of backlog: it missed {needed} bytes, and repl-backlog-size is {}",
                cx.config.repl_backlog_size
            ),
            Refusal::Ahead => {
                format!("it claims to be beyond our own offset, {}", self.log.offset())
            }
        }
    }
}
