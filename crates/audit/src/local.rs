//! The outcome of a run on real processes.
//!
//! They give no events, so there is no ledger. The verdict is the simulator's, but what would
//! explain a loss or show a broken promise is left out, and named as such.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_scenario::driver::{Record, Survivor};
use lastwrite_scenario::{AppReports, NodeId, Operation, Scenario};
use serde::Serialize;

use crate::audit::{FORMAT, count_writes};
use crate::outcome::{Outcome, Syncs, Writes};
use crate::timeline::timeline;
use crate::{expect, verdict};

/// What the world saw of real processes from outside.
pub struct Observed {
    pub server: String,
    pub syncs: Syncs,
    pub refused: BTreeSet<NodeId>,
    /// A sentence for each process that a signal of its own ended.
    pub crashes: Vec<String>,
    pub emulated: Vec<Emulated>,
    pub late: Duration,
}

/// A fault that was not the real thing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Emulated {
    /// Counted from 1. A slow disk is no step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    pub what: String,
    pub how: &'static str,
}

/// What only a run on real processes has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Local {
    pub server: String,
    pub emulated: Vec<Emulated>,
    /// The keys of `[expect]` that neither held nor failed.
    pub unchecked_expectations: Vec<&'static str>,
    /// The most by which a step or a client was behind its time.
    pub late_ms: u64,
    /// The first and the last lost acknowledgement.
    #[serde(skip)]
    pub(crate) lost_between: Option<(Duration, Duration)>,
}

pub fn audit_local(scenario: &Scenario, record: Record, observed: Observed) -> Outcome {
    let Record { history, mut failed_steps, laggards, survivor, apps, at, .. } = record;
    let name = |node: &NodeId| scenario.node(*node).name.clone();
    let (lost, unread) = match &survivor {
        Survivor::Read(read) => (verdict::lost_writes(scenario, &history, read), None),
        Survivor::Refused(node) => (Vec::new(), Some(format!("{} refused to boot", name(node)))),
        Survivor::Down(why) => (Vec::new(), Some(why.clone())),
    };
    let acknowledged = |write: &&Operation| write.answered().unwrap_or(write.sent).at;
    let lost_between = lost.first().map(acknowledged).zip(lost.last().map(acknowledged));
    // A scenario that lists no violation expects none.
    let unchecked = scenario.expect.causes.iter().map(|_| "causes").chain(["violations"]);
    failed_steps.extend(observed.crashes);
    let mut outcome = Outcome {
        format: FORMAT,
        scenario: scenario.name.clone(),
        seed: scenario.seed,
        target: "local",
        passed: false,
        writes: Writes {
            lost: lost.len() as u64,
            confirmed_lost: lost.iter().filter(|write| write.is_confirmed()).count() as u64,
            ..count_writes(&history, &[])
        },
        loss_window_ms: lost_between.map_or(0, |(first, last)| (last - first).as_millis() as u64),
        causes: BTreeMap::new(),
        losses: Vec::new(),
        syncs: observed.syncs,
        apps,
        violations: Vec::new(),
        failed_expectations: failed_steps.clone(),
        simulated_ms: at.as_millis() as u64,
        trace_hash: String::new(),
        timeline: timeline(scenario, &history, &[]),
        unread,
        failed_steps,
        refused: observed.refused.iter().map(name).collect(),
        laggards: laggards.iter().map(name).collect(),
        local: Some(Local {
            server: observed.server,
            emulated: observed.emulated,
            unchecked_expectations: unchecked.collect(),
            late_ms: observed.late.as_millis() as u64,
            lost_between,
        }),
    };
    if let Survivor::Down(why) = survivor {
        outcome.failed_expectations.push(why);
    }
    outcome.failed_expectations.extend(expect::failures(scenario, &outcome, &observed.refused));
    outcome.passed = outcome.failed_expectations.is_empty();
    outcome
}

/// The outcome JSON of a local run, without the fields that only the simulator can fill.
#[derive(Serialize)]
pub struct LocalOutcome<'a> {
    format: u32,
    scenario: &'a str,
    seed: u64,
    target: &'a str,
    passed: bool,
    writes: Writes,
    loss_window_ms: u64,
    syncs: Syncs,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    apps: &'a AppReports,
    failed_expectations: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    unchecked: Option<&'a str>,
    #[serde(flatten)]
    local: &'a Local,
}

impl Outcome {
    pub fn as_local(&self) -> Option<LocalOutcome<'_>> {
        Some(LocalOutcome {
            format: self.format,
            scenario: &self.scenario,
            seed: self.seed,
            target: self.target,
            passed: self.passed,
            writes: self.writes,
            loss_window_ms: self.loss_window_ms,
            syncs: self.syncs,
            apps: &self.apps,
            failed_expectations: &self.failed_expectations,
            unchecked: self.unread.as_deref(),
            local: self.local.as_ref()?,
        })
    }
}
