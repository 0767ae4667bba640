//! What a node tells an observer about itself, as it happens.

use std::net::SocketAddr;
use std::path::Path;

use lastwrite_base::Quirk;
use lastwrite_store::{DbIndex, Keyspace};

use crate::coverage::CoveragePoint;
use crate::position::{AofOffset, Position, ReplicationId, StreamOffset};

/// Watches one process from its start to its end.
pub trait Observer {
    /// `data` is the keyspace at that moment. It comes with the events that change it or vouch for
    /// it: `Loaded`, `Applied`, `SnapshotTaken` and `RoleReported`.
    fn observe(&mut self, event: &Event<'_>, data: Option<&Keyspace>);

    /// While this is false, the node may skip the events that take work to prepare.
    fn is_watching(&self) -> bool {
        true
    }
}

#[derive(Clone, Debug)]
pub enum Event<'a> {
    /// The keyspace was replaced. Keys that are due are still in it: a master deletes them
    /// next, with an `Applied` for each.
    Loaded {
        source: LoadSource,
        position: Option<Position>,
    },
    /// The whole snapshot of a full resync has arrived, and the data is about to be dropped.
    Discarding,
    /// One command or transaction changed the data, as a unit.
    Applied {
        origin: Origin,
        /// The keys that changed, or `None` when whole databases did.
        keys: Option<&'a [(DbIndex, &'a [u8])]>,
        /// How many of those the node deleted because its own clock said they were due.
        expired: usize,
        /// Where the unit ends in the replication stream, if it entered one.
        position: Option<Position>,
        /// Where the unit ends in the AOF, if it was logged.
        logged: Option<AofOffset>,
    },

    /// From here on, a restart finds the AOF and it covers every write.
    AofEstablished,
    /// Writes are no longer logged: the AOF was turned off, or a full resync replaces the data.
    AofStopped,
    /// The kernel has everything up to `end`, which is byte `file_len` of `file`.
    AofWritten {
        end: AofOffset,
        file: &'a Path,
        file_len: u64,
    },
    /// An fsync that began with everything up to `end` written has succeeded.
    AofSynced {
        end: AofOffset,
    },

    SnapshotTaken {
        id: SnapshotId,
        purpose: Purpose,
    },
    /// The snapshot is durable under the name that a restart looks for.
    SnapshotStored {
        id: SnapshotId,
    },
    /// The background work on the snapshot is over, whatever came of it.
    SnapshotEnded {
        id: SnapshotId,
    },

    /// The node follows this master from now on, or none. Also sent at boot.
    RoleChanged {
        master: Option<(&'a str, u16)>,
    },
    /// The history goes on under a new id; up to `from.offset` both ids mean the same.
    HistoryForked {
        from: Position,
        id: ReplicationId,
    },
    ResyncGranted {
        replica: SocketAddr,
        resync: Resync,
    },
    /// The replica is applying its master's stream.
    LinkUp,
    LinkDown,
    /// The node answered `ROLE`. A replica that never synced has no position.
    RoleReported {
        position: Option<Position>,
    },
    /// A script goes on beyond this turn, and keeps the node from its timers.
    ScriptOutlasts,
    /// The node took a path that is seldom taken.
    Covered(CoveragePoint),
    /// The node did what Redis does, where that harms data or breaks a promise.
    FaultStruck(Quirk),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadSource {
    /// There was no file to load, or only an RDB that `appendonly yes` skips.
    Nothing {
        passed_over_rdb: bool,
    },
    Rdb,
    /// `cut_bytes` of a torn tail were set aside.
    Aof {
        cut_bytes: u64,
    },
    Master,
    /// `DEBUG RELOAD` or `DEBUG LOADAOF`.
    Debug,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `request` counts the requests of that connection from 1; a transaction has its `EXEC`'s.
    Client {
        peer: SocketAddr,
        request: u64,
    },
    Master,
    /// Active expiry, or the sweep before a snapshot or after a load.
    Expiry,
    /// `maxmemory`.
    Eviction,
    /// `DEBUG POPULATE`, which is neither logged nor replicated.
    Debug,
}

/// Counts the snapshots of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SnapshotId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// An RDB file, which a full sync from disk may also send.
    Save,
    Rewrite,
    DisklessSync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resync {
    Partial { bytes: u64 },
    Full(Refusal),
}

/// Why a replica could not go on from where it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It has no history, and asked for everything.
    NotAsked,
    /// Its replication id is neither of ours.
    UnknownId,
    /// It followed our former history beyond the point where we left it.
    PastFork {
        fork: StreamOffset,
        replica: StreamOffset,
    },
    NoBacklog,
    /// The backlog would have had to hold `needed` bytes.
    BacklogTooShort {
        needed: u64,
    },
    /// It claims more of our history than exists.
    Ahead,
}
