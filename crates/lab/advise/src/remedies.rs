//! The changes that are worth a try.

use std::time::Duration;

use lastwrite_config::{Config, EvictionPolicy, Fsync};

use crate::setup::Setup;
use crate::{Deployment, Failure, Sizing};

const OF_STORAGE: [Failure; 5] = [
    Failure::Kill,
    Failure::PowerCut,
    Failure::StalledDisk,
    Failure::Restart,
    Failure::PowerCutInSnapshot,
];
const OF_REPLICAS: [Failure; 3] = [Failure::Partition, Failure::ReplicaAway, Failure::HostDies];
const SHORT_LAG: Duration = Duration::from_secs(2);
/// A failover is over this long after the master was missed.
const FAILING_OVER: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub(crate) struct Remedy {
    pub(crate) directives: Vec<(&'static str, String)>,
    pub(crate) confirm: Option<String>,
    pub(crate) restart_time: Option<Duration>,
    pub(crate) is_coordinated: bool,
    pub(crate) why: &'static str,
    pub(crate) bears_on: Vec<Failure>,
    /// It helps if there is one full resync less, whatever is lost.
    pub(crate) is_for_resyncs: bool,
    /// Each of these does all that the one before it does.
    pub(crate) is_for_storage: bool,
}

pub(crate) fn all(
    config: &Config,
    deployment: &Deployment,
    sizing: Option<&Sizing>,
) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    if !config.lossless {
        let mark = |remedy| Remedy { is_for_storage: true, ..remedy };
        remedies.extend(for_storage(config).into_iter().map(mark));
        remedies.extend(for_failovers(config, deployment));
    }
    if config.maxmemory > 0 && config.maxmemory_policy != EvictionPolicy::NoEviction {
        let why = "Refuse writes when memory is full, instead of evicting keys. Not for a cache.";
        let lines = [("maxmemory-policy", "noeviction")];
        remedies.push(Remedy::of(config, &lines, why, &[Failure::MemoryFull]));
    }
    let Some(Sizing { backlog, replica_buffer, .. }) = sizing else { return remedies };
    let resume = "Let a replica that was away resume, instead of copying the whole dataset.";
    let finish = "Let a full sync finish, instead of overflowing its buffer and starting again.";
    for (name, size, why) in [
        ("repl-backlog-size", backlog, resume),
        ("client-output-buffer-limit", replica_buffer, finish),
    ] {
        let value = size.recommended.as_ref().and_then(|line| line.strip_prefix(name));
        let of =
            |value: &str| Remedy::of(config, &[(name, value.trim())], why, &[Failure::ReplicaAway]);
        remedies.extend(value.map(of).map(|it| Remedy { is_for_resyncs: true, ..it }));
    }
    remedies
}

fn for_storage(config: &Config) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    let is_unlogged = !config.appendonly;
    if Failure::Restart.tests_storage(config) {
        let why = "Save when the server is stopped with SIGTERM.";
        let lines = [("shutdown-on-sigterm", "save")];
        remedies.push(Remedy::of(config, &lines, why, &[Failure::Restart]));
    }
    if !is_unlogged && config.no_appendfsync_on_rewrite && config.appendfsync != Fsync::No {
        let why = "Go on fsyncing during a rewrite or a save. A busy disk then delays clients.";
        remedies.push(Remedy::of(config, &[("no-appendfsync-on-rewrite", "no")], why, &OF_STORAGE));
    }
    let logging = |policy| {
        [("appendonly", "yes"), ("appendfsync", policy), ("no-appendfsync-on-rewrite", "no")]
    };
    if is_unlogged || config.appendfsync == Fsync::No {
        let why = "Log every write, and fsync the log each second.";
        let bears_on = [Failure::Kill, Failure::PowerCut, Failure::Restart];
        remedies.push(Remedy::of(config, &logging("everysec"), why, &bears_on));
    }
    if is_unlogged || config.appendfsync != Fsync::Always {
        let why = "Answer only once a write is on the disk. While the disk stalls, so do clients.";
        remedies.push(Remedy::of(config, &logging("always"), why, &OF_STORAGE));
    }
    remedies
}

fn for_failovers(config: &Config, deployment: &Deployment) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    if deployment.replicas == 0 {
        return remedies;
    }
    let lag = config.min_replicas_max_lag;
    if config.min_replicas_to_write == 0 || lag.is_zero() || lag > SHORT_LAG {
        let why = "Have a master that is cut off from its replicas refuse writes.";
        let (least, lag) =
            (config.min_replicas_to_write.max(1).to_string(), SHORT_LAG.as_secs().to_string());
        let lines = [("min-replicas-to-write", &*least), ("min-replicas-max-lag", &*lag)];
        // Without a spare replica, it also stops writes whenever a node is missing.
        let has_spare = deployment.replicas > config.min_replicas_to_write.max(1);
        let bears_on = if has_spare { &[Failure::Partition][..] } else { &OF_REPLICAS };
        remedies.push(Remedy::of(config, &lines, why, bears_on));
    }
    if deployment.confirm.is_none() {
        let why = "Have clients wait for a replica, and treat a write that it lacks as failed.";
        let timeout = 100 + (deployment.latency * 4 + deployment.fsync * 2).as_millis() / 100 * 100;
        // The Sentinels and a Cluster promote the replica that has most. An operator may not.
        let count = if deployment.fails_over_by_itself() { 1 } else { deployment.replicas };
        let confirm = Some(format!("WAIT {count} {timeout}"));
        remedies.push(Remedy { confirm, ..Remedy::of(config, &[], why, &OF_REPLICAS) });
    }
    let late = deployment.watch.down_after + FAILING_OVER;
    if deployment.shards.is_none() && deployment.restart_time < late {
        let why = "Let a replica take over before the master comes back with less than it had.";
        let remedy = Remedy::of(config, &[], why, &[Failure::LostVolume]);
        remedies.push(Remedy { restart_time: Some(late), ..remedy });
    }
    remedies
}

impl Remedy {
    /// Leaves out the lines that change nothing.
    pub(crate) fn of(
        config: &Config,
        lines: &[(&'static str, &str)],
        why: &'static str,
        on: &[Failure],
    ) -> Self {
        let is_new = |(name, value): &&(&str, &str)| {
            config.get([name.as_bytes()].into_iter()).iter().all(|(_, old)| old != value.as_bytes())
        };
        let directives =
            lines.iter().filter(is_new).map(|(name, value)| (*name, (*value).to_owned()));
        Self { directives: directives.collect(), why, bears_on: on.to_vec(), ..Self::default() }
    }

    pub(crate) fn apply(&self, setup: &Setup) -> Setup {
        let mut setup = setup.clone();
        for config in [&mut setup.master, &mut setup.replica] {
            for (name, value) in &self.directives {
                config.set_line(name, value).expect("a remedy's lines are valid");
            }
            config.imply_lossless();
        }
        let deployment = &mut setup.deployment;
        deployment.confirm = self.confirm.clone().or(deployment.confirm.take());
        deployment.restart_time = self.restart_time.unwrap_or(deployment.restart_time);
        deployment.watch.is_coordinated |= self.is_coordinated;
        setup
    }
}
