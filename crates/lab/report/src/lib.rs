//! Outcomes as terminal text, JSON, JUnit, HTML and traces.
//!
//! Internal to Lastwrite: this interface may change in any release.

pub mod advice;
pub mod audit;
pub mod cluster;
pub mod comparison;
pub mod crashpoints;
pub mod exploration;
pub mod html;
pub mod inspection;
pub mod json;
pub mod junit;
mod replay;
pub mod sweep;
pub mod table;
pub mod terminal;
pub mod trace;

use lastwrite_scenario::Scenario;
use lastwrite_verdict::Outcome;

pub use replay::{binary_flags, local_flags, replay_command, run_command, set_flags};

/// One scenario, and what came of running it.
pub struct RunReport {
    pub scenario: Scenario,
    /// The command line that repeats the run.
    pub replay: String,
    /// The outcome, or why the run could not be carried out.
    pub result: Result<Outcome, String>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    Failed,
    NotCarriedOut,
}

impl RunReport {
    pub fn verdict(&self) -> Verdict {
        match &self.result {
            Ok(outcome) if outcome.passed => Verdict::Passed,
            Ok(_) => Verdict::Failed,
            Err(_) => Verdict::NotCarriedOut,
        }
    }

    /// Why the run did not pass, one line for each reason.
    fn complaints(&self) -> Vec<String> {
        match &self.result {
            Ok(outcome) => {
                let violations = outcome.violations.iter();
                let violations = violations.map(|v| format!("{} violation: {}", v.kind, v.detail));
                violations.chain(outcome.failed_expectations.iter().cloned()).collect()
            }
            Err(cause) => vec![cause.clone()],
        }
    }
}
