//! One replica, as its master sees it.

use std::fmt;

use lastwrite_base::{Endpoint, Now, UnixMillis, Uptime};

use crate::action::ClientId;
use crate::clients::{Client, Overflow};
use crate::job::{FileId, JobId};
use crate::position::StreamOffset;

pub(crate) struct Replica {
    pub(crate) id: ClientId,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(super) dialect: Dialect,
    /// `REPLCONF rdb-only 1`, as `redis-cli --rdb` sends: no stream follows the snapshot.
    pub(super) wants_only_snapshot: bool,
    pub(super) reads_diskless: bool,
    pub(super) stage: Stage,
    /// The next byte of the stream to send. It means nothing while `reads_stream` is false.
    pub(super) cursor: StreamOffset,
    /// Until its first acknowledgement after one.
    pub(super) full_sync: Option<FullSync>,
    pub(crate) received: Option<StreamOffset>,
    pub(crate) fsynced: Option<StreamOffset>,
    pub(super) last_heard: UnixMillis,
    pub(super) overflow: Overflow,
    /// The end of the stream when its buffer was last measured.
    pub(super) measured_at: Option<StreamOffset>,
    /// What the last count of good replicas found, where that is made once a second.
    pub(super) was_lagging: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Psync,
    /// The older `SYNC`: no position, and no acknowledgements.
    Sync,
}

pub(super) enum Stage {
    /// It waits for a snapshot to be taken.
    Queued {
        since: Now,
    },
    /// Its snapshot is being saved.
    AwaitingFile,
    ReceivingFile(FileTransfer),
    /// Its snapshot goes straight from memory to the socket.
    ReceivingBlocks,
    /// It finds the end of such a snapshot only if nothing follows, so the stream waits.
    AwaitingFirstAck,
    Streaming,
    /// It has been given all it asked for, and is closed once that has left.
    Served,
}

pub(super) struct FileTransfer {
    pub(super) file: FileId,
    pub(super) len: u64,
    pub(super) read: u64,
    pub(super) reading: Option<JobId>,
}

/// How a full sync is getting on.
#[derive(Clone, Copy)]
pub(super) struct FullSync {
    pub(super) snapshot_taken: Uptime,
    /// An estimate, until a file has been saved.
    pub(super) size: u64,
    pub(super) delivered: u64,
}

impl Replica {
    pub(super) fn new(client: &Client, dialect: Dialect, now: Now) -> Self {
        let announced = &client.announced;
        Self {
            id: client.id,
            host: client.announced_host(),
            port: announced.port,
            dialect,
            wants_only_snapshot: announced.wants_only_snapshot,
            reads_diskless: announced.reads_diskless,
            stage: Stage::Queued { since: now },
            cursor: StreamOffset::default(),
            full_sync: None,
            received: None,
            fsynced: None,
            last_heard: now.wall,
            overflow: Overflow::default(),
            measured_at: None,
            was_lagging: false,
        }
    }

    pub(crate) fn listens_at(&self, endpoint: &Endpoint) -> bool {
        self.host.eq_ignore_ascii_case(&endpoint.host) && self.port == endpoint.port
    }

    pub(crate) fn is_online(&self) -> bool {
        matches!(self.stage, Stage::AwaitingFirstAck | Stage::Streaming)
    }

    /// Whether the stream from `cursor` on must be kept for it.
    pub(super) fn reads_stream(&self) -> bool {
        match self.stage {
            Stage::Queued { .. } => false,
            Stage::Streaming => true,
            _ => !self.wants_only_snapshot,
        }
    }

    pub(crate) fn lag_seconds(&self, now: Now) -> u64 {
        now.since(self.last_heard).as_secs()
    }

    pub(crate) fn state_name(&self) -> &'static str {
        match self.stage {
            Stage::Queued { .. } | Stage::AwaitingFile | Stage::ReceivingBlocks => "wait_bgsave",
            Stage::ReceivingFile(_) | Stage::Served => "send_bulk",
            Stage::AwaitingFirstAck | Stage::Streaming => "online",
        }
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
