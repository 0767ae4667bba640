//! How much memory a run is expected to need, from its scenario alone.
//!
//! The figures are measured peaks, rounded up. `docs/benchmarks.md` compares them with real runs.

mod commands;

use std::iter::Sum;
use std::ops::Add;

use lastwrite_config::Config;

use crate::{ClientSpec, NodeSpec, Scenario, WorkloadKind};

/// What the history, the final read and the audit keep of one write, beside its value.
const HISTORY_BYTES: f64 = 1200.0;
/// What the ledger keeps of one write for each node.
const LEDGER_BYTES: f64 = 350.0;
/// What a trace keeps of one write, for its client and for each node.
const TRACE_BYTES: f64 = 450.0;
/// A key or an element beside its value: in memory, and in a file or on a link.
const ENTRY_BYTES: f64 = 130.0;
const ENCODED_ENTRY_BYTES: f64 = 60.0;
/// The allocator rounds a value's size up.
const ALLOCATOR_SLACK: f64 = 1.25;
/// A rewrite or a save holds the old file beside the new, which grows by doubling.
const FILE_COPIES: f64 = 2.5;
/// An RDB is compressed.
const RDB_EXPANSION: f64 = 3.0;
/// The buffers of a node's process and of its links.
const NODE_BYTES: f64 = (2 << 20) as f64;
/// This leaves room for rounding, and for the loads of a node.
const SPARE_WRITES: usize = 64;

/// What is put into a deployment. A `send` step can name any size, so these are not integers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    /// The operations that the history records.
    pub(crate) writes: f64,
    /// The keys and elements that they leave, and the bytes of their values.
    pub(crate) entries: f64,
    pub(crate) stored_bytes: f64,
    /// The bytes of values in the AOF and the replication stream.
    pub(crate) logged_bytes: f64,
}

/// The memory that a run needs, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// The nodes' data and buffers, and the record of the run.
    pub run: u64,
    /// The files, which only the simulator keeps in memory.
    pub disks: u64,
    pub trace: u64,
    /// The part of `run` that is one node's data.
    pub(crate) node: u64,
}

impl Load {
    /// Each write leaves one entry with a value of this size.
    pub(crate) fn of(writes: f64, value_bytes: f64) -> Self {
        let bytes = writes * value_bytes;
        Self { writes, entries: writes, stored_bytes: bytes, logged_bytes: bytes }
    }

    fn in_memory(self) -> f64 {
        self.stored_bytes * ALLOCATOR_SLACK + self.entries * ENTRY_BYTES
    }

    fn snapshot(self) -> f64 {
        self.stored_bytes + self.entries * ENCODED_ENTRY_BYTES
    }

    fn stream(self) -> f64 {
        self.logged_bytes + self.writes * ENCODED_ENTRY_BYTES
    }
}

impl Scenario {
    /// Every node is taken to hold all the data, since steps can make it a replica of any other.
    pub fn footprint(&self) -> Footprint {
        let clients: Load = self.clients.iter().map(client_load).sum();
        let apps: Load = self.apps.chosen.iter().map(|app| app.load(self.apps.until)).sum();
        let load = clients + apps + self.preloaded() + commands::load(self);
        let nodes = self.data_nodes().count() as f64;

        let record = load.writes * (HISTORY_BYTES + nodes * LEDGER_BYTES) + load.stored_bytes;
        let data = nodes * load.in_memory() + self.nodes.len() as f64 * NODE_BYTES;
        let buffers = self.data_nodes().map(|id| self.replication_buffer(self.node(id), load));
        Footprint {
            run: (record + data + buffers.sum::<f64>()) as u64,
            disks: (nodes * self.files(load) * FILE_COPIES) as u64,
            trace: (load.writes * (nodes + 1.0) * TRACE_BYTES) as u64,
            node: (load.in_memory() + NODE_BYTES) as u64,
        }
    }

    /// About how many requests the clients and the steps make, if nothing holds them up.
    pub fn expected_writes(&self) -> usize {
        let clients: Load = self.clients.iter().map(client_load).sum();
        clients.writes as usize + self.steps.len() + SPARE_WRITES
    }

    fn preloaded(&self) -> Load {
        let files = self.nodes.iter().filter_map(|node| Some(node.rdb.as_ref()?.len() as f64));
        let keys = self.preload.iter().flat_map(|preload| &preload.keys).map(|keys| keys.len());
        let stored_bytes = files.fold(0.0, f64::max) * RDB_EXPANSION;
        let dataset = self.dataset.map_or(Load::default(), |it| {
            Load::of(it.keys().into(), it.stored_bytes() as f64 / f64::from(it.keys()))
        });
        Load { stored_bytes, ..Load::of(keys.sum::<usize>() as f64, 0.0) } + dataset
    }

    /// The backlog, and on a master what a replica may fall behind by.
    fn replication_buffer(&self, node: &NodeSpec, load: Load) -> f64 {
        let Config { repl_backlog_size, client_output_buffer_limit: limits, .. } = &node.config;
        let unsent = match limits.replica.hard {
            _ if self.data_nodes().count() == 1 => return 0.0,
            _ if node.master.is_some() => 0,
            0 => u64::MAX,
            hard => hard,
        };
        load.stream().min(unsent.max(*repl_backlog_size) as f64)
    }

    fn reaches_a_save_point(&self) -> bool {
        let end = self.duration + self.settle;
        self.may_have(|config| config.save.iter().any(|point| point.after <= end))
    }

    /// What one node stores.
    fn files(&self, load: Load) -> f64 {
        let saves = !self.steps.is_empty()
            || self.nodes.iter().any(|node| node.rdb.is_some())
            || self.reaches_a_save_point();
        let rdb = if saves { load.snapshot() } else { 0.0 };
        let logs = self.may_have(|config| config.appendonly);
        let aof = if logs { load.stream().max(load.snapshot()) } else { 0.0 };
        // The two files are never replaced at once.
        rdb.max(aof) + rdb.min(aof) / FILE_COPIES
    }
}

fn client_load(client: &ClientSpec) -> Load {
    let writes = (client.until - client.from).as_secs_f64() * f64::from(client.rate);
    let unique = Load::of(writes, client.value_size as f64);
    match client.workload {
        WorkloadKind::Unique => unique,
        WorkloadKind::Counter => Load { writes, ..Load::default() },
        // Each has other commands with it.
        WorkloadKind::Transfer | WorkloadKind::Ttl => Load { writes: writes * 1.5, ..unique },
        // Only its lists and streams grow.
        WorkloadKind::Mixed => Load { stored_bytes: unique.stored_bytes / 8.0, ..unique },
        WorkloadKind::Replay | WorkloadKind::Commands => {
            client.traffic.as_ref().map_or(unique, |traffic| {
                let writes = traffic.writes.len() as f64;
                Load::of(writes, traffic.len as f64 / writes)
            })
        }
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            writes: self.writes + other.writes,
            entries: self.entries + other.entries,
            stored_bytes: self.stored_bytes + other.stored_bytes,
            logged_bytes: self.logged_bytes + other.logged_bytes,
        }
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), Add::add)
    }
}
