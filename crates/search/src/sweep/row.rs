//! What a sweep keeps of one run.

use lastwrite_audit::Outcome;
use lastwrite_scenario::{Scenario, printable};
use serde::{Deserialize, Serialize};

/// Its fields are the columns of the CSV. Those that are lists have spaces between their items.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub seed: u64,
    acknowledged: u64,
    /// Unknown if the surviving master could not be read.
    pub lost: Option<u64>,
    confirmed_lost: u64,
    pub(super) rejected: u64,
    unknown: u64,
    loss_window_ms: u64,
    full_syncs: u64,
    partial_syncs: u64,
    failed_steps: u64,
    causes: String,
    apps: String,
    /// The kinds that the scenario does not expect.
    pub(super) violations: String,
    /// Why the run could not be carried out.
    pub(super) error: String,
}

impl Row {
    pub(super) const COLUMNS: [&str; 14] = [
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
    ];

    pub(super) fn of(scenario: &Scenario, outcome: &Outcome) -> Self {
        let causes = outcome.causes.iter().map(|(cause, count)| format!("{cause}:{count}"));
        let apps = outcome.apps.iter().flat_map(|(app, report)| {
            report.figures.iter().map(move |(figure, count)| format!("{app}.{figure}:{count}"))
        });
        let mut kinds = outcome.violation_kinds();
        kinds.retain(|kind| !scenario.expect.violations.contains(kind));
        Self {
            seed: outcome.seed,
            acknowledged: outcome.writes.acknowledged,
            lost: outcome.writes.exactly_lost(),
            confirmed_lost: outcome.writes.confirmed_lost.unwrap_or_default(),
            rejected: outcome.writes.rejected,
            unknown: outcome.writes.unknown,
            loss_window_ms: outcome.loss_window_ms.unwrap_or_default(),
            full_syncs: outcome.syncs.full,
            partial_syncs: outcome.syncs.partial,
            failed_steps: outcome.failed_steps.len() as u64,
            causes: list(causes),
            apps: list(apps),
            violations: list(kinds.iter().map(ToString::to_string)),
            error: String::new(),
        }
    }

    pub(super) fn failed(seed: u64, why: &str) -> Self {
        Self { seed, error: printable(&why.replace('\n', " ")), ..Self::default() }
    }

    pub(super) fn has_failed_steps(&self) -> bool {
        self.failed_steps > 0
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(" ")
}
