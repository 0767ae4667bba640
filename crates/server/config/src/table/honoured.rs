//! The directives that the node obeys. One row declares a field of `Config`, its default, and the
//! directive's name, syntax and options.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use lastwrite_base::Endpoint;

use super::{COUNT, INT_MAX, LONG_COUNT, LONG_MAX, PORT, POSITIVE, SIZE};
use crate::config::{MB, Provenance};
use crate::default_user::PasswordHash;
use crate::directive::Directive;
use crate::syntax::Syntax::{
    Clamped, FileName, Integer, List, Memory, MemoryOrPercent, Text, YesNo,
};
use crate::{
    Access, BufferLimits, ClientMemoryLimit, DisklessLoad, EvictionPolicy, FileMode, Fsync,
    KeyDelay, KeyspaceEvents, LogLevel, Member, Membership, PropagationErrors, SavePoint,
    SentinelFile, ShutdownFlags, Supervision,
};

/// Each one takes memory from the start, and some time in every turn.
const MAX_DATABASES: i64 = 1 << 16;

/// Each option is a method of `Directive`.
macro_rules! directives {
    ($(
        $(#[$doc:meta])*
        $field:ident: $type:ty = $default:expr,
        $name:literal, $syntax:expr $(, $option:ident $(($argument:literal))?)*;
    )*) => {
        /// The settings of one node. Each field is the redis.conf directive of the same name. A
        /// zero means whatever 0 means there.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Config {
            /// The configuration file named on the command line, which `CONFIG REWRITE` updates.
            pub file: Option<PathBuf>,
            /// Only a Sentinel has this.
            pub sentinel: Option<Box<SentinelFile>>,
            $($(#[$doc])* pub $field: $type,)*
            /// A `user default` line gave these. They count instead of `requirepass`.
            pub(crate) password_hashes: Vec<PasswordHash>,
            /// The inert directives that differ from their default, as `CONFIG GET` shows them.
            pub(crate) inert_values: BTreeMap<&'static str, Vec<u8>>,
            pub(crate) provenance: Provenance,
        }

        impl Default for Config {
            fn default() -> Self {
                Self {
                    file: None,
                    sentinel: None,
                    $($field: $default,)*
                    password_hashes: Vec::new(),
                    inert_values: BTreeMap::new(),
                    provenance: Provenance::default(),
                }
            }
        }

        pub(super) static DIRECTIVES: &[Directive] = &[$(
            Directive::field($name, $syntax, |config| &config.$field, |config| &mut config.$field)
                $(.$option($($argument)?))*,
        )*];
    };
}

directives! {
    // The server and its clients
    port: u16 = 6379, "port", PORT, immutable;
    /// An address that starts with `-` may be unavailable.
    bind: Vec<String> = vec!["*".into(), "-::*".into()], "bind", List, immutable;
    bind_source_addr: Option<String> = None, "bind-source-addr", Text, immutable;
    protected_mode: bool = true, "protected-mode", YesNo;
    tcp_backlog: u32 = 511, "tcp-backlog", COUNT, immutable;
    tcp_keepalive: Duration = seconds(300), "tcp-keepalive", COUNT;
    timeout: Duration = seconds(0), "timeout", COUNT;
    maxclients: usize = 10_000, "maxclients", Integer(1, u32::MAX as i64);
    databases: u32 = 16, "databases", Integer(1, MAX_DATABASES), immutable;
    loglevel: LogLevel = LogLevel::Notice, "loglevel", Text;
    pidfile: Option<PathBuf> = None, "pidfile", Text, immutable;
    logfile: Option<PathBuf> = None, "logfile", Text, immutable;
    daemonize: bool = false, "daemonize", YesNo, immutable;
    supervised: Supervision = Supervision::No, "supervised", Text, immutable;
    unixsocket: Option<PathBuf> = None, "unixsocket", Text, immutable;
    unixsocketperm: FileMode = FileMode(0), "unixsocketperm", Text, immutable;
    requirepass: Option<Vec<u8>> = None, "requirepass", Text;
    enable_debug_command: Access = Access::No, "enable-debug-command", Text, immutable;
    enable_protected_configs: Access = Access::No, "enable-protected-configs", Text, immutable;
    hz: u32 = 10, "hz", Clamped(1, 500);
    proto_max_bulk_len: u64 = 512 * MB, "proto-max-bulk-len", Memory(1 << 20, LONG_MAX);
    client_query_buffer_limit: u64 = 1024 * MB,
        "client-query-buffer-limit", Memory(1 << 20, LONG_MAX);
    client_output_buffer_limit: BufferLimits = default(), "client-output-buffer-limit", List;
    shutdown_timeout: Duration = seconds(10), "shutdown-timeout", COUNT;
    shutdown_on_sigterm: ShutdownFlags = default(), "shutdown-on-sigterm", List;
    shutdown_on_sigint: ShutdownFlags = default(), "shutdown-on-sigint", List;
    /// This is in milliseconds.
    busy_reply_threshold: u64 = 5000, "busy-reply-threshold", LONG_COUNT, alias("lua-time-limit");

    // Snapshots
    dir: PathBuf = ".".into(), "dir", Text, protected;
    dbfilename: String = "dump.rdb".into(), "dbfilename", FileName, protected;
    save: Vec<SavePoint> = vec![save_point(3600, 1), save_point(300, 100), save_point(60, 10_000)],
        "save", List;
    stop_writes_on_bgsave_error: bool = true, "stop-writes-on-bgsave-error", YesNo;
    rdbcompression: bool = true, "rdbcompression", YesNo;
    rdbchecksum: bool = true, "rdbchecksum", YesNo, immutable;
    rdb_del_sync_files: bool = false, "rdb-del-sync-files", YesNo;
    rdb_save_incremental_fsync: bool = true, "rdb-save-incremental-fsync", YesNo;
    rdb_key_save_delay: KeyDelay = default(),
        "rdb-key-save-delay", Integer(-INT_MAX - 1, INT_MAX), hidden;
    key_load_delay: KeyDelay = default(), "key-load-delay", Integer(-INT_MAX - 1, INT_MAX), hidden;

    // The append-only file
    appendonly: bool = false, "appendonly", YesNo;
    appendfilename: String = "appendonly.aof".into(), "appendfilename", FileName, immutable;
    appenddirname: String = "appendonlydir".into(), "appenddirname", FileName, immutable;
    appendfsync: Fsync = Fsync::Everysec, "appendfsync", Text;
    no_appendfsync_on_rewrite: bool = false, "no-appendfsync-on-rewrite", YesNo;
    auto_aof_rewrite_percentage: u64 = 100, "auto-aof-rewrite-percentage", COUNT;
    auto_aof_rewrite_min_size: u64 = 64 * MB, "auto-aof-rewrite-min-size", SIZE;
    aof_load_truncated: bool = true, "aof-load-truncated", YesNo;
    aof_use_rdb_preamble: bool = true, "aof-use-rdb-preamble", YesNo;
    aof_timestamp_enabled: bool = false, "aof-timestamp-enabled", YesNo;
    aof_rewrite_incremental_fsync: bool = true, "aof-rewrite-incremental-fsync", YesNo;
    aof_disable_auto_gc: bool = false, "aof-disable-auto-gc", YesNo, hidden;

    // Replication
    replicaof: Option<Endpoint> = None, "replicaof", List, alias("slaveof"), immutable;
    masterauth: Option<Vec<u8>> = None, "masterauth", Text;
    masteruser: Option<Vec<u8>> = None, "masteruser", Text;
    replica_read_only: bool = true, "replica-read-only", YesNo, alias("slave-read-only");
    replica_serve_stale_data: bool = true,
        "replica-serve-stale-data", YesNo, alias("slave-serve-stale-data");
    replica_priority: u32 = 100, "replica-priority", COUNT, alias("slave-priority");
    replica_announce_ip: Option<String> = None,
        "replica-announce-ip", Text, alias("slave-announce-ip");
    replica_announce_port: u16 = 0, "replica-announce-port", PORT, alias("slave-announce-port");
    replica_announced: bool = true, "replica-announced", YesNo;
    replica_ignore_disk_write_errors: bool = false, "replica-ignore-disk-write-errors", YesNo;
    replica_ignore_maxmemory: bool = true,
        "replica-ignore-maxmemory", YesNo, alias("slave-ignore-maxmemory");
    propagation_error_behavior: PropagationErrors = PropagationErrors::Ignore,
        "propagation-error-behavior", Text;
    repl_diskless_sync: bool = true, "repl-diskless-sync", YesNo;
    repl_diskless_sync_delay: Duration = seconds(5), "repl-diskless-sync-delay", COUNT;
    repl_diskless_sync_max_replicas: usize = 0, "repl-diskless-sync-max-replicas", COUNT;
    repl_diskless_load: DisklessLoad = DisklessLoad::Disabled, "repl-diskless-load", Text;
    repl_ping_replica_period: Duration = seconds(10),
        "repl-ping-replica-period", POSITIVE, alias("repl-ping-slave-period");
    repl_timeout: Duration = seconds(60), "repl-timeout", POSITIVE;
    repl_backlog_size: u64 = MB, "repl-backlog-size", Memory(1, LONG_MAX);
    repl_backlog_ttl: Duration = seconds(3600), "repl-backlog-ttl", LONG_COUNT;
    min_replicas_to_write: usize = 0, "min-replicas-to-write", COUNT, alias("min-slaves-to-write");
    min_replicas_max_lag: Duration = seconds(10),
        "min-replicas-max-lag", COUNT, alias("min-slaves-max-lag");

    // Packed values
    hash_max_listpack_entries: usize = 512,
        "hash-max-listpack-entries", LONG_COUNT, alias("hash-max-ziplist-entries");
    hash_max_listpack_value: usize = 64,
        "hash-max-listpack-value", SIZE, alias("hash-max-ziplist-value");
    list_max_listpack_size: i32 = -2,
        "list-max-listpack-size", Integer(-INT_MAX - 1, INT_MAX), alias("list-max-ziplist-size");
    set_max_intset_entries: usize = 512, "set-max-intset-entries", LONG_COUNT;
    set_max_listpack_entries: usize = 128, "set-max-listpack-entries", LONG_COUNT;
    set_max_listpack_value: usize = 64, "set-max-listpack-value", LONG_COUNT;
    zset_max_listpack_entries: usize = 128,
        "zset-max-listpack-entries", LONG_COUNT, alias("zset-max-ziplist-entries");
    zset_max_listpack_value: usize = 64,
        "zset-max-listpack-value", SIZE, alias("zset-max-ziplist-value");
    stream_node_max_entries: usize = 100, "stream-node-max-entries", LONG_COUNT;
    stream_node_max_bytes: usize = 4096, "stream-node-max-bytes", SIZE;
    hll_sparse_max_bytes: usize = 3000, "hll-sparse-max-bytes", SIZE;

    // Memory, notifications and the slow log
    maxmemory: u64 = 0, "maxmemory", Memory(0, u64::MAX);
    maxmemory_policy: EvictionPolicy = EvictionPolicy::NoEviction, "maxmemory-policy", Text;
    maxmemory_samples: usize = 5, "maxmemory-samples", POSITIVE;
    maxmemory_eviction_tenacity: u32 = 10, "maxmemory-eviction-tenacity", Integer(0, 100);
    maxmemory_clients: ClientMemoryLimit = ClientMemoryLimit::Bytes(0),
        "maxmemory-clients", MemoryOrPercent;
    active_expire_effort: usize = 1, "active-expire-effort", Integer(1, 10);
    lfu_log_factor: u32 = 10, "lfu-log-factor", COUNT;
    lfu_decay_time: u32 = 1, "lfu-decay-time", COUNT;
    lazyfree_lazy_eviction: bool = false, "lazyfree-lazy-eviction", YesNo;
    lazyfree_lazy_expire: bool = false, "lazyfree-lazy-expire", YesNo;
    lazyfree_lazy_user_del: bool = false, "lazyfree-lazy-user-del", YesNo;
    notify_keyspace_events: KeyspaceEvents = default(), "notify-keyspace-events", Text;
    slowlog_log_slower_than: i64 = 10_000, "slowlog-log-slower-than", Integer(-1, i64::MAX);
    slowlog_max_len: usize = 128, "slowlog-max-len", LONG_COUNT;

    // The safeguards and the control plane. Redis has neither, so `CONFIG GET *` leaves them out.
    aof_replication_offsets: bool = false, "aof-replication-offsets", YesNo, hidden;
    aof_checksums: bool = false, "aof-checksums", YesNo, hidden;
    aof_adopt_rdb: bool = true, "aof-adopt-rdb", YesNo, hidden;
    replica_refuse_rollback: bool = false, "replica-refuse-rollback", YesNo, hidden;
    lossless: bool = false, "lossless", YesNo, immutable, hidden;
    lossless_members: Membership = default(), "lossless-members", List, immutable, hidden;
    lossless_self: Option<Member> = None, "lossless-self", Text, immutable, hidden;
    control_port: u16 = 0, "control-port", PORT, immutable, hidden;
    control_bind: IpAddr = Ipv4Addr::LOCALHOST.into(), "control-bind", Text, immutable, hidden;
    control_token: Option<String> = None, "control-token", Text, immutable, secret;
    control_faults: bool = false, "control-faults", YesNo, immutable, hidden;
}

fn default<T: Default>() -> T {
    T::default()
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn save_point(after: u64, changes: u64) -> SavePoint {
    SavePoint { after: seconds(after), changes }
}
