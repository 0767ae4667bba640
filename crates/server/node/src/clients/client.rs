//! One connection.

use std::net::SocketAddr;

use lastwrite_base::UnixMillis;
use lastwrite_commands::{Command, Handler, ServerCommand};
use lastwrite_config::{Access, Config, Member};
use lastwrite_resp::{Args, OwnedArgs, Protocol, Reply};
use lastwrite_store::DbIndex;

use super::buffers::{Inbox, Overflow, Queue};
use super::gate::Gate;
use super::pubsub::Subscriptions;
use crate::action::ClientId;
use crate::position::LogOffsets;

const MAX_UNREAD_REPLIES: usize = 64 << 20;

/// Who is at the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    Client,
    Replica,
    Master,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Active,
    /// Its requests wait: it is in `BLPOP`, `WAIT` or the like, or its next one is a paused write.
    Blocked,
    /// It is closed once its replies have left.
    Draining,
    Closed,
}

pub(crate) struct Client {
    pub(crate) id: ClientId,
    pub(crate) peer_kind: Peer,
    pub(crate) peer: SocketAddr,
    pub(crate) local: SocketAddr,
    pub(crate) status: Status,
    pub(crate) session: Session,
    pub(crate) announced: Announced,
    pub(crate) subscriptions: Subscriptions,

    pub(crate) inbox: Inbox,
    pub(crate) outbox: Queue,
    pub(super) gate: Gate,
    /// Messages that must follow the reply being written.
    pub(super) deferred: Vec<u8>,
    pub(crate) input_ended: bool,
    pub(super) overflow: Overflow,
    /// The size of its buffers, when they were last counted.
    pub(super) counted: u64,
    /// No hard limit applies to its output.
    pub(super) awaits_reader: bool,
    pub(super) queued_to_serve: bool,
    pub(super) queued_to_write: bool,
    /// Takes the replies that are not to be sent.
    pub(super) unheard: Vec<u8>,
    /// Set while the reply is for its script, which chooses the protocol.
    pub(crate) capture: Option<Protocol>,

    pub(crate) opened: UnixMillis,
    pub(crate) last_heard: UnixMillis,
    pub(crate) requests: u64,
    pub(crate) last_command: Option<&'static Command>,
    /// The end of its last write.
    pub(crate) last_write: Option<LogOffsets>,
    pub(crate) missed_write: Option<MissedWrite>,
    pub(crate) library_name: String,
    pub(crate) library_version: String,
}

/// A write that Redis does not note as its client's last.
#[derive(Clone, Copy)]
pub(crate) struct MissedWrite {
    pub(crate) write: Option<LogOffsets>,
    pub(crate) noted_instead: LogOffsets,
}

/// What `RESET` resets.
pub(crate) struct Session {
    pub(crate) db: DbIndex,
    pub(crate) protocol: Protocol,
    pub(crate) authenticated: bool,
    pub(crate) name: Option<String>,
    pub(crate) transaction: Option<Transaction>,
    pub(crate) replies: Replies,
    pub(crate) monitors: bool,
    pub(crate) no_evict: bool,
    pub(crate) no_touch: bool,
}

impl Session {
    pub(crate) fn new(authenticated: bool) -> Self {
        Self {
            db: DbIndex(0),
            protocol: Protocol::Resp2,
            authenticated,
            name: None,
            transaction: None,
            replies: Replies::On,
            monitors: false,
            no_evict: false,
            no_touch: false,
        }
    }
}

pub(crate) type Queued = (&'static Command, OwnedArgs);

#[derive(Default)]
pub(crate) struct Transaction {
    pub(crate) queued: Vec<Queued>,
    /// About what `queued` takes in memory. It counts as input that is still unread.
    pub(crate) bytes: u64,
    /// A command could not be queued, so `EXEC` runs none.
    pub(crate) doomed: bool,
}

/// `CLIENT REPLY`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replies {
    On,
    Off,
    /// Off for the request with this number.
    Skip(u64),
}

