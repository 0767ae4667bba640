//! What one configuration loses in a standard set of failures, and what would help.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod caveats;
mod changes;
mod error;
mod failures;
mod finding;
mod safeguards;
mod setup;
mod sizing;

use lastwrite_base::Profile;
use lastwrite_config::{Config, FEWEST_MEMBERS};
use lastwrite_scenario::Binaries;
use serde::Serialize;

pub use crate::caveats::Caveat;
use crate::changes::Remedy;
pub use crate::error::Error;
pub use crate::failures::Failure;
pub use crate::finding::{Finding, Loss};
pub use crate::safeguards::Safeguard;
use crate::setup::{Moment, Setup};
pub use crate::sizing::{Size, Sizing};
use lastwrite_search::{FORMAT, Pool};

/// The runs for each failure. They strike at even steps through one period of the persistence.
pub const SEEDS: u64 = 10;

/// What a configuration file does not say.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Deployment {
    pub replicas: usize,
    pub sentinels: usize,
    /// Writes a second.
    pub rate: u64,
    pub value_bytes: u64,
    pub dataset_bytes: u64,
}

impl Deployment {
    fn suits_lossless(self) -> bool {
        self.replicas + 1 >= FEWEST_MEMBERS && self.sentinels > 0
    }
}

#[derive(Debug, Serialize)]
pub struct Advice {
    format: u32,
    /// The server whose behaviour the failures show.
    pub server: String,
    pub deployment: Deployment,
    /// The directives that play no part.
    pub passed_over: Vec<String>,
    /// The settings that can make the real losses differ from `failures`.
    pub not_simulated: Vec<Caveat>,
    pub failures: Vec<Finding>,
    pub changes: Vec<Change>,
    /// Redis has none of these.
    pub safeguards: Vec<Safeguard>,
    /// Absent without replicas.
    pub sizing: Option<Sizing>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    /// Lines for redis.conf.
    pub directives: Vec<String>,
    /// What clients must send after each write. Only the writes that it confirms then count.
    pub confirm: Option<String>,
    pub why: &'static str,
    /// The failures that it bears on, simulated again.
    pub failures: Vec<Finding>,
    /// For each write, while nothing has failed.
    pub extra_latency_ms: f64,
}

/// The runs of one failure on one configuration.
struct Trial {
    setup: Setup,
    failure: Failure,
    moments: Vec<Moment>,
}

/// `binaries` has at most one, without a name.
pub fn advise(
    config: &Config,
    deployment: Deployment,
    binaries: &Binaries,
    pool: &Pool<'_>,
) -> Result<Advice, Error> {
    check(config, deployment)?;
    let release = binaries.unnamed.as_ref().map(|binary| &binary.release);
    if let Some((release, safeguard)) = release.zip(config.safeguards().next()) {
        return Err(Error::NoSafeguard(release.clone(), safeguard));
    }
    let present = Setup::new(config, deployment, binaries, None);
    let possible = Failure::ALL.into_iter().filter(|it| it.can_strike(config, deployment));
    let trial =
        |failure| Trial { setup: present.clone(), failure, moments: present.moments(failure) };
    let failures = measure("simulating", possible.map(trial).collect(), pool)?;

    let sizing = (deployment.replicas > 0).then(|| Sizing::of(config, deployment));
    let remedies = changes::remedies(config, deployment, sizing.as_ref());
    let trials =
        remedies.iter().flat_map(|remedy| trials(remedy, config, deployment, binaries, &failures));
    let mut findings = measure("trying changes", trials.collect(), pool)?.into_iter();
    let changes = remedies.into_iter().filter_map(|remedy| {
        Change::if_helpful(remedy, &failures, findings.by_ref().take(failures.len()).collect())
    });
    let (lossless, changes): (Vec<_>, _) = changes.partition(Change::is_lossless);
    let mut passed_over: Vec<_> = config.left_out().map(|(name, _)| name).collect();
    let mut not_simulated = caveats::of(config, deployment);
    if release.is_some() {
        // A real binary is given the directives of its own release.
        let given: Vec<_> =
            passed_over.extract_if(.., |it| config.withheld().all(|name| name != *it)).collect();
        not_simulated.retain(|caveat| !given.contains(&caveat.directive.as_str()));
    }
    Ok(Advice {
        format: FORMAT,
        server: release.map_or(profile(config).title().to_owned(), ToString::to_string),
        deployment,
        passed_over: passed_over.into_iter().map(str::to_owned).collect(),
        not_simulated,
        failures,
        changes,
        safeguards: safeguards::offers(config, deployment, lossless.into_iter().next()),
        sizing,
    })
}

