//! How much a search has tried. The tallies of runs and of shards add up in any order.

use std::collections::BTreeMap;

use lastwrite_verdict::{CheckCounts, Outcome};
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;

/// Each name has the number of runs that had it.
type Runs = BTreeMap<String, u64>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub simulated_ms: u64,
    /// The sum of the runs' hashes, which shows whether a search has repeated exactly.
    #[serde(default)]
    trace_hash: String,
    /// The rare states.
    pub reached: Runs,
    /// The write commands that changed data.
    #[serde(default)]
    pub commands: Runs,
    /// The write commands that a binary lacks.
    #[serde(default, skip_serializing_if = "Runs::is_empty")]
    pub unknown_commands: Runs,
    #[serde(default)]
    pub checks: BTreeMap<String, CheckTally>,
}

/// A run can count as both checked and excused, for different nodes or writes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CheckTally {
    /// The promise applied in so many runs.
    pub runs: u64,
    pub checked: u64,
    pub excused: u64,
    pub excuses: Runs,
}

impl Tally {
    pub(super) fn of_run(outcome: &Outcome, coverage: &Coverage) -> Self {
        let checks = outcome
            .checks
            .iter()
            .map(|(it, counts)| (it.name().into(), CheckTally::of_run(counts)));
        Self {
            simulated_ms: outcome.simulated_ms,
            trace_hash: outcome.trace_hash.clone(),
            reached: once_each(coverage.states()),
            commands: once_each(coverage.write_commands.iter().copied()),
            unknown_commands: once_each(coverage.unknown_commands.iter().copied()),
            checks: checks.collect(),
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.simulated_ms = self.simulated_ms.saturating_add(other.simulated_ms);
        let [sum, added] = [&self.trace_hash, &other.trace_hash]
            .map(|it| u64::from_str_radix(it, 16).unwrap_or(0));
        self.trace_hash = format!("{:016x}", sum.wrapping_add(added));
        add_runs(&mut self.reached, other.reached);
        add_runs(&mut self.commands, other.commands);
        add_runs(&mut self.unknown_commands, other.unknown_commands);
        for (promise, added) in other.checks {
            let sum = self.checks.entry(promise).or_default();
            sum.runs = sum.runs.saturating_add(added.runs);
            sum.checked = sum.checked.saturating_add(added.checked);
            sum.excused = sum.excused.saturating_add(added.excused);
            add_runs(&mut sum.excuses, added.excuses);
        }
    }
}

impl CheckTally {
    fn of_run(CheckCounts { made, excused }: &CheckCounts) -> Self {
        Self {
            runs: 1,
            checked: (*made > 0).into(),
            excused: (!excused.is_empty()).into(),
            excuses: once_each(excused.keys().map(|excuse| excuse.name())),
        }
    }
}

fn once_each(names: impl Iterator<Item = impl Into<String>>) -> Runs {
    names.map(|name| (name.into(), 1)).collect()
}

fn add_runs(sum: &mut Runs, added: Runs) {
    for (name, runs) in added {
        let count = sum.entry(name).or_default();
        *count = count.saturating_add(runs);
    }
}
