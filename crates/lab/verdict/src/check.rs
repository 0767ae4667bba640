//! What a checker can answer: the promise held, it was violated, or something excuses the node.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_scenario::{NodeId, ViolationKind};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    Held,
    Violated(Violation),
    Excused(Excuse),
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    pub kind: ViolationKind,
    /// The node that broke the promise, or at which that showed.
    #[serde(skip)]
    pub node: NodeId,
    /// When it showed, since time zero.
    #[serde(skip)]
    pub at: Duration,
    pub detail: String,
}

/// Why a promise was not enforced. Every excuse is a place where a bug could hide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// No surviving master could be read.
    NoFinalRead,
    /// A step damaged a file, or the data came from such a file.
    DamagedFile,
    /// A power cut tore what had not been fsynced.
    TornFile,
    /// The configuration may have renamed or deleted the file.
    RenamedFile,
    /// The node began with an RDB file of unknown contents.
    UnknownRdb,
    /// A writable replica or `DEBUG` changed the data outside the replication stream.
    LocalWrite,
    /// The data stems from a violation that has been reported.
    AlreadyReported,
    /// A user's own command may have changed the key.
    UserCommand,
    /// Keys were evicted under `maxmemory`.
    Eviction,
    /// A fault of a disk, a link, a process or a clock was in the way.
    Fault,
    /// The nodes' settings do not fit each other, or do not fit the stored data.
    Settings,
    /// The replica refuses to roll back, as it is configured to.
    RollbackRefused,
    /// The replica's master is a replica that is behind as well.
    MasterBehind,
    /// The run ended too soon after the last fault.
    TooLittleTime,
    /// A step did something that the manual lists as voiding the promise.
    PromiseVoided,
    /// No majority of the members, or of the Sentinels, was healthy.
    NoMajority,
}

/// How often each excuse was used.
pub type Excuses = BTreeMap<Excuse, u64>;

impl Check {
    pub fn violated(kind: ViolationKind, node: NodeId, at: Duration, detail: String) -> Self {
        Self::Violated(Violation { kind, node, at, detail })
    }
}
