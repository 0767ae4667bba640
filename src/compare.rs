//! Holds the simulator's predictions against runs on real servers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_local::Server;
use lastwrite_local::local::{self, Interrupt, RunError, Unsupported};
use lastwrite_report::comparison::{self, Method};
use lastwrite_scenario::{Scenario as Model, Setting};
use lastwrite_search::compare::{
    Comparison, Figures, Obstacle, Prediction, RealRun, Trial, Verdict, predict,
};
use lastwrite_search::{Monitor, Pool};
use lastwrite_verdict::Outcome;

use crate::error::check_range;
use crate::runner::cores;
use crate::{Error, Progress, Report, Runner, Scenario, Status};

/// How often a run is begun, at most, while the machine is too busy to keep its time.
const ATTEMPTS: usize = 3;

/// The options of [`Runner::compare`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The server programs. Without any, it is the `lastwrite-server` beside the running program.
    pub servers: Vec<PathBuf>,
    /// How many seeds to simulate, up to 1000. The default is 20.
    pub seeds: u64,
    /// How often to run each scenario on each server, up to 100. The default is 3.
    pub runs: u64,
    /// Whether the report's text is one Markdown table, instead of a line for each server.
    pub markdown: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { servers: Vec::new(), seeds: 20, runs: 3, markdown: false }
    }
}

/// A scenario with the `server` that stands for a real one, and what the simulator says of it.
#[derive(Clone)]
struct Forecast {
    model: Model,
    predictions: Vec<Prediction>,
}

/// A scenario's name, with its forecast for each server.
type Case = (String, Vec<Result<Forecast, Obstacle>>);

impl Runner<'_> {
    /// Simulates each scenario and then runs it on each server, like `lastwrite compare`.
    pub fn compare(&self, scenarios: &[Scenario], options: &Options) -> Result<Report, Error> {
        let Options { seeds, runs, markdown, .. } = *options;
        check_range("seeds", seeds, 1..=1000)?;
        check_range("runs", runs, 1..=100)?;
        let loaded = self.load_all(scenarios)?;
        let servers: Vec<_> = match &options.servers[..] {
            [] => vec![Server::find(None)?],
            paths => paths.iter().map(|path| Server::find(Some(path))).collect::<Result<_, _>>()?,
        };

        // The simulator keeps every core busy, so it finishes before anything runs in real time.
        // It leaves nothing to clean up, so signals are not caught yet.
        let (mut cases, all) = (Vec::new(), servers.clone());
        let pool = Pool { threads: cores(), timeout: Duration::MAX, monitor: self };
        let work = move |(scenario, model): &_| forecasts(scenario, model, &all, seeds);
        pool.in_order(loaded, work, |(_, model), forecasts| {
            let failed = |why| vec![Err(obstacle(why)); servers.len()];
            cases.push((model.name.clone(), forecasts.unwrap_or_else(failed)));
        })?;
        let comparisons = self.measure(&cases, &servers, runs)?;

        let method = Method { seeds, runs };
        let text = match markdown {
            true => comparison::markdown(&comparisons, method),
            false => comparison::total(&comparisons),
        };
        let status = match comparison::worst(&comparisons) {
            Verdict::Agrees | Verdict::Departs => Status::Passed,
            Verdict::Disagrees => Status::Failed,
            Verdict::Unsupported | Verdict::Error => Status::NotCarriedOut,
            Verdict::Inconclusive => Status::Inconclusive,
        };
        Ok(Report::new(status, text, comparison::document(&comparisons, method)))
    }

    fn measure(
        &self,
        cases: &[Case],
        servers: &[Server],
        runs: u64,
    ) -> Result<Vec<Comparison>, Error> {
        let mut jobs = Vec::new();
        for (forecast, server) in
            cases.iter().flat_map(|(_, forecasts)| forecasts.iter().zip(servers))
        {
            let model = Arc::new(forecast.clone().map(|forecast| forecast.model));
            jobs.extend((0..runs).map(|run| (model.clone(), server.clone(), run)));
        }
        let interrupt = self.interrupt()?;
        let (mut results, mut comparisons) = (Vec::new(), Vec::new());
        self.real_pool()?.in_order(
            jobs,
            move |(model, server, run)| {
                let model = (**model).as_ref().map_err(Clone::clone)?;
                let model = model.with_seed(model.seed.wrapping_add(*run));
                run_on_time(&model, server, &interrupt).map_err(obstacle)
            },
            |_, result| {
                results.push(result.map_err(obstacle).flatten());
                if results.len() == servers.len() * runs as usize && !self.is_interrupted() {
                    let comparison = judge(&cases[comparisons.len()], servers, &results);
                    self.tell(Progress::Finished {
                        text: &comparison::text(&comparison),
                        outcome: None,
                    });
                    comparisons.push(comparison);
                    results.clear();
                }
            },
        )?;
        Ok(comparisons)
    }
}

