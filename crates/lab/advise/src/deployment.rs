//! What a configuration file does not say.

use std::time::Duration;

use lastwrite_config::FEWEST_MEMBERS;
use lastwrite_scenario::Dataset;
use serde::Serialize;

/// In bytes a second, as in a scenario that sets none.
pub(crate) const BANDWIDTH: u64 = 100 << 20;

#[derive(Clone, Debug, Serialize)]
pub struct Deployment {
    /// In a Cluster, this and the sizes and the rate are each shard's.
    pub replicas: usize,
    pub sentinels: usize,
    pub shards: Option<usize>,
    /// Writes a second.
    pub rate: u64,
    pub value_bytes: u64,
    pub dataset_bytes: u64,
    /// What clients send after each write. Only the writes that it confirms then count.
    pub confirm: Option<String>,
    #[serde(skip)]
    pub watch: Watch,
    /// From a node's stop, for whatever reason, until it starts again.
    #[serde(skip)]
    pub restart_time: Duration,
    /// How far the replicas are behind when the master's host dies.
    #[serde(skip)]
    pub replica_lag: Duration,
    #[serde(skip)]
    pub fsync: Duration,
    #[serde(skip)]
    pub latency: Duration,
}

/// How a master comes to be replaced.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    /// It is also a Cluster's node timeout, and the time that an operator takes to step in.
    pub down_after: Duration,
    pub quorum: Option<usize>,
    pub failover_timeout: Option<Duration>,
    pub parallel_syncs: Option<usize>,
    pub reboot_down_after: Option<Duration>,
    /// The Sentinels lack the password of the nodes.
    pub is_locked_out: bool,
    /// A planned failover pauses the old master first.
    pub is_coordinated: bool,
}

/// How long the work on some data takes.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub(crate) save: Duration,
    pub(crate) load: Duration,
    pub(crate) sync: Duration,
}

impl Deployment {
    pub(crate) fn suits_lossless(&self) -> bool {
        self.replicas + 1 >= FEWEST_MEMBERS && self.sentinels > 0
    }

    pub(crate) fn fails_over_by_itself(&self) -> bool {
        self.sentinels > 0 || self.shards.is_some()
    }

    /// It is long enough for a failover to finish.
    pub(crate) fn partition(&self) -> Duration {
        self.watch.down_after + self.watch.down_after.max(Duration::from_secs(5))
    }

    /// Gives the master's first.
    pub(crate) fn node_names(&self) -> Vec<String> {
        let name = |index| match self.shards {
            Some(_) => format!("a{}", index + 1),
            None => format!("n{index}"),
        };
        (0..=self.replicas).map(name).collect()
    }

    #[cfg(test)]
    pub(crate) fn of(replicas: usize, sentinels: usize, rate: u64, sizes: [u64; 2]) -> Self {
        let (shards, confirm, watch, restart_time, replica_lag, fsync, latency) =
            Default::default();
        let [value_bytes, dataset_bytes] = sizes;
        Self {
            replicas,
            sentinels,
            shards,
            rate,
            value_bytes,
            dataset_bytes,
            confirm,
            watch,
            restart_time,
            replica_lag,
            fsync,
            latency,
        }
    }
}

impl Work {
    pub(crate) fn on(bytes: u64, deployment: &Deployment) -> Self {
        let dataset = Dataset { bytes, value_bytes: deployment.value_bytes };
        Self {
            save: dataset.saving_a_mark() * dataset.keys(),
            load: dataset.loading_a_mark() * dataset.keys(),
            sync: dataset.longest_sync(BANDWIDTH),
        }
    }
}
