//! What a step does to one node, one client or one link.

mod words;

use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_config::Config;
use lastwrite_disk::DiskFault;

pub(crate) use self::words::Name;
pub use self::words::seconds;
use crate::binary::Program;
use crate::expected::Expected;
use crate::model::{ClientId, NodeId, Party, Scenario};
use crate::names::{Damage, StoredFile};

/// `builder::Action` is another type, which writes a step.
///
/// To add a fault, give it a variant here, a key in `load::raw::Step` and a row in
/// `load::steps::actions`. The compiler then finds each place that must decide about it: how it
/// reads, how each world injects it, what it excuses, and whether it can change a node's data. Those
/// matches have no wildcard for that reason.
///
/// It does not find `load::steps::option_keys`, `load::lifecycle`, [`Self::undo`], `builder::Action`,
/// the report's lanes, or the faults that `explore` draws. A lasting fault of a disk is a new
/// [`DiskFault`] instead, and inherits all that is decided for `Action::DiskFault`.
#[derive(Clone)]
pub enum Action {
    Kill(NodeId),
    PowerOff {
        node: NodeId,
        unsynced: Unsynced,
    },
    Shutdown(NodeId),
    /// A `config` or a `program` replaces the node's, for this start and the following ones.
    Start {
        node: NodeId,
        config: Option<Box<Config>>,
        program: Option<Program>,
        address: Option<NewAddress>,
    },
    Pause(NodeId),
    Resume(NodeId),
    /// It kills the process that is writing a snapshot.
    KillChild(NodeId),
    Impair(NodeId, Impairment),
    /// It ends whatever impairment of that kind the node has.
    Relieve(NodeId, Impairment),
    Clock {
        node: NodeId,
        by_ms: i64,
    },
    StopClient(ClientId),
    StartClient(ClientId),
    Cut {
        from: Party,
        to: Party,
        direction: Direction,
    },
    Sever(Party, Party),
    Isolate(NodeId),
    SlowLink(Party, Party, Slowdown),
    Heal(Party, Party),
    HealAll,
    /// Without a `span` the fault lasts to the end.
    DiskFault {
        node: NodeId,
        fault: DiskFault,
        span: Option<Duration>,
    },
    Corrupt {
        node: NodeId,
        file: StoredFile,
        how: Damage,
    },
    WipeDisk(NodeId),
    Promote(NodeId),
    Follow {
        replica: NodeId,
        master: NodeId,
    },
    /// It moves slots between the shards to which the two nodes belong.
    Reshard {
        from: NodeId,
        to: NodeId,
        slots: u16,
    },
    /// `command` is never empty.
    Send {
        node: NodeId,
        command: Vec<Vec<u8>>,
        expected: Option<Expected>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewAddress {
    /// Until then the node's name leads to its old address. `None` means never.
    pub resolves_after: Option<Duration>,
}

/// A fault of a host, which outlasts its processes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Impairment {
    /// An fsync takes this long.
    SlowDisk(RangeInclusive<Duration>),
    FailFork,
}

/// What is not given stays as the network has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slowdown {
    pub latency: Option<RangeInclusive<Duration>>,
    pub bytes_per_second: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Open,
    /// Packets are dropped, and connections wait.
    Silent,
    /// Connections are reset, and new ones are refused.
    Reset,
}

/// What a power cut does to data that was not fsynced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsynced {
    Dropped,
    /// A seeded part survives, cut anywhere or zero-filled.
    Torn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Both,
    OneWay,
}

impl Action {
    /// Starts the node as it was.
    pub fn start(node: NodeId) -> Self {
        Self::Start { node, config: None, program: None, address: None }
    }

    /// Whether this is a `send` step with one of the commands, which are given in lower case.
    pub fn sends(&self, names: &[&str]) -> bool {
        let Self::Send { command, .. } = self else { return false };
        names.iter().any(|name| command[0].eq_ignore_ascii_case(name.as_bytes()))
    }

    /// Whether it tells a node whom to follow.
    pub fn sets_role(&self) -> bool {
        matches!(self, Self::Promote(_) | Self::Follow { .. })
            || self.sends(&["replicaof", "slaveof"])
    }

    /// The two ends, if it is about one link.
    pub fn link(&self) -> Option<[Party; 2]> {
        match *self {
            Self::Cut { from: a, to: b, .. }
            | Self::Sever(a, b)
            | Self::SlowLink(a, b, _)
            | Self::Heal(a, b) => Some([a.min(b), a.max(b)]),
            _ => None,
        }
    }

    /// What it does to the link between two nodes, in either direction.
    pub fn link_change(&self, a: NodeId, b: NodeId) -> Option<LinkState> {
        let joins = self.link() == Some([a.min(b), a.max(b)].map(Party::Node));
        match *self {
            Self::Cut { .. } if joins => Some(LinkState::Silent),
            Self::Isolate(node) if [a, b].contains(&node) => Some(LinkState::Silent),
            Self::Sever(..) if joins => Some(LinkState::Reset),
            Self::Heal(..) if joins => Some(LinkState::Open),
            Self::HealAll => Some(LinkState::Open),
            _ => None,
        }
    }

    /// Lists the faults that it leaves in force until another action lifts them, link by link.
    pub fn lasting_faults(&self, scenario: &Scenario) -> Vec<Self> {
        match *self {
            Self::Isolate(node) => {
                let (from, direction) = (node.into(), Direction::Both);
                let others = scenario.node_ids().filter(|other| *other != node);
                others.map(|other| Self::Cut { from, to: other.into(), direction }).collect()
            }
            Self::Cut { .. } | Self::Sever(..) | Self::SlowLink(..) | Self::Impair(..) => {
                vec![self.clone()]
            }
            _ => Vec::new(),
        }
    }

    /// Whether it ends one of the [`Self::lasting_faults`].
    pub fn lifts(&self, fault: &Self) -> bool {
        match (self, fault) {
            (Self::Heal(..), _) => self.link() == fault.link(),
            (Self::HealAll, _) => fault.link().is_some(),
            (Self::Relieve(node, kind), Self::Impair(impaired, by)) => {
                node == impaired && std::mem::discriminant(kind) == std::mem::discriminant(by)
            }
            _ => false,
        }
    }

    /// What ends it after its `for`. `nodes` is the number of nodes and Sentinels.
    pub(crate) fn undo(&self, nodes: usize, address: Option<NewAddress>) -> Vec<Self> {
        vec![match *self {
            Self::Kill(node) | Self::PowerOff { node, .. } | Self::Shutdown(node) => {
                Self::Start { node, config: None, program: None, address }
            }
            Self::Pause(node) => Self::Resume(node),
            Self::StopClient(client) => Self::StartClient(client),
            Self::Impair(node, ref by) => Self::Relieve(node, by.clone()),
            Self::Cut { from: a, to: b, .. } | Self::Sever(a, b) | Self::SlowLink(a, b, _) => {
                Self::Heal(a, b)
            }
            Self::Isolate(node) => {
                let others = (0..nodes).map(NodeId).filter(|other| *other != node);
                return others.map(|other| Self::Heal(node.into(), other.into())).collect();
            }
            _ => return Vec::new(),
        }]
    }
}
