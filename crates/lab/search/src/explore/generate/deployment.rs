//! The nodes, their settings and their clients. Limits are mostly tiny, so that a short run meets them.

use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_scenario::{Named, WorkloadKind};
use toml::Table;

use super::rng::Rng;
use crate::explore::draft::{table, time};

const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];
const SENTINELS: [&str; 3] = ["s1", "s2", "s3"];
const CLIENTS: [&str; 3] = ["u", "v", "w"];

/// How often each is set, in percent, and to what.
type Choices = &'static [(u32, &'static str, &'static [&'static str])];

const SNAPSHOTS: Choices = &[
    (60, "save", &["", "1 1", "2 50"]),
    (20, "rdbcompression", &["no"]),
    (20, "stop-writes-on-bgsave-error", &["no"]),
    (10, "hash-max-listpack-entries", &["1"]),
    (10, "list-max-listpack-size", &["1"]),
    (10, "stream-node-max-entries", &["2"]),
];
const AOF: Choices = &[
    (60, "appendfsync", &["always", "always", "no"]),
    (40, "auto-aof-rewrite-min-size", &["1kb", "8kb", "32kb"]),
    (25, "aof-use-rdb-preamble", &["no"]),
    (10, "aof-timestamp-enabled", &["yes"]),
    (5, "no-appendfsync-on-rewrite", &["yes"]),
];
const REPLICATION: Choices = &[
    (100, "repl-diskless-sync-delay", &["0", "0", "0", "0", "1"]),
    (100, "repl-ping-replica-period", &["1"]),
    (95, "repl-timeout", &["2", "3", "5"]),
    (45, "repl-diskless-sync", &["no"]),
    (25, "repl-diskless-load", &["swapdb", "on-empty-db"]),
    (50, "repl-backlog-size", &["16kb"]),
    (30, "repl-backlog-ttl", &["1"]),
    (30, "client-output-buffer-limit", &["replica 48kb 0 0", "replica 256kb 16kb 1"]),
    (10, "min-replicas-to-write", &["1"]),
    (50, "min-replicas-max-lag", &["1"]),
];
/// About what Redis uses before it holds any key.
const REDIS_BASELINE_KB: u32 = 1200;
const MEMORY: Choices = &[
    // The backlog counts too, and must leave room for some keys.
    (100, "repl-backlog-size", &["16kb"]),
    (90, "maxmemory-policy", &["allkeys-lru", "allkeys-random", "allkeys-lfu", "volatile-ttl"]),
];

const SAFEGUARDS: Choices = &[
    (60, "aof-replication-offsets", &["yes"]),
    (50, "aof-checksums", &["yes"]),
    (50, "aof-adopt-rdb", &["no"]),
    (30, "replica-refuse-rollback", &["yes"]),
];

pub(super) struct Deployment {
    /// The first is the master.
    pub(super) nodes: &'static [&'static str],
    pub(super) sentinels: &'static [&'static str],
    /// Whom each node follows at first.
    pub(super) masters: Vec<Option<usize>>,
    pub(super) has_aof: bool,
    pub(super) is_lossless: bool,
    /// Whether its server is ours, and not Redis.
    pub(super) has_safeguards: bool,
    /// Its part of the scenario.
    pub(super) tables: Table,
}

