//! A server's runs of one scenario, judged against the predictions.

use std::collections::{BTreeMap, BTreeSet};

use lastwrite_audit::{Emulated, Outcome};
use lastwrite_scenario::Scenario;
use serde::Serialize;

use crate::departures;
use crate::figures::{CONFIRMED_LOST, Figures, LOST};
use crate::prediction::Prediction;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The server cannot carry the scenario out.
    Unsupported,
    Agrees,
    /// It differs only where a listed departure says that it will.
    Departs,
    Disagrees,
    /// A run could not be carried out.
    Error,
}

#[derive(Debug, Serialize)]
pub struct Trial {
    pub server: String,
    pub verdict: Verdict,
    /// Why there are no figures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub figures: BTreeMap<String, Measured>,
    pub emulated: Vec<Emulated>,
    /// Each sentence that any run gave about a step.
    pub failed_steps: BTreeSet<String>,
    /// The most by which any run was behind its schedule.
    pub late_ms: u64,
}

#[derive(Debug, Serialize)]
pub struct Measured {
    pub runs: Vec<u64>,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub departure: Option<&'static str>,
}

impl Trial {
    pub fn without_runs(server: String, verdict: Verdict, reason: String) -> Self {
        let (figures, emulated, failed_steps) = Default::default();
        Self { server, verdict, reason: Some(reason), figures, emulated, failed_steps, late_ms: 0 }
    }

    pub fn judge(
        scenario: &Scenario,
        predictions: &[Prediction],
        (server, is_ours): (String, bool),
        outcomes: &[Outcome],
    ) -> Self {
        let runs: Vec<_> = outcomes.iter().map(Figures::of).collect();
        let measure = |prediction: &Prediction| {
            let runs: Vec<_> = runs.iter().map(|run| run.get(&prediction.figure)).collect();
            let is_rare = !is_ours && within(prediction, &runs) * 2 > runs.len();
            let listed = departures::find(scenario, &prediction.figure, is_ours)
                .or(departures::find_rare(scenario).filter(|_| is_rare));
            let (verdict, departure) = match listed {
                _ if agrees(prediction, &runs) => (Verdict::Agrees, None),
                Some(_) => (Verdict::Departs, listed),
                None => (Verdict::Disagrees, None),
            };
            (prediction.figure.clone(), Measured { runs, verdict, departure })
        };
        let figures: BTreeMap<_, _> = predictions.iter().map(measure).collect();
        let locals = || outcomes.iter().filter_map(|outcome| outcome.local.as_ref());
        Self {
            server,
            verdict: figures.values().map(|figure| figure.verdict).max().unwrap_or(Verdict::Error),
            reason: None,
            figures,
            emulated: locals().next().map(|local| local.emulated.clone()).unwrap_or_default(),
            failed_steps: outcomes.iter().flat_map(|run| run.failed_steps.clone()).collect(),
            late_ms: locals().map(|local| local.late_ms).max().unwrap_or(0),
        }
    }
}

fn within(prediction: &Prediction, runs: &[u64]) -> usize {
    runs.iter().filter(|count| prediction.tolerated.contains(**count)).count()
}

/// Most runs must be within the tolerance. That no write is lost is a promise, which all must keep.
pub(crate) fn agrees(prediction: &Prediction, runs: &[u64]) -> bool {
    let (Prediction { figure, tolerated, .. }, within) = (prediction, within(prediction, runs));
    match [LOST, CONFIRMED_LOST].contains(&figure.as_str()) && tolerated.max == 0 {
        true => within == runs.len(),
        false => within * 2 > runs.len(),
    }
}
