//! What a run came to. It holds no wall-clock figure, so one seed gives the same bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_scenario::{AppReports, Cause, ViolationKind};
use serde::Serialize;

use crate::local::Local;
use crate::words::span;

/// The result of one run. Serialised, it is the outcome JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outcome {
    pub format: u32,
    pub scenario: String,
    pub seed: u64,
    pub target: &'static str,
    /// Every expectation held. A violation that was not expected fails one.
    pub passed: bool,
    pub writes: Writes,
    /// From the first lost acknowledgement to the last.
    pub loss_window_ms: u64,
    pub causes: BTreeMap<Cause, u64>,
    pub losses: Vec<Loss>,
    pub syncs: Syncs,
    /// Each application's figures.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub apps: AppReports,
    pub violations: Vec<Violation>,
    pub failed_expectations: Vec<String>,
    pub simulated_ms: u64,
    pub trace_hash: String,
    #[serde(skip)]
    pub timeline: Vec<Happening>,
    /// Why there was no final read, if there was none.
    #[serde(rename = "unchecked", skip_serializing_if = "Option::is_none")]
    pub unread: Option<String>,
    /// The failed expectations that are about steps, and not keys of `[expect]`.
    #[serde(skip)]
    pub failed_steps: Vec<String>,
    /// The nodes that refused to boot.
    #[serde(skip)]
    pub refused: Vec<String>,
    /// The replicas that nothing kept from catching up, and that did not.
    #[serde(skip)]
    pub laggards: Vec<String>,
    /// With this, the JSON is [`Self::as_local`].
    #[serde(skip)]
    pub local: Option<Local>,
}

/// The workloads' writes. The commands of `send` steps are not among them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Writes {
    pub acknowledged: u64,
    /// Acknowledged, yet missing from the surviving master.
    pub lost: u64,
    /// Lost, although the `confirm` command reached its count.
    pub confirmed_lost: u64,
    /// Answered with an error.
    pub rejected: u64,
    /// Never answered, so neither lost nor promised.
    pub unknown: u64,
}

/// Resyncs granted by any node after time zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Syncs {
    pub full: u64,
    pub partial: u64,
}

/// A run of one client's lost writes that share a story.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Loss {
    pub count: u64,
    pub confirmed: u64,
    /// When the first and the last were acknowledged.
    pub from_ms: u64,
    pub to_ms: u64,
    pub client: String,
    /// The node that acknowledged them.
    pub node: String,
    pub first_key: String,
    pub last_key: String,
    pub cause: Cause,
    pub why: String,
    /// `why` in the plural, whatever the count.
    #[serde(skip)]
    pub(crate) why_of_many: String,
    pub copies: Vec<Fate>,
}

/// What became of one node's copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fate {
    pub node: String,
    pub fate: String,
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    pub kind: ViolationKind,
    pub detail: String,
}

/// One line of the timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Happening {
    pub at: Duration,
    pub text: String,
}

impl Outcome {
    pub fn violation_kinds(&self) -> BTreeSet<ViolationKind> {
        self.violations.iter().map(|violation| violation.kind).collect()
    }

    /// Such as "300 of 700 acknowledged writes lost (2.00 s to 3.50 s)".
    pub fn headline(&self) -> String {
        let Writes { acknowledged, lost, .. } = self.writes;
        let writes = if acknowledged == 1 { "write" } else { "writes" };
        if let Some(why) = &self.unread {
            return format!("{acknowledged} acknowledged {writes} not checked: {why}");
        }
        let count = format!("{lost} of {acknowledged} acknowledged {writes} lost");
        let seen = self.local.as_ref().and_then(|local| local.lost_between);
        match window(self.losses.iter()).or(seen.map(|(first, last)| span(first, last))) {
            Some(window) => format!("{count} ({window})"),
            None => count,
        }
    }

    /// What became of the clients' writes, unless only applications ran, and of each application.
    pub fn sentences(&self) -> Vec<String> {
        let only_apps = self.writes == Writes::default() && !self.apps.is_empty();
        let writes = if only_apps { Vec::new() } else { self.loss_sentences() };
        let apps = self.apps.iter().map(|(name, report)| format!("{name}: {}.", report.sentence));
        writes.into_iter().chain(apps).collect()
    }

    /// The headline with its reason or, if there are several, followed by one sentence for each.
    fn loss_sentences(&self) -> Vec<String> {
        let mut stories: Vec<Vec<&Loss>> = Vec::new();
        for loss in &self.losses {
            match stories.iter_mut().find(|story| story[0].why_of_many == loss.why_of_many) {
                Some(story) => story.push(loss),
                None => stories.push(vec![loss]),
            }
        }
        let why = |story: &[&Loss]| match story {
            [only] => only.why.clone(),
            _ => story[0].why_of_many.clone(),
        };
        if let [story] = stories.as_slice() {
            return vec![format!("{}: {}.", self.headline(), why(story))];
        }
        let parts = stories.iter().map(|story| {
            let count: u64 = story.iter().map(|loss| loss.count).sum();
            let window = window(story.iter().copied()).unwrap_or_default();
            format!("{count} of them ({window}): {}.", why(story))
        });
        [format!("{}.", self.headline())].into_iter().chain(parts).collect()
    }
}

impl Violation {
    pub(crate) fn new(kind: ViolationKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into() }
    }
}

fn window<'a>(losses: impl Iterator<Item = &'a Loss> + Clone) -> Option<String> {
    let from = losses.clone().map(|loss| loss.from_ms).min()?;
    let to = losses.map(|loss| loss.to_ms).max()?;
    Some(span(Duration::from_millis(from), Duration::from_millis(to)))
}
