//! The nodes, their settings, their disks and their links.

use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_scenario::Filesystem;
use lastwrite_scenario::builder::{Disk, Network, Node, ScenarioBuilder, Sentinels, Time};
use toml::Table;

use super::rng::Rng;
use super::settings::{self, directive};
use crate::explore::Subject;

pub(super) type Name = &'static str;

const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];
const SENTINELS: [&str; 5] = ["s1", "s2", "s3", "s4", "s5"];
/// About what Redis uses before it holds any key.
const REDIS_BASELINE_KB: u32 = 1200;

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
    pub(super) is_binary: bool,
    /// The scenario so far, without steps or clients.
    pub(super) scenario: ScenarioBuilder<'static>,
}

impl Deployment {
    pub(super) fn draw(rng: &mut Rng, subject: &Subject, is_lossless: bool) -> Self {
        let server = subject.profile();
        let (has_safeguards, is_binary) =
            (server == Profile::Lastwrite, subject.release().is_some());
        let sizes: &[_] =
            if is_lossless { &[3, 3, 3, 3, 4, 5] } else { &[1, 1, 2, 2, 2, 3, 3, 3, 4] };
        let nodes = &NODES[..rng.pick(sizes)];
        let is_chained = !is_lossless && rng.chance(45);
        let master =
            |node: usize| node.checked_sub(1).map(|it| if is_chained { it.min(1) } else { 0 });
        let masters: Vec<_> = (0..nodes.len()).map(master).collect();
        let has_sentinels = is_lossless || (nodes.len() > 1 && rng.chance(15));
        let voters = rng.pick(if is_lossless { &[3, 3, 3, 5] } else { &[1, 2, 3, 3, 3, 3, 4, 5] });
        let sentinels = if has_sentinels { &SENTINELS[..voters] } else { &[] };
        let has_aof = is_lossless || rng.chance(60);

        let mut config = Table::new();
        let groups = [
            (settings::SNAPSHOTS, true),
            // A step may turn the AOF on later.
            (settings::AOF, true),
            (settings::DATA, true),
            (settings::ENCODINGS, rng.chance(50)),
            (settings::REPLICATION, nodes.len() > 1),
            (settings::PASSWORD, rng.chance(10)),
            (settings::SAFEGUARDS, has_safeguards && rng.chance(25)),
        ];
        for (choices, _) in groups.into_iter().filter(|(_, is_drawn)| *is_drawn) {
            config.extend(settings::draw(rng, choices));
        }
        if has_aof {
            config.extend(directive("appendonly", "yes"));
        }
        if is_lossless {
            config.extend(directive("lossless", "yes"));
        } else if rng.chance(12) {
            config.extend(settings::draw(rng, settings::MEMORY));
            let baseline_kb = if server == Profile::Redis72 { REDIS_BASELINE_KB } else { 0 };
            let maxmemory = format!("{}kb", baseline_kb + rng.pick(&[24, 48]));
            config.extend(directive("maxmemory", maxmemory));
        }

        let members = nodes.iter().zip(&masters).map(|(name, master)| {
            let config = (master.is_some() && rng.chance(35)).then(|| {
                let mut own = settings::draw(rng, settings::REPLICA);
                own.extend(settings::draw(rng, settings::ENCODINGS));
                // Only a packed set forgets the sign of a zero. A binary's digest shows that, and
                // it would hide every other divergence.
                own.retain(|name, _| !is_binary || !name.starts_with("zset"));
                if !is_lossless {
                    own.extend(settings::draw(rng, settings::UNSAFE_REPLICA));
                }
                known_to(subject, own)
            });
            (*name, Node { replicaof: master.map(|it| nodes[it]), config })
        });
        let ms = |ms| Some(Time(Duration::from_millis(ms)));
        let scenario = ScenarioBuilder {
            config: known_to(subject, config),
            nodes: members.collect(),
            network: Network {
                latency: rng.maybe(25, &["5ms..30ms"]),
                bandwidth: rng.maybe(25, &["300kb", "2mb"]),
                // An older C library cannot resolve a name without loading a file, and
                // the members of a `lossless` group keep their addresses.
                hostnames: rng.maybe(15, &[true]).filter(|_| !is_binary && !is_lossless),
            },
            disk: Disk {
                fsync: rng.maybe(50, &["1ms..15ms", "20ms", "10ms..80ms"]),
                writeback: rng.maybe(10, &["200ms..900ms"]),
                // Our node must need no more than POSIX promises. Every real server does need more,
                // at its first boot, and that would hide the rest.
                filesystem: (subject.profile() == Profile::Lastwrite).then_some(Filesystem::Posix),
            },
            sentinel: has_sentinels.then(|| Sentinels {
                count: Some(voters),
                quorum: Some(rng.pick(&[1, 2, 2]).min(voters)),
                down_after: ms(
                    rng.pick(&[300, 1000, 1000, 3000][..if is_lossless { 2 } else { 4 }])
                ),
                failover_timeout: ms(rng.pick(&[1000, 3000])),
                parallel_syncs: rng.maybe(25, &[2]),
                reboot_down_after: rng.maybe(15, &[1000]).and_then(ms),
            }),
            ..ScenarioBuilder::default()
        };
        Self {
            nodes,
            sentinels,
            masters,
            has_aof,
            is_lossless,
            has_safeguards,
            is_binary,
            scenario,
        }
    }

    pub(super) fn has_plain_sentinels(&self) -> bool {
        !self.sentinels.is_empty() && !self.is_lossless
    }
}

/// Leaves out the directives that an old release would refuse.
fn known_to(subject: &Subject, mut config: Table) -> Table {
    let later = [
        ((7, 0), "aof-timestamp-enabled"),
        ((7, 0), "repl-diskless-sync-max-replicas"),
        ((7, 0), "replica-ignore-disk-write-errors"),
        ((7, 0), "shutdown-timeout"),
        ((7, 2), "set-max-listpack-entries"),
    ];
    for ((major, minor), name) in later {
        if subject.release().is_some_and(|release| release.is_redis_before(major, minor)) {
            config.remove(name);
        }
    }
    config
}
