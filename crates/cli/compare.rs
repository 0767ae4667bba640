//! `compare`: every scenario in the simulator, then on each server, and the answers side by side.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::value_parser;
use lastwrite_audit::Outcome;
use lastwrite_cluster::Server;
use lastwrite_cluster::local::{self, Interrupt, RunError};
use lastwrite_compare::{Comparison, Figures, Prediction, SLIP, Trial, Verdict, predict};
use lastwrite_report::comparison::{self, Method};
use lastwrite_scenario::Scenario;

use crate::failure::Failure;
use crate::selection::{Job, Selection};
use crate::{output, parallel};

/// How often a run is begun, at most, while the machine is too busy to keep its time.
const ATTEMPTS: usize = 3;

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite compare replica-behind --server-bin redis-server")]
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

/// A scenario, and what the simulator says of it.
struct Case {
    scenario: Scenario,
    predictions: Result<Vec<Prediction>, String>,
}

pub(crate) fn compare(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let jobs = arguments.selection.load()?;
    let servers = match &arguments.servers[..] {
        [] => vec![Server::find(None)?],
        paths => paths.iter().map(|path| Server::find(Some(path))).collect::<Result<_, _>>()?,
    };
    // The simulator keeps every core busy, so it finishes before anything runs in real time.
    let cases = simulate(&jobs, &servers, arguments.seeds)?;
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
    }))
}

fn simulate(jobs: &[Job], servers: &[Server], seeds: u64) -> Result<Vec<Case>, Failure> {
    let case = |Job { scenario, .. }: &Job| {
        let is_wanted = servers.iter().any(|server| local::check(scenario, server).is_ok());
        let predictions = predict(scenario, if is_wanted { seeds } else { 0 }, |scenario| {
            let outcome = lastwrite_sim::run(scenario);
            outcome.map(|it| Figures::of(&it)).map_err(|error| format!("in the simulator, {error}"))
        });
        Case { scenario: scenario.clone(), predictions }
    };
    let mut cases = Vec::new();
    parallel::in_order(parallel::cores(), jobs, case, |case| {
        cases.push(case);
        Ok(())
    })?;
    Ok(cases)
}

fn measure(
    cases: &[Case],
    servers: &[Server],
    arguments: &Arguments,
) -> Result<Vec<Comparison>, Failure> {
    let interrupt = Interrupt::catch().map_err(Failure::Resources)?;
    let runs = |case| {
        servers
            .iter()
            .flat_map(move |server| (0..arguments.runs).map(move |run| (case, server, run)))
    };
    let runs: Vec<_> = cases.iter().flat_map(runs).collect();
    let work = |&(case, server, run): &(&Case, &Server, u64)| {
        let scenario = case.scenario.with_seed(case.scenario.seed.wrapping_add(run));
        case.predictions.as_ref().map_err(|why| (Verdict::Error, why.clone()))?;
        run_on_time(&scenario, server, &interrupt).map_err(|error| match error {
            RunError::Unsupported(_) => (Verdict::Unsupported, error.to_string()),
            _ => (Verdict::Error, error.to_string()),
        })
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
    let late_ms = |outcome: &Outcome| outcome.local.as_ref().map_or(0, |local| local.late_ms);
    let mut best = local::run(scenario, server, interrupt).0?;
    for _ in 1..ATTEMPTS {
        if u128::from(late_ms(&best)) > SLIP.as_millis() {
            best = std::cmp::min_by_key(best, local::run(scenario, server, interrupt).0?, late_ms);
        }
    }
    Ok(best)
}

/// `results` holds the runs of each server in turn.
fn judge(
    case: &Case,
    servers: &[Server],
    results: &[Result<Outcome, (Verdict, String)>],
) -> Comparison {
    let simulator = case.predictions.clone().unwrap_or_default();
    let trials =
        servers.iter().zip(results.chunks(results.len() / servers.len())).map(|(server, runs)| {
            match runs.iter().cloned().collect::<Result<Vec<_>, _>>() {
                Ok(runs) => Trial::judge(
                    &case.scenario,
                    &simulator,
                    (server.to_string(), server.is_ours()),
                    &runs,
                ),
                Err((verdict, reason)) => Trial::without_runs(server.to_string(), verdict, reason),
            }
        });
    Comparison { scenario: case.scenario.name.clone(), servers: trials.collect(), simulator }
}
