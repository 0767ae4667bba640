//! `compare`: every scenario in the simulator, then on each server, and the answers side by side.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::value_parser;
use lastwrite_base::Profile;
use lastwrite_local::Server;
use lastwrite_local::local::{self, Interrupt, RunError};
use lastwrite_report::comparison::{self, Method};
use lastwrite_scenario::{Scenario, Setting, Source};
use lastwrite_search::compare::{
    Comparison, Figures, Prediction, RealRun, Trial, Verdict, predict,
};

use crate::failure::Failure;
use crate::selection::{Selection, warn_of_inert_directives};
use crate::{output, parallel};

/// How often a run is begun, at most, while the machine is too busy to keep its time.
const ATTEMPTS: usize = 3;

const AFTER_HELP: &str = "\
Example: lastwrite compare replica-behind --server-bin redis-server
Exit status:  0 all agree; 1 a server disagrees; 2 a run could not be carried out;
              3 inconclusive: the machine was too busy to keep time";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// A server to run: lastwrite-server (the default), redis-server or valkey-server; repeatable
    #[arg(long = "server-bin", value_name = "PATH")]
    servers: Vec<PathBuf>,
    /// How many seeds to simulate
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u64).range(1..=1000))]
    seeds: u64,
    /// How often to run each scenario on each server
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u64).range(1..=100))]
    runs: u64,
    /// How many real runs go on at once [default: 8 for each core, up to 16]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=64))]
    jobs: Option<u8>,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    /// Print one Markdown table instead of text
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

/// Why a server has no figures.
type Obstacle = (Verdict, String);

struct Case {
    name: String,
    /// For each server.
    forecasts: Vec<Result<Forecast, Obstacle>>,
}

/// A scenario with the `server` that stands for a real one, and what the simulator says of it.
#[derive(Clone)]
struct Forecast {
    scenario: Scenario,
    predictions: Vec<Prediction>,
}

pub(crate) fn compare(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let (sources, overrides) =
        (arguments.selection.sources()?, arguments.selection.changes.overrides());
    let scenarios = sources.iter().map(|source| {
        let scenario = source.load(&overrides)?;
        warn_of_inert_directives(source.origin(), [&scenario]);
        Ok((source, scenario))
    });
    let scenarios = scenarios.collect::<Result<Vec<_>, Failure>>()?;
    let servers = match &arguments.servers[..] {
        [] => vec![Server::find(None)?],
        paths => paths.iter().map(|path| Server::find(Some(path))).collect::<Result<_, _>>()?,
    };
    // The simulator keeps every core busy, so it finishes before anything runs in real time.
    let cases = simulate(&scenarios, &servers, arguments)?;
    let comparisons = measure(&cases, &servers, arguments)?;

    let method = Method { seeds: arguments.seeds, runs: arguments.runs };
    output::print(&match arguments {
        Arguments { json: true, .. } => comparison::document(&comparisons, method),
        Arguments { markdown: true, .. } => comparison::markdown(&comparisons, method),
        _ => comparison::total(&comparisons),
    })?;
    Ok(ExitCode::from(match comparison::worst(&comparisons) {
        Verdict::Agrees | Verdict::Departs => 0,
        Verdict::Disagrees => 1,
        Verdict::Unsupported | Verdict::Error => 2,
        Verdict::Inconclusive => 3,
    }))
}

fn simulate(
    scenarios: &[(&Source, Scenario)],
    servers: &[Server],
    arguments: &Arguments,
) -> Result<Vec<Case>, Failure> {
    let case = |(source, as_written): &(&Source, Scenario)| {
        let mut forecasts: Vec<Result<Forecast, _>> = Vec::new();
        for server in servers {
            let mut earlier = forecasts.iter().flatten();
            let alike = earlier.find(|it| it.scenario.server == server.profile()).cloned();
            forecasts.push(match (local::check(as_written, server), alike) {
                (Err(what), _) => Err((Verdict::Unsupported, what.to_string())),
                (Ok(_), Some(alike)) => Ok(alike),
                (Ok(_), None) => forecast(source, server.profile(), arguments),
            });
        }
        Case { name: as_written.name.clone(), forecasts }
    };
    let mut cases = Vec::new();
    parallel::in_order(parallel::cores(), scenarios, case, |case| {
        cases.push(case);
        Ok(())
    })?;
    Ok(cases)
}

