//! Which node held which write, and when.
//!
//! A *state* is a fingerprint of a keyspace and a *lineage*: a path in the tree of all writes.
//! Each node leaves a trail of states. A client's write extends the node's lineage; a replica takes
//! the state that its master had at the same place in the stream; a load is matched, by
//! fingerprint, to a state that was saved or sent. Where nothing matches, a promise is broken.

mod due_snapshots;
mod events;
mod faults;
mod fingerprint;
mod histories;
mod lineage;
mod loads;
mod moves;
mod notes;
mod offers;
mod positions;
mod queries;
mod record;
mod requests;
mod sentinels;
mod set_aside;
mod storage;
mod streams;
mod tap;
mod touches;
mod upkeep;

use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use lastwrite_base::{CrashPoint, Profile};
use lastwrite_config::Config;
use lastwrite_node::Resync;
use lastwrite_scenario::{Action, ClusterSpec, NodeId, Scenario, ViolationKind};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Check, Excuse, Promise, ServerFault, TimelineEntry};

use self::fingerprint::Fingerprint;
use self::lineage::Tree;
use self::requests::{Request, Requests};
use self::sentinels::Failovers;
use self::streams::Streams;
use self::touches::Touches;
use crate::check::Checks;

pub(crate) use self::faults::{FaultKind, Faults};
pub(crate) use self::fingerprint::KeyId;
pub(crate) use self::lineage::{Lineage, WriteId};
pub(crate) use self::moves::Moves;
pub(crate) use self::record::{
    ConfigChange, Link, LoadKind, NodeRecord, Restart, State, Stop, Taint,
};
pub(crate) use self::requests::Applied;
pub(crate) use self::sentinels::{Decision, TILT};
pub(crate) use self::storage::MarkId;
pub use self::storage::{DiskView, FileLen, InodeId};
pub use self::tap::{Sighting, Tap};

/// Where a node runs.
pub struct NodeHost {
    /// The host's name, as it appears in `replicaof`.
    pub host: String,
    pub disk: Rc<dyn DiskView>,
}

/// How a process ended by itself.
#[derive(Clone, Debug)]
pub enum Exit {
    Clean,
    /// It would not boot, for this reason.
    Refused(String),
    /// It gave up later, for this reason.
    Failed(String),
    Panicked(String),
}

/// The times that it is given count from any fixed moment; those it keeps, from time zero.
pub struct Ledger {
    zero: Option<Duration>,
    server: Profile,
    pub(crate) cluster: Option<ClusterSpec>,
    pub(crate) nodes: Vec<NodeRecord>,
    pub(crate) faults: Faults,
    pub(crate) failovers: Failovers,
    tree: Tree,
    streams: Streams,
    /// The snapshots that a replica may have been sent, oldest first.
    sync_snapshots: Vec<Sample>,
    touches: Touches,
    /// The one write that stands for all the keys that were on disk at the start.
    preload: Option<WriteId>,
    requests: Requests,
    pub(crate) resyncs: Vec<GrantedResync>,
    /// When a replica deleted due keys by itself, which only a writable one may do.
    pub(crate) replica_expiries: Vec<(NodeId, Duration)>,
    /// When a client changed a replica's data, which is also only for a writable one.
    pub(crate) replica_writes: Vec<(NodeId, Duration)>,
    /// The writes that a binary took as a replica, which no stream carries.
    unpropagated: Vec<WriteId>,
    /// A real binary or a replica may have evicted keys, and the tree does not say which or when.
    pub(crate) may_evict_unseen: bool,
    selections: tap::Selections,
    pub(crate) checks: Checks,
    pub(crate) server_faults: Vec<ServerFault>,
    pub(crate) timeline: Vec<TimelineEntry>,
}

/// A node's state at a moment when all of its data was looked at.
#[derive(Clone, Copy)]
struct Sample {
    node: NodeId,
    state: State,
}

pub(crate) struct GrantedResync {
    pub(crate) master: NodeId,
    pub(crate) at: Duration,
    pub(crate) resync: Resync,
    pub(crate) replica: Option<NodeId>,
    /// The resync is full, though the replica has had a history since then that the master could resume.
    pub(crate) resumable_since: Option<Duration>,
}

impl Ledger {
    /// `sites` are in the order of the scenario's nodes.
    pub fn new(scenario: &Scenario, sites: Vec<NodeHost>) -> Self {
        let nodes = scenario
            .nodes
            .iter()
            .zip(sites)
            .map(|(spec, site)| NodeRecord::new(spec, site, scenario));
        let (mut nodes, mut tree): (Vec<_>, _) =
            (nodes.collect(), Tree::new(scenario.expected_writes()));
        let preload = scenario.preload.as_ref().map(|preload| {
            let (write, seed) = tree.add_write(Lineage::ROOT);
            let file = &scenario.node(preload.node).rdb;
            let holders = scenario.node_ids().filter(|node| scenario.node(*node).rdb == *file);
            holders.for_each(|node| nodes[node.0].seed = seed);
            write
        });
        Self {
            zero: None,
            server: scenario.server,
            cluster: scenario.cluster,
            nodes,
            faults: Faults::new(scenario),
            failovers: Failovers::new(scenario),
            tree,
            streams: Streams::default(),
            sync_snapshots: Vec::new(),
            touches: Touches::default(),
            preload,
            requests: Requests::default(),
            resyncs: Vec::new(),
            replica_expiries: Vec::new(),
            replica_writes: Vec::new(),
            unpropagated: Vec::new(),
            may_evict_unseen: false,
            selections: tap::Selections::default(),
            checks: Checks::default(),
            server_faults: Vec::new(),
            timeline: Vec::new(),
        }
    }

