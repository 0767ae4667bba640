//! A server as a master: which writes each place in its replication stream stands for.

use lastwrite_base::CrashPoint;
use lastwrite_node::{Event, Position, Refusal, Resync};

use super::clients::Client;
use super::feed::{Feed, Piece, Psync};
use super::order::Cursor;
use super::{Connection, Watch};
use crate::ledger::{Sample, State};

pub(super) struct Downstream {
    /// The connection is this again if the `PSYNC` is refused.
    client: Box<Client>,
    feed: Feed,
    cursor: Cursor,
    /// The stream has begun, and the last write to it was not cut short.
    pub(super) is_up_to_date: bool,
}

impl Watch<'_> {
    /// `bytes` begin with the answer.
    pub(super) fn on_psync(&mut self, client: Client, psync: Psync, bytes: &[u8]) -> Connection {
        let (client, feed, cursor) = (Box::new(client), Feed::new(psync), Cursor::default());
        self.on_bytes_to_replica(
            Downstream { client, feed, cursor, is_up_to_date: false },
            bytes,
            true,
        )
    }

    pub(super) fn on_bytes_to_replica(
        &mut self,
        mut downstream: Downstream,
        bytes: &[u8],
        is_all: bool,
    ) -> Connection {
        downstream.is_up_to_date &= is_all;
        for piece in downstream.feed.read(bytes, &mut self.ledger.selections) {
            match piece {
                Piece::Refused => return Connection::Client(*downstream.client),
                Piece::Deferred => {
                    downstream.client.deferred = Some(downstream.feed.wire.asked);
                    return Connection::Client(*downstream.client);
                }
                Piece::Continued => self.grant_partial(&mut downstream),
                Piece::FullResync(position) => self.grant_full(&mut downstream, position),
                Piece::SnapshotBegan => self.pass(CrashPoint::SyncSending),
                Piece::SnapshotEnded => self.pass(CrashPoint::SyncSent),
                Piece::Stream((unit, end)) => {
                    match self.process.order.offsets.get(&end.offset) {
                        Some(passed) => downstream.cursor = Cursor::at(*passed),
                        None => self.on_logged(&mut downstream.cursor, &unit),
                    }
                    self.place(end, &downstream.cursor);
                    downstream.is_up_to_date = is_all;
                }
            }
        }
        Connection::ToReplica(downstream)
    }

    fn grant_partial(&mut self, downstream: &mut Downstream) {
        let Some(position) = downstream.feed.wire.position else { return };
        let offsets = &self.process.order.offsets;
        let before = offsets.range(..=position.offset).next_back();
        downstream.cursor = Cursor::at(before.map_or(0, |(_, passed)| *passed));
        let bytes =
            offsets.keys().next_back().map_or(0, |end| end.0.saturating_sub(position.offset.0));
        self.report_partial_resync(None);
        let is_partial = downstream.client.deferred.is_none();
        self.process.replica.continued = is_partial.then_some((downstream.client.peer, bytes));
        if downstream.feed.wire.asked.is_failover {
            self.take_role(None);
        }
        self.place(position, &downstream.cursor);
    }

    /// Only the log tells at once how much of the backlog is to be sent. Without it, the count
    /// leaves out what no replica has been sent before.
    pub(super) fn report_partial_resync(&mut self, logged: Option<u64>) {
        if let Some((replica, seen)) = self.process.replica.continued.take() {
            let resync = Resync::Partial { bytes: logged.unwrap_or(seen) };
            self.emit(&Event::ResyncGranted { replica, resync });
        }
    }

    fn grant_full(&mut self, downstream: &mut Downstream, position: Position) {
        self.apply_executed();
        self.note_unsent_evictions(position.offset);
        // A replica may join a save that began earlier, for another.
        let shared = self.process.replica.last_grant.take().filter(|(it, _)| *it == position);
        downstream.cursor = shared.map_or_else(|| self.process.order.end(), |(_, cursor)| cursor);
        self.process.replica.last_grant = Some((position, downstream.cursor.clone()));
        // Redis 8 sends the stream meanwhile, on the connection that asked first.
        let mut asked = downstream.feed.wire.asked.position;
        let is_same_host = |client: &Client| client.peer.ip() == downstream.client.peer.ip();
        for connection in self.process.connections.values_mut() {
            match connection {
                Connection::ToReplica(first)
                    if first.feed.wire.awaits_position() && is_same_host(&first.client) =>
                {
                    (first.feed.wire.position, first.cursor) =
                        (Some(position), downstream.cursor.clone());
                    asked = first.feed.wire.asked.position;
                }
                Connection::Client(first) if is_same_host(first) => {
                    asked = first.deferred.map_or(asked, |psync| psync.position);
                }
                _ => {}
            }
        }
        if downstream.feed.wire.asked.is_failover {
            self.take_role(None);
        }
        let resync = Resync::Full(self.refusal(asked, position));
        self.emit(&Event::ResyncGranted { replica: downstream.client.peer, resync });
        let (node, state) = (self.node, self.place(position, &downstream.cursor));
        self.ledger.sync_snapshots.push(Sample { node, state });
        self.pass(CrashPoint::SyncSnapshotTaken);
    }

    fn refusal(&self, asked: Option<Position>, granted: Position) -> Refusal {
        let Some(Position { id, offset: replica }) = asked else { return Refusal::NotAsked };
        let former = self.process.replica.position.filter(|it| it.id == id && id != granted.id);
        match former.map(|it| it.offset) {
            Some(fork) if fork < replica => Refusal::PastFork { fork, replica },
            None if id != granted.id => Refusal::UnknownId,
            _ if granted.offset < replica => Refusal::Ahead,
            _ => Refusal::BacklogTooShort { needed: granted.offset.0 - replica.0 },
        }
    }

    /// Notes that a replica which gets this far has the writes before the cursor.
    fn place(&mut self, position: Position, cursor: &Cursor) -> State {
        let (order, record) = (&mut self.process.order, &mut self.ledger.nodes[self.node.0]);
        let state = order.mark(cursor).map_or(record.state(), |mark| record.state_at(mark));
        order.offsets.insert(position.offset, cursor.passed);
        record.stream_bytes = record.stream_bytes.max(position.offset.0);
        // A replica passes its master's stream on, and its own writes are not in that. But it may
        // still be sending what it wrote as a master.
        let streams = &self.ledger.streams;
        let is_own =
            !streams.reaches(position) && order.is_from_client(cursor) && state.taint.is_none();
        // Its backlog may reach further back than its master has sent anything under the present id.
        let is_first = streams.at(position).is_none_or(|place| place.node == self.node);
        if !record.is_replica() || is_own || is_first {
            self.ledger.streams.record(position, self.node, state, order.write(cursor));
        }
        state
    }
}
