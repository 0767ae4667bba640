//! The outcome of a run on real processes.
//!
//! They give no events, so there is no ledger. The verdict is the simulator's, but what would
//! explain a loss or show a broken promise is left out, and named as such.

use std::collections::BTreeSet;
use std::time::Duration;

use lastwrite_history::RunRecord;
use lastwrite_scenario::{NodeId, Scenario};
use serde::Serialize;

use crate::expect::judge;
use crate::outcome::{Outcome, Syncs};
use crate::tally::{Tally, checkable};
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
    /// Steps count from 1. A slow disk is not a step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    pub what: String,
    pub how: &'static str,
}

/// What only a run on real processes has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Local {
    pub server: String,
    pub emulated: Vec<Emulated>,
    /// The keys of `[expect]` that neither held nor failed.
    pub unchecked_expectations: Vec<&'static str>,
    /// The most by which a step or a client was behind its time.
    pub late_ms: u64,
    /// A sentence for each process that a signal of its own ended.
    pub crashes: Vec<String>,
}

pub fn audit_local(scenario: &Scenario, record: RunRecord, observed: Observed) -> Outcome {
    let Observed { server, syncs, refused, crashes, emulated, late } = observed;
    let read = checkable(scenario, &record).ok();
    let verdict = read.map(|read| Verdict::of(scenario, &record.history, read));
    // A scenario that lists no violation expects none.
    let unchecked = scenario.expect.causes.iter().map(|_| "causes").chain(["violations"]);
    let (unchecked_expectations, late_ms) = (unchecked.collect(), late.as_millis() as u64);
    let mut outcome = Outcome {
        server: server.clone(),
        syncs,
        refused: refused.iter().map(|node| scenario.node(*node).name.clone()).collect(),
        local: Some(Local { server, emulated, unchecked_expectations, late_ms, crashes }),
        ..Outcome::new(
            scenario,
            &record,
            &Tally::of(&record.history, verdict.as_ref().zip(read)),
            &[],
        )
    };
    judge(scenario, &record.survivor, &mut outcome);
    outcome
}
