//! A server as a replica: what it takes from its master.

use std::net::SocketAddr;

use lastwrite_base::CrashPoint;
use lastwrite_foreign::SocketId;
use lastwrite_node::{Event, LoadSource, Position};
use lastwrite_resp::parse_i64;
use lastwrite_scenario::NodeId;
use lastwrite_verdict::Promise;
use lastwrite_wire::{Commands, is};

use super::feed::{Feed, Piece, Psync};
use super::order::Cursor;
use super::units::Unit;
use super::{Connection, Watch};
use crate::ledger::{LoadKind, State, Taint};

/// A connection that the server has opened. It may also be one of `MIGRATE`.
pub(super) struct Upstream {
    peer: SocketAddr,
    requests: Commands,
    feed: Option<Feed>,
}

#[derive(Default)]
pub(super) struct Replica {
    /// The connection that the stream comes over.
    link: Option<SocketId>,
    pub(super) incoming: Option<Incoming>,
    /// How far it has followed a master.
    pub(super) position: Option<Position>,
    /// As a master, it last granted a full resync here.
    pub(super) last_grant: Option<(Position, Cursor)>,
    /// It has just granted a partial resync to this replica, of at least so many bytes.
    pub(super) continued: Option<(SocketAddr, u64)>,
    /// A replica may apply only a part of what waited for a snapshot or for the end of a pause, if
    /// its master has gone since. The stream stays here until the server shows how far it got.
    in_doubt: Vec<(Unit, Position)>,
    /// It has refused a write of its master, which is reported only once.
    has_refused: bool,
    /// It has sent `SYNC` to this master, and has been told no position.
    old_sync_from: Option<SocketAddr>,
}

/// A full resync that is under way.
pub(super) struct Incoming {
    position: Position,
    pub(super) master: Option<NodeId>,
    pub(super) state: State,
    is_whole: bool,
    has_flushed: bool,
    /// The log will say when the stream that came beside the snapshot is applied.
    pub(super) is_buffered: bool,
    pub(super) is_abandoned: bool,
    /// The stream may arrive beside the snapshot, and waits until that is loaded.
    waiting: Vec<(Unit, Position)>,
}

impl Upstream {
    pub(super) fn new(peer: SocketAddr) -> Self {
        Self { peer, requests: Commands::default(), feed: None }
    }
}

