//! What a sweep keeps of one run.

use lastwrite_scenario::{Scenario, printable};
use lastwrite_verdict::{Breakdown, Outcome};
use serde::{Deserialize, Serialize};

/// Its fields are the columns of the CSV, in which a figure that is not known is empty. Lists have
/// spaces between their items, and sentences have semicolons.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Row {
    pub(super) seed: u64,
    acknowledged: Option<u64>,
    /// Unknown if any write is undecided.
    pub(super) lost: Option<u64>,
    confirmed_lost: Option<u64>,
    pub(super) rejected: Option<u64>,
    unknown: Option<u64>,
    loss_window_ms: Option<u64>,
    full_syncs: Option<u64>,
    partial_syncs: Option<u64>,
    failed_steps: Option<u64>,
    causes: String,
    apps: String,
    /// The kinds that the scenario does not expect.
    pub(super) violations: String,
    /// Why the run could not be carried out.
    pub(super) error: String,
    undecided: Option<u64>,
    unsent: Option<u64>,
    /// Why `lost` is not known.
    pub(super) unchecked: String,
    pub(super) unfired_steps: String,
    /// Whether it met `[expect]`.
    pub(super) passed: Option<bool>,
    pub(super) failed_expectations: String,
    /// This is the longest. Both are unknown if writes were still down in the end.
    outage_ms: Option<u64>,
    outage_total_ms: Option<u64>,
    duplicated: Option<u64>,
    /// This is the outcome's, as JSON.
    replayed: String,
}

impl Row {
    pub(super) const COLUMNS: [&str; 24] = [
        "seed",
        "acknowledged",
        "lost",
        "confirmed_lost",
        "rejected",
        "unknown",
        "loss_window_ms",
        "full_syncs",
        "partial_syncs",
        "failed_steps",
        "causes",
        "apps",
        "violations",
        "error",
        "undecided",
        "unsent",
        "unchecked",
        "unfired_steps",
        "passed",
        "failed_expectations",
        "outage_ms",
        "outage_total_ms",
        "duplicated",
        "replayed",
    ];

    /// Release 0.1 wrote only so many of the columns.
    pub(super) const COLUMNS_OF_0_1: usize = 14;

    pub(super) fn of(scenario: &Scenario, outcome: &Outcome) -> Self {
        let causes = outcome.causes.iter().map(|(cause, count)| format!("{cause}:{count}"));
        let apps = outcome.apps.iter().flat_map(|(app, report)| {
            report.figures.iter().map(move |(figure, count)| format!("{app}.{figure}:{count}"))
        });
        let mut kinds = outcome.violation_kinds();
        kinds.retain(|kind| !scenario.expect.violations.contains(kind));
        let (writes, lost) = (outcome.writes, outcome.writes.exactly_lost());
        let unfired: Vec<_> = outcome.unfired_steps().map(ToString::to_string).collect();
        let unchecked = outcome.unchecked.clone().or(lost.is_none().then(|| outcome.headline()));
        let ended = outcome.outage.as_ref().map(|it| &it.of_all).filter(|it| !it.ongoing);
        Self {
            seed: outcome.seed,
            acknowledged: Some(writes.acknowledged),
            lost,
            confirmed_lost: writes.exactly_confirmed_lost(),
            rejected: Some(writes.rejected),
            unknown: Some(writes.unknown),
            loss_window_ms: lost.and(outcome.loss_window_ms),
            full_syncs: Some(outcome.syncs.full),
            partial_syncs: Some(outcome.syncs.partial),
            failed_steps: Some(outcome.failed_steps.len() as u64),
            causes: list(causes),
            apps: list(apps),
            violations: list(kinds.iter().map(ToString::to_string)),
            error: String::new(),
            undecided: Some(writes.undecided),
            unsent: Some(writes.unsent),
            unchecked: one_line(&unchecked.unwrap_or_default()),
            unfired_steps: one_line(&unfired.join("; ")),
            passed: Some(outcome.passed),
            failed_expectations: one_line(&outcome.failed_expectations.join("; ")),
            outage_ms: ended.map(|it| it.longest_ms),
            outage_total_ms: ended.map(|it| it.total_ms),
            duplicated: writes.duplicated,
            replayed: outcome.replayed.iter().flat_map(serde_json::to_string).collect(),
        }
    }

    pub(super) fn failed(seed: u64, why: &str) -> Self {
        Self { seed, error: one_line(why), ..Self::default() }
    }

    /// Release 0.1 wrote 0 for most figures that it did not know, and counted the steps that never
    /// fired among those that failed.
    pub(super) fn without_zeros_of_0_1(mut self) -> Self {
        if !self.error.is_empty() {
            return Self::failed(self.seed, &self.error);
        }
        let unchecked = match (self.lost, self.acknowledged) {
            (None, _) => Some("the surviving master was not read"),
            (_, Some(0)) => Some("no client's write was acknowledged"),
            _ => None,
        };
        if let Some(why) = unchecked {
            (self.lost, self.confirmed_lost, self.loss_window_ms) = (None, None, None);
            self.unchecked = why.to_owned();
        }
        if self.has_failed_steps() {
            self.unfired_steps = "a step failed or never fired".to_owned();
        }
        self
    }

    pub(super) fn has_failed_steps(&self) -> bool {
        self.failed_steps > Some(0)
    }

    /// What the scenario's faults cost. A run that lacks one of them does not show that.
    pub(super) fn known_loss(&self) -> Option<u64> {
        self.lost.filter(|_| self.unfired_steps.is_empty())
    }

    pub(super) fn known_breakdown(&self) -> Option<Breakdown> {
        self.known_loss().and_then(|_| serde_json::from_str(&self.replayed).ok())
    }

    pub(super) fn known_outage(&self) -> Option<u64> {
        self.outage_ms.filter(|_| self.unfired_steps.is_empty())
    }

    /// Why there is no [`Self::known_loss`], or nothing.
    pub(super) fn doubt(&self) -> &str {
        let reasons = [&self.error, &self.unfired_steps, &self.unchecked];
        reasons.into_iter().find(|reason| !reason.is_empty()).map_or("", |reason| reason)
    }

    /// The cells that may hold a user's own text.
    pub(super) fn map_text(mut self, change: fn(&str) -> String) -> Self {
        let Self { error, unchecked, unfired_steps, failed_expectations, .. } = &mut self;
        for text in [error, unchecked, unfired_steps, failed_expectations] {
            *text = change(text);
        }
        self
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(" ")
}

fn one_line(text: &str) -> String {
    printable(&text.replace('\n', " "))
}
