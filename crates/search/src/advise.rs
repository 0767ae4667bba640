//! What one configuration loses in a standard set of failures, and what would help.

mod changes;
mod failures;
mod safeguards;
mod sizing;

use lastwrite_config::{Config, FEWEST_MEMBERS};
use serde::Serialize;

use self::changes::Remedy;
pub use self::failures::{Failure, Finding, Loss};
use self::failures::{Sample, Setup};
pub use self::safeguards::Safeguard;
pub use self::sizing::{Size, Sizing};
use crate::{FORMAT, Pool};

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
    pub deployment: Deployment,
    /// The directives that play no part.
    pub passed_over: Vec<String>,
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

/// `None` after an interruption. The error says why a run could not be carried out.
pub fn advise(
    config: &Config,
    passed_over: Vec<String>,
    deployment: Deployment,
    pool: &Pool<'_>,
) -> Option<Result<Advice, String>> {
    if let Some((_, why)) = config.lossless_conflict() {
        return Some(Err(why.to_owned()));
    }
    if config.lossless && !deployment.suits_lossless() {
        let why =
            "lossless needs two replicas or more, and Sentinels; add --replicas and --sentinels";
        return Some(Err(why.to_owned()));
    }
    let sizing = (deployment.replicas > 0).then(|| Sizing::of(config, deployment));
    let remedies = changes::remedies(config, deployment, sizing.as_ref());
    let possible = |failure: &Failure| deployment.replicas > 0 || !failure.needs_replica();
    let present = Setup::new(config, deployment, None);
    let trials =
        [(present, Failure::ALL.to_vec())].into_iter().chain(remedies.iter().map(|remedy| {
            (
                Setup::new(&remedy.apply(config), deployment, remedy.confirm.clone()),
                remedy.bears_on.clone(),
            )
        }));
    let trials =
        trials.map(|(setup, failures)| (setup, failures.into_iter().filter(possible).collect()));
    Some(measure(trials.collect(), pool)?.map(|mut results| {
        let failures = results.remove(0);
        let changes = remedies.into_iter().zip(results);
        let changes =
            changes.filter_map(|(remedy, after)| Change::if_helpful(remedy, &failures, after));
        let (lossless, changes): (Vec<_>, _) = changes.partition(Change::is_lossless);
        let safeguards = safeguards::offers(config, deployment, lossless.into_iter().next());
        Advice { format: FORMAT, deployment, passed_over, failures, changes, safeguards, sizing }
    }))
}

/// The findings for each setup.
fn measure(
    trials: Vec<(Setup, Vec<Failure>)>,
    pool: &Pool<'_>,
) -> Option<Result<Vec<Vec<Finding>>, String>> {
    let mut runs = Vec::new();
    for (setup, failures) in &trials {
        for failure in failures {
            runs.extend((1..=SEEDS).map(|seed| (setup.clone(), *failure, seed)));
        }
    }
    let samples = pool.map("simulating", runs, |(setup, failure, seed), leash| {
        let context = |why| format!("{}, seed {seed}: {why}", failure.title());
        setup.sample(*failure, *seed, leash).map_err(context)
    })?;
    Some(samples.into_iter().collect::<Result<Vec<Sample>, _>>().map(|samples| {
        let mut samples = samples.chunks(SEEDS as usize);
        let findings = trials.iter().map(|(_, failures)| {
            failures
                .iter()
                .zip(&mut samples)
                .map(|(failure, it)| Finding::of(*failure, it))
                .collect()
        });
        findings.collect()
    }))
}

impl Change {
    fn is_lossless(&self) -> bool {
        self.directives.iter().any(|line| line == safeguards::LOSSLESS)
    }

    fn if_helpful(remedy: Remedy, before: &[Finding], after: Vec<Finding>) -> Option<Self> {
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
