//! What a checker can answer: the promise held, it was violated, or something excuses the node.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::catalogue;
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

catalogue! {
    /// What is checked. Several promises share a kind of violation.
    Promise {
        SameData = "same-data", "Nodes at one offset hold the same data, and log every change";
        Counters = "counters", "No INCR is applied twice";
        Boot = "boot", "A node boots, with data that it had held and no older than what it had stored";
        Balances = "balances", "No transaction is applied in part";
        PromisedWrites = "promised-writes", "A write that was said to be on disk survives a restart";
        FsyncBeforeReply = "fsync-before-reply", "Under always, the fsync comes before the reply";
        FsyncPace = "fsync-pace", "Under everysec, a write is durable within about a second";
        ConfirmedCopies = "confirmed-copies", "WAIT and WAITAOF count only the copies that exist";
        ExpiredKeys = "expired-keys", "No read shows a key past its deadline";
        ReplicaExpiry = "replica-expiry", "A read-only replica deletes no key by its own clock";
        ReadOnly = "read-only", "A read-only replica takes no write from a client";
        AofResumes = "aof-resumes", "A master with appendonly gets its AOF going";
        Snapshots = "snapshots", "A save point, FLUSHALL or the growth of the AOF starts its snapshot";
        SteadyLink = "steady-link", "A replica keeps its link while nothing befalls either end";
        PartialResync = "partial-resync", "A master that has what a replica lacks grants a partial resync";
        CatchUp = "catch-up", "A replica that nothing hinders catches up";
        ConfirmationsReturn = "confirmations-return", "WAIT and WAITAOF return once their copies exist, or else at their timeout";
        BlockedClients = "blocked-clients", "A blocked client is served once its key has something";
        EnoughReplicas = "enough-replicas", "A master takes no write without its min-replicas-to-write, and refuses none for lack of replicas that it has";
        NoRollback = "no-rollback", "A replica that refuses a rollback loses no write in a resync";
        HandOver = "hand-over", "FAILOVER promotes a replica that has every write";
        MemoryLimit = "memory-limit", "A master far over maxmemory evicts, or takes no write";
        AofWrites = "aof-writes", "A master that cannot write its AOF takes no write";
        ActiveExpiry = "active-expiry", "A master deletes due keys that nobody asks for";
        Election = "election", "One epoch has one leader, who had a quorum and a majority";
        FailoverPace = "failover-pace", "The Sentinels replace a lost master on time";
        Reunion = "reunion", "The Sentinels make every node follow their master";
        Selection = "selection", "A Sentinel promotes the best replica that is fit";
        NoLoss = "no-loss", "A lossless group loses no acknowledged write";
        NoStall = "no-stall", "A lossless group with a healthy majority takes writes";
        Explained = "explained", "A master was read, and every loss has a cause";
        NoPanic = "no-panic", "No task of a node panics";
    }
}

catalogue! {
    /// Why a promise was not enforced. Every excuse is a place where a bug could hide.
    Excuse {
        NoFinalRead = "no-final-read", "No surviving master could be read";
        DamagedFile = "damaged-file", "A step damaged a file, or the data came from such a file";
        TornFile = "torn-file", "A power cut tore what had not been fsynced";
        InheritedFile = "inherited-file", "A binary fsynced the write, but not an increment that an earlier process had left";
        RenamedFile = "renamed-file", "The configuration may have renamed or deleted the file";
        UnknownRdb = "unknown-rdb", "The node began with an RDB file of unknown contents";
        LocalWrite = "local-write", "A writable replica or DEBUG changed the data outside the stream";
        AlreadyReported = "already-reported", "The data stems from a violation that has been reported";
        UserCommand = "user-command", "A user's own command may have changed the key, or held up the node";
        Eviction = "eviction", "Keys were evicted under maxmemory";
        Fault = "fault", "A fault of a disk, a link, a process or a clock was in the way";
        Settings = "settings", "The nodes' settings do not fit each other, or the stored data";
        RollbackRefused = "rollback-refused", "The replica refuses to roll back, as it is configured to";
        MasterBehind = "master-behind", "The replica's master is a replica that is behind as well";
        TooLittleTime = "too-little-time", "The run ended too soon after the last fault";
        PromiseVoided = "promise-voided", "A step did something that voids the promise";
        NoMajority = "no-majority", "No majority of the members, or of the Sentinels, was healthy";
        SplitVote = "split-vote", "The Sentinels' first election found no winner";
        UnclearWrite = "unclear-write", "A binary's replies and logs leave open whether, or when, a write changed anything";
        ExpiringFields = "expiring-fields", "Valkey's digest leaves out the fields that are due by the node's own clock";
        TooLarge = "too-large", "A huge collection changed too often for each of its states to be hashed";
    }
}

/// How often one promise was checked in a run, and how often it was not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckCounts {
    pub made: u64,
    pub excused: BTreeMap<Excuse, u64>,
}

impl Check {
    pub fn violated(kind: ViolationKind, node: NodeId, at: Duration, detail: String) -> Self {
        Self::Violated(Violation { kind, node, at, detail })
    }
}

impl Excuse {
    /// Gives the first that applies.
    pub fn first_of(excuses: impl IntoIterator<Item = (bool, Self)>) -> Option<Self> {
        excuses.into_iter().find_map(|(applies, excuse)| applies.then_some(excuse))
    }
}
