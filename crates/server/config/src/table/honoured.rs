//! The directives that the node obeys. Their defaults are those of `Config`.

use super::{COUNT, INT_MAX, LONG_COUNT, LONG_MAX, PORT, POSITIVE, SIZE};
use crate::directive::Directive;
use crate::syntax::Syntax::{
    Clamped, FileName, Integer, List, Memory, MemoryOrPercent, Text, YesNo,
};

/// Each one takes memory from the start, and some time in every turn.
const MAX_DATABASES: i64 = 1 << 16;

macro_rules! field {
    ($name:literal, $field:ident, $syntax:expr) => {
        Directive::field($name, $syntax, |config| &config.$field, |config| &mut config.$field)
    };
}

pub(super) static DIRECTIVES: &[Directive] = &[
    // The server and its clients
    field!("port", port, PORT).immutable(),
    field!("bind", bind, List).immutable(),
    field!("bind-source-addr", bind_source_addr, Text).immutable(),
    field!("protected-mode", protected_mode, YesNo),
    field!("tcp-backlog", tcp_backlog, COUNT).immutable(),
    field!("tcp-keepalive", tcp_keepalive, COUNT),
    field!("timeout", timeout, COUNT),
    field!("maxclients", maxclients, Integer(1, u32::MAX as i64)),
    field!("databases", databases, Integer(1, MAX_DATABASES)).immutable(),
    field!("loglevel", loglevel, Text),
    field!("pidfile", pidfile, Text).immutable(),
    field!("requirepass", requirepass, Text),
    field!("enable-debug-command", enable_debug_command, Text).immutable(),
    field!("enable-protected-configs", enable_protected_configs, Text).immutable(),
    field!("hz", hz, Clamped(1, 500)),
    field!("proto-max-bulk-len", proto_max_bulk_len, Memory(1 << 20, LONG_MAX)),
    field!("client-query-buffer-limit", client_query_buffer_limit, Memory(1 << 20, LONG_MAX)),
    field!("client-output-buffer-limit", client_output_buffer_limit, List),
    field!("shutdown-timeout", shutdown_timeout, COUNT),
    field!("shutdown-on-sigterm", shutdown_on_sigterm, List),
    field!("shutdown-on-sigint", shutdown_on_sigint, List),
    field!("busy-reply-threshold", busy_reply_threshold, LONG_COUNT).alias("lua-time-limit"),
    // Snapshots
    field!("dir", dir, Text).protected(),
    field!("dbfilename", dbfilename, FileName).protected(),
    field!("save", save, List),
    field!("stop-writes-on-bgsave-error", stop_writes_on_bgsave_error, YesNo),
    field!("rdbcompression", rdbcompression, YesNo),
    field!("rdbchecksum", rdbchecksum, YesNo).immutable(),
    field!("rdb-del-sync-files", rdb_del_sync_files, YesNo),
    field!("rdb-save-incremental-fsync", rdb_save_incremental_fsync, YesNo),
    field!("rdb-key-save-delay", rdb_key_save_delay, Integer(-INT_MAX - 1, INT_MAX)).hidden(),
    field!("key-load-delay", key_load_delay, Integer(-INT_MAX - 1, INT_MAX)).hidden(),
    // The append-only file
    field!("appendonly", appendonly, YesNo),
    field!("appendfilename", appendfilename, FileName).immutable(),
    field!("appenddirname", appenddirname, FileName).immutable(),
    field!("appendfsync", appendfsync, Text),
    field!("no-appendfsync-on-rewrite", no_appendfsync_on_rewrite, YesNo),
    field!("auto-aof-rewrite-percentage", auto_aof_rewrite_percentage, COUNT),
    field!("auto-aof-rewrite-min-size", auto_aof_rewrite_min_size, SIZE),
    field!("aof-load-truncated", aof_load_truncated, YesNo),
    field!("aof-use-rdb-preamble", aof_use_rdb_preamble, YesNo),
    field!("aof-timestamp-enabled", aof_timestamp_enabled, YesNo),
    field!("aof-rewrite-incremental-fsync", aof_rewrite_incremental_fsync, YesNo),
    field!("aof-disable-auto-gc", aof_disable_auto_gc, YesNo).hidden(),
    // Replication
    field!("replicaof", replicaof, List).alias("slaveof").immutable(),
    field!("masterauth", masterauth, Text),
    field!("masteruser", masteruser, Text),
    field!("replica-read-only", replica_read_only, YesNo).alias("slave-read-only"),
    field!("replica-serve-stale-data", replica_serve_stale_data, YesNo)
        .alias("slave-serve-stale-data"),
    field!("replica-priority", replica_priority, COUNT).alias("slave-priority"),
    field!("replica-announce-ip", replica_announce_ip, Text).alias("slave-announce-ip"),
    field!("replica-announce-port", replica_announce_port, PORT).alias("slave-announce-port"),
    field!("replica-announced", replica_announced, YesNo),
    field!("replica-ignore-disk-write-errors", replica_ignore_disk_write_errors, YesNo),
    field!("replica-ignore-maxmemory", replica_ignore_maxmemory, YesNo)
        .alias("slave-ignore-maxmemory"),
    field!("propagation-error-behavior", propagation_error_behavior, Text),
    field!("repl-diskless-sync", repl_diskless_sync, YesNo),
    field!("repl-diskless-sync-delay", repl_diskless_sync_delay, COUNT),
    field!("repl-diskless-sync-max-replicas", repl_diskless_sync_max_replicas, COUNT),
    field!("repl-diskless-load", repl_diskless_load, Text),
    field!("repl-ping-replica-period", repl_ping_replica_period, POSITIVE)
        .alias("repl-ping-slave-period"),
    field!("repl-timeout", repl_timeout, POSITIVE),
    field!("repl-backlog-size", repl_backlog_size, Memory(1, LONG_MAX)),
    field!("repl-backlog-ttl", repl_backlog_ttl, LONG_COUNT),
    field!("min-replicas-to-write", min_replicas_to_write, COUNT).alias("min-slaves-to-write"),
    field!("min-replicas-max-lag", min_replicas_max_lag, COUNT).alias("min-slaves-max-lag"),
    // Packed values
    field!("hash-max-listpack-entries", hash_max_listpack_entries, LONG_COUNT)
        .alias("hash-max-ziplist-entries"),
    field!("hash-max-listpack-value", hash_max_listpack_value, SIZE)
        .alias("hash-max-ziplist-value"),
    field!("list-max-listpack-size", list_max_listpack_size, Integer(-INT_MAX - 1, INT_MAX))
        .alias("list-max-ziplist-size"),
    field!("set-max-intset-entries", set_max_intset_entries, LONG_COUNT),
    field!("set-max-listpack-entries", set_max_listpack_entries, LONG_COUNT),
    field!("set-max-listpack-value", set_max_listpack_value, LONG_COUNT),
    field!("zset-max-listpack-entries", zset_max_listpack_entries, LONG_COUNT)
        .alias("zset-max-ziplist-entries"),
    field!("zset-max-listpack-value", zset_max_listpack_value, SIZE)
        .alias("zset-max-ziplist-value"),
    field!("stream-node-max-entries", stream_node_max_entries, LONG_COUNT),
    field!("stream-node-max-bytes", stream_node_max_bytes, SIZE),
    field!("hll-sparse-max-bytes", hll_sparse_max_bytes, SIZE),
    // Memory, notifications and the slow log
    field!("maxmemory", maxmemory, Memory(0, u64::MAX)),
    field!("maxmemory-policy", maxmemory_policy, Text),
    field!("maxmemory-samples", maxmemory_samples, POSITIVE),
    field!("maxmemory-eviction-tenacity", maxmemory_eviction_tenacity, Integer(0, 100)),
    field!("maxmemory-clients", maxmemory_clients, MemoryOrPercent),
    field!("active-expire-effort", active_expire_effort, Integer(1, 10)),
    field!("lfu-log-factor", lfu_log_factor, COUNT),
    field!("lfu-decay-time", lfu_decay_time, COUNT),
    field!("lazyfree-lazy-eviction", lazyfree_lazy_eviction, YesNo),
    field!("lazyfree-lazy-expire", lazyfree_lazy_expire, YesNo),
    field!("lazyfree-lazy-user-del", lazyfree_lazy_user_del, YesNo),
    field!("notify-keyspace-events", notify_keyspace_events, Text),
    field!("slowlog-log-slower-than", slowlog_log_slower_than, Integer(-1, i64::MAX)),
    field!("slowlog-max-len", slowlog_max_len, LONG_COUNT),
    // The safeguards and the control plane. Redis has neither, so `CONFIG GET *` leaves them out.
    field!("aof-replication-offsets", aof_replication_offsets, YesNo).hidden(),
    field!("aof-checksums", aof_checksums, YesNo).hidden(),
    field!("aof-adopt-rdb", aof_adopt_rdb, YesNo).hidden(),
    field!("replica-refuse-rollback", replica_refuse_rollback, YesNo).hidden(),
    field!("lossless", lossless, YesNo).immutable().hidden(),
    field!("lossless-members", lossless_members, List).immutable().hidden(),
    field!("lossless-self", lossless_self, Text).immutable().hidden(),
    field!("control-port", control_port, PORT).immutable().hidden(),
    field!("control-bind", control_bind, Text).immutable().hidden(),
    field!("control-token", control_token, Text).immutable().secret(),
    field!("control-faults", control_faults, YesNo).immutable().hidden(),
];
