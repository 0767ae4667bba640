//! What a configuration says as a whole, and the types of its settings. `table/honoured.rs` declares
//! `Config` itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use crate::{Config, table};

pub(crate) const MB: u64 = 1 << 20;

impl Config {
    pub fn rdb_path(&self) -> PathBuf {
        self.dir.join(&self.dbfilename)
    }

    pub fn aof_manifest_path(&self) -> PathBuf {
        self.dir.join(&self.appenddirname).join(format!("{}.manifest", self.appendfilename))
    }

    /// The defaults that `--sentinel` brings.
    pub fn for_sentinel() -> Self {
        Self {
            sentinel: Some(Box::default()),
            port: 26379,
            protected_mode: false,
            ..Self::default()
        }
    }

    /// Redis's defaults, which differ from ours in one safeguard.
    pub fn of_redis() -> Self {
        Self { aof_adopt_rdb: false, ..Self::default() }
    }

    /// The directives that were given but have no effect here, in alphabetical order.
    pub fn inert(&self) -> Vec<&str> {
        let is_inert = |name: &&str| table::find(name.as_bytes()).is_some_and(|d| d.is_inert());
        let given = self.provenance.given.iter().copied().filter(is_inert);
        given
            .chain(self.left_out().map(|(name, _)| name))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// It has no effect on our node.
    pub fn cluster_node_timeout(&self) -> Duration {
        let value = self.get([&b"cluster-node-timeout"[..]].into_iter()).remove(0).1;
        Duration::from_millis(lastwrite_resp::parse_i64(&value).unwrap_or_default().unsigned_abs())
    }

    /// The directives that Redis lacks, and that someone has turned on.
    pub fn safeguards(&self) -> impl Iterator<Item = &'static str> {
        let is_given = |name| self.provenance.given.contains(name);
        let all = [
            ("lossless", self.lossless),
            ("aof-replication-offsets", self.aof_replication_offsets),
            ("aof-checksums", self.aof_checksums),
            ("aof-adopt-rdb", self.aof_adopt_rdb && is_given("aof-adopt-rdb")),
            ("replica-refuse-rollback", self.replica_refuse_rollback),
        ];
        all.into_iter().filter_map(|(name, is_on)| is_on.then_some(name))
    }
}

/// How a configuration was arrived at.
#[derive(Clone, Debug, Default)]
pub(crate) struct Provenance {
    /// The directives that were set, even to their default.
    pub(crate) given: BTreeSet<&'static str>,
    /// The directives that were not applied, and why that may change which writes survive.
    pub(crate) left_out: BTreeMap<String, Option<&'static str>>,
    /// Those of them that another release may know, with their values as a file spells them.
    pub(crate) of_other_releases: BTreeMap<String, Vec<u8>>,
    /// Whether the next `save` line adds to the save points instead of replacing them.
    pub(crate) save_lines_add_up: bool,
    /// Whether `cluster-enabled` is on. It is `None` where that is refused.
    pub(crate) is_sharded: Option<bool>,
}

/// Two configurations with the same settings are equal, however they were arrived at.
impl PartialEq for Provenance {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// The least important kind of message that is logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

/// Who may use a dangerous feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    No,
    Yes,
    /// Only clients on the same machine may.
    Local,
}

/// When the AOF is synced to disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    Always,
    Everysec,
    No,
}

/// Whether a command that fails ends the process, if it came from the master or the AOF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PropagationErrors {
    Ignore,
    Panic,
    /// Only a command from the master does.
    PanicOnReplicas,
}

/// When a replica loads a snapshot straight from the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DisklessLoad {
    Disabled,
    OnEmptyDb,
    Swapdb,
    /// Redis 8 and Valkey each have a name for dropping the old data first.
    Flushdb,
    FlushBeforeLoad,
}

impl DisklessLoad {
    pub fn flushes_first(self) -> bool {
        matches!(self, Self::Flushdb | Self::FlushBeforeLoad)
    }
}

/// Save once `after` has passed since the last save and at least `changes` writes were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub after: Duration,
    pub changes: u64,
}

/// How many unsent bytes a client may have: never `hard`, and `soft` for at most `soft_period`.
/// A limit of zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BufferLimit {
    pub hard: u64,
    pub soft: u64,
    pub soft_period: Duration,
}

/// The output buffer limit of each class of client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferLimits {
    pub normal: BufferLimit,
    pub replica: BufferLimit,
    pub pubsub: BufferLimit,
}

impl Default for BufferLimits {
    fn default() -> Self {
        let soft_period = Duration::from_secs(60);
        Self {
            normal: BufferLimit::default(),
            replica: BufferLimit { hard: 256 * MB, soft: 64 * MB, soft_period },
            pubsub: BufferLimit { hard: 32 * MB, soft: 8 * MB, soft_period },
        }
    }
}
