//! Holds the simulator's predictions against real runs. `docs/compare.md` gives the rules.

mod departures;
mod figures;
mod prediction;
mod range;
#[cfg(test)]
mod tests;
mod trial;

use serde::Serialize;

pub use self::figures::Figures;
pub use self::prediction::{Prediction, SLIP, predict};
pub use self::range::Range;
pub use self::trial::{Measured, Obstacle, RealRun, Trial, Verdict};

/// One scenario, in the simulator and on each server.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub scenario: String,
    /// That of the first server that ran the scenario, or empty if none did.
    pub simulator: Vec<Prediction>,
    pub servers: Vec<Trial>,
}
