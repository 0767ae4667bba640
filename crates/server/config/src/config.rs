//! The settings of one node, and their defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use lastwrite_base::Endpoint;

use crate::default_user::PasswordHash;
use crate::memory::{ClientMemoryLimit, EvictionPolicy, KeyspaceEvents};
use crate::{KeyDelay, Member, Membership, SentinelFile, ShutdownFlags, table};

const MB: u64 = 1 << 20;

/// The settings of one node. Each field is the redis.conf directive of the same name; a zero
/// means whatever 0 means there.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The configuration file named on the command line, which `CONFIG REWRITE` updates.
    pub file: Option<PathBuf>,
    /// Only a Sentinel has this.
    pub sentinel: Option<Box<SentinelFile>>,

    pub port: u16,
    /// An address that starts with `-` may be unavailable.
    pub bind: Vec<String>,
    pub bind_source_addr: Option<String>,
    pub protected_mode: bool,
    pub tcp_backlog: u32,
    pub tcp_keepalive: Duration,
    pub timeout: Duration,
    pub maxclients: usize,
    pub databases: u32,
    pub loglevel: LogLevel,
    pub pidfile: Option<PathBuf>,
    pub requirepass: Option<Vec<u8>>,
    pub enable_debug_command: Access,
    pub enable_protected_configs: Access,
    pub hz: u32,
    pub proto_max_bulk_len: u64,
    pub client_query_buffer_limit: u64,
    pub client_output_buffer_limit: BufferLimits,
    pub shutdown_timeout: Duration,
    pub shutdown_on_sigterm: ShutdownFlags,
    pub shutdown_on_sigint: ShutdownFlags,
    /// This is in milliseconds.
    pub busy_reply_threshold: u64,

    pub dir: PathBuf,
    pub dbfilename: String,
    pub save: Vec<SavePoint>,
    pub stop_writes_on_bgsave_error: bool,
    pub rdbcompression: bool,
    pub rdbchecksum: bool,
    pub rdb_del_sync_files: bool,
    pub rdb_save_incremental_fsync: bool,
    pub rdb_key_save_delay: KeyDelay,
    pub key_load_delay: KeyDelay,

    pub appendonly: bool,
    pub appendfilename: String,
    pub appenddirname: String,
    pub appendfsync: Fsync,
    pub no_appendfsync_on_rewrite: bool,
    pub auto_aof_rewrite_percentage: u64,
    pub auto_aof_rewrite_min_size: u64,
    pub aof_load_truncated: bool,
    pub aof_use_rdb_preamble: bool,
    pub aof_timestamp_enabled: bool,
    pub aof_rewrite_incremental_fsync: bool,
    pub aof_disable_auto_gc: bool,

    pub replicaof: Option<Endpoint>,
    pub masterauth: Option<Vec<u8>>,
    pub masteruser: Option<Vec<u8>>,
    pub replica_read_only: bool,
    pub replica_serve_stale_data: bool,
    pub replica_priority: u32,
    pub replica_announce_ip: Option<String>,
    pub replica_announce_port: u16,
    pub replica_announced: bool,
    pub replica_ignore_disk_write_errors: bool,
    pub replica_ignore_maxmemory: bool,
    pub propagation_error_behavior: PropagationErrors,
    pub repl_diskless_sync: bool,
    pub repl_diskless_sync_delay: Duration,
    pub repl_diskless_sync_max_replicas: usize,
    pub repl_diskless_load: DisklessLoad,
    pub repl_ping_replica_period: Duration,
    pub repl_timeout: Duration,
    pub repl_backlog_size: u64,
    pub repl_backlog_ttl: Duration,
    pub min_replicas_to_write: usize,
    pub min_replicas_max_lag: Duration,

    pub hash_max_listpack_entries: usize,
    pub hash_max_listpack_value: usize,
    pub list_max_listpack_size: i32,
    pub set_max_intset_entries: usize,
    pub set_max_listpack_entries: usize,
    pub set_max_listpack_value: usize,
    pub zset_max_listpack_entries: usize,
    pub zset_max_listpack_value: usize,
    pub stream_node_max_entries: usize,
    pub stream_node_max_bytes: usize,
    pub hll_sparse_max_bytes: usize,

    pub maxmemory: u64,
    pub maxmemory_policy: EvictionPolicy,
    pub maxmemory_samples: usize,
    pub maxmemory_eviction_tenacity: u32,
    pub maxmemory_clients: ClientMemoryLimit,
    pub active_expire_effort: usize,
    pub lfu_log_factor: u32,
    pub lfu_decay_time: u32,
    pub lazyfree_lazy_eviction: bool,
    pub lazyfree_lazy_expire: bool,
    pub lazyfree_lazy_user_del: bool,
    pub notify_keyspace_events: KeyspaceEvents,
    pub slowlog_log_slower_than: i64,
    pub slowlog_max_len: usize,

    pub aof_replication_offsets: bool,
    pub aof_checksums: bool,
    pub aof_adopt_rdb: bool,
    pub replica_refuse_rollback: bool,
    pub lossless: bool,
    pub lossless_members: Membership,
    pub lossless_self: Option<Member>,

    pub control_port: u16,
    pub control_bind: IpAddr,
    pub control_token: Option<String>,
    pub control_faults: bool,

    /// A `user default` line gave these. If there are any, they count instead of `requirepass`.
    pub(crate) password_hashes: Vec<PasswordHash>,
    /// The inert directives that differ from their default, as `CONFIG GET` shows them.
    pub(crate) inert_values: BTreeMap<&'static str, Vec<u8>>,
    pub(crate) provenance: Provenance,
}

