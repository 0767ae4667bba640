//! The steps of a scenario: when each fires, what it does, and how to say so.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_config::{Config, REDACTED, is_secret_setting, without_secrets};
use lastwrite_disk::DiskFault;

use crate::binary::Program;
use crate::model::{NodeId, Scenario};
use crate::names::{Damage, StoredFile};

#[derive(Clone)]
pub struct Step {
    pub trigger: Trigger,
    pub action: Action,
}

/// A step fires once. One that has not fired by the end is a failed expectation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The time is no later than the scenario's duration.
    At(Duration),
    /// The first time after time zero that the node reaches the point.
    When(NodeId, CrashPoint),
    /// This long after the step before it in the file, which is never an `At`.
    After(Duration),
}

#[derive(Clone, Copy, Debug)]
pub struct FiredStep {
    /// An index into the scenario's steps.
    pub index: usize,
    pub at: Duration,
    /// When its command was answered, or its process had started or ended.
    pub finished: Option<Duration>,
}

pub(crate) type TimeRange = RangeInclusive<Duration>;

/// A trigger before the seed has drawn its time.
#[derive(Clone)]
pub(crate) enum Timing {
    At(TimeRange),
    When(NodeId, CrashPoint),
    After(TimeRange),
}

impl Timing {
    pub(crate) fn trigger(
        &self,
        previous: Option<Trigger>,
        pick: impl Fn(&TimeRange) -> Duration,
    ) -> Trigger {
        match (self, previous) {
            (Self::At(range), _) => Trigger::At(pick(range)),
            (Self::When(node, point), _) => Trigger::When(*node, *point),
            (Self::After(range), Some(Trigger::At(time))) => Trigger::At(time + pick(range)),
            (Self::After(range), _) => Trigger::After(pick(range)),
        }
    }
}

/// What a step does, once loaded. `builder::Action` is another type, which writes a step.
///
/// To add a fault, give it a variant here, a key in `load::raw::Step` and a row in
/// `load::steps::actions`. The compiler then finds each place that must decide about it: how it
/// reads, how each world injects it, whether it cuts a link, what it excuses, and whether it can
/// change a node's data. Those matches have no wildcard for that reason.
///
/// It does not find `load::steps::option_keys`, `load::lifecycle`, `builder::Action`, the report's
/// lanes, or the faults that `explore` draws. A lasting fault of a
/// disk is a new [`DiskFault`] instead, and inherits all that is decided for `Action::DiskFault`.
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
    },
    Pause(NodeId),
    Resume(NodeId),
    Clock {
        node: NodeId,
        by_ms: i64,
    },
    Cut {
        from: NodeId,
        to: NodeId,
        direction: Direction,
    },
    Sever(NodeId, NodeId),
    Isolate(NodeId),
    Heal(NodeId, NodeId),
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
    /// `command` is never empty.
    Send {
        node: NodeId,
        command: Vec<Vec<u8>>,
        expected: Option<Expected>,
    },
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

/// The reply that a `send` step must get.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    Nil,
    /// A status or a bulk string.
    Text(String),
    Integer(i64),
    Array(Vec<Expected>),
    /// An error that starts with this.
    Error(String),
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil => f.write_str("(nil)"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Array(items) => f.write_str(&reply_list(items.iter().map(Self::to_string))),
            Self::Error(prefix) => write!(f, "an error that starts with {prefix:?}"),
        }
    }
}

/// The items of a reply, each already in words. What `CONFIG GET` says of a password is left out.
pub fn reply_list(items: impl Iterator<Item = String>) -> String {
    let mut is_secret = false;
    let shown = items.map(|item| {
        let names_secret = is_secret_setting(item.trim_matches('"').as_bytes());
        if std::mem::replace(&mut is_secret, names_secret) { REDACTED.to_owned() } else { item }
    });
    format!("[{}]", shown.collect::<Vec<_>>().join(", "))
}

impl Action {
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

    /// What it does to the link between two nodes, in either direction.
    pub fn link_change(&self, a: NodeId, b: NodeId) -> Option<LinkState> {
        let joins = |x, y| [(a, b), (b, a)].contains(&(x, y));
        match *self {
            Self::Cut { from, to, .. } => joins(from, to).then_some(LinkState::Silent),
            Self::Isolate(node) => [a, b].contains(&node).then_some(LinkState::Silent),
            Self::Sever(x, y) => joins(x, y).then_some(LinkState::Reset),
            Self::Heal(x, y) => joins(x, y).then_some(LinkState::Open),
            Self::HealAll => Some(LinkState::Open),
            Self::Kill(_)
            | Self::PowerOff { .. }
            | Self::Shutdown(_)
            | Self::Start { .. }
            | Self::Pause(_)
            | Self::Resume(_)
            | Self::Clock { .. }
            | Self::DiskFault { .. }
            | Self::Corrupt { .. }
            | Self::WipeDisk(_)
            | Self::Promote(_)
            | Self::Follow { .. }
            | Self::Send { .. } => None,
        }
    }

