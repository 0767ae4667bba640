//! A random scenario for each seed. It knows nothing of planted bugs.
//!
//! Each scenario leaves out a random part of the features, so that the rest meet often, and are not
//! always masked by a third.

mod deployment;
mod dice;
mod faults;

use lastwrite_scenario::driver::Seed;

use self::deployment::Deployment;
use self::dice::Dice;
use super::SEED_MASK;
use super::draft::{Draft, table, time};

/// Coarser than a scenario's default, since a search wants many runs more than exact times.
const TICK: &str = "10ms";
const SETTLE: &str = "20s";

pub(super) fn generate(seed: u64) -> Draft {
    let mut dice = Dice(Seed(seed).stream("generator"));
    let deployment = Deployment::draw(&mut dice);
    let (steps, duration) = faults::draw(&mut dice, &deployment);
    let mut scenario = table! {
        "format" => 1,
        "seed" => (seed & SEED_MASK).cast_signed(),
        "duration" => time(duration),
        "tick" => TICK,
        "settle" => SETTLE,
        "steps" => steps,
        "clients" => deployment.clients(&mut dice, duration),
    };
    scenario.extend(deployment.tables);
    Draft(scenario)
}
