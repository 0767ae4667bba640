//! Directives and the values that they are drawn from. Limits are mostly tiny, so that a short run
//! meets them.

use toml::Table;

use super::rng::Rng;

/// How often each is set, in percent, and to what.
pub(super) type Choices = &'static [(u32, &'static str, &'static [&'static str])];

pub(super) const SNAPSHOTS: Choices = &[
    (60, "save", &["", "1 1", "2 50"]),
    (20, "rdbcompression", &["no"]),
    (20, "stop-writes-on-bgsave-error", &["no"]),
    (5, "rdbchecksum", &["no"]),
    // A slow save or load leaves time for writes and faults to meet it.
    (10, "rdb-key-save-delay", &["500"]),
    (10, "key-load-delay", &["500"]),
    (5, "shutdown-timeout", &["0", "1"]),
];
/// Two nodes that differ in these must still hold the same data.
pub(super) const ENCODINGS: Choices = &[
    (50, "hash-max-listpack-entries", &["0", "3"]),
    (30, "hash-max-listpack-value", &["4"]),
    (50, "list-max-listpack-size", &["1", "3", "-1"]),
    (50, "set-max-intset-entries", &["0", "3"]),
    (50, "set-max-listpack-entries", &["0", "4"]),
    (50, "zset-max-listpack-entries", &["0", "3"]),
    (30, "zset-max-listpack-value", &["4"]),
    (60, "stream-node-max-entries", &["1", "2", "5"]),
];
pub(super) const DATA: Choices = &[
    // This one shows in a string's bytes, so it must be the same on all nodes.
    (10, "hll-sparse-max-bytes", &["30"]),
    (15, "lazyfree-lazy-expire", &["yes"]),
    (10, "lazyfree-lazy-user-del", &["yes"]),
    (5, "notify-keyspace-events", &["KEA"]),
    (5, "hz", &["2", "50"]),
    (5, "active-expire-effort", &["10"]),
];
pub(super) const AOF: Choices = &[
    (60, "appendfsync", &["always", "always", "no"]),
    (40, "auto-aof-rewrite-min-size", &["1kb", "8kb", "32kb"]),
    (35, "aof-use-rdb-preamble", &["no"]),
    (10, "aof-timestamp-enabled", &["yes"]),
    (5, "no-appendfsync-on-rewrite", &["yes"]),
    (3, "aof-load-truncated", &["no"]),
];
pub(super) const REPLICATION: Choices = &[
    (100, "repl-diskless-sync-delay", &["0", "0", "0", "0", "1"]),
    (100, "repl-ping-replica-period", &["1"]),
    (95, "repl-timeout", &["2", "3", "5"]),
    (45, "repl-diskless-sync", &["no"]),
    (10, "repl-diskless-sync-max-replicas", &["1"]),
    (25, "repl-diskless-load", &["swapdb", "on-empty-db"]),
    (50, "repl-backlog-size", &["16kb"]),
    (30, "repl-backlog-ttl", &["1"]),
    (30, "client-output-buffer-limit", &["replica 48kb 0 0", "replica 256kb 16kb 1"]),
    (12, "min-replicas-to-write", &["1", "1", "2"]),
    (50, "min-replicas-max-lag", &["1"]),
    (8, "replica-serve-stale-data", &["no"]),
    (3, "rdb-del-sync-files", &["yes"]),
];
/// What a replica may have otherwise than its master.
pub(super) const REPLICA: Choices = &[
    (30, "replica-priority", &["0", "1"]),
    (30, "repl-diskless-load", &["disabled", "swapdb"]),
    (30, "repl-diskless-sync", &["yes", "no"]),
    (30, "repl-backlog-size", &["16kb", "1mb"]),
    (30, "save", &["", "1 1"]),
    (30, "aof-use-rdb-preamble", &["yes", "no"]),
    (20, "lazyfree-lazy-expire", &["yes"]),
];
/// The promise of `lossless` rests on its own choice of these.
pub(super) const UNSAFE_REPLICA: Choices = &[
    (50, "appendonly", &["yes", "no"]),
    (30, "appendfsync", &["always", "everysec", "no"]),
    (8, "replica-read-only", &["no"]),
    (10, "replica-ignore-maxmemory", &["no"]),
    (10, "replica-ignore-disk-write-errors", &["yes"]),
];
pub(super) const PASSWORD: Choices =
    &[(100, "requirepass", &["drawn"]), (100, "masterauth", &["drawn"])];
pub(super) const MEMORY: Choices = &[
    // The backlog counts too, and must leave room for some keys.
    (100, "repl-backlog-size", &["16kb"]),
    (90, "maxmemory-policy", &POLICIES),
    (20, "lazyfree-lazy-eviction", &["yes"]),
];
const POLICIES: [&str; 7] = [
    "allkeys-lru",
    "allkeys-random",
    "allkeys-lfu",
    "volatile-ttl",
    "volatile-lru",
    "volatile-lfu",
    "volatile-random",
];
pub(super) const SAFEGUARDS: Choices = &[
    (60, "aof-replication-offsets", &["yes"]),
    (50, "aof-checksums", &["yes"]),
    (50, "aof-adopt-rdb", &["no"]),
    (30, "replica-refuse-rollback", &["yes"]),
];

pub(super) fn draw(rng: &mut Rng, choices: Choices) -> Table {
    let drawn = choices
        .iter()
        .filter_map(|(percent, name, values)| Some(directive(name, rng.maybe(*percent, values)?)));
    drawn.flatten().collect()
}

pub(super) fn directive(name: &str, value: impl Into<toml::Value>) -> Table {
    Table::from_iter([(name.to_owned(), value.into())])
}
