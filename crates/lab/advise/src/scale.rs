//! A run is a scale model. It has few writes, and every setting that counts writes or bytes is
//! shrunk to match. Times are real, so a loss in seconds carries over.

use std::time::Duration;

use lastwrite_config::{Config, EvictionPolicy};

use crate::Deployment;
use crate::sizing::FRAMING_BYTES;

/// Large values keep a shrunk backlog above the least that a server allows.
const LARGEST_VALUE: u64 = 1000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub(crate) rate: u64,
    pub(crate) value_bytes: u64,
}

impl Scale {
    /// This fills the memory of [`with_little_memory`] within ten seconds.
    pub(crate) const FILLING: Self = Self { rate: 20, value_bytes: 16 << 10 };

    pub(crate) fn at_most(rate: u64, deployment: &Deployment) -> Self {
        let rate = rate.min(deployment.rate);
        let value_bytes = deployment.stream_bytes_per_second() / rate - FRAMING_BYTES;
        Self { rate, value_bytes: value_bytes.min(LARGEST_VALUE) }
    }

    /// `unseen` is the part of a save that the run does not spend.
    pub(crate) fn shrink(self, config: &Config, real: &Deployment, unseen: Duration) -> Config {
        let mut config = config.clone();
        let shrink = |count: &mut u64, by: f64| *count = (*count as f64 / by).ceil() as u64;
        for point in &mut config.save {
            shrink(&mut point.changes, real.rate as f64 / self.rate as f64);
            // A save point counts from the end of the last save.
            point.after += Duration::from_secs(unseen.as_secs_f64().round() as u64);
        }
        let stream = self.rate * (self.value_bytes + FRAMING_BYTES);
        let buffer = &mut config.client_output_buffer_limit.replica;
        for bytes in [&mut buffer.hard, &mut buffer.soft, &mut config.repl_backlog_size] {
            shrink(bytes, real.stream_bytes_per_second() as f64 / stream as f64);
        }
        // The AOF of a run is tiny and would soon double. A step starts the rewrite instead.
        (config.maxmemory, config.auto_aof_rewrite_percentage) = (0, 0);
        config
    }
}

/// The run's keys have no deadlines, so a `volatile` policy is run as if they all had one.
pub(crate) fn with_little_memory(config: &Config) -> Config {
    let mut config = config.clone();
    (config.maxmemory, config.repl_backlog_size) = (4 << 20, Scale::FILLING.value_bytes);
    config.maxmemory_clients = Config::default().maxmemory_clients;
    if crate::caveats::evicts_only_keys_with_deadlines(&config) {
        config.maxmemory_policy = EvictionPolicy::AllKeysLru;
    }
    config
}
