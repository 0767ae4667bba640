//! The replication stream: which history of writes the data belongs to, and how far along it is.

use lastwrite_base::Bug;
use lastwrite_commands::Effects;
use lastwrite_format::rdb;
use lastwrite_store::DbIndex;

use super::Replication;
use super::backlog::Backlog;
use crate::action::ClientId;
use crate::context::Context;
use crate::event::{Origin, Refusal};
use crate::files::frame_unit;
use crate::position::{Position, ReplicationId, StreamOffset};

pub(crate) struct ReplicationLog {
    id: ReplicationId,
    /// Where this history branched off an earlier one: the second replication id.
    fork: Option<Position>,
    stream: Stream,
    /// The database that the stream selected last; `None` makes the next write select one.
    selected: Option<DbIndex>,
}

enum Stream {
    /// Writes are not counted, so the id and the offset say nothing about the data.
    Stopped(StreamOffset),
    Recorded(Backlog),
}

impl Replication {
    /// Adds a unit to the stream. Returns where it ends, if it is in one.
    #[inline]
    pub(crate) fn append(&mut self, effects: &Effects, origin: Origin) -> Option<Position> {
        // A replica passes its master's bytes on unchanged, and keeps its own writes to itself.
        if !self.leads() {
            return self.log.position().filter(|_| origin == Origin::Master);
        }
        let ReplicationLog { stream: Stream::Recorded(backlog), selected, .. } = &mut self.log
        else {
            return None;
        };
        frame_unit(effects.commands(), selected, |bytes| backlog.append(bytes));
        self.log.position()
    }

    /// Whether this node's own writes enter a stream.
    #[inline]
    pub(crate) fn is_recording(&self) -> bool {
        self.leads() && self.log.has_backlog()
    }

    /// The next bytes of the stream for a replica, which is only a cursor in the backlog.
    pub(crate) fn unsent(&self, id: ClientId) -> &[u8] {
        match (self.replicas.streaming_cursor(id), self.log.backlog()) {
            (Some(cursor), Some(backlog)) => backlog.read(cursor),
            _ => &[],
        }
    }
}

impl ReplicationLog {
    pub(super) fn new(rng: &mut fastrand::Rng) -> Self {
        Self::anew(ReplicationId::random(rng), Stream::Stopped(StreamOffset(0)))
    }

    fn anew(id: ReplicationId, stream: Stream) -> Self {
        Self { id, fork: None, stream, selected: None }
    }

    /// The history of data that was loaded from a snapshot.
    pub(super) fn at(position: Position, selected: DbIndex) -> Self {
        let stream = Stream::Recorded(Backlog::starting_at(position.offset));
        Self { id: position.id, fork: None, stream, selected: Some(selected) }
    }

    pub(crate) fn id(&self) -> ReplicationId {
        self.id
    }

    pub(crate) fn fork_point(&self) -> Option<Position> {
        self.fork
    }

    pub(crate) fn offset(&self) -> StreamOffset {
        match &self.stream {
            Stream::Stopped(offset) => *offset,
            Stream::Recorded(backlog) => backlog.end(),
        }
    }

    pub(crate) fn backlog(&self) -> Option<&Backlog> {
        match &self.stream {
            Stream::Stopped(_) => None,
            Stream::Recorded(backlog) => Some(backlog),
        }
    }

    pub(crate) fn has_backlog(&self) -> bool {
        self.backlog().is_some()
    }

    pub(crate) fn position(&self) -> Option<Position> {
        self.backlog().map(|backlog| Position { id: self.id, offset: backlog.end() })
    }

    /// The position, as files record it.
    pub(crate) fn repl_position(&self) -> Option<rdb::Replication> {
        let Position { id, offset } = self.position()?;
        Some(rdb::Replication { id: id.bytes(), offset: offset.0, stream_db: self.selected_db() })
    }

    pub(crate) fn selected_db(&self) -> DbIndex {
        self.selected.unwrap_or_default()
    }

    // The stream

    /// Passes on bytes from our master, which have been applied and left `selected` selected.
    pub(super) fn relay(&mut self, bytes: &[u8], selected: DbIndex) {
        self.append(bytes);
        self.selected = Some(selected);
    }

    pub(super) fn ping(&mut self) {
        self.append(b"*1\r\n$4\r\nping\r\n");
    }

    pub(super) fn request_acks(&mut self) {
        self.append(b"*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n");
    }

    fn append(&mut self, bytes: &[u8]) {
        if let Stream::Recorded(backlog) = &mut self.stream {
            backlog.append(bytes);
        }
    }

    /// For a reader that joins here, and cannot know which database is selected.
    pub(super) fn select_again(&mut self) {
        self.selected = None;
    }

    pub(super) fn trim(&mut self, size: u64, step: u64, needed: StreamOffset) {
        if let Stream::Recorded(backlog) = &mut self.stream {
            backlog.trim(size, step, needed);
        }
    }

    // Changes of id

    /// Goes on under `id`. Replicas of the old id can still resume from up to here.
    pub(super) fn fork(&mut self, id: ReplicationId) {
        self.fork = Some(Position { id: self.id, offset: self.offset() });
        self.id = id;
    }

    /// Begins to count writes, under an id that no uncounted write has been made under.
    pub(super) fn start_recording(&mut self, cx: &mut Context) {
        *self = Self::anew(self.next_id(cx), Stream::Recorded(Backlog::starting_at(self.offset())));
    }

    /// Stops counting writes, and so gives up both ids.
    pub(super) fn stop_recording(&mut self, cx: &mut Context) {
        *self = Self::anew(self.next_id(cx), Stream::Stopped(self.offset()));
    }

    fn next_id(&self, cx: &mut Context) -> ReplicationId {
        match cx.bugs.has(Bug::BacklogDroppedIdKept) {
            true => self.id,
            false => ReplicationId::random(&mut cx.rng),
        }
    }

    /// Whether the backlog holds all that a replica at `replica` lacks.
    pub(super) fn can_continue(&self, replica: Position) -> Result<(), Refusal> {
        match self.fork.filter(|fork| fork.id == replica.id) {
            _ if replica.id == self.id => {}
            None => return Err(Refusal::UnknownId),
            Some(fork) if replica.offset > fork.offset => {
                return Err(Refusal::PastFork { fork: fork.offset, replica: replica.offset });
            }
            Some(_) => {}
        }
        match self.backlog() {
            None => Err(Refusal::NoBacklog),
            Some(backlog) if replica.offset > backlog.end() => Err(Refusal::Ahead),
            Some(backlog) if replica.offset < backlog.start() => {
                Err(Refusal::BacklogTooShort { needed: backlog.end().since(replica.offset) })
            }
            Some(_) => Ok(()),
        }
    }
}