impl Watch<'_> {
    pub(super) fn on_bytes_to_master(&mut self, upstream: &mut Upstream, bytes: &[u8]) {
        let Upstream { peer, requests, feed } = upstream;
        requests.feed(bytes, |args, _| {
            if let Some(psync) = Psync::parse(args) {
                let next = args.get(2).and_then(parse_i64).unwrap_or_default();
                self.on_waiting_stream_applied(|end| (end.offset.0 as i64) < next);
                *feed = Some(Feed::new(psync));
                self.process.replica.old_sync_from = is(args, &["sync"]).then_some(*peer);
                self.take_role(Some((&peer.ip().to_string(), peer.port())));
            } else if is(args, &["replconf", "ack"]) {
                // A step may have turned the log down, which would have said so already.
                self.on_snapshot_loaded();
            }
        });
    }

    pub(super) fn on_bytes_from_master(
        &mut self,
        socket: SocketId,
        upstream: &mut Upstream,
        bytes: &[u8],
    ) {
        let Some(feed) = &mut upstream.feed else { return };
        for piece in feed.read(bytes, &mut self.ledger.selections) {
            let replica = &mut self.process.replica;
            match piece {
                Piece::Refused | Piece::Deferred => return upstream.feed = None,
                Piece::Continued => {
                    (replica.link, replica.position) = (Some(socket), feed.wire.position);
                    // Valkey asks to go on from a snapshot that is still on its way.
                    replica.incoming.take_if(|it| Some(it.position) != feed.wire.position);
                    if replica.incoming.is_none() {
                        self.emit(&Event::LinkUp);
                    }
                }
                Piece::FullResync(position) => {
                    self.expect_snapshot(socket, upstream.peer, position)
                }
                Piece::SnapshotBegan => {
                    self.identify_snapshot();
                    self.pass(CrashPoint::SyncReceiving);
                }
                Piece::SnapshotEnded => {
                    replica.incoming.iter_mut().for_each(|it| it.is_whole = true);
                    self.pass(CrashPoint::SyncReceived);
                }
                Piece::Stream((unit, end)) => match &mut replica.incoming {
                    Some(incoming) => incoming.waiting.push((unit, end)),
                    None => self.follow_unless_paused(unit, end),
                },
            }
        }
    }

    fn expect_snapshot(&mut self, socket: SocketId, master: SocketAddr, position: Position) {
        let first = self.process.connections.iter_mut().find_map(|(id, connection)| {
            let Connection::ToMaster(Upstream { feed: Some(feed), .. }) = connection else {
                return None;
            };
            feed.wire.awaits_position().then(|| feed.wire.position = Some(position)).map(|()| *id)
        });
        let (master, state, waiting) = (self.node_at(master), State::UNSEEN, Vec::new());
        let replica = &mut self.process.replica;
        (replica.link, replica.old_sync_from) = (first.or(Some(socket)), None);
        replica.incoming = Some(Incoming {
            position,
            master,
            state,
            is_whole: false,
            has_flushed: false,
            is_buffered: false,
            is_abandoned: false,
            waiting,
        });
    }

    /// Our own node's stream has no place yet if nothing has been written to it.
    fn identify_snapshot(&mut self) {
        let Some(incoming) = &mut self.process.replica.incoming else { return };
        let mut offers = self.ledger.sync_snapshots.iter().rev();
        let offered = offers.find(|offer| Some(offer.node) == incoming.master).map(|it| it.state);
        let placed = self.ledger.streams.at(incoming.position).map(|place| place.state);
        incoming.state = placed.or(offered).unwrap_or_default().unseen();
    }

    pub(super) fn on_data_flushed(&mut self) {
        if let Some(incoming) = &mut self.process.replica.incoming {
            incoming.has_flushed = true;
            self.pass(CrashPoint::SyncLoading);
        }
    }

    /// `unknown_format` has the server's words, if that is the cause.
    pub(super) fn on_load_failed(&mut self, unknown_format: Option<String>) {
        if self.process.replica.incoming.take().is_some_and(|it| it.has_flushed) {
            self.begin_incarnation(LoadKind::FailedResync, State::UNSEEN);
        }
        if let Some(why) = unknown_format.filter(|_| self.record().unreadable_snapshot.is_none()) {
            self.ledger.note(
                self.node,
                self.at,
                &format!("cannot load its master's snapshot: {why}"),
            );
            self.record_mut().unreadable_snapshot = Some(why);
        }
    }

    /// Such a stream has no positions, so the data cannot be followed until the next load.
    fn on_old_sync_loaded(&mut self, master: SocketAddr) {
        let state = State { taint: Some(Taint::Reported), ..State::UNSEEN };
        self.begin_incarnation(LoadKind::Resync(self.node_at(master)), state);
        self.record_mut().has_no_offset = true;
        self.note_load(LoadSource::Master, None);
        let what = "fell back to SYNC, and so knows no offset and acknowledges no write";
        self.ledger.violate(Promise::CatchUp, self.node, self.at, what);
    }

    pub(super) fn on_snapshot_loaded(&mut self) {
        if let Some(master) = self.process.replica.old_sync_from.take() {
            return self.on_old_sync_loaded(master);
        }
        let replica = &mut self.process.replica;
        let Some(incoming) = replica.incoming.take_if(|it| it.is_whole) else { return };
        let Incoming { position, master, state, waiting, is_buffered, is_abandoned, .. } = incoming;
        (replica.position, replica.last_grant) = (Some(position), None);
        self.begin_incarnation(LoadKind::Resync(master), state);
        self.process.order.offsets.insert(position.offset, 0);
        self.adopt_received_file();
        self.note_load(LoadSource::Master, Some(position));
        self.emit(&Event::LinkUp);
        self.pass(CrashPoint::SyncLoaded);
        self.process.replica.in_doubt = waiting;
        if !is_buffered && !is_abandoned {
            self.on_waiting_stream_applied(|_| true);
        }
    }

    pub(super) fn on_waiting_stream_applied(&mut self, is_applied: impl Fn(Position) -> bool) {
        let waiting = std::mem::take(&mut self.process.replica.in_doubt).into_iter();
        waiting.filter(|(_, end)| is_applied(*end)).for_each(|(unit, end)| self.follow(unit, end));
    }

    /// It has answered a write of its master with an error, and counts it as applied all the same.
    pub(super) fn on_stream_refused(&mut self, error: &str) {
        // A replica that evicts is meant to differ from its master, but not to drop its writes.
        let is_full = error.starts_with("OOM");
        if let Some(taint) = self.record().state().taint.filter(|_| !is_full) {
            self.ledger.excuse(Promise::SameData, taint.excuse());
        } else if !std::mem::replace(&mut self.process.replica.has_refused, true) {
            let why =
                if is_full { "for lack of memory" } else { &format!("that failed ({error})") };
            let what = format!("dropped a write of its master {why}, and went on");
            self.ledger.violate(Promise::SameData, self.node, self.at, &what);
        }
        self.taint(Taint::Reported);
    }

    pub(super) fn on_master_lost(&mut self, socket: SocketId) {
        if self.process.replica.link.take_if(|link| *link == socket).is_some() {
            self.doubt_held_stream();
            self.emit(&Event::LinkDown);
        }
    }

    fn follow_unless_paused(&mut self, unit: Unit, end: Position) {
        if self.holds_stream() {
            return self.process.replica.in_doubt.push((unit, end));
        }
        self.on_waiting_stream_applied(|_| true);
        self.follow(unit, end);
    }

    fn follow(&mut self, unit: Unit, end: Position) {
        if unit.is_write() {
            let state = self.ledger.follow(self.node, self.at, self.record().state(), end);
            let write = self.ledger.streams.at(end).and_then(|place| place.write);
            self.advance(state, unit, write, None);
        }
        let order = &mut self.process.order;
        order.offsets.insert(end.offset, order.end().passed);
        self.process.replica.position = Some(end);
    }
}
