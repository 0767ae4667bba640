//! Everything that the driver saw of a run, which is all that the verdict may use.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_scenario::NodeId;
use serde::Serialize;

use crate::{FailedStep, FinalRead, History, ReadError};

pub struct RunRecord {
    pub history: History,
    /// Wrong replies, and steps that never fired or could not be carried out.
    pub failed_steps: Vec<FailedStep>,
    /// Replicas with an open path to a running master that did not catch up within `settle`.
    pub laggards: Vec<NodeId>,
    /// If a `lossless` group took no write within `settle`, the processes that were running.
    pub leaderless: Option<Vec<NodeId>>,
    pub survivor: Survivor,
    /// There are no reports if the surviving master could not be read.
    pub apps: AppReports,
    /// How long after time zero the run ended.
    pub at: Duration,
}

impl RunRecord {
    /// The record of a run in which nothing happened besides this.
    pub fn new(survivor: Survivor, at: Duration) -> Self {
        let (history, failed_steps, laggards, apps) = Default::default();
        Self { history, failed_steps, laggards, leaderless: None, survivor, apps, at }
    }
}

/// What the search for the surviving master found.
#[derive(Debug)]
pub enum Survivor {
    Read(FinalRead),
    /// It refused to boot.
    Refused(NodeId),
    /// A new client would find no master, for this reason.
    Absent(ReadError),
    /// There may be a master, but for this reason it was not read.
    Unread(ReadError),
}

impl Survivor {
    pub fn read(&self) -> Option<&FinalRead> {
        match self {
            Self::Read(read) => Some(read),
            _ => None,
        }
    }
}

/// What a run did to one application.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct AppReport {
    #[serde(skip)]
    pub name: &'static str,
    pub figures: BTreeMap<String, u64>,
    #[serde(skip)]
    pub sentence: String,
}

/// The reports, by the application's name.
pub type AppReports = BTreeMap<&'static str, AppReport>;
