//! A scenario that has passed every check. Times count from time zero.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use lastwrite_base::{Bugs, Profile};
use lastwrite_config::{Config, GroupOptions};

use crate::action::Action;
use crate::apps::Apps;
use crate::binary::{Binary, Program};
use crate::cluster::ClusterSpec;
use crate::dataset::Dataset;
use crate::names::{Cause, Failover, Filesystem, ViolationKind, WorkloadKind};
use crate::preload::Preload;
use crate::seed::Seed;
use crate::step::{Step, TimeRange, Timing};
use crate::traffic::Traffic;

#[derive(Clone)]
pub struct Scenario {
    /// The file's name without its folder and extension.
    pub name: String,
    pub about: String,
    pub seed: u64,
    /// When the clients stop.
    pub duration: Duration,
    pub tick: Duration,
    /// How long replicas get to catch up after `duration`.
    pub settle: Duration,
    /// Each node first boots this long after the one before, which puts their timers out of step.
    /// Only a search or a comparison sets it.
    pub boot_gap: Duration,
    /// The nodes in file order, and then the Sentinels. At least one node has no master.
    pub nodes: Vec<NodeSpec>,
    pub sentinel: Option<SentinelSpec>,
    pub cluster: Option<ClusterSpec>,
    pub preload: Option<Preload>,
    pub dataset: Option<Dataset>,
    /// Whether the nodes know each other by name, even where that is not the simulator's choice.
    pub hostnames: bool,
    pub network: NetworkSpec,
    pub disk: DiskSpec,
    pub clients: Vec<ClientSpec>,
    pub apps: Apps,
    /// The steps have their members already, so this is only for reports.
    pub groups: Vec<(String, Vec<Party>)>,
    /// The steps in file order, which is also the order of those that fall due together.
    pub steps: Vec<Step>,
    /// For each step that was loaded, its time as the file gives it.
    pub(crate) timings: Vec<Timing>,
    pub server: Profile,
    pub bugs: Bugs,
    pub expect: Expect,
}

impl Scenario {
    /// Sets the seed, and draws the times that are ranges anew.
    pub fn reseed(&mut self, seed: u64) {
        self.seed = seed;
        self.time_steps(|index, range| {
            let spread = (*range.end() - *range.start()).as_millis() as u64;
            let drawn = Seed(seed).stream(&format!("step {index}")).u64(..=spread);
            *range.start() + Duration::from_millis(drawn)
        });
    }

    #[must_use]
    pub fn with_seed(&self, seed: u64) -> Self {
        let mut copy = self.clone();
        copy.reseed(seed);
        copy
    }

    pub(crate) fn time_steps(&mut self, pick: impl Fn(usize, &TimeRange) -> Duration) {
        let mut previous = None;
        for (index, (step, timing)) in self.steps.iter_mut().zip(&self.timings).enumerate() {
            step.trigger = timing.trigger(previous, |range| pick(index, range));
            previous = Some((step.trigger, step.repeat));
        }
    }

    pub fn node(&self, id: NodeId) -> &NodeSpec {
        &self.nodes[id.0]
    }

    pub fn name_of(&self, party: Party) -> &str {
        match party {
            Party::Node(node) => &self.node(node).name,
            Party::Client(client) => &self.clients[client.0].name,
        }
    }

    /// Lists all that the steps may do.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.steps.iter().flat_map(Step::actions)
    }

    pub fn has_new_addresses(&self) -> bool {
        self.actions().any(|action| matches!(action, Action::Start { address: Some(_), .. }))
    }

    /// What the dataset can add to a full sync.
    pub fn dataset_sync(&self) -> Duration {
        self.dataset.map_or(Duration::ZERO, |it| it.longest_sync(self.network.bytes_per_second))
    }

    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId)
    }

    pub fn is_sentinel(&self, id: NodeId) -> bool {
        self.node(id).is_sentinel()
    }

    pub fn sentinels(&self) -> impl Iterator<Item = NodeId> {
        self.node_ids().filter(|id| self.is_sentinel(*id))
    }

    /// The masters and replicas.
    pub fn data_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.node_ids().filter(|id| !self.is_sentinel(*id))
    }

    /// Whether its nodes are the members of a `lossless` group. Either all are, or none.
    pub fn is_lossless(&self) -> bool {
        self.nodes[0].config.lossless
    }

    /// Whether any node can have a configuration that passes the test, at any time.
    pub fn may_have(&self, test: impl Fn(&Config) -> bool) -> bool {
        let by_step = |action: &Action| match action {
            Action::Start { config: Some(config), .. } => test(config),
            Action::Send { node, command, .. } => {
                self.node(*node).config.after_command(command).is_some_and(|config| test(&config))
            }
            _ => false,
        };
        self.data_nodes().any(|id| test(&self.node(id).config)) || self.actions().any(by_step)
    }

    /// Lists what the nodes run at first, and then what steps make them run.
    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        let later = self.actions().filter_map(|action| match action {
            Action::Start { program, .. } => program.as_ref(),
            _ => None,
        });
        self.nodes.iter().map(|node| &node.program).chain(later)
    }

    /// Lists the real binaries that any node runs at any time, some of them more than once.
    pub fn binaries(&self) -> impl Iterator<Item = &Binary> {
        self.programs().filter_map(Program::binary)
    }

    pub fn has_binaries(&self) -> bool {
        self.binaries().next().is_some()
    }

    pub fn title_of(&self, program: &Program) -> String {
        program.binary().map_or(self.server.title().to_owned(), |it| it.release.to_string())
    }

    /// Names the servers of the run, such as "Redis 7.2.11 and Valkey 9.1.0".
    pub fn server_title(&self) -> String {
        let mut titles = Vec::new();
        for title in self.programs().map(|program| self.title_of(program)) {
            if !titles.contains(&title) {
                titles.push(title);
            }
        }
        titles.join(" and ")
    }

    /// The master until a step promotes another: the first node that follows none.
    pub fn first_master(&self) -> NodeId {
        let index = self.nodes.iter().position(|node| node.master.is_none());
        NodeId(index.expect("a scenario without a master does not load"))
    }
}

