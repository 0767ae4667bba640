//! A server's runs of one scenario, judged against the predictions.

use std::collections::{BTreeMap, BTreeSet};

use lastwrite_base::Profile;
use lastwrite_verdict::{Emulated, Outcome};
use serde::{Serialize, Serializer};

use super::departures;
use super::figures::Figures;
use super::prediction::{Prediction, SLIP};
use super::range::Range;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The server cannot carry the scenario out.
    Unsupported,
    Agrees,
    /// It differs only where a listed departure says that it will.
    Departs,
    /// It differs only by runs that could not keep time.
    Inconclusive,
    Disagrees,
    /// A run could not be carried out.
    Error,
}

/// Why a server has no figures.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Obstacle {
    /// The server cannot carry out this part of the scenario.
    #[error("{part}: {reason}")]
    Unsupported { part: String, reason: String },
    #[error("{0}")]
    Failed(String),
}

impl Serialize for Obstacle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, Serialize)]
pub struct Trial {
    pub server: String,
    pub verdict: Verdict,
    /// The `server` that was simulated for it, and what that gave.
    pub simulated_as: &'static str,
    pub simulator: Vec<Prediction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Obstacle>,
    pub figures: BTreeMap<String, Measured>,
    pub emulated: Vec<Emulated>,
    /// Each sentence that any run gave about a step.
    pub failed_steps: BTreeSet<String>,
    /// The most by which any run was behind its schedule.
    pub late_ms: u64,
}

#[derive(Debug, Serialize)]
pub struct Measured {
    pub runs: Vec<Option<u64>>,
    /// By how much more each may be, if any run had undecided writes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undecided: Vec<u64>,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub departure: Option<&'static str>,
}

impl Measured {
    /// What each run gave.
    pub fn ranges(&self) -> impl Iterator<Item = Range> + Clone {
        self.runs.iter().enumerate().map(|(run, least)| {
            let undecided = self.undecided.get(run).unwrap_or(&0);
            Range::of([*least, least.map(|least| least + undecided)].into_iter())
        })
    }
}

/// What is judged of a run on real processes.
pub struct RealRun {
    pub(crate) figures: Figures,
    pub late_ms: u64,
}

impl RealRun {
    pub fn of(outcome: &Outcome) -> Self {
        let late_ms = outcome.local.as_ref().map_or(0, |local| local.late_ms);
        Self { figures: Figures::of(outcome), late_ms }
    }

    pub fn kept_time(&self) -> bool {
        u128::from(self.late_ms) <= SLIP.as_millis()
    }
}

impl Trial {
    pub fn without_runs(server: String, profile: Profile, reason: Obstacle) -> Self {
        let verdict = match reason {
            Obstacle::Unsupported { .. } => Verdict::Unsupported,
            Obstacle::Failed(_) => Verdict::Error,
        };
        let (simulator, figures, emulated, failed_steps) = Default::default();
        let (simulated_as, reason) = (profile.name(), Some(reason));
        Self {
            server,
            verdict,
            simulated_as,
            simulator,
            reason,
            figures,
            emulated,
            failed_steps,
            late_ms: 0,
        }
    }

    /// The predictions are those for `profile`.
    pub fn judge(
        server: String,
        profile: Profile,
        predictions: &[Prediction],
        outcomes: &[Outcome],
    ) -> Self {
        let runs: Vec<_> = outcomes.iter().map(RealRun::of).collect();
        let measured =
            predictions.iter().map(|it| (it.figure.clone(), measure(it, profile, &runs)));
        let figures: BTreeMap<_, _> = measured.collect();
        let local = outcomes.iter().find_map(|outcome| outcome.local.as_ref());
        Self {
            server,
            verdict: figures.values().map(|figure| figure.verdict).max().unwrap_or(Verdict::Error),
            simulated_as: profile.name(),
            simulator: predictions.to_vec(),
            reason: None,
            figures,
            emulated: local.map(|local| local.emulated.clone()).unwrap_or_default(),
            failed_steps: outcomes.iter().flat_map(Outcome::step_failures).collect(),
            late_ms: runs.iter().map(|run| run.late_ms).max().unwrap_or(0),
        }
    }
}

pub(crate) fn measure(prediction: &Prediction, profile: Profile, runs: &[RealRun]) -> Measured {
    let bounds = |run: &RealRun| run.figures.bounds(&prediction.figure);
    // Most runs must be in the range. That no write is lost is a promise, which all must keep.
    let holds = |range: Range, is_excused: fn(&RealRun) -> bool| {
        let within = runs.iter().filter(|run| is_excused(run) || range.meets(bounds(run))).count();
        if prediction.is_promise && range.max == Some(0) {
            within == runs.len()
        } else {
            within * 2 > runs.len()
        }
    };
    let listed = departures::find(prediction, profile);
    let explained = listed.map_or(prediction.tolerated, |(_, range)| range);
    let verdict = if holds(prediction.tolerated, |_| false) {
        Verdict::Agrees
    } else if holds(explained, |_| false) {
        Verdict::Departs
    } else if holds(explained, |run| !run.kept_time()) {
        Verdict::Inconclusive
    } else {
        Verdict::Disagrees
    };
    let departure = listed.filter(|_| verdict == Verdict::Departs).map(|(words, _)| words);
    let spread =
        |[least, most]: [Option<u64>; 2]| most.zip(least).map_or(0, |(most, least)| most - least);
    let mut undecided: Vec<_> = runs.iter().map(bounds).map(spread).collect();
    if undecided.iter().all(|count| *count == 0) {
        undecided.clear();
    }
    Measured {
        runs: runs.iter().map(|run| bounds(run)[0]).collect(),
        undecided,
        verdict,
        departure,
    }
}