impl Deployment {
    pub(super) fn draw(rng: &mut Rng, server: Profile, is_lossless: bool) -> Self {
        let has_safeguards = server == Profile::Lastwrite;
        let sizes: &[_] =
            if is_lossless { &[3, 3, 3, 3, 4, 5] } else { &[1, 1, 2, 2, 2, 3, 3, 3, 4] };
        let nodes = &NODES[..rng.pick(sizes)];
        let is_chained = !is_lossless && rng.chance(45);
        let master =
            |node: usize| node.checked_sub(1).map(|it| if is_chained { it.min(1) } else { 0 });
        let masters: Vec<_> = (0..nodes.len()).map(master).collect();
        let has_sentinels = is_lossless || (nodes.len() > 1 && rng.chance(12));
        let sentinels = if has_sentinels { &SENTINELS[..] } else { &[] };
        let has_aof = is_lossless || rng.chance(60);

        let mut config = settings(rng, SNAPSHOTS);
        // A step may turn the AOF on later.
        config.extend(settings(rng, AOF));
        if has_aof {
            config.extend(table!("appendonly" => "yes"));
        }
        if nodes.len() > 1 {
            config.extend(settings(rng, REPLICATION));
        }
        if is_lossless {
            config.extend(table!("lossless" => "yes"));
        } else if rng.chance(12) {
            config.extend(settings(rng, MEMORY));
            let baseline_kb = if server == Profile::Redis72 { REDIS_BASELINE_KB } else { 0 };
            config
                .extend(table!("maxmemory" => format!("{}kb", baseline_kb + rng.pick(&[24, 48]))));
        }
        if has_safeguards && rng.chance(25) {
            config.extend(settings(rng, SAFEGUARDS));
        }

        let mut members = Table::new();
        for (name, master) in nodes.iter().zip(&masters) {
            let mut node = master.map_or(Table::new(), |it| table!("replicaof" => nodes[it]));
            if master.is_some() && rng.chance(20) {
                let own = match !is_lossless && rng.chance(70) {
                    true => table!("appendonly" => !has_aof),
                    false => table!("replica-priority" => rng.pick(&[0, 1])),
                };
                node.extend(table!("config" => own));
            }
            members.extend(table!(*name => node));
        }

        let network: Choices =
            &[(25, "latency", &["5ms..30ms"]), (25, "bandwidth", &["300kb", "2mb"])];
        let disk: Choices = &[(50, "fsync", &["1ms..15ms", "20ms", "10ms..80ms"])];
        let mut tables = table! {
            "config" => config,
            "nodes" => members,
            "network" => settings(rng, network),
            "disk" => settings(rng, disk),
        };
        if !sentinels.is_empty() {
            let sentinel = table! {
                "quorum" => rng.pick(&[1, 2, 2]),
                "down-after" => rng.pick(&["300ms", "1s"]),
                "failover-timeout" => rng.pick(&["1s", "3s"]),
            };
            tables.extend(table!("sentinel" => sentinel));
        }
        Self { nodes, sentinels, masters, has_aof, is_lossless, has_safeguards, tables }
    }

    pub(super) fn clients(&self, rng: &mut Rng, duration: Duration) -> Table {
        let mut clients = Table::new();
        for name in &CLIENTS[..rng.pick(&[1, 1, 2, 2, 3])] {
            clients.extend(table!(*name => self.client(rng, duration)));
        }
        clients
    }

    /// Now and then an application, since its writes are counted in another way than a client's.
    pub(super) fn apps(&self, rng: &mut Rng) -> Table {
        let name = rng.pick(&["producer", "list-queue", "lock"]);
        if rng.chance(8) { table!(name => Table::new()) } else { Table::new() }
    }

    fn client(&self, rng: &mut Rng, duration: Duration) -> Table {
        let (rate, size) = match rng.below(20) {
            0 => (1, 60_000),
            1 | 2 => (100, 1000),
            3 | 4 => (300, 100),
            _ => (rng.pick(&[10, 30, 60, 100]), 16),
        };
        let workload = rng.pick(WorkloadKind::ALL).name();
        let mut client = table!("workload" => workload, "rate" => rate, "value-size" => size);
        if rng.chance(15) {
            client.extend(table!("to" => rng.pick(self.nodes)));
        }
        if rng.chance(25) {
            let replicas = rng.below(self.nodes.len());
            let confirm = match self.has_aof && rng.chance(65) {
                true => format!("WAITAOF 1 {} 3000", if rng.chance(30) { replicas } else { 0 }),
                false => format!("WAIT {} {}", replicas.max(1), rng.pick(&[50, 3000])),
            };
            client.extend(table!("confirm" => confirm));
        }
        // An idle stretch shows what only a new write would have set going.
        if rng.chance(30) {
            let until = rng.millis(100..=duration.as_millis() as u64);
            client.extend(table!("until" => time(until)));
        }
        client
    }
}

fn settings(rng: &mut Rng, choices: Choices) -> Table {
    let mut table = Table::new();
    for (percent, key, values) in choices {
        if rng.chance(*percent) {
            table.extend(table!(*key => rng.pick(values)));
        }
    }
    table
}