    /// The action in plain words, such as "a loses power".
    pub fn describe(&self, scenario: &Scenario) -> String {
        let name = |id: &NodeId| scenario.node(*id).name.as_str();
        match self {
            Self::Kill(node) => format!("{} is killed", name(node)),
            Self::PowerOff { node, unsynced: Unsynced::Dropped } => {
                format!("{} loses power", name(node))
            }
            Self::PowerOff { node, unsynced: Unsynced::Torn } => {
                format!("{} loses power, tearing what was not fsynced", name(node))
            }
            Self::Shutdown(node) => format!("{} shuts down", name(node)),
            Self::Start { node, program: Some(program), config } => {
                let settings = if config.is_some() { ", with new settings" } else { "" };
                format!("{} starts as {}{settings}", name(node), scenario.title_of(program))
            }
            Self::Start { node, config: None, .. } => format!("{} starts", name(node)),
            Self::Start { node, .. } => format!("{} starts with new settings", name(node)),
            Self::Pause(node) => format!("{} is paused", name(node)),
            Self::Resume(node) => format!("{} resumes", name(node)),
            Self::Clock { node, by_ms } => {
                let way = if *by_ms < 0 { "back" } else { "forward" };
                let by = seconds(Duration::from_millis(by_ms.unsigned_abs()));
                format!("{}'s clock jumps {way} {by}", name(node))
            }
            Self::Cut { from, to, direction: Direction::Both } => {
                format!("the link between {} and {} goes silent", name(from), name(to))
            }
            Self::Cut { from, to, direction: Direction::OneWay } => {
                format!("the link from {} to {} goes silent", name(from), name(to))
            }
            Self::Sever(a, b) => format!("the link between {} and {} is reset", name(a), name(b)),
            Self::Isolate(node) => format!("{} is cut off from the other nodes", name(node)),
            Self::Heal(a, b) => format!("the link between {} and {} heals", name(a), name(b)),
            Self::HealAll => "every link heals".to_owned(),
            Self::DiskFault { node, fault, span } => {
                let span = span.map(|span| format!(" for {}", seconds(span))).unwrap_or_default();
                format!("{}'s {}{span}", name(node), describe_fault(*fault))
            }
            Self::Corrupt { node, file, how } => {
                format!("{}'s {} {}", name(node), describe_file(*file), describe_damage(*how))
            }
            Self::WipeDisk(node) => format!("{}'s disk is wiped", name(node)),
            Self::Promote(node) => format!("{} is promoted", name(node)),
            Self::Follow { replica, master } => {
                format!("{} becomes a replica of {}", name(replica), name(master))
            }
            Self::Send { node, command, .. } => {
                format!("{} is sent {}", name(node), describe_command(command))
            }
        }
    }
}

fn describe_fault(fault: DiskFault) -> &'static str {
    match fault {
        DiskFault::StallFsync => "fsyncs stall",
        DiskFault::FailFsync => "fsyncs fail",
        DiskFault::Full => "disk is full",
    }
}

fn describe_file(file: StoredFile) -> &'static str {
    match file {
        StoredFile::Aof => "AOF",
        StoredFile::Rdb => "RDB",
        StoredFile::Manifest => "AOF manifest",
    }
}

fn describe_damage(how: Damage) -> &'static str {
    match how {
        Damage::FlipValue => "has a byte flipped in a value",
        Damage::Garbage => "gets garbage inside",
        Damage::ZeroTail => "has its tail zeroed",
        Damage::Truncate => "loses its tail",
        Damage::Remove => "is deleted",
    }
}

fn describe_command(command: &[Vec<u8>]) -> String {
    let words = without_secrets(&command.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let words = words.iter().map(|word| match word.escape_ascii().to_string() {
        plain if !plain.is_empty() && !plain.contains([' ', '\\']) => plain,
        escaped => format!("\"{escaped}\""),
    });
    words.collect::<Vec<_>>().join(" ")
}

pub fn seconds(span: Duration) -> String {
    format!("{} s", span.as_millis() as f64 / 1000.0)
}
