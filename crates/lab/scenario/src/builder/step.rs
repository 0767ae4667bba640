//! A step as a file has it: with the names of processes, where the model has their ids.

use std::fmt;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use serde::{Serialize, Serializer};
use toml::{Table, Value};

use super::Time;
use super::document::inline;
use crate::{Damage, Named, StoredFile};

/// It displays as an inline table, ready for a file's `steps`.
#[derive(Clone, Copy)]
pub struct Step<'a>(pub Trigger<'a>, pub Action<'a>);

#[derive(Clone, Copy)]
pub enum Trigger<'a> {
    At(Duration),
    When(&'a str, CrashPoint),
    After(Duration),
}

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Kill(&'a str),
    PowerOff(&'a str),
    TornPowerOff(&'a str),
    Shutdown(&'a str),
    Start(&'a str),
    StartWith { node: &'a str, directive: &'a str, value: &'a str },
    StartElsewhere { node: &'a str, resolves: &'a str },
    Pause(&'a str),
    Resume(&'a str),
    Clock { node: &'a str, by: &'a str },
    StallFsync(&'a str, Duration),
    FailFsync(&'a str, Duration),
    FillDisk(&'a str, Duration),
    SlowDisk { node: &'a str, fsync: &'a str, span: Duration },
    KillChild(&'a str),
    FailFork(&'a str, Duration),
    SlowLink { node: &'a str, limit: [&'a str; 2], span: Duration },
    WipeDisk(&'a str),
    Corrupt(&'a str, StoredFile, Damage),
    Cut([&'a str; 2]),
    CutOneWay([&'a str; 2]),
    Sever([&'a str; 2]),
    Isolate(&'a str),
    Heal([&'a str; 2]),
    HealAll,
    Promote(&'a str),
    Follow { node: &'a str, master: &'a str },
    Send { to: &'a str, command: &'a str },
}

macro_rules! table {
    ($($key:expr => $value:expr),*) => {
        Table::from_iter([$((String::from($key), Value::from($value))),*])
    };
}

impl Step<'_> {
    fn table(self) -> Table {
        let time = |span| Time(span).to_string();
        let mut table = match self.1 {
            Action::Kill(node) => table!("kill" => node),
            Action::PowerOff(node) => table!("power-off" => node),
            Action::TornPowerOff(node) => table!("power-off" => node, "tear" => true),
            Action::Shutdown(node) => table!("shutdown" => node),
            Action::Start(node) => table!("start" => node),
            Action::StartWith { node, directive, value } => {
                table!("start" => node, "config" => table!(directive => value))
            }
            Action::StartElsewhere { node, resolves } => {
                table!("start" => node, "new-address" => true, "resolves" => resolves)
            }
            Action::SlowDisk { node, fsync, span } => {
                table!("slow-disk" => node, "fsync" => fsync, "for" => time(span))
            }
            Action::KillChild(node) => table!("kill-child" => node),
            Action::FailFork(node, span) => table!("fail-fork" => node, "for" => time(span)),
            Action::SlowLink { node, limit: [key, value], span } => {
                table!("slow-link" => node, key => value, "for" => time(span))
            }
            Action::Pause(node) => table!("pause" => node),
            Action::Resume(node) => table!("resume" => node),
            Action::Clock { node, by } => table!("clock" => node, "by" => by),
            Action::StallFsync(node, span) => table!("stall-fsync" => node, "for" => time(span)),
            Action::FailFsync(node, span) => table!("fail-fsync" => node, "for" => time(span)),
            Action::FillDisk(node, span) => table!("fill-disk" => node, "for" => time(span)),
            Action::WipeDisk(node) => table!("wipe-disk" => node),
            Action::Corrupt(node, file, how) => {
                table!("corrupt" => node, "file" => file.name(), "how" => how.name())
            }
            Action::Cut(ends) => table!("cut" => ends.to_vec()),
            Action::CutOneWay(ends) => table!("cut" => ends.to_vec(), "one-way" => true),
            Action::Sever(ends) => table!("sever" => ends.to_vec()),
            Action::Isolate(node) => table!("isolate" => node),
            Action::Heal(ends) => table!("heal" => ends.to_vec()),
            Action::HealAll => table!("heal" => "all"),
            Action::Promote(node) => table!("promote" => node),
            Action::Follow { node, master } => table!("follow" => vec![node, master]),
            Action::Send { to, command } => table!("on" => to, "send" => command),
        };
        table.extend(match self.0 {
            Trigger::At(at) => table!("at" => time(at)),
            Trigger::When(node, point) => table!("when" => format!("{node}: {point}")),
            Trigger::After(delay) => table!("after" => time(delay)),
        });
        table
    }
}

impl Serialize for Step<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.table().serialize(serializer)
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&inline(&self.table()))
    }
}
