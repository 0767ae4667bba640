//! The document that `--json` prints.

use lastwrite_verdict::Outcome;
use serde::Serialize;

use crate::RunReport;

#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Outcome(&'a Outcome),
    NotCarriedOut { format: u8, scenario: &'a str, seed: u64, passed: bool, error: &'a str },
}

/// An object for one run, and an array for several.
pub fn document(runs: &[RunReport]) -> String {
    match runs {
        [run] => pretty(&entry(run)),
        _ => pretty(&runs.iter().map(entry).collect::<Vec<_>>()),
    }
}

pub fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every key is a string") + "\n"
}

fn entry(run: &RunReport) -> Entry<'_> {
    let (scenario, seed) = (run.scenario.name.as_str(), run.scenario.seed);
    match &run.result {
        Ok(outcome) => Entry::Outcome(outcome),
        Err(error) => Entry::NotCarriedOut { format: 1, scenario, seed, passed: false, error },
    }
}
