//! A random scenario for each seed. It knows nothing of planted bugs.
//!
//! Each scenario leaves out a random part of the features, so that the rest meet often, and are not
//! always masked by a third.

mod clients;
mod cluster;
mod commands;
mod deployment;
mod faults;
mod rng;
mod settings;

use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_scenario::Seed;
use lastwrite_scenario::builder::{Document, ScenarioBuilder, Time};

pub(super) use self::commands::writes;
use self::deployment::Deployment;
use self::rng::Rng;
use super::{SEED_MASK, Subject};

/// Coarser than a scenario's default, since a search wants many runs more than exact times.
const TICK: Duration = Duration::from_millis(10);
const SETTLE: Duration = Duration::from_secs(20);
/// Long enough to tell a stall from a Sentinel that stands aside, and then needs several elections.
const SETTLE_OF_LOSSLESS: Duration = Duration::from_secs(100);
/// Sentinels take this long to bring back the nodes that have missed a failover.
const QUIET_END: Duration = Duration::from_secs(50);
/// One seed in sixteen has all of these, and gives a `lossless` group.
pub(super) const LOSSLESS_BITS: u64 = 0b1111;

pub(super) fn generate(seed: u64, subject: &Subject) -> Document {
    let server = subject.profile();
    let mut rng = Rng(Seed(seed).stream("generator"));
    if subject.is_cluster {
        return cluster::draw(&mut rng, seed);
    }
    let is_lossless = server == Profile::Lastwrite && seed & LOSSLESS_BITS == LOSSLESS_BITS;
    let deployment = Deployment::draw(&mut rng, subject, is_lossless);
    let ends_abruptly = rng.chance(if is_lossless { 15 } else { 35 });
    let (steps, mut duration) = faults::draw(&mut rng, &deployment, ends_abruptly);
    let mut settle = if is_lossless { SETTLE_OF_LOSSLESS } else { SETTLE };
    // Without time to settle, whether the master can be read depends on the ticks of its boot.
    if ends_abruptly && !subject.is_held_to_node {
        settle = rng.pick(&[Duration::ZERO, Duration::from_millis(300), settle, settle]);
    }
    let mut clients = clients::draw(&mut rng, subject, &deployment, duration);
    let apps = clients::apps(&mut rng, subject);
    let may_idle = !ends_abruptly && apps.is_empty() && !subject.is_held_to_node;
    if deployment.has_plain_sentinels() && may_idle && rng.chance(40) {
        clients.values_mut().for_each(|client| _ = client.until.get_or_insert(Time(duration)));
        duration += QUIET_END;
    }
    let scenario = ScenarioBuilder {
        server,
        seed: seed & SEED_MASK,
        duration: Time(duration),
        tick: Some(Time(TICK)),
        settle: Some(Time(settle)),
        steps,
        clients,
        apps,
        ..deployment.scenario
    };
    scenario.document()
}