fn obstacle(error: impl std::fmt::Display) -> Obstacle {
    Obstacle::Failed(error.to_string())
}

/// Servers with the same profile share one forecast.
fn forecasts(
    scenario: &Scenario,
    as_written: &Model,
    servers: &[Server],
    seeds: u64,
) -> Vec<Result<Forecast, Obstacle>> {
    let mut forecasts: Vec<Result<Forecast, _>> = Vec::new();
    for server in servers {
        let alike = forecasts.iter().flatten().find(|it| it.model.server == server.profile());
        forecasts.push(match (local::check(as_written, server), alike.cloned()) {
            (Err(Unsupported { part, reason }), _) => Err(Obstacle::Unsupported { part, reason }),
            (Ok(_), Some(alike)) => Ok(alike),
            (Ok(_), None) => forecast(scenario, server.profile(), seeds),
        });
    }
    forecasts
}

/// The scenario is loaded anew, since its `server` also chooses its defaults.
fn forecast(scenario: &Scenario, server: Profile, seeds: u64) -> Result<Forecast, Obstacle> {
    let mut overrides = scenario.overrides.clone();
    overrides.settings.push(Setting { key: "server".into(), value: server.name().into() });
    let model = scenario.source.load(&overrides).map_err(obstacle)?;
    let simulate = |run: &Model| lastwrite_sim::run(run).map(|outcome| Figures::of(&outcome));
    let predictions = predict(&model, seeds, simulate)
        .map_err(|error| obstacle(format_args!("in the simulator, {error}")))?;
    Ok(Forecast { model, predictions })
}

/// Whether a run is repeated depends on its timing alone, never on its figures.
fn run_on_time(model: &Model, server: &Server, interrupt: &Interrupt) -> Result<Outcome, RunError> {
    let mut best = local::run(model, server, interrupt).0?;
    for _ in 1..ATTEMPTS {
        if !RealRun::of(&best).kept_time() {
            let again = local::run(model, server, interrupt).0?;
            best = std::cmp::min_by_key(best, again, |outcome| RealRun::of(outcome).late_ms);
        }
    }
    Ok(best)
}

/// `results` holds the runs of each server in turn.
fn judge(
    (scenario, forecasts): &Case,
    servers: &[Server],
    results: &[Result<Outcome, Obstacle>],
) -> Comparison {
    let runs = results.chunks(results.len() / servers.len());
    let trials = servers.iter().zip(forecasts).zip(runs).map(|((server, forecast), runs)| {
        let (name, profile) = (server.to_string(), server.profile());
        let predictions = forecast.as_ref().map_or(&[][..], |it| &it.predictions);
        match runs.iter().cloned().collect::<Result<Vec<_>, _>>() {
            Ok(runs) => Trial::judge(name, profile, predictions, &runs),
            Err(obstacle) => Trial::without_runs(name, profile, obstacle),
        }
    });
    let servers: Vec<_> = trials.collect();
    let first = servers.iter().find(|trial| trial.reason.is_none());
    let simulator = first.map(|trial| trial.simulator.clone()).unwrap_or_default();
    Comparison { scenario: scenario.clone(), simulator, servers }
}