/// What a replica says of itself with `REPLCONF`, before it asks to sync.
#[derive(Default)]
pub(crate) struct Announced {
    pub(crate) host: Option<String>,
    pub(crate) port: u16,
    pub(crate) reads_diskless: bool,
    pub(crate) follows_new_id: bool,
    pub(crate) wants_only_snapshot: bool,
    /// `LOSSLESS JOIN` has admitted it under this name.
    pub(crate) member: Option<Member>,
}

impl Client {
    /// Replication links carry no replies in either direction.
    pub(crate) fn reply(&mut self) -> Reply<'_> {
        let heard = self.peer_kind == Peer::Client
            && self.capture.is_none()
            && match self.session.replies {
                Replies::On => true,
                Replies::Off => false,
                Replies::Skip(request) => request != self.requests,
            };
        if self.capture.is_none() {
            self.unheard.clear();
        }
        let out = if heard { self.outbox.back() } else { &mut self.unheard };
        Reply::new(out, self.capture.unwrap_or(self.session.protocol))
    }

    /// The part of the outbox that may leave now.
    #[inline]
    pub(crate) fn output(&self) -> &[u8] {
        self.gate.open_part(self.outbox.front())
    }

    /// Whether the command joins the client's transaction instead of running now.
    #[inline]
    pub(crate) fn queues(&self, command: &Command) -> bool {
        use ServerCommand::{Discard, Exec, Multi, Quit, Reset, Watch};
        self.session.transaction.is_some()
            && !matches!(
                command.handler,
                Handler::Server(Multi | Exec | Discard | Watch | Quit | Reset)
            )
    }

    pub(crate) fn queue(&mut self, command: &'static Command, args: Args<'_>) {
        let transaction = self.session.transaction.get_or_insert_default();
        let arguments: usize = args.iter().map(|arg| arg.len() + size_of::<&[u8]>()).sum();
        transaction.bytes += (size_of::<Queued>() + arguments) as u64;
        transaction.queued.push((command, args.into()));
        self.reply().simple("QUEUED");
    }

    pub(crate) fn must_authenticate(&self, config: &Config) -> bool {
        !self.session.authenticated && config.needs_password()
    }

    pub(crate) fn may_access(&self, access: Access) -> bool {
        access == Access::Yes || (access == Access::Local && self.is_local())
    }

    /// What `WAIT` and `WAITAOF` go by.
    pub(crate) fn noted_write(&self) -> LogOffsets {
        let missed = self.missed_write.filter(|missed| missed.write == self.last_write);
        missed.map(|missed| missed.noted_instead).or(self.last_write).unwrap_or_default()
    }

    pub(crate) fn begin_capture(&mut self, protocol: Protocol) {
        self.capture = Some(protocol);
        self.unheard.clear();
    }

    /// The reply that was written since `begin_capture`.
    pub(crate) fn end_capture(&mut self) -> &[u8] {
        self.capture = None;
        &self.unheard
    }

    /// In RESP2 a reply cannot be told from a message, so a subscriber may do little else.
    pub(crate) fn only_listens(&self) -> bool {
        self.session.protocol == Protocol::Resp2 && self.subscriptions.any()
    }

    /// Whether its next request must wait until it has read more of its replies. That costs it
    /// nothing, and bounds the memory of a client that no output limit would drop.
    #[inline]
    pub(crate) fn is_backed_up(&self) -> bool {
        self.outbox.len() >= MAX_UNREAD_REPLIES && self.awaits_reader
    }

    /// Whether silence from it is a sign that it has gone.
    pub(super) fn may_time_out(&self) -> bool {
        self.peer_kind == Peer::Client
            && self.status != Status::Blocked
            && !self.subscriptions.any()
            && !self.session.monitors
    }

    pub(crate) fn announced_host(&self) -> String {
        self.announced.host.clone().unwrap_or_else(|| self.peer.ip().to_canonical().to_string())
    }

    pub(crate) fn is_local(&self) -> bool {
        self.peer.ip().to_canonical().is_loopback()
    }
}
