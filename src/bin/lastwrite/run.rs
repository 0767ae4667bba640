//! `run`: loads every scenario, runs them in parallel, and reports in the order given.

use std::path::PathBuf;
use std::process::ExitCode;

use lastwrite_local::Server;
use lastwrite_local::local::{self, Interrupt};
use lastwrite_report::html::{self, Chart};
use lastwrite_report::{RunReport, Verdict, json, junit, local_flags, replay_command, terminal};
use lastwrite_scenario::Scenario;
use lastwrite_sim::{Log, Options};
use lastwrite_trace::Recorder;
use lastwrite_verdict::Outcome;

use crate::failure::Failure;
use crate::selection::{Job, Selection};
use crate::{output, parallel};

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite run replica-behind --seed 7 --report run.html")]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Where to run
    #[arg(long, value_enum, default_value_t = Target::Sim)]
    target: Target,
    /// With --target local: lastwrite-server (the default), redis-server or valkey-server
    #[arg(long = "server-bin", value_name = "PATH")]
    server: Option<PathBuf>,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a page that shows each run
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also write every event to this file, for `lastwrite trace` to read
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Also print every step and every node's log, on standard error
    #[arg(long)]
    log: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// The simulator
    Sim,
    /// Real processes on this machine
    Local,
}

/// What a run gives besides its outcome, if it was asked to.
#[derive(Default)]
struct Extras {
    log: String,
    chart: Chart,
    trace: Vec<u8>,
}

/// What a run on real processes needs.
struct Real {
    server: Server,
    interrupt: Interrupt,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let jobs = arguments.selection.load()?;
    let real = match (arguments.target, arguments.server.as_deref()) {
        (Target::Sim, None) => None,
        (Target::Sim, Some(_)) => return Err(Failure::ServerInSimulator),
        (Target::Local, _) if arguments.report.is_some() || arguments.trace.is_some() => {
            return Err(Failure::NoEvents);
        }
        (Target::Local, path) => Some(prepare(&jobs, Server::find(path)?)?),
    };
    for path in [&arguments.junit, &arguments.report, &arguments.trace] {
        output::check_writable(path.as_deref())?;
    }

    let (runs, extras) = run_all(&jobs, real.as_ref(), arguments)?;
    if let Some(path) = &arguments.junit {
        output::write(path, junit::document(&runs))?;
    }
    if let Some(path) = &arguments.report {
        let charts = extras.iter().map(|extras| &extras.chart);
        output::write(path, html::runs(&runs.iter().zip(charts).collect::<Vec<_>>()))?;
    }
    if let Some(path) = &arguments.trace {
        output::write(
            path,
            extras.into_iter().flat_map(|extras| extras.trace).collect::<Vec<_>>(),
        )?;
    }
    output::print(&if arguments.json { json::document(&runs) } else { terminal::total(&runs) })?;
    Ok(ExitCode::from(match runs.iter().map(RunReport::verdict).max() {
        Some(Verdict::Passed) | None => 0,
        Some(Verdict::Failed) => 1,
        Some(Verdict::NotCarriedOut) => 2,
    }))
}

fn prepare(jobs: &[Job], server: Server) -> Result<Real, Failure> {
    for Job { origin, scenario } in jobs {
        local::check(scenario, &server)
            .map_err(|what| Failure::Unsupported(origin.clone(), server.to_string(), what))?;
    }
    Ok(Real { server, interrupt: Interrupt::catch().map_err(Failure::Resources)? })
}

/// Each run is shown as soon as it and all before it have finished.
fn run_all<'a>(
    jobs: &'a [Job],
    real: Option<&Real>,
    arguments: &Arguments,
) -> Result<(Vec<RunReport<'a>>, Vec<Extras>), Failure> {
    let threads = if real.is_some() { parallel::real_runs() } else { parallel::cores() };
    let mut all = (Vec::new(), Vec::new());
    let work = |job| run_one(job, real, arguments);
    parallel::in_order(threads, jobs, work, |(run, extras)| {
        output::warn(&extras.log);
        if real.is_some_and(|real| real.interrupt.has_arrived()) {
            return Err(Failure::Interrupted);
        }
        if !arguments.json {
            output::print(&(terminal::story(&run) + "\n"))?;
        }
        all.extend([(run, extras)]);
        Ok(())
    })?;
    Ok(all)
}

fn run_one<'a>(
    Job { origin, scenario }: &'a Job,
    real: Option<&Real>,
    arguments: &Arguments,
) -> (RunReport<'a>, Extras) {
    let mut replay = replay_command(origin, scenario.seed, &arguments.selection.changes.settings);
    let (result, extras) = match real {
        None => simulate(scenario, arguments),
        Some(Real { server, interrupt }) => {
            replay += &local_flags(arguments.server.as_deref());
            let (result, log) = local::run(scenario, server, interrupt);
            let log = if arguments.log { log.to_string() } else { String::new() };
            (result.map_err(|error| error.to_string()), Extras { log, ..Extras::default() })
        }
    };
    (RunReport { scenario, replay, result }, extras)
}

fn simulate(scenario: &Scenario, arguments: &Arguments) -> (Result<Outcome, String>, Extras) {
    let mut options = Options::default();
    let log = arguments.log.then(|| options.witness(Log::default()));
    let chart = arguments.report.is_some().then(|| options.witness(Chart::default()));
    let trace = arguments.trace.is_some().then(|| options.witness(Recorder::new(scenario)));
    let result = lastwrite_sim::run_with(scenario, options).map_err(|error| error.to_string());
    let extras = Extras {
        log: log.map(|log| log.take().to_string()).unwrap_or_default(),
        chart: chart.map(|chart| chart.take()).unwrap_or_default(),
        trace: trace.map(|trace| trace.borrow_mut().encode()).unwrap_or_default(),
    };
    (result, extras)
}
