use std::fmt;

use lastwrite_scenario::{Named, printable};

/// What a run lost, and whether it went as its scenario expects.
///
/// It displays as the verdict and its reasons, in plain words.
#[derive(Clone, Debug)]
pub struct Outcome(pub(crate) lastwrite_audit::Outcome);

impl Outcome {
    /// Whether every expectation held, with no violation but those expected.
    pub fn passed(&self) -> bool {
        self.0.passed
    }

    /// How many writes the clients were told had succeeded.
    pub fn acknowledged(&self) -> u64 {
        self.0.writes.acknowledged
    }

    /// How many acknowledged writes the surviving master lacks.
    pub fn lost(&self) -> u64 {
        self.0.writes.lost
    }

    /// How many of the lost writes WAIT or WAITAOF had confirmed.
    pub fn confirmed_lost(&self) -> u64 {
        self.0.writes.confirmed_lost
    }

    /// How many writes were answered with an error.
    pub fn rejected(&self) -> u64 {
        self.0.writes.rejected
    }

    /// Each cause of loss, such as `"not-fsynced"`, with the number of writes that it took.
    pub fn causes(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.causes.iter().map(|(cause, &lost)| (cause.name(), lost))
    }

    /// Each broken promise: its kind, such as `"durability"`, and what was seen.
    pub fn violations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.violations.iter().map(|violation| (violation.kind.name(), violation.detail.as_str()))
    }

    /// Each expectation that did not hold, in plain words.
    pub fn failed_expectations(&self) -> impl Iterator<Item = &str> {
        self.0.failed_expectations.iter().map(String::as_str)
    }

    /// The whole outcome, exactly as `lastwrite run --json` prints it.
    pub fn to_json(&self) -> String {
        lastwrite_report::json::pretty(&self.0)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0.sentences().join(" ")))
    }
}
