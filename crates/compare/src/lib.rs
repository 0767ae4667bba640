//! Holds the simulator's predictions against real runs. `docs/compare.md` gives the rules.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod departures;
mod figures;
mod prediction;
#[cfg(test)]
mod tests;
mod trial;

use serde::Serialize;

pub use figures::Figures;
pub use prediction::{Prediction, Range, SLIP, predict};
pub use trial::{Measured, Trial, Verdict};

/// One scenario, in the simulator and on each server.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub scenario: String,
    /// Empty if no server can run the scenario.
    pub simulator: Vec<Prediction>,
    pub servers: Vec<Trial>,
}
