//! The changes that are worth a try.

use std::time::Duration;

use lastwrite_config::{Config, EvictionPolicy, Fsync};

use crate::{Deployment, Failure, Sizing};

const OF_THE_MASTER: [Failure; 4] =
    [Failure::Kill, Failure::PowerCut, Failure::StalledDisk, Failure::Restart];
const OF_THE_LINKS: [Failure; 2] = [Failure::Partition, Failure::ReplicaAway];
const SHORT_LAG: Duration = Duration::from_secs(2);

pub(crate) struct Remedy {
    pub(crate) directives: Vec<(&'static str, String)>,
    pub(crate) confirm: Option<String>,
    pub(crate) why: &'static str,
    pub(crate) bears_on: Vec<Failure>,
}

pub(crate) fn remedies(
    config: &Config,
    deployment: Deployment,
    sizing: Option<&Sizing>,
) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    if !config.lossless {
        remedies.extend(for_storage(config));
        remedies.extend(for_failovers(config, deployment));
    }
    if config.maxmemory > 0 && config.maxmemory_policy != EvictionPolicy::NoEviction {
        let why = "Refuse writes when memory is full, instead of evicting keys. Not for a cache.";
        let lines = [("maxmemory-policy", "noeviction")];
        remedies.push(Remedy::of(config, &lines, why, &[Failure::MemoryFull]));
    }
    let backlog = sizing.and_then(|sizing| sizing.backlog.recommended.as_ref()?.split_once(' '));
    if let Some((_, size)) = backlog {
        let why = "Let a replica that was away resume, instead of copying the whole dataset.";
        let lines = [("repl-backlog-size", size)];
        remedies.push(Remedy::of(config, &lines, why, &[Failure::ReplicaAway]));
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
        let lines = [("no-appendfsync-on-rewrite", "no")];
        remedies.push(Remedy::of(config, &lines, why, &[Failure::PowerCut, Failure::StalledDisk]));
    }
    if is_unlogged || config.appendfsync == Fsync::No {
        let why = match is_unlogged {
            true => {
                "Log every write. On a running server, use CONFIG SET first: one that boots with \
                     appendonly yes and no AOF starts empty."
            }
            false => "Fsync the log each second, instead of leaving that to the kernel.",
        };
        let lines = [
            ("appendonly", "yes"),
            ("appendfsync", "everysec"),
            ("no-appendfsync-on-rewrite", "no"),
        ];
        remedies.push(Remedy::of(config, &lines, why, &OF_THE_MASTER));
    }
    if is_unlogged || config.appendfsync != Fsync::Always {
        let why = "Answer only once a write is on the disk. While the disk stalls, so do clients.";
        let lines =
            [("appendonly", "yes"), ("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")];
        remedies.push(Remedy::of(config, &lines, why, &OF_THE_MASTER));
    }
    remedies
}

fn for_failovers(config: &Config, deployment: Deployment) -> Vec<Remedy> {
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
        remedies.push(Remedy::of(config, &lines, why, &OF_THE_LINKS));
    }
    let why =
        "Have clients wait for every replica, and treat a write that is not confirmed as failed.";
    let confirm = Some(format!("WAIT {} 100", deployment.replicas));
    remedies.push(Remedy { confirm, ..Remedy::of(config, &[], why, &OF_THE_LINKS) });
    if deployment.suits_lossless() {
        let why =
            "Simulated on your file. Each node also needs lossless-members and lossless-self.";
        let lines =
            [("appendonly", "yes"), ("maxmemory-policy", "noeviction"), ("lossless", "yes")];
        remedies.push(Remedy::of(config, &lines, why, &Failure::ALL));
    }
    remedies
}

impl Remedy {
    /// Leaves out the lines that change nothing.
    fn of(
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
        Self { directives: directives.collect(), confirm: None, why, bears_on: on.to_vec() }
    }

    pub(crate) fn apply(&self, config: &Config) -> Config {
        let mut config = config.clone();
        for (name, value) in &self.directives {
            config.set_line(name, value).expect("a remedy's lines are valid");
        }
        config
    }
}
