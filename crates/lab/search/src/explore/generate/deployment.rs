//! The nodes, their settings and their clients. Limits are mostly tiny, so that a short run meets them.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_scenario::builder::{Client, Disk, Network, Node, ScenarioBuilder, Sentinels, Time};
use lastwrite_scenario::{Filesystem, Named, WorkloadKind};
use toml::Table;

use super::rng::Rng;
use crate::explore::Subject;

pub(super) type Name = &'static str;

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
    /// The scenario so far, without steps or clients.
    pub(super) scenario: ScenarioBuilder<'static>,
}

impl Deployment {
    pub(super) fn draw(rng: &mut Rng, subject: &Subject, is_lossless: bool) -> Self {
        let server = subject.profile();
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
        if subject.release().is_some_and(|release| release.is_redis_before(7, 0)) {
            config.remove("aof-timestamp-enabled");
        }
        if has_aof {
            config.extend(directive("appendonly", "yes"));
        }
        if nodes.len() > 1 {
            config.extend(settings(rng, REPLICATION));
        }
        if is_lossless {
            config.extend(directive("lossless", "yes"));
        } else if rng.chance(12) {
            config.extend(settings(rng, MEMORY));
            let baseline_kb = if server == Profile::Redis72 { REDIS_BASELINE_KB } else { 0 };
            let maxmemory = format!("{}kb", baseline_kb + rng.pick(&[24, 48]));
            config.extend(directive("maxmemory", maxmemory));
        }
        if has_safeguards && rng.chance(25) {
            config.extend(settings(rng, SAFEGUARDS));
        }

        let members = nodes.iter().zip(&masters).map(|(name, master)| {
            let config = (master.is_some() && rng.chance(20)).then(|| {
                match !is_lossless && rng.chance(70) {
                    true => directive("appendonly", !has_aof),
                    false => directive("replica-priority", rng.pick(&[0, 1])),
                }
            });
            (*name, Node { replicaof: master.map(|it| nodes[it]), config })
        });
        let ms = |ms| Some(Time(Duration::from_millis(ms)));
        let scenario = ScenarioBuilder {
            config,
            nodes: members.collect(),
            network: Network {
                latency: rng.maybe(25, &["5ms..30ms"]),
                bandwidth: rng.maybe(25, &["300kb", "2mb"]),
            },
            disk: Disk {
                fsync: rng.maybe(50, &["1ms..15ms", "20ms", "10ms..80ms"]),
                // Our node must need no more than POSIX promises. Every real server does need more,
                // at its first boot, and that would hide the rest.
                filesystem: subject.release().is_none().then_some(Filesystem::Posix),
            },
            sentinel: has_sentinels.then(|| Sentinels {
                count: None,
                quorum: Some(rng.pick(&[1, 2, 2])),
                down_after: ms(rng.pick(&[300, 1000])),
                failover_timeout: ms(rng.pick(&[1000, 3000])),
            }),
            ..ScenarioBuilder::default()
        };
        Self { nodes, sentinels, masters, has_aof, is_lossless, has_safeguards, scenario }
    }

    pub(super) fn clients(
        &self,
        rng: &mut Rng,
        duration: Duration,
    ) -> BTreeMap<Name, Client<'static>> {
        let names = &CLIENTS[..rng.pick(&[1, 1, 2, 2, 3])];
        names.iter().map(|name| (*name, self.client(rng, duration))).collect()
    }

    /// Now and then an application, since its writes are counted in another way than a client's.
    pub(super) fn apps(&self, rng: &mut Rng) -> BTreeMap<Name, Table> {
        let name = rng.pick(&["producer", "list-queue", "lock"]);
        BTreeMap::from_iter(rng.chance(8).then(|| (name, Table::new())))
    }

    fn client(&self, rng: &mut Rng, duration: Duration) -> Client<'static> {
        let (rate, value_size) = match rng.below(20) {
            0 => (1, 60_000),
            1 | 2 => (100, 1000),
            3 | 4 => (300, 100),
            _ => (rng.pick(&[10, 30, 60, 100]), 16),
        };
        let made_up = Vec::from_iter(
            WorkloadKind::ALL.iter().copied().filter(|it| *it != WorkloadKind::Replay),
        );
        let (workload, to) = (Some(rng.pick(&made_up)), rng.maybe(15, self.nodes));
        let confirm = rng.chance(25).then(|| {
            let replicas = rng.below(self.nodes.len());
            match self.has_aof && rng.chance(65) {
                true => format!("WAITAOF 1 {} 3000", if rng.chance(30) { replicas } else { 0 }),
                false => format!("WAIT {} {}", replicas.max(1), rng.pick(&[50, 3000])),
            }
        });
        // An idle stretch shows what only a new write would have set going.
        let until = rng.chance(30).then(|| Time(rng.millis(100..=duration.as_millis() as u64)));
        Client { workload, rate, value_size, to, confirm, until }
    }
}

fn settings(rng: &mut Rng, choices: Choices) -> Table {
    let drawn = choices
        .iter()
        .filter_map(|(percent, name, values)| Some(directive(name, rng.maybe(*percent, values)?)));
    drawn.flatten().collect()
}

fn directive(name: &str, value: impl Into<toml::Value>) -> Table {
    Table::from_iter([(name.to_owned(), value.into())])
}
