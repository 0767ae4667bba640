//! The outcome of a run on real processes.
//!
//! They give no events, so there is no ledger. The verdict is the simulator's, but what would
//! explain a loss or show a broken promise is left out, and named as such.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_history::{AppReports, RunRecord};
use lastwrite_scenario::{NodeId, Scenario};
use serde::Serialize;

use crate::expect;
use crate::outcome::{FORMAT, Outcome, Syncs, Writes, step_sentences};
use crate::tally::{self, Tally};
use crate::timeline::timeline;
use crate::verdict::Verdict;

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
    pub lost_between: Option<(Duration, Duration)>,
}

pub fn audit_local(scenario: &Scenario, record: RunRecord, observed: Observed) -> Outcome {
    let RunRecord { history, failed_steps, laggards, survivor, apps, at, .. } = record;
    let name = |node: &NodeId| scenario.node(*node).name.clone();
    let checkable = tally::checkable(scenario, &history, &survivor);
    let verdict = checkable.as_ref().ok().map(|read| Verdict::of(scenario, &history, read));
    let tally = Tally::of(&history, verdict.as_ref());
    // A scenario that lists no violation expects none.
    let unchecked = scenario.expect.causes.iter().map(|_| "causes").chain(["violations"]);
    let (mut failed_steps, unfired_steps) = step_sentences(&failed_steps);
    failed_steps.extend(observed.crashes);
    let mut outcome = Outcome {
        format: FORMAT,
        scenario: scenario.name.clone(),
        seed: scenario.seed,
        target: "local",
        server: observed.server.clone(),
        passed: false,
        master: survivor.read().map(|read| name(&read.node)),
        writes: tally.writes,
        loss_window_ms: tally.window_ms(),
        causes: BTreeMap::new(),
        losses: Vec::new(),
        syncs: observed.syncs,
        apps,
        violations: Vec::new(),
        server_faults: Vec::new(),
        failed_expectations: failed_steps.clone(),
        simulated_ms: at.as_millis() as u64,
        trace_hash: String::new(),
        timeline: timeline(scenario, &history, &[]),
        unchecked: checkable.err(),
        failed_steps,
        unfired_steps,
        refused: observed.refused.iter().map(name).collect(),
        laggards: laggards.iter().map(name).collect(),
        local: Some(Local {
            server: observed.server,
            emulated: observed.emulated,
            unchecked_expectations: unchecked.collect(),
            late_ms: observed.late.as_millis() as u64,
            lost_between: tally.window(),
        }),
    };
    expect::judge(scenario, &survivor, &mut outcome);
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
    master: Option<&'a str>,
    writes: Writes,
    loss_window_ms: Option<u64>,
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
            master: self.master.as_deref(),
            writes: self.writes,
            loss_window_ms: self.loss_window_ms,
            syncs: self.syncs,
            apps: &self.apps,
            failed_expectations: &self.failed_expectations,
            unchecked: self.unchecked.as_deref(),
            local: self.local.as_ref()?,
        })
    }
}