impl Config {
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

    /// The directives that Redis lacks, and that someone has turned on.
    pub fn safeguards(&self) -> impl Iterator<Item = &'static str> {
        let all = [
            ("lossless", self.lossless),
            ("aof-replication-offsets", self.aof_replication_offsets),
            ("aof-checksums", self.aof_checksums),
            (
                "aof-adopt-rdb",
                self.aof_adopt_rdb && self.provenance.given.contains("aof-adopt-rdb"),
            ),
            ("replica-refuse-rollback", self.replica_refuse_rollback),
        ];
        all.into_iter().filter_map(|(name, is_on)| is_on.then_some(name))
    }
}

impl Default for Config {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        let save_point = |after, changes| SavePoint { after: seconds(after), changes };
        Self {
            file: None,
            sentinel: None,

            port: 6379,
            bind: vec!["*".into(), "-::*".into()],
            bind_source_addr: None,
            protected_mode: true,
            tcp_backlog: 511,
            tcp_keepalive: seconds(300),
            timeout: Duration::ZERO,
            maxclients: 10_000,
            databases: 16,
            loglevel: LogLevel::Notice,
            pidfile: None,
            requirepass: None,
            enable_debug_command: Access::No,
            enable_protected_configs: Access::No,
            hz: 10,
            proto_max_bulk_len: 512 * MB,
            client_query_buffer_limit: 1024 * MB,
            client_output_buffer_limit: BufferLimits::default(),
            shutdown_timeout: seconds(10),
            shutdown_on_sigterm: ShutdownFlags::default(),
            shutdown_on_sigint: ShutdownFlags::default(),
            busy_reply_threshold: 5000,

            dir: ".".into(),
            dbfilename: "dump.rdb".into(),
            save: vec![save_point(3600, 1), save_point(300, 100), save_point(60, 10_000)],
            stop_writes_on_bgsave_error: true,
            rdbcompression: true,
            rdbchecksum: true,
            rdb_del_sync_files: false,
            rdb_save_incremental_fsync: true,
            rdb_key_save_delay: KeyDelay::default(),
            key_load_delay: KeyDelay::default(),

            appendonly: false,
            appendfilename: "appendonly.aof".into(),
            appenddirname: "appendonlydir".into(),
            appendfsync: Fsync::Everysec,
            no_appendfsync_on_rewrite: false,
            auto_aof_rewrite_percentage: 100,
            auto_aof_rewrite_min_size: 64 * MB,
            aof_load_truncated: true,
            aof_use_rdb_preamble: true,
            aof_timestamp_enabled: false,
            aof_rewrite_incremental_fsync: true,
            aof_disable_auto_gc: false,

            replicaof: None,
            masterauth: None,
            masteruser: None,
            replica_read_only: true,
            replica_serve_stale_data: true,
            replica_priority: 100,
            replica_announce_ip: None,
            replica_announce_port: 0,
            replica_announced: true,
            replica_ignore_disk_write_errors: false,
            replica_ignore_maxmemory: true,
            propagation_error_behavior: PropagationErrors::Ignore,
            repl_diskless_sync: true,
            repl_diskless_sync_delay: seconds(5),
            repl_diskless_sync_max_replicas: 0,
            repl_diskless_load: DisklessLoad::Disabled,
            repl_ping_replica_period: seconds(10),
            repl_timeout: seconds(60),
            repl_backlog_size: MB,
            repl_backlog_ttl: seconds(3600),
            min_replicas_to_write: 0,
            min_replicas_max_lag: seconds(10),

            hash_max_listpack_entries: 512,
            hash_max_listpack_value: 64,
            list_max_listpack_size: -2,
            set_max_intset_entries: 512,
            set_max_listpack_entries: 128,
            set_max_listpack_value: 64,
            zset_max_listpack_entries: 128,
            zset_max_listpack_value: 64,
            stream_node_max_entries: 100,
            stream_node_max_bytes: 4096,
            hll_sparse_max_bytes: 3000,

            maxmemory: 0,
            maxmemory_policy: EvictionPolicy::NoEviction,
            maxmemory_samples: 5,
            maxmemory_eviction_tenacity: 10,
            maxmemory_clients: ClientMemoryLimit::Bytes(0),
            active_expire_effort: 1,
            lfu_log_factor: 10,
            lfu_decay_time: 1,
            lazyfree_lazy_eviction: false,
            lazyfree_lazy_expire: false,
            lazyfree_lazy_user_del: false,
            notify_keyspace_events: KeyspaceEvents::default(),
            slowlog_log_slower_than: 10_000,
            slowlog_max_len: 128,

            aof_replication_offsets: false,
            aof_checksums: false,
            aof_adopt_rdb: true,
            replica_refuse_rollback: false,
            lossless: false,
            lossless_members: Membership::default(),
            lossless_self: None,

            control_port: 0,
            control_bind: Ipv4Addr::LOCALHOST.into(),
            control_token: None,
            control_faults: false,

            password_hashes: Vec::new(),
            inert_values: BTreeMap::new(),
            provenance: Provenance::default(),
        }
    }
}

/// How a configuration was arrived at.
#[derive(Clone, Debug, Default)]
pub(crate) struct Provenance {
    /// The directives that were set, even to their default.
    pub(crate) given: BTreeSet<&'static str>,
    /// The directives that were not applied, and why that may change which writes survive.
    pub(crate) left_out: BTreeMap<String, Option<&'static str>>,
    /// Whether the next `save` line adds to the save points instead of replacing them.
    pub(crate) save_lines_add_up: bool,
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
