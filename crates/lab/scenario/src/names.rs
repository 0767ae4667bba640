//! Closed sets of words that scenarios and outcomes share.

/// A value that a scenario names with one word out of a fixed list.
pub trait Named: Copy + 'static {
    const ALL: &'static [Self];

    fn name(self) -> &'static str;
}

macro_rules! named {
    ($(#[$doc:meta])* $vis:vis $set:ident, $noun:literal { $($(#[$meaning:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $vis enum $set {
            $($(#[$meaning])* #[serde(rename = $name)] $variant,)*
        }

        impl $crate::Named for $set {
            const ALL: &'static [Self] = &[$(Self::$variant),*];

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }

        impl schemars::JsonSchema for $set {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($set).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "title": $noun, "type": "string", "enum": [$($name),*] })
            }
        }

        impl std::fmt::Display for $set {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad($crate::Named::name(*self))
            }
        }
    };
}

pub(crate) use named;

named! {
    /// What a client writes.
    pub WorkloadKind, "workload" {
        /// Each write sets a new key.
        Unique = "unique",
        /// INCR, which shows a write applied twice.
        Counter = "counter",
        /// Transactions that keep a total.
        Transfer = "transfer",
        /// Keys with deadlines.
        Ttl = "ttl",
        /// Overwrites and deletes, across databases.
        Mixed = "mixed",
        /// The writes in a `file`.
        Replay = "replay",
        /// Its `commands`, which may also read and block.
        Commands = "commands",
    }
}

named! {
    /// What makes a client of the Sentinels look for a new master.
    pub Failover, "way to fail over" {
        /// A broken connection, a timeout or a READONLY error.
        OnError = "on-error",
        /// Also a Sentinel's `+switch-master`.
        OnEvent = "on-event",
    }
}

named! {
    /// What a `once` step waits for.
    pub NodeState, "state" {
        /// It answers, and has loaded its data.
        Up = "up",
        /// It has no process.
        Down = "down",
        /// It is up, and says that it is a master.
        Master = "master",
        /// It is up, and says that it is a replica.
        Replica = "replica",
        /// It is a replica, and says that its link to its master is up.
        Synced = "synced",
    }
}

named! {
    /// Why the surviving master lacks an acknowledged write.
    pub Cause, "cause" {
        /// It restarted without an AOF, and no snapshot held the write.
        NotSaved = "not-saved",
        /// It died with the write in its AOF buffer.
        NotWritten = "not-written",
        /// Power failed with the write in the page cache.
        NotFsynced = "not-fsynced",
        /// It became master without having received the write.
        NotReplicated = "not-replicated",
        /// It dropped the write in a full resync from a node that lacked it.
        RolledBack = "rolled-back",
        /// Stored bytes were corrupted, cut off or wiped.
        Damaged = "damaged",
        /// The file that held the write was skipped at boot.
        NotLoaded = "not-loaded",
        /// The key was evicted under `maxmemory`.
        Evicted = "evicted",
        /// In a Cluster, it was on a shard that did not end up with its slot.
        Stranded = "stranded",
        /// None of the other causes.
        Unexplained = "unexplained",
    }
}

named! {
    /// A promise that a run can break.
    pub ViolationKind, "kind of violation" {
        /// Nodes at one replication id and offset hold the same data.
        Divergence = "divergence",
        /// A node boots, with a prefix of its history.
        Recovery = "recovery",
        /// Writes reach the disk when the fsync policy says they do.
        Durability = "durability",
        /// WAIT and WAITAOF count only replicas that have the write.
        Confirmation = "confirmation",
        /// No read shows a key past its deadline.
        Expiry = "expiry",
        /// With faults lifted, replicas catch up and waiters return.
        Progress = "progress",
        /// An epoch has at most one elected Sentinel.
        Election = "election",
        /// A Sentinel promotes the replica that the rules pick.
        Selection = "selection",
        /// Under `lossless`, no acknowledged write is lost.
        Loss = "loss",
        /// Under `lossless`, a healthy majority takes writes.
        Stall = "stall",
        /// Every loss has a cause.
        Unexplained = "unexplained",
        /// No task panics.
        Panic = "panic",
    }
}

named! {
    /// When a change of a name in a directory becomes durable.
    pub Filesystem, "file system" {
        /// With any later fsync, of whatever file.
        Ext4 = "ext4",
        /// Only with an fsync of that directory.
        Posix = "posix",
    }
}

named! {
    /// A file that a `corrupt` step can damage.
    pub StoredFile, "file" {
        /// The AOF's last increment.
        Aof = "aof",
        /// The RDB file.
        Rdb = "rdb",
        /// The AOF's manifest.
        Manifest = "manifest",
    }
}

named! {
    /// What a `corrupt` step does to its file.
    pub Damage, "kind of damage" {
        /// Changes one byte inside a stored value.
        FlipValue = "flip-value",
        /// Overwrites bytes in the middle.
        Garbage = "garbage",
        /// Replaces the end with zeros.
        ZeroTail = "zero-tail",
        /// Cuts the end off.
        Truncate = "truncate",
        /// Deletes the file.
        Remove = "remove",
    }
}

impl Named for lastwrite_base::CrashPoint {
    const ALL: &'static [Self] = Self::ALL;

    fn name(self) -> &'static str {
        self.name()
    }
}
