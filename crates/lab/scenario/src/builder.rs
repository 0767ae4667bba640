//! Scenarios that a program makes, such as those of `explore` and `advise`.
//!
//! A [`ScenarioBuilder`] writes itself as a TOML [`Document`], and a run loads that text like any
//! user's file. So the loader checks it, and a file that a search leaves is the very scenario that
//! it ran. A field that is `None` is left out of the file, and takes the loader's default.

mod document;
mod step;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use lastwrite_base::Profile;
use serde::{Serialize, Serializer};
use toml::Table;

pub use self::document::Document;
pub use self::step::{Action, Step, Trigger};

/// The fields are the file's keys, which `docs/scenarios.md` describes.
#[derive(Clone, Default, Serialize)]
pub struct ScenarioBuilder<'a> {
    #[serde(skip)]
    pub server: Profile,
    pub seed: u64,
    pub duration: Time,
    pub tick: Option<Time>,
    pub settle: Option<Time>,
    pub config: Table,
    pub nodes: BTreeMap<&'a str, Node<'a>>,
    pub sentinel: Option<Sentinels>,
    pub network: Network<'a>,
    pub disk: Disk<'a>,
    pub clients: BTreeMap<&'a str, Client<'a>>,
    pub apps: BTreeMap<&'a str, Table>,
    pub steps: Vec<Step<'a>>,
}

#[derive(Clone, Serialize)]
pub struct Node<'a> {
    pub replicaof: Option<&'a str>,
    pub config: Option<Table>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Sentinels {
    pub count: Option<usize>,
    pub quorum: Option<usize>,
    pub down_after: Option<Time>,
    pub failover_timeout: Option<Time>,
    pub parallel_syncs: Option<usize>,
    pub reboot_down_after: Option<Time>,
}

#[derive(Clone, Default, Serialize)]
pub struct Network<'a> {
    pub latency: Option<&'a str>,
    pub bandwidth: Option<&'a str>,
    pub hostnames: Option<bool>,
}

#[derive(Clone, Default, Serialize)]
pub struct Disk<'a> {
    pub fsync: Option<&'a str>,
    pub writeback: Option<&'a str>,
    pub filesystem: Option<crate::Filesystem>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Client<'a> {
    pub workload: Option<crate::WorkloadKind>,
    pub rate: u64,
    pub value_size: Option<u64>,
    pub commands: Option<Vec<toml::Value>>,
    pub retry: Option<bool>,
    pub failover: Option<crate::Failover>,
    pub to: Option<&'a str>,
    pub confirm: Option<String>,
    pub until: Option<Time>,
}

/// A duration, which displays in whole milliseconds as a scenario file spells it.
#[derive(Clone, Copy, Default)]
pub struct Time(pub Duration);

impl ScenarioBuilder<'_> {
    pub fn document(&self) -> Document {
        let table = Table::try_from(self).expect("a scenario's numbers fit TOML's");
        Document(table).with("format", 1).with("server", self.server.name())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_millis() {
            ms @ 1..1000 => write!(f, "{ms}ms"),
            ms => write!(f, "{}s", ms as f64 / 1000.0),
        }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
