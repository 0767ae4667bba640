//! Carries out the runs behind the figures. Many failures and changes share a scenario, which then
//! runs once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use lastwrite_history::Status;
use lastwrite_ledger::{FinishedRun, Observer, SimEvent};
use lastwrite_scenario::builder::Document;
use lastwrite_scenario::{Binaries, Scenario, ViolationKind};
use lastwrite_search::{CancelToken, Interrupted, JobError, Pool};
use lastwrite_verdict::Outcome;

use crate::moments::{Moment, Scout};
use crate::setup::{EARLIEST_FAULT, Setup};
use crate::{Failure, Figures, Finding};

/// A scenario's text, and whether the binary runs it.
type Key = (String, bool);

pub(crate) struct Runs<'a> {
    pool: &'a Pool<'a>,
    done: BTreeMap<Key, Result<Arc<Run>, String>>,
}

pub(crate) struct Run {
    pub(crate) outcome: Outcome,
    pub(crate) client: Client,
    scout: Scout,
}

/// The run as its client saw it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Client {
    /// The mean, before any fault.
    pub(crate) latency_ms: f64,
    /// The writes that were due, but were not acknowledged, or not confirmed if it asked for that.
    pub(crate) turned_away: u64,
    pub(crate) stopped_at: Duration,
    /// The longest time between two writes that it could trust, and whether that ended the run.
    pub(crate) longest_gap: (Duration, bool),
}

impl<'a> Runs<'a> {
    pub(crate) fn new(pool: &'a Pool<'a>) -> Self {
        Self { pool, done: BTreeMap::new() }
    }

    /// Gives the findings of each setup.
    pub(crate) fn measure(
        &mut self,
        activity: &str,
        trials: &[(Setup, Vec<Failure>)],
    ) -> Result<Vec<Vec<Finding>>, Interrupted> {
        let cases = trials
            .iter()
            .flat_map(|(setup, failures)| failures.iter().flat_map(|it| cases(setup, *it)));
        let cases = Vec::from_iter(cases);
        let cases = cases.iter().map(|(setup, failure)| (setup, *failure));
        let scouts = cases.clone().filter_map(|(setup, it)| Some((setup, setup.scouting(it)?)));
        self.run_all(activity, scouts.collect())?;
        let strikes = cases.flat_map(|(setup, failure)| {
            let moments = self.moments(setup, failure).into_iter().flatten();
            moments.map(move |moment| (setup, setup.scenario(failure, moment)))
        });
        self.run_all(activity, strikes.collect())?;
        let findings = |(setup, failures): &(Setup, Vec<Failure>)| {
            failures
                .iter()
                .map(|&it| Finding { failure: it, figures: self.figures(setup, it) })
                .collect()
        };
        Ok(trials.iter().map(findings).collect())
    }

    fn moments(&self, setup: &Setup, failure: Failure) -> Result<Vec<Moment>, String> {
        match setup.scouting(failure) {
            Some(scenario) => Ok(setup.moments(failure, &self.get(setup, &scenario)?.scout)),
            None => Ok(vec![setup.any_moment(failure)]),
        }
    }

    fn figures(&self, setup: &Setup, failure: Failure) -> Result<Figures, String> {
        let mut all =
            cases(setup, failure).map(|(setup, failure)| self.figures_of(&setup, failure));
        let first = all.next().expect("there is the setup itself")?;
        all.try_fold(first, |worst, other| Ok(worst.or_worse(other?)))
    }

    fn figures_of(&self, setup: &Setup, failure: Failure) -> Result<Figures, String> {
        let run = |moment| Ok((moment, self.get(setup, &setup.scenario(failure, moment))?));
        let runs: Result<Vec<_>, String> =
            self.moments(setup, failure)?.into_iter().map(run).collect();
        Figures::of(setup, failure, &runs?)
    }

    fn get(&self, setup: &Setup, scenario: &Document) -> Result<Arc<Run>, String> {
        self.done[&key(setup, scenario)].clone()
    }

    fn run_all(&mut self, activity: &str, all: Vec<(&Setup, Document)>) -> Result<(), Interrupted> {
        let (mut keys, mut jobs, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (setup, scenario) in all {
            let key = key(setup, &scenario);
            if !self.done.contains_key(&key) && seen.insert(key.clone()) {
                keys.push(key);
                jobs.push((scenario, setup.binaries.clone()));
            }
        }
        let results = self.pool.map(activity, jobs, run)?.into_iter();
        let results = results.map(|it| it.map_err(|why| why.to_string()).and_then(trusted));
        self.done.extend(keys.into_iter().zip(results));
        Ok(())
    }
}

fn cases(setup: &Setup, failure: Failure) -> impl Iterator<Item = (Setup, Failure)> {
    let failure = failure.in_effect(&setup.master, &setup.deployment);
    setup.outcomes(failure).into_iter().map(move |setup| (setup, failure))
}

fn key(setup: &Setup, scenario: &Document) -> Key {
    (scenario.toml(), setup.binaries.unnamed.is_some())
}

fn run((scenario, binaries): &(Document, Binaries), token: &CancelToken) -> Result<Run, JobError> {
    let mut options = token.options();
    let (client, scout) = (options.observer(Client::default()), options.observer(Scout::default()));
    let outcome = lastwrite_sim::run_with(&scenario.load_with(binaries)?, options)?;
    Ok(Run { outcome, client: client.take(), scout: scout.take() })
}

/// A run that was not checked, or that did not go as planned, gives the reason instead.
fn trusted(run: Run) -> Result<Arc<Run>, String> {
    let outcome = &run.outcome;
    let casts_doubt = |kind| matches!(kind, ViolationKind::Unexplained | ViolationKind::Panic);
    let broken = outcome.violations.iter().find(|it| casts_doubt(it.kind));
    let doubt = outcome.step_failures().next().or(outcome.unchecked.clone());
    doubt.or(broken.map(|it| it.detail.clone())).map_or_else(|| Ok(Arc::new(run)), Err)
}

impl Observer for Client {
    fn observe(&mut self, _: &Scenario, _: Duration, _: SimEvent<'_>) {}

    fn finish(&mut self, run: &FinishedRun<'_>) {
        let writes = run.history.operations().iter().filter(|it| !it.sent.at.is_zero());
        let writes = writes.filter(|it| it.status() == Status::Acknowledged);
        let trusted = writes.filter(|write| write.confirmation.is_none() || write.is_confirmed());
        let due = run.scenario.duration.as_secs_f64() * f64::from(run.scenario.clients[0].rate);
        self.turned_away = (due as u64).saturating_sub(trusted.clone().count() as u64);
        self.stopped_at = run.scenario.duration;
        let mut times = Vec::from_iter(trusted.clone().map(|write| write.sent.at));
        times.push(self.stopped_at);
        let gaps =
            times.windows(2).map(|it| (it[1].saturating_sub(it[0]), it[1] == self.stopped_at));
        self.longest_gap = gaps.max().unwrap_or_default();
        let waits = trusted.filter_map(|write| {
            let last = write.confirmation.as_ref().map_or(&write.answer, |it| &it.answer);
            let at = last.as_ref()?.stamp.at;
            (at < EARLIEST_FAULT).then(|| (at - write.sent.at).as_secs_f64() * 1000.0)
        });
        self.latency_ms = waits.clone().sum::<f64>() / waits.count().max(1) as f64;
    }
}