/// Only our server has the safeguards.
fn profile(config: &Config) -> Profile {
    if config.safeguards().next().is_some() { Profile::Lastwrite } else { Profile::Redis72 }
}

fn check(config: &Config, deployment: Deployment) -> Result<(), Error> {
    let (least, replicas) = (config.min_replicas_to_write, deployment.replicas);
    let largest_value = config.proto_max_bulk_len.min(config.client_query_buffer_limit);
    if let Some((_, why)) = config.lossless_conflict() {
        Err(Error::LosslessConflict(why))
    } else if config.lossless && !deployment.suits_lossless() {
        Err(Error::TooSmallForLossless)
    } else if least > replicas && !config.min_replicas_max_lag.is_zero() {
        Err(Error::TooFewReplicas { least, replicas })
    } else if deployment.value_bytes > largest_value {
        Err(Error::ValueTooLarge)
    } else {
        Ok(())
    }
}

/// A remedy meets every failure. One that it should not affect strikes only at its worst moment.
fn trials(
    remedy: &Remedy,
    config: &Config,
    deployment: Deployment,
    binaries: &Binaries,
    before: &[Finding],
) -> Vec<Trial> {
    let setup = Setup::new(&remedy.apply(config), deployment, binaries, remedy.confirm.clone());
    let trial = |&Finding { failure, worst_moment, .. }: &Finding| {
        let bears_on_it = remedy.bears_on.contains(&failure);
        let moments = if bears_on_it { setup.moments(failure) } else { vec![worst_moment] };
        Trial { setup: setup.clone(), failure, moments }
    };
    before.iter().map(trial).collect()
}

/// The finding of each trial.
fn measure(activity: &str, trials: Vec<Trial>, pool: &Pool<'_>) -> Result<Vec<Finding>, Error> {
    let runs = trials.iter().flat_map(|Trial { setup, failure, moments }| {
        moments.iter().map(move |moment| (setup.clone(), *failure, *moment))
    });
    let samples = pool.map(activity, runs.collect(), |(setup, failure, moment), token| {
        setup.sample(*failure, *moment, token)
    })?;
    let mut samples = samples.into_iter().map(|it| it.map_err(|why| why.to_string()).flatten());
    let finding = |Trial { failure, moments, .. }: &Trial| {
        let own: Result<_, _> = samples.by_ref().take(moments.len()).collect();
        Ok(Finding::of(*failure, own.map_err(|why| Error::NotKnown(*failure, why))?))
    };
    trials.iter().map(finding).collect()
}

impl Change {
    fn is_lossless(&self) -> bool {
        self.directives.iter().any(|line| line == safeguards::LOSSLESS)
    }

    /// `None` unless it helps in one failure, and makes none worse.
    fn if_helpful(remedy: Remedy, before: &[Finding], mut after: Vec<Finding>) -> Option<Self> {
        if after.iter().zip(before).any(|(new, old)| new.is_worse_than(old)) {
            return None;
        }
        after.retain(|finding| remedy.bears_on.contains(&finding.failure));
        let pairs = after.iter().filter_map(|new| Some((new.counterpart(before)?, new)));
        let extra = pairs.clone().map(|(old, new)| new.latency_ms - old.latency_ms);
        let extra_latency_ms =
            (extra.sum::<f64>() / after.len() as f64 * 10.0).round().max(0.0) / 10.0;
        let helps = pairs.clone().any(|(old, new)| new.improves_on(old));
        let Remedy { directives, confirm, why, .. } = remedy;
        let directives = directives.iter().map(|(name, value)| format!("{name} {value}")).collect();
        helps.then_some(Self { directives, confirm, why, failures: after, extra_latency_ms })
    }
}
