//! The counters behind `INFO`.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::{Now, UnixSeconds};
use lastwrite_commands::Command;

use super::latency::Latencies;

#[derive(Default)]
pub(crate) struct Stats {
    pub(crate) connections: u64,
    pub(crate) rejected_connections: u64,
    pub(crate) input: Traffic,
    pub(crate) output: Traffic,
    pub(crate) peak_memory: u64,
    pub(crate) full_syncs: u64,
    pub(crate) partial_syncs: u64,
    pub(crate) refused_partial_syncs: u64,
    pub(crate) evicted_keys: u64,
    pub(crate) evicted_clients: u64,
    pub(crate) keys_loaded: usize,
    pub(crate) keys_expired_at_load: usize,
    /// By `Command::index`.
    pub(crate) commands: Vec<CommandStats>,
    /// How many different commands have been called.
    pub(crate) distinct_commands: u64,
    /// By the first word of the error.
    pub(crate) errors: BTreeMap<String, u64>,
    rate: Rate,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct CommandStats {
    pub(crate) calls: u64,
    pub(crate) rejected: u64,
    pub(crate) failed: u64,
    pub(crate) time: Duration,
    pub(crate) latencies: Latencies,
}

/// What has gone over the connections in one direction.
#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) transfers: u64,
    pub(crate) bytes: u64,
    /// The part of them that is a master's snapshots and its stream.
    pub(crate) replication_bytes: u64,
}

impl Traffic {
    pub(crate) fn count(&mut self, bytes: usize, is_replication: bool) {
        self.transfers += 1;
        self.bytes += bytes as u64;
        self.replication_bytes += if is_replication { bytes as u64 } else { 0 };
    }
}

/// Commands in the current second and in the one before, which needs no timer.
#[derive(Clone, Copy, Default)]
struct Rate {
    second: UnixSeconds,
    current: u64,
    previous: u64,
}

impl Rate {
    fn roll(&mut self, second: UnixSeconds) {
        if second != self.second {
            let previous = if second.0 == self.second.0 + 1 { self.current } else { 0 };
            *self = Self { second, current: 0, previous };
        }
    }
}

impl Stats {
    pub(crate) fn new() -> Self {
        let commands = vec![CommandStats::default(); lastwrite_commands::COUNT];
        Self { commands, ..Self::default() }
    }

    pub(crate) fn of(&mut self, command: &Command) -> &mut CommandStats {
        &mut self.commands[command.index()]
    }

    pub(crate) fn count_call(&mut self, command: &Command, now: Now) {
        let calls = &mut self.commands[command.index()].calls;
        self.distinct_commands += u64::from(*calls == 0);
        *calls += 1;
        self.rate.roll(now.second());
        self.rate.current += 1;
    }

    pub(crate) fn count_error(&mut self, text: &str) {
        let code = text.split(' ').next().unwrap_or_default();
        *self.errors.entry(code.to_owned()).or_default() += 1;
    }

    pub(crate) fn commands_per_second(&self, now: Now) -> u64 {
        let mut rate = self.rate;
        rate.roll(now.second());
        rate.previous
    }
}
