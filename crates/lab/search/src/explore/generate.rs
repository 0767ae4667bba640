//! A random scenario for each seed. It knows nothing of planted bugs.
//!
//! Each scenario leaves out a random part of the features, so that the rest meet often, and are not
//! always masked by a third.

mod deployment;
mod faults;
mod rng;

use lastwrite_base::Profile;
use lastwrite_scenario::driver::Seed;

use self::deployment::Deployment;
use self::rng::Rng;
use super::SEED_MASK;
use super::draft::{Draft, table, time};

/// Coarser than a scenario's default, since a search wants many runs more than exact times.
const TICK: &str = "10ms";
const SETTLE: &str = "20s";
/// Long enough to tell a stall from a Sentinel that stands aside, and then needs several elections.
const SETTLE_OF_LOSSLESS: &str = "100s";
/// One seed in sixteen has all of these, and gives a `lossless` group.
pub(super) const LOSSLESS_BITS: u64 = 0b1111;

pub(super) fn generate(seed: u64, server: Profile) -> Draft {
    let mut rng = Rng(Seed(seed).stream("generator"));
    let is_lossless = server == Profile::Lastwrite && seed & LOSSLESS_BITS == LOSSLESS_BITS;
    let deployment = Deployment::draw(&mut rng, server, is_lossless);
    let ends_abruptly = rng.chance(if is_lossless { 15 } else { 35 });
    let (steps, duration) = faults::draw(&mut rng, &deployment, ends_abruptly);
    let settle = if is_lossless { SETTLE_OF_LOSSLESS } else { SETTLE };
    let mut scenario = table! {
        "format" => 1,
        "server" => server.name(),
        "seed" => (seed & SEED_MASK).cast_signed(),
        "duration" => time(duration),
        "tick" => TICK,
        "settle" => if ends_abruptly { rng.pick(&["0s", "300ms", settle, settle]) } else { settle },
        "steps" => steps,
        "clients" => deployment.clients(&mut rng, duration),
        "apps" => deployment.apps(&mut rng),
    };
    scenario.extend(deployment.tables);
    Draft(scenario)
}
