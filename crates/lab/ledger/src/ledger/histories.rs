//! Which replication history a node could ask for in a `PSYNC`, or serve from its backlog.

use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_node::{
    CoveragePoint, Event, Position, Refusal, ReplicationId, Resync, StreamOffset,
};
use lastwrite_scenario::NodeId;

use super::{GrantedResync, Ledger, NodeRecord};

/// A node tells its position only with a load or a unit, and pings move it on unseen.
#[derive(Clone, Copy, Default)]
pub(super) struct KnownHistory {
    /// It has got at least this far.
    end: Option<Position>,
    /// Its backlog began no later than this.
    start: StreamOffset,
    former_id: Option<ReplicationId>,
    /// It has had this id since then.
    since: Duration,
}

impl NodeRecord {
    pub(super) fn follow_history(&mut self, at: Duration, event: &Event<'_>) {
        match *event {
            Event::Loaded { position: Some(position), .. }
            | Event::Applied { position: Some(position), .. } => self.history.reach(at, position),
            Event::HistoryForked { from, id } => self.history.fork(at, from, id),
            Event::Loaded { position: None, .. }
            | Event::Discarding
            | Event::Covered(CoveragePoint::BacklogFreed) => self.history = KnownHistory::default(),
            _ => {}
        }
    }

    /// Whether it is a master whose present process began its history, so that nobody has more of it.
    fn has_made_its_history(&self) -> bool {
        let is_its_own = match &self.incarnations[..] {
            [_] => !self.seeded,
            all => all.last().is_some_and(|it| it.began < self.history.since),
        };
        is_its_own && !self.is_replica()
    }

    /// Whether it had no such reason to refuse that replica, with a backlog of that size.
    fn refutes(&self, refusal: Refusal, replica: &KnownHistory, backlog_bytes: u64) -> bool {
        let KnownHistory { end, start, former_id, .. } = self.history;
        let Some((ours, theirs)) = end.zip(replica.end) else { return false };
        let is_shared = ours.id == theirs.id || former_id == Some(theirs.id);
        is_shared
            && match refusal {
                Refusal::NotAsked | Refusal::UnknownId | Refusal::NoBacklog => true,
                Refusal::PastFork { fork, replica } => replica <= fork,
                Refusal::BacklogTooShort { needed } => {
                    needed <= backlog_bytes && start <= theirs.offset
                }
                // Otherwise the replica may have been further along under another master.
                Refusal::Ahead => ours.id == theirs.id && self.has_made_its_history(),
            }
    }
}

impl Ledger {
    pub(super) fn on_grant(
        &mut self,
        master: NodeId,
        at: Duration,
        peer: SocketAddr,
        resync: Resync,
    ) {
        let replica = self.find(&peer.ip().to_string());
        let mut resumable_since = None;
        if let (Resync::Full(refusal), Some(replica)) = (resync, replica) {
            // As in Redis, a replica may forget its history once it is told of a full resync.
            let theirs = std::mem::take(&mut self.nodes[replica.0].history);
            let record = &self.nodes[master.0];
            let backlog_bytes = record.configs.iter().map(|it| it.config.repl_backlog_size).min();
            let is_needless = record.refutes(refusal, &theirs, backlog_bytes.unwrap_or(0));
            // A node gives up its history for a write that is in no stream.
            let is_sound =
                [master, replica].iter().all(|it| self.nodes[it.0].state().taint.is_none());
            resumable_since = (is_needless && is_sound).then_some(theirs.since);
        }
        self.resyncs.push(GrantedResync { master, at, resync, replica, resumable_since });
    }
}

impl KnownHistory {
    fn reach(&mut self, at: Duration, position: Position) {
        if self.end.is_none_or(|end| end.id != position.id) {
            *self = Self { start: position.offset, since: at, ..Self::default() };
        }
        self.end = Some(position);
    }

    fn fork(&mut self, at: Duration, from: Position, id: ReplicationId) {
        self.reach(at, from);
        (self.end, self.former_id, self.since) = (Some(Position { id, ..from }), Some(from.id), at);
    }
}
