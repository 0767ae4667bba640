//! What a recording holds.
//!
//! These types are its format: fields and variants are stored by their place, not by their name. A new
//! variant goes last, and any other change needs a new version in [`crate::file`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Microseconds since the recording began. No two things are seen at the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ConnectionId(pub u64);

/// An index into [`Header::members`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MemberId(pub usize);

/// Each run of the supervisor starts its file with this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Header {
    pub unix_micros: u64,
    pub server: String,
    /// The nodes, and then the Sentinels.
    pub members: Vec<String>,
    pub nodes: usize,
    /// So many neighbouring nodes make up a shard. Without shards, they all do.
    pub nodes_per_shard: usize,
    /// No node has ever held data.
    pub is_fresh: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Record<'a> {
    /// It comes before the connection's first write, and again when its name changes.
    Connected {
        connection: ConnectionId,
        node: MemberId,
        opened: Moment,
        client: String,
    },
    /// A write is on its way to the node. A transaction comes without its `MULTI` and `EXEC`.
    Sent {
        connection: ConnectionId,
        is_transaction: bool,
        /// Under `CLIENT REPLY OFF`, no `Answered` follows.
        wants_reply: bool,
        #[serde(with = "serde_bytes")]
        commands: &'a [u8],
    },
    /// The node has answered the oldest write that wants a reply. `head` is the start of that reply.
    Answered {
        connection: ConnectionId,
        db: u32,
        #[serde(with = "serde_bytes")]
        head: &'a [u8],
    },
    /// So many more of those answers have reached the client.
    Delivered {
        connection: ConnectionId,
        answers: u32,
    },
    /// A `WAIT` or `WAITAOF` has vouched for every write that was answered before it.
    Confirmed(ConnectionId),
    Closed(ConnectionId),
    /// `SCRIPT LOAD` has been sent this.
    Script(#[serde(with = "serde_bytes")] &'a [u8]),
    /// A client has tried in vain to reach the node.
    Unreachable(MemberId),
    Resync {
        master: MemberId,
        replica: MemberId,
        id: String,
        is_full: bool,
    },
    /// A part of a replication stream that no other record has, and the offset at which it begins.
    Stream {
        id: &'a str,
        offset: u64,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
    Sample(Sample),
    /// A process is about to start on these files.
    Started {
        member: MemberId,
        rdb: Option<FileStamp>,
        aof: Option<AofTail>,
    },
    Stopped {
        member: MemberId,
        ending: Ending,
    },
    /// The user has given an order.
    Step {
        text: String,
        kind: StepKind,
        members: Vec<MemberId>,
    },
    /// Writes go unrecorded for this reason: until the connection closes, or else to the end of the run.
    Unseen {
        connection: Option<ConnectionId>,
        why: String,
    },
    /// The supervisor has ended in good order.
    Ended,
}

/// What a node that is not loading said of itself, between `asked` and the time of the record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub node: MemberId,
    pub asked: Moment,
    pub is_master: bool,
    pub is_read_only: bool,
    pub id: String,
    pub offset: u64,
    /// Without a backlog, writes do not move the offset.
    pub has_backlog: bool,
    /// The id that it had before, and how far it got under that.
    pub former: Option<(String, u64)>,
    pub keys: u64,
    pub evicted_keys: u64,
    pub rdb: Option<FileStamp>,
    pub is_saving: bool,
    pub has_aof: bool,
    /// Where its AOF ends with all that it has applied. During a rewrite, that is not known.
    pub aof_end: Option<AofPosition>,
}

/// Tells one file from another that has had its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    pub modified_nanos: u64,
    pub len: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AofPosition {
    /// The number of the incremental file.
    pub increment: u32,
    pub byte: u64,
}

/// The last whole commands and transactions of an AOF's last increment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AofTail {
    pub start: AofPosition,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It was killed, or has crashed.
    Killed,
    PoweredOff,
    /// It has shut down, and written its AOF out.
    ShutDown {
        has_saved: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepKind {
    Other,
    /// A fault that is over at once.
    Blow,
    /// A fault that lasts until it is lifted.
    Impairs,
    /// The members have no such fault any more.
    Lifts,
    Damages,
    Wipes,
    MovesClock,
}

impl Moment {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    pub(crate) fn after(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_micros().try_into().unwrap_or(u64::MAX)))
    }

    pub(crate) fn since_start(self) -> Duration {
        Duration::from_micros(self.0)
    }

    pub(crate) fn ms(self) -> u64 {
        self.0 / 1000
    }
}
