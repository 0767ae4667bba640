//! An action in plain words.

use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_config::without_secrets;
use lastwrite_disk::DiskFault;

use super::{Action, Direction, Impairment, NewAddress, Slowdown, Unsynced};
use crate::model::{Party, Scenario};
use crate::names::{Damage, StoredFile};

/// What a step calls one of those that it strikes.
#[derive(Clone, Default)]
pub(crate) enum Name {
    #[default]
    Own,
    Master,
    Given(String),
}

impl Name {
    fn of(&self, party: impl Into<Party>, scenario: &Scenario) -> String {
        let own = scenario.name_of(party.into());
        match self {
            Self::Own => own.to_owned(),
            Self::Master => format!("master {own}"),
            Self::Given(name) => name.clone(),
        }
    }
}

impl Action {
    /// The action in plain words, such as "a loses power".
    pub fn describe(&self, scenario: &Scenario) -> String {
        self.describe_as(scenario, &Default::default())
    }

    pub(crate) fn describe_as(&self, scenario: &Scenario, [first, second]: &[Name; 2]) -> String {
        let name = |node: &_| first.of(Party::Node(*node), scenario);
        let link = |a: &Party, b: &Party| {
            format!("the link between {} and {}", first.of(*a, scenario), second.of(*b, scenario))
        };
        match self {
            Self::Kill(node) => format!("{} is killed", name(node)),
            Self::PowerOff { node, unsynced: Unsynced::Dropped } => {
                format!("{} loses power", name(node))
            }
            Self::PowerOff { node, unsynced: Unsynced::Torn } => {
                format!("{} loses power, tearing what was not fsynced", name(node))
            }
            Self::Shutdown(node) => format!("{} shuts down", name(node)),
            Self::Start { node, config, program, address } => {
                let program = program.as_ref().map(|it| format!("as {}", scenario.title_of(it)));
                let settings = config.as_ref().map(|_| "with new settings".to_owned());
                let news = [program, settings, address.map(describe_address)];
                let news = Vec::from_iter(news.into_iter().flatten()).join(", ");
                format!("{} starts {news}", name(node)).trim_end().to_owned()
            }
            Self::Pause(node) => format!("{} is paused", name(node)),
            Self::Resume(node) => format!("{} resumes", name(node)),
            Self::KillChild(node) => format!("{}'s child is killed", name(node)),
            Self::Impair(node, Impairment::SlowDisk(fsync)) => {
                format!("{}'s fsyncs slow down to {}", name(node), describe_range(fsync))
            }
            Self::Impair(node, Impairment::FailFork) => format!("{} cannot fork", name(node)),
            Self::Relieve(node, Impairment::SlowDisk(_)) => {
                format!("{}'s disk is fast again", name(node))
            }
            Self::Relieve(node, Impairment::FailFork) => format!("{} can fork again", name(node)),
            Self::Clock { node, by_ms } => {
                let way = if *by_ms < 0 { "back" } else { "forward" };
                let by = seconds(Duration::from_millis(by_ms.unsigned_abs()));
                format!("{}'s clock jumps {way} {by}", name(node))
            }
            Self::StopClient(id) => format!("{} stops", first.of(Party::Client(*id), scenario)),
            Self::StartClient(id) => format!("{} starts", first.of(Party::Client(*id), scenario)),
            Self::Cut { from, to, direction: Direction::Both } => {
                format!("{} goes silent", link(from, to))
            }
            Self::Cut { from, to, direction: Direction::OneWay } => {
                let (from, to) = (first.of(*from, scenario), second.of(*to, scenario));
                format!("the link from {from} to {to} goes silent")
            }
            Self::Sever(a, b) => format!("{} is reset", link(a, b)),
            Self::Isolate(node) => format!("{} is cut off from the other nodes", name(node)),
            Self::SlowLink(a, b, slowdown) => {
                format!("{} slows down to {}", link(a, b), describe_slowdown(slowdown))
            }
            Self::Heal(a, b) => format!("{} heals", link(a, b)),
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
                format!("{} becomes a replica of {}", name(replica), second.of(*master, scenario))
            }
            Self::Reshard { from, to, slots } => {
                let (slots, to) = (
                    if *slots == 1 {
                        "1 slot begins".to_owned()
                    } else {
                        format!("{slots} slots begin")
                    },
                    second.of(*to, scenario),
                );
                format!("{slots} to move from {} to {to}", name(from))
            }
            Self::Send { node, command, .. } => {
                format!("{} is sent {}", name(node), describe_command(command))
            }
        }
    }
}

fn describe_address(address: NewAddress) -> String {
    match address.resolves_after {
        Some(Duration::ZERO) => "at a new address".to_owned(),
        Some(delay) => format!("at a new address, which its name gives after {}", seconds(delay)),
        None => "at a new address, which its name never gives".to_owned(),
    }
}

fn describe_slowdown(Slowdown { latency, bytes_per_second }: &Slowdown) -> String {
    let latency = latency.as_ref().map(|range| format!("a latency of {}", describe_range(range)));
    let rate = bytes_per_second.map(|bytes| format!("{} kB a second", bytes / 1000));
    Vec::from_iter(latency.into_iter().chain(rate)).join(" and ")
}

fn describe_range(range: &RangeInclusive<Duration>) -> String {
    match (seconds(*range.start()), seconds(*range.end())) {
        (least, most) if least == most => least,
        (least, most) => format!("between {least} and {most}"),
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
