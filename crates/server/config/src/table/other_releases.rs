//! The directives that Redis 7.2 lacks, as Redis 6.2, Redis 8.8 and Valkey 9.1 write them.

/// Valkey's names for directives that Redis 7.2 has. Its `CONFIG REWRITE` puts them in every file
/// that had the older name.
pub(super) const SYNONYMS: [(&str, &str); 8] = [
    ("primaryauth", "masterauth"),
    ("primaryuser", "masteruser"),
    ("commandlog-execution-slower-than", "slowlog-log-slower-than"),
    ("commandlog-slow-execution-max-len", "slowlog-max-len"),
    ("aof-rewrite-cpulist", "aof_rewrite_cpulist"),
    ("bgsave-cpulist", "bgsave_cpulist"),
    ("bio-cpulist", "bio_cpulist"),
    ("server-cpulist", "server_cpulist"),
];

/// What comes of ignoring a directive.
#[derive(Clone, Copy)]
pub(crate) enum Ignoring {
    Harmless,
    /// Our server is safe without it, but a prediction may be wrong, for this reason.
    Skews(&'static str),
    /// Our server would lose what its owner expects it to keep, for this reason.
    Unsafe(&'static str),
}

const OTHER_FULL_SYNC: Ignoring =
    Ignoring::Skews("a full sync is simulated as Redis 7.2 does it, with one buffer on the master");

/// Each name comes with the value at which its server behaves as Redis 7.2 does.
const CONSEQUENTIAL: [(&str, &str, Ignoring); 5] = [
    (
        "aof-load-corrupt-tail-max-size",
        "0",
        Ignoring::Skews("a damaged end of the AOF stops the boot here, instead of being dropped"),
    ),
    ("dual-channel-replication-enabled", "no", OTHER_FULL_SYNC),
    ("repl-rdb-channel", "no", OTHER_FULL_SYNC),
    ("replica-full-sync-buffer-limit", "0", OTHER_FULL_SYNC),
    (
        "import-mode",
        "no",
        Ignoring::Unsafe("import mode is not supported, so keys would expire and be evicted"),
    ),
];

const HARMLESS: &[&str] = &[
    "active-defrag-cycle-us",
    "array-slice-size",
    "array-sparse-kmax",
    "array-sparse-kmin",
    "availability-zone",
    "cluster-announce-client-ipv4",
    "cluster-announce-client-ipv6",
    "cluster-announce-client-port",
    "cluster-announce-client-tls-port",
    "cluster-blacklist-ttl",
    "cluster-compatibility-sample-ratio",
    "cluster-config-save-behavior",
    "cluster-databases",
    "cluster-manual-failover-timeout",
    "cluster-slot-migration-handoff-max-lag-bytes",
    "cluster-slot-migration-log-max-len",
    "cluster-slot-migration-write-pause-timeout",
    "cluster-slot-stats-enabled",
    "commandlog-large-reply-max-len",
    "commandlog-large-request-max-len",
    "commandlog-reply-larger-than",
    "commandlog-request-larger-than",
    "events-per-io-thread",
    "extended-redis-compatibility",
    "gopher-enabled",
    "hash-seed",
    "hide-user-data-from-log",
    "key-memory-histograms",
    "log-format",
    "log-timestamp-format",
    "lookahead",
    "max-new-connections-per-cycle",
    "max-new-tls-connections-per-cycle",
    "mptcp",
    "prefetch-batch-max-size",
    "rdb-version-check",
    "rdma-bind",
    "rdma-completion-vector",
    "rdma-port",
    "rdma-rx-size",
    "repl-mptcp",
    "slot-migration-max-failover-repl-bytes",
    "slowlog-entry-max-argc",
    "slowlog-entry-max-string-len",
    "stream-idmp-duration",
    "stream-idmp-maxsize",
    "tls-auth-clients-user",
    "tls-auto-reload-interval",
    "unixsocketgroup",
    "vset-force-single-threaded-execution",
];

/// Gives `None` unless `name`, which is in lower case, is such a directive.
pub(crate) fn ignoring(name: &str, value: &[u8]) -> Option<Ignoring> {
    match CONSEQUENTIAL.iter().find(|(known, ..)| *known == name) {
        Some((_, usual, _)) if value.eq_ignore_ascii_case(usual.as_bytes()) => {
            Some(Ignoring::Harmless)
        }
        Some((.., consequence)) => Some(*consequence),
        None => HARMLESS.contains(&name).then_some(Ignoring::Harmless),
    }
}

/// Valkey's options for a shutdown include two that act only in a Cluster.
pub(crate) fn without_cluster_options(name: &str, value: Vec<u8>) -> Vec<u8> {
    if !name.starts_with("shutdown-on-") {
        return value;
    }
    let lower = value.to_ascii_lowercase();
    let words = lower.split(|&byte| byte == b' ').map(|word| match word {
        b"failover" | b"safe" => &b"default"[..],
        other => other,
    });
    words.collect::<Vec<_>>().join(&b' ')
}
