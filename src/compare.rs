//! Holds the simulator's predictions against runs on real servers.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lastwrite_local::Server;
use lastwrite_local::local::{self, Interrupt, RunError, Unsupported};
use lastwrite_report::comparison::{self, Method};
use lastwrite_scenario::{LoadError, Overrides, Scenario as Model, Setting};
use lastwrite_search::compare::{
    Comparison, Figures, Obstacle, Prediction, RealRun, Trial, Verdict, predict,
};
use lastwrite_search::{Monitor, Pool};
use lastwrite_verdict::Outcome;

use crate::error::{Kind, check_range};
use crate::runner::cores;
use crate::{Binaries, Error, Progress, Report, Runner, Scenario, Status};

/// How often a run is begun, at most, while the machine is too busy to keep its time.
const ATTEMPTS: usize = 3;

/// The options of [`Runner::compare`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The server programs. Without any, it is the `lastwrite-server` beside the running program.
    pub servers: Vec<PathBuf>,
    /// Which two kinds of run are held against each other.
    pub pairing: Pairing,
    /// How many seeds to simulate, up to 1000. The default is 20.
    pub seeds: u64,
    /// How often to run each scenario on each server, up to 100. The default is 3.
    pub runs: u64,
    /// Whether the report's text is one Markdown table, instead of a line for each server.
    pub markdown: bool,
}

/// What makes the prediction, and what it is held against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pairing {
    /// Our node in the simulator, against each server as real processes.
    #[default]
    NodeAndProcesses,
    /// Our node against each server, both in the simulator, like `--target sim`.
    NodeAndBinary,
    /// Each server in the simulator, against itself as real processes, like `--predict binary`.
    BinaryAndProcesses,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            servers: Vec::new(),
            pairing: Pairing::default(),
            seeds: 20,
            runs: 3,
            markdown: false,
        }
    }
}

/// A server, and how it takes part.
#[derive(Clone)]
struct Rival {
    server: Server,
    pairing: Pairing,
    /// It has the server, if that runs in the simulator.
    binaries: Binaries,
}

/// A scenario as it is to run on a server, and what the simulator says of it.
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
        let loaded = self.load_all_for_processes(scenarios)?;
        let servers: Vec<_> = match &options.servers[..] {
            [] if options.pairing != Pairing::NodeAndProcesses => return Err(Kind::NoBinary.into()),
            [] => vec![Rival::find(None, options.pairing)?],
            paths => {
                let rivals = paths.iter().map(|path| Rival::find(Some(path), options.pairing));
                rivals.collect::<Result<_, _>>()?
            }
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
        let is_simulated = options.pairing == Pairing::NodeAndBinary;
        let pool = if is_simulated { self.pool()? } else { self.real_pool()? };
        let comparisons = self.measure(&pool, &cases, &servers, runs)?;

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
        pool: &Pool<'_>,
        cases: &[Case],
        servers: &[Rival],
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
        pool.in_order(
            jobs,
            move |(model, server, run)| {
                let model = (**model).as_ref().map_err(Clone::clone)?;
                let model = model.with_seed(model.seed.wrapping_add(*run));
                match server.pairing {
                    Pairing::NodeAndBinary => lastwrite_sim::run(&model).map_err(obstacle),
                    _ => run_on_time(&model, &server.server, &interrupt).map_err(obstacle),
                }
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

impl Rival {
    fn find(path: Option<&Path>, pairing: Pairing) -> Result<Self, Error> {
        let binaries = match path.filter(|_| pairing != Pairing::NodeAndProcesses) {
            Some(path) => Binaries::default().with(path)?,
            None => Binaries::default(),
        };
        let find = if pairing == Pairing::NodeAndBinary { Server::identify } else { Server::find };
        Ok(Self { server: find(path)?, pairing, binaries })
    }

    /// Gives the scenario for the prediction, and for the runs. It is loaded anew, since its
    /// `server` also chooses its defaults.
    fn load(&self, scenario: &Scenario, as_written: &Model) -> Result<[Model; 2], Obstacle> {
        let unsupported = |Unsupported { part, reason }| Obstacle::Unsupported { part, reason };
        if self.pairing != Pairing::NodeAndBinary {
            local::check(as_written, &self.server).map_err(unsupported)?;
        }
        if as_written.cluster.is_some() && self.pairing != Pairing::BinaryAndProcesses {
            let reason = "our node cannot predict a Cluster; add --predict binary".into();
            return Err(Obstacle::Unsupported { part: "[cluster]".into(), reason });
        }
        let mut overrides = scenario.overrides.clone();
        let server = self.server.profile().name().into();
        overrides.settings.push(Setting { key: "server".into(), value: server });
        // It has loaded as it is written, so only this server can be what it does not fit.
        let load = |overrides| {
            let misfit = |why: LoadError| Unsupported {
                part: "the scenario".into(),
                reason: why.to_string(),
            };
            scenario.source.load(overrides).map_err(misfit).map_err(unsupported)
        };
        let with_binary = Overrides { binaries: self.binaries.0.clone(), ..overrides.clone() };
        let (node, binary) = (load(&overrides)?, load(&with_binary)?);
        Ok(if self.pairing == Pairing::BinaryAndProcesses {
            [binary, node]
        } else {
            [node, binary]
        })
    }
}

/// Servers for which our node predicts with the same profile share their predictions.
fn forecasts(
    scenario: &Scenario,
    as_written: &Model,
    rivals: &[Rival],
    seeds: u64,
) -> Vec<Result<Forecast, Obstacle>> {
    let mut forecasts: Vec<Result<Forecast, _>> = Vec::new();
    for rival in rivals {
        let forecast = rival.load(scenario, as_written).and_then(|[simulated, model]| {
            let mut alike = forecasts.iter().flatten().filter(|_| !simulated.has_binaries());
            let predictions = match alike.find(|it| it.model.server == model.server) {
                Some(alike) => alike.predictions.clone(),
                None => simulate(&simulated, seeds)?,
            };
            Ok(Forecast { model, predictions })
        });
        forecasts.push(forecast);
    }
    forecasts
}

fn simulate(model: &Model, seeds: u64) -> Result<Vec<Prediction>, Obstacle> {
    let run = |run: &Model| lastwrite_sim::run(run).map(|outcome| Figures::of(&outcome));
    predict(model, seeds, run).map_err(|error| obstacle(format_args!("in the simulator, {error}")))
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
    servers: &[Rival],
    results: &[Result<Outcome, Obstacle>],
) -> Comparison {
    let runs = results.chunks(results.len() / servers.len());
    let trials = servers.iter().zip(forecasts).zip(runs).map(|((rival, forecast), runs)| {
        let (name, profile) = (rival.server.to_string(), rival.server.profile());
        let predictions = forecast.as_ref().map_or(&[][..], |it| &it.predictions);
        match runs.iter().cloned().collect::<Result<Vec<_>, _>>() {
            Ok(runs) if rival.pairing == Pairing::BinaryAndProcesses => {
                Trial { simulated_as: "binary", ..Trial::judge(name, profile, predictions, &runs) }
            }
            Ok(runs) => Trial::judge(name, profile, predictions, &runs),
            Err(obstacle) => Trial::without_runs(name, profile, obstacle),
        }
    });
    let servers: Vec<_> = trials.collect();
    let first = servers.iter().find(|trial| trial.reason.is_none());
    let simulator = first.map(|trial| trial.simulator.clone()).unwrap_or_default();
    Comparison { scenario: scenario.clone(), simulator, servers }
}
