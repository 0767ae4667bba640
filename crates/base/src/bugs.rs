//! Faults that Redis and its kin have really had. Each is a switch at the place where the
//! mistake would be made, and only the simulator can set one.

macro_rules! bugs {
    ($($variant:ident = $name:literal, $source:literal, $mistake:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Bug {
            $(#[doc = $mistake] $variant,)*
        }

        impl Bug {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The public issue, commit or paper that tells of it.
            pub fn source(self) -> &'static str {
                match self { $(Self::$variant => $source,)* }
            }

            pub fn mistake(self) -> &'static str {
                match self { $(Self::$variant => $mistake,)* }
            }
        }
    };
}

bugs! {
    OffsetCountsUnapplied = "offset-counts-unapplied", "redis/redis#3899",
        "A replica counts the commands of a transaction before it has applied them";
    BacklogDroppedIdKept = "backlog-dropped-id-kept", "redis/redis@6ddf0ea29",
        "A master keeps its replication id while it has no backlog to count writes in";
    MasterAdoptsRdbId = "master-adopts-rdb-id", "redis/redis#4316",
        "A master that boots from an RDB goes on under the id in that file";
    RdbForgetsDb = "rdb-forgets-db", "redis/redis#4316",
        "An RDB has the stream's offset, but not its selected database";
    NoSelectAfterSync = "no-select-after-sync", "redis/redis@15de6b108",
        "A master never tells a replica that joins which database is selected";
    ChainKeepsBacklog = "chain-keeps-backlog", "redis/redis#2694",
        "After a full resync, a replica still lets its own replicas resume the old history";
    SnapshotMissesMovedKeys = "snapshot-misses-moved-keys", "dragonflydb/dragonfly#8153",
        "The keys that a growing table moves drop out of a snapshot in progress";
    BigValueResyncLoop = "big-value-resync-loop", "redis/redis#11666",
        "A huge write counts against a replica's buffer limit even once it is delivered";
    TornExec = "torn-exec", "valkey-io/valkey#4342",
        "A boot cuts a torn command off the AOF, but not the MULTI before it";
    NoDirectoryFsync = "no-directory-fsync", "redis/redis#10737",
        "No fsync of the directory follows a rename";
    RenameBeforeFsync = "rename-before-fsync", "redis/redis#7839",
        "A replica renames the RDB that it received without an fsync";
    OldIncrNotFsynced = "old-incr-not-fsynced", "redis/redis#11004",
        "A rewrite leaves the old increment without an fsync";
    IncrWithoutBase = "incr-without-base", "redis/redis#10616",
        "A first rewrite lists its increment in the manifest before there is a base";
    IdleTailNotFsynced = "idle-tail-not-fsynced", "redis/redis#5985",
        "Under everysec, it takes a new write to start an fsync";
    ReplyBeforeFsync = "reply-before-fsync", "redis/redis#9678",
        "Clients that wake up are served after the AOF flush, so their replies get ahead of it";
    FsyncErrorIgnored = "fsync-error-ignored", "redis/redis#8347",
        "An fsync that fails is taken for a success";
    WaitaofEarly = "waitaof-early", "redis/redis#13793",
        "WAITAOF takes what is written for what is fsynced";
    ExpireWhileLoading = "expire-while-loading", "redis/redis#296",
        "Replaying an AOF deletes the keys that are due by now";
    RelativeTtl = "relative-ttl", "redis/redis#8474",
        "A lifetime is logged and replicated as a duration";
    EvictionNotPropagated = "eviction-not-propagated", "redis/redis@452229b6f",
        "An eviction reaches neither the AOF nor the replicas";
    NoFencing = "no-fencing", "Ongaro and Ousterhout, Raft, section 5.1",
        "Under lossless, a member that is fenced goes on storing for the leader of an older epoch";
    OffsetsWithoutEpochs = "offsets-without-epochs", "Apache Kafka, KIP-101",
        "Under lossless, an election picks the longest log, whatever its epoch";
}

impl Bug {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|bug| bug.name() == name)
    }
}

/// The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bugs(u32);

impl Bugs {
    #[inline]
    pub fn has(self, bug: Bug) -> bool {
        self.0 & 1 << bug as u32 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Bug> {
        Bug::ALL.iter().copied().filter(move |bug| self.has(*bug))
    }
}

impl FromIterator<Bug> for Bugs {
    fn from_iter<I: IntoIterator<Item = Bug>>(bugs: I) -> Self {
        Self(bugs.into_iter().fold(0, |set, bug| set | 1 << bug as u32))
    }
}