    /// Tells which address the node's connections come from now, so that the timeline can name it.
    pub fn locate(&mut self, node: NodeId, address: IpAddr) {
        self.nodes[node.0].addresses.push(address);
    }

    /// Marks time zero. The resyncs before it do not count.
    pub fn begin(&mut self, at: Duration) {
        self.zero = Some(at);
        self.resyncs.clear();
    }

    /// A process starts. This comes before its first event.
    pub fn booted(&mut self, node: NodeId, at: Duration, config: &Config) {
        let at = self.since_zero(at);
        self.nodes[node.0].boot(at, config);
    }

    /// Our own node passes a crash point, and may end before it tells what it has done up to there.
    pub fn reached(&mut self, node: NodeId, point: CrashPoint) {
        if point == CrashPoint::RewriteManifestRenamed {
            self.nodes[node.0].storage.on_base_listed();
        }
    }

    /// The node's present process is a real binary, which a [`Tap`] follows, or else ours.
    pub fn set_opaque(&mut self, node: NodeId, is_opaque: bool) {
        self.nodes[node.0].is_opaque = is_opaque;
    }

    /// The node is upgraded or downgraded, and so may find files that it cannot read.
    pub fn change_program(&mut self, node: NodeId) {
        self.nodes[node.0].has_changed_program = true;
    }

    /// A step takes effect. A power cut is told before the disk forgets anything.
    pub fn act(&mut self, at: Duration, action: &Action) {
        let at = self.since_zero(at);
        self.faults.act(at, action);
        self.failovers.act(action);
        match action {
            Action::Kill(node) => self.nodes[node.0].stop(at, Stop::Killed),
            Action::PowerOff { node, unsynced } => {
                self.nodes[node.0].stop(at, Stop::PowerCut);
                self.nodes[node.0].storage.lose_power(at, *unsynced);
            }
            Action::Corrupt { node, file, how } => self.nodes[node.0].corrupt(*file, *how),
            Action::WipeDisk(node) => self.nodes[node.0].wipe(),
            Action::Send { node, command, .. } => self.nodes[node.0].reconfigure(at, command),
            // The node's own events tell what these do to its data.
            Action::Pause(_)
            | Action::Resume(_)
            | Action::KillChild(_)
            | Action::Impair(..)
            | Action::Relieve(..)
            | Action::StopClient(_)
            | Action::StartClient(_)
            | Action::SlowLink(..)
            | Action::Reshard { .. }
            | Action::Clock { .. }
            | Action::Cut { .. }
            | Action::Sever(..)
            | Action::Isolate(_)
            | Action::Heal(..)
            | Action::HealAll
            | Action::DiskFault { .. }
            | Action::Shutdown(_)
            | Action::Start { .. }
            | Action::Promote(_)
            | Action::Follow { .. } => {}
        }
    }

    pub fn exited(&mut self, node: NodeId, at: Duration, exit: Exit) {
        let at = self.since_zero(at);
        self.note_exit(node, at, &exit);
        let stop = if matches!(exit, Exit::Clean) { Stop::ShutDown } else { Stop::Failed };
        self.nodes[node.0].stop(at, stop);
        self.faults.end_process(node, at);
        match exit {
            Exit::Refused(reason) => self.on_refusal(node, at, &reason),
            Exit::Panicked(message) => {
                self.violate(Promise::NoPanic, node, at, &format!("panicked: {message}"));
            }
            Exit::Clean | Exit::Failed(_) => {}
        }
    }

    fn violate(&mut self, promise: Promise, node: NodeId, at: Duration, what: &str) {
        let kind = match promise {
            Promise::SameData => ViolationKind::Divergence,
            Promise::Boot => ViolationKind::Recovery,
            Promise::CatchUp => ViolationKind::Progress,
            Promise::Election => ViolationKind::Election,
            Promise::Selection => ViolationKind::Selection,
            Promise::NoPanic => ViolationKind::Panic,
            _ => unreachable!("the other promises are checked once the run is over"),
        };
        let detail = format!("at {}, {} {what}", seconds(at), self.name(node));
        self.checks.add(promise, Check::violated(kind, node, at, detail));
    }

    fn excuse(&mut self, promise: Promise, excuse: Excuse) {
        self.checks.add(promise, Check::Excused(excuse));
    }

    fn uphold(&mut self, promise: Promise) {
        self.checks.add(promise, Check::Held);
    }

    fn since_zero(&self, at: Duration) -> Duration {
        self.zero.map_or(Duration::ZERO, |zero| at.saturating_sub(zero))
    }

    fn find(&self, host: &str) -> Option<NodeId> {
        let address = host.parse().ok();
        let is_there = |node: &NodeRecord| {
            node.host == host || address.is_some_and(|it| node.addresses.contains(&it))
        };
        self.nodes.iter().position(is_there).map(NodeId)
    }

    pub(crate) fn name(&self, node: NodeId) -> &str {
        &self.nodes[node.0].name
    }
}