/// An index into [`Scenario::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// An index into [`Scenario::clients`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub usize);

/// One end of a link, or a member of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    Node(NodeId),
    Client(ClientId),
}

impl Party {
    pub fn node(self) -> Option<NodeId> {
        if let Self::Node(node) = self { Some(node) } else { None }
    }
}

impl From<NodeId> for Party {
    fn from(node: NodeId) -> Self {
        Self::Node(node)
    }
}

#[derive(Clone)]
pub struct NodeSpec {
    pub name: String,
    /// Whoever runs the node still has to set its address and its master's.
    pub config: Config,
    pub master: Option<NodeId>,
    /// What it runs until a step says otherwise.
    pub program: Program,
    /// The RDB file on its disk before the first boot.
    pub rdb: Option<Arc<[u8]>>,
}

impl NodeSpec {
    pub fn is_sentinel(&self) -> bool {
        self.config.sentinel.is_some()
    }
}

/// The Sentinels all watch the first master, with the same settings.
#[derive(Clone, Debug)]
pub struct SentinelSpec {
    pub options: GroupOptions,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkSpec {
    /// The latency is one way, and never under a millisecond.
    pub latency: RangeInclusive<Duration>,
    /// Each direction of each link has this bandwidth, which is never zero.
    pub bytes_per_second: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskSpec {
    pub fsync: RangeInclusive<Duration>,
    /// How long a change stays dirty before the kernel writes it back by itself.
    pub writeback: RangeInclusive<Duration>,
    pub filesystem: Filesystem,
}

impl DiskSpec {
    /// Every 5 s, Linux writes back what has been dirty for 30 s.
    pub const LINUX_WRITEBACK: RangeInclusive<Duration> =
        Duration::from_secs(30)..=Duration::from_secs(35);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientSpec {
    pub name: String,
    pub target: Target,
    pub workload: WorkloadKind,
    /// The writes in a second, which are never zero.
    pub rate: u32,
    pub value_size: usize,
    pub from: Duration,
    /// This is after `from`, and no later than the scenario's duration.
    pub until: Duration,
    /// How long the client waits for a reply before it reconnects.
    pub timeout: Duration,
    pub confirm: Option<Confirm>,
    /// Whether it sends its unanswered writes again when it reconnects.
    pub retry: bool,
    pub failover: Failover,
    /// The workloads `replay` and `commands` have it. Its times count unless the scenario gives a `rate`.
    pub traffic: Option<Arc<Traffic>>,
}

impl ClientSpec {
    pub fn may_block(&self) -> bool {
        self.traffic.iter().flat_map(|traffic| &traffic.writes).any(|write| write.block.is_some())
    }

    /// Counts the recorded writes that are due only after the client has stopped.
    pub fn left_over(&self) -> u64 {
        let (Some(traffic), span) = (&self.traffic, self.until - self.from) else { return 0 };
        let due = match &traffic.times {
            Some(times) => times.partition_point(|it| *it < span) as u64,
            None => (span * self.rate).as_secs_f64().ceil() as u64,
        };
        (traffic.writes.len() as u64).saturating_sub(due)
    }
}

/// Where a client sends its writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Node(NodeId),
    /// The node last promoted, else the first master.
    Master,
    /// The node that a Sentinel names when the client connects.
    Sentinel,
}

/// The command that follows each write. As in Redis, a timeout of zero waits for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirm {
    Wait { replicas: u32, timeout_ms: u32 },
    WaitAof { local: u32, replicas: u32, timeout_ms: u32 },
}

impl fmt::Display for Confirm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wait { replicas, timeout_ms } => write!(f, "WAIT {replicas} {timeout_ms}"),
            Self::WaitAof { local, replicas, timeout_ms } => {
                write!(f, "WAITAOF {local} {replicas} {timeout_ms}")
            }
        }
    }
}

/// What the outcome must be. `None` accepts anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expect {
    pub lost: Option<CountRange>,
    pub confirmed_lost: Option<CountRange>,
    pub rejected: Option<CountRange>,
    pub duplicated: Option<CountRange>,
    /// This is about the longest outage.
    pub outage_ms: Option<CountRange>,
    pub full_syncs: Option<CountRange>,
    pub partial_syncs: Option<CountRange>,
    /// The outcome must have exactly this set.
    pub causes: Option<BTreeSet<Cause>>,
    /// The outcome must have exactly this set.
    pub violations: BTreeSet<ViolationKind>,
    pub master: Option<ExpectedMaster>,
    /// The nodes that must refuse to boot.
    pub refused: BTreeSet<NodeId>,
    /// The key is an application's name and one of its figures.
    pub apps: BTreeMap<(&'static str, String), CountRange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpectedMaster {
    Node(NodeId),
    /// A new client finds no master.
    None,
}

/// An inclusive range of counts, which may be open at the top.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountRange {
    pub min: u64,
    pub max: Option<u64>,
}

impl CountRange {
    pub fn contains(self, count: u64) -> bool {
        self.min <= count && self.max.is_none_or(|max| count <= max)
    }
}

impl fmt::Display for CountRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.max {
            None => write!(f, "{} or more", self.min),
            Some(max) if max == self.min => write!(f, "{max}"),
            Some(max) => write!(f, "{} to {max}", self.min),
        }
    }
}