/// The scenario is loaded anew, since its `server` also chooses its defaults.
fn forecast(source: &Source, server: Profile, arguments: &Arguments) -> Result<Forecast, Obstacle> {
    let mut overrides = arguments.selection.changes.overrides();
    overrides.settings.push(Setting { key: "server".into(), value: server.name().into() });
    let scenario = source.load(&overrides).map_err(|error| (Verdict::Error, error.to_string()))?;
    let simulate = |run: &Scenario| lastwrite_sim::run(run).map(|outcome| Figures::of(&outcome));
    let predictions = predict(&scenario, arguments.seeds, simulate)
        .map_err(|error| (Verdict::Error, format!("in the simulator, {error}")))?;
    Ok(Forecast { scenario, predictions })
}

fn measure(
    cases: &[Case],
    servers: &[Server],
    arguments: &Arguments,
) -> Result<Vec<Comparison>, Failure> {
    let interrupt = Interrupt::catch().map_err(Failure::Resources)?;
    let pairs = cases.iter().flat_map(|case| case.forecasts.iter().zip(servers));
    let runs: Vec<_> =
        pairs.flat_map(|pair| (0..arguments.runs).map(move |run| (pair, run))).collect();
    let work = |&((forecast, server), run): &((&Result<Forecast, Obstacle>, &Server), u64)| {
        let Forecast { scenario, .. } = forecast.as_ref().map_err(Clone::clone)?;
        let scenario = scenario.with_seed(scenario.seed.wrapping_add(run));
        run_on_time(&scenario, server, &interrupt).map_err(|why| (Verdict::Error, why.to_string()))
    };

    let (mut results, mut comparisons) = (Vec::new(), Vec::new());
    let threads = arguments.jobs.map_or_else(parallel::real_runs, usize::from);
    parallel::in_order(threads, &runs, work, |result| {
        if interrupt.has_arrived() {
            return Err(Failure::Interrupted);
        }
        results.push(result);
        if results.len() == runs.len() / cases.len() {
            let comparison =
                judge(&cases[comparisons.len()], servers, &std::mem::take(&mut results));
            if !arguments.json && !arguments.markdown {
                output::print(&(comparison::text(&comparison) + "\n"))?;
            }
            comparisons.push(comparison);
        }
        Ok(())
    })?;
    Ok(comparisons)
}

/// Whether a run is repeated depends on its timing alone, never on its figures.
fn run_on_time(
    scenario: &Scenario,
    server: &Server,
    interrupt: &Interrupt,
) -> Result<Outcome, RunError> {
    let mut best = local::run(scenario, server, interrupt).0?;
    for _ in 1..ATTEMPTS {
        if !RealRun::of(&best).kept_time() {
            let again = local::run(scenario, server, interrupt).0?;
            best = std::cmp::min_by_key(best, again, |outcome| RealRun::of(outcome).late_ms);
        }
    }
    Ok(best)
}

/// `results` holds the runs of each server in turn.
fn judge(case: &Case, servers: &[Server], results: &[Result<Outcome, Obstacle>]) -> Comparison {
    let runs = results.chunks(results.len() / servers.len());
    let trials = servers.iter().zip(&case.forecasts).zip(runs).map(|((server, forecast), runs)| {
        let (name, profile) = (server.to_string(), server.profile());
        let predictions = forecast.as_ref().map_or(&[][..], |it| &it.predictions);
        match runs.iter().cloned().collect::<Result<Vec<_>, _>>() {
            Ok(runs) => Trial::judge(name, profile, predictions, &runs),
            Err((verdict, reason)) => Trial::without_runs(name, profile, verdict, reason),
        }
    });
    let servers: Vec<_> = trials.collect();
    let first = servers.iter().find(|trial| trial.reason.is_none());
    let simulator = first.map(|trial| trial.simulator.clone()).unwrap_or_default();
    Comparison { scenario: case.name.clone(), simulator, servers }
}
