//! How a cluster stands. This is also the document that `--json` prints.

use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    format: u32,
    /// This is a name such as "Redis 7.2.11".
    pub server: String,
    /// The node that the Sentinels name, or without them the only one that says it is master.
    pub master: Option<String>,
    /// Only a Redis Cluster has them, and then no one `master`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<usize>,
    pub nodes: Vec<MemberStatus<NodeReport>>,
    pub sentinels: Vec<MemberStatus<SentinelReport>>,
    pub cuts: Vec<[String; 2]>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MemberStatus<R> {
    pub name: String,
    pub address: SocketAddr,
    pub state: State,
    pub pid: Option<u32>,
    /// Why it gives no report though it runs, or why it has exited.
    pub problem: Option<String>,
    pub report: Option<R>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Running,
    Paused,
    Killed,
    PoweredOff,
    Exited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Master,
    Replica,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeReport {
    pub role: Role,
    pub follows: Option<String>,
    pub link_up: bool,
    /// It is loading its files, or receiving a snapshot.
    pub loading: bool,
    pub replication_id: String,
    pub offset: u64,
    /// How far it is behind the node that it follows, if that reports the same history.
    pub lag_bytes: Option<u64>,
    pub keys: u64,
    /// `None` if the AOF is off.
    pub appendfsync: Option<String>,
    /// Changes since its last RDB.
    pub unsaved_changes: u64,
    /// The last save, rewrite or AOF write has failed.
    pub disk_error: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SentinelReport {
    pub master: String,
    pub master_down: bool,
    pub failing_over: bool,
    pub config_epoch: u64,
    pub known_replicas: usize,
    pub known_sentinels: usize,
}

impl State {
    pub fn has_process(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Killed => "killed",
            Self::PoweredOff => "powered off (emulated)",
            Self::Exited => "exited",
        })
    }
}

impl<R> MemberStatus<R> {
    /// Its report, or else a sentence about why there is none.
    pub(super) fn answer(&self) -> Result<&R, String> {
        self.report.as_ref().ok_or_else(|| match &self.problem {
            Some(problem) => format!("{} does not answer: {problem}", self.name),
            None => format!("{} is not running", self.name),
        })
    }
}

impl Status {
    pub(super) fn new(
        server: String,
        nodes: Vec<MemberStatus<NodeReport>>,
        sentinels: Vec<MemberStatus<SentinelReport>>,
        cuts: Vec<[String; 2]>,
    ) -> Self {
        let mut status =
            Self { format: 1, server, master: None, shards: None, nodes, sentinels, cuts };
        status.master = status.find_master().map(str::to_owned);
        for index in 0..status.nodes.len() {
            let lag = status.nodes[index].report.as_ref().and_then(|node| status.lag(node));
            status.nodes[index].report.iter_mut().for_each(|node| node.lag_bytes = lag);
        }
        status
    }

    pub fn node(&self, name: &str) -> Option<&MemberStatus<NodeReport>> {
        self.nodes.iter().find(|node| node.name == name)
    }

    /// The nodes that say they are masters.
    pub fn claimants(&self) -> Vec<&str> {
        let claims = |report: &NodeReport| report.role == Role::Master;
        let nodes = self.nodes.iter().filter(|node| node.report.as_ref().is_some_and(claims));
        nodes.map(|node| node.name.as_str()).collect()
    }

    fn find_master(&self) -> Option<&str> {
        let views = self.sentinels.iter().filter_map(|sentinel| sentinel.report.as_ref());
        match (views.max_by_key(|view| view.config_epoch), &self.claimants()[..]) {
            (Some(newest), _) => Some(&newest.master),
            (None, [only]) => Some(only),
            (None, _) => None,
        }
    }

    fn lag(&self, replica: &NodeReport) -> Option<u64> {
        let master = self.node(replica.follows.as_ref()?)?.report.as_ref()?;
        // The two were asked at about the same time, but not at once.
        (master.replication_id == replica.replication_id)
            .then(|| master.offset.saturating_sub(replica.offset))
    }

    /// Says what is wrong, unless every node serves and every replica has a live link.
    pub(super) fn check_nodes(&self) -> Result<(), String> {
        for node in &self.nodes {
            let (name, report) = (&node.name, node.answer()?);
            match &report.follows {
                _ if report.loading => return Err(format!("{name} is loading")),
                Some(master) if !report.link_up || report.lag_bytes.is_none() => {
                    return Err(format!("{name} is not in sync with {master}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Says what is wrong, unless the Sentinels know every member and could fail the one master over.
    pub(super) fn check_sentinels(&self) -> Result<(), String> {
        for sentinel in &self.sentinels {
            let (name, view) = (&sentinel.name, sentinel.answer()?);
            if view.master_down || view.failing_over || self.claimants() != [&view.master] {
                let claimants = self.claimants().join(" and ");
                return Err(format!("{name} has not settled on a master among: {claimants}"));
            }
            if view.known_replicas + 1 < self.nodes.len()
                || view.known_sentinels + 1 < self.sentinels.len()
            {
                return Err(format!("{name} has not found every member"));
            }
        }
        Ok(())
    }
}
