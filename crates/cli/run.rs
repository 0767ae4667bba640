//! `run`: loads every scenario, runs them in parallel, and reports in the order given.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use lastwrite_cluster::Server;
use lastwrite_cluster::local::{self, Interrupt};
use lastwrite_report::{Run, Verdict, json, junit, local_flags, replay_command, terminal};
use lastwrite_scenario::{Action, Overrides, Scenario, Setting};

use crate::failure::{Failure, shown};
use crate::{find, output, parallel};

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Scenario files, folders of them, or names from `lastwrite list`
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Use this seed instead of each scenario's own
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Override a key by its dotted path, such as config.appendfsync=always; repeatable
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
    settings: Vec<Setting>,
}

#[derive(clap::Args)]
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

fn parse_setting(text: &str) -> Result<Setting, &'static str> {
    let (key, value) =
        text.split_once('=').ok_or("write KEY=VALUE, such as config.appendfsync=always")?;
    Ok(Setting { key: key.to_owned(), value: value.to_owned() })
}

pub(crate) struct Job {
    origin: PathBuf,
    pub(crate) scenario: Scenario,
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
        (Target::Local, path) => Some(prepare(&jobs, Server::find(path)?)?),
    };
    // A path that cannot be written is bad input, to be refused before anything runs.
    write_junit(arguments, "")?;

    let runs = run_all(&jobs, real.as_ref(), arguments)?;
    write_junit(arguments, &junit::document(&runs))?;
    output::print(&if arguments.json { json::document(&runs) } else { terminal::total(&runs) })?;
    Ok(ExitCode::from(match runs.iter().map(Run::verdict).max() {
        Some(Verdict::Passed) | None => 0,
        Some(Verdict::Failed) => 1,
        Some(Verdict::NotCarriedOut) => 2,
    }))
}

impl Selection {
    pub(crate) fn load(&self) -> Result<Vec<Job>, Failure> {
        let overrides = Overrides { seed: self.seed, settings: self.settings.clone() };
        let mut jobs = Vec::new();
        for argument in &self.scenarios {
            for source in find::sources(argument)? {
                let scenario = source.load(&overrides)?;
                warn_of_inert_directives(source.origin(), &scenario);
                jobs.push(Job { origin: source.origin().to_owned(), scenario });
            }
        }
        Ok(jobs)
    }
}

fn prepare(jobs: &[Job], server: Server) -> Result<Real, Failure> {
    for Job { origin, scenario } in jobs {
        local::check(scenario, &server)
            .map_err(|what| Failure::Unsupported(origin.clone(), server.to_string(), what))?;
    }
    Ok(Real { server, interrupt: Interrupt::catch().map_err(Failure::Resources)? })
}

/// A prediction that silently left out `maxmemory` would mislead.
fn warn_of_inert_directives(origin: &Path, scenario: &Scenario) {
    let later = scenario.steps.iter().filter_map(|step| match &step.action {
        Action::Start { config, .. } => config.as_deref(),
        _ => None,
    });
    let configs = scenario.nodes.iter().map(|node| &node.config).chain(later);
    let inert: BTreeSet<_> = configs.flat_map(|config| config.inert()).collect();
    if !inert.is_empty() {
        let (origin, names) = (shown(origin), Vec::from_iter(inert).join(", "));
        output::warn(&format!("warning: {origin}: these directives have no effect: {names}\n"));
    }
}

/// Each run is shown as soon as it and all before it have finished.
fn run_all<'a>(
    jobs: &'a [Job],
    real: Option<&Real>,
    arguments: &Arguments,
) -> Result<Vec<Run<'a>>, Failure> {
    let threads = if real.is_some() { parallel::real_runs() } else { parallel::cores() };
    let mut runs = Vec::new();
    let work = |job| run_one(job, real, arguments);
    parallel::in_order(threads, jobs, work, |(run, log)| {
        output::warn(&log);
        if real.is_some_and(|real| real.interrupt.has_arrived()) {
            return Err(Failure::Interrupted);
        }
        if !arguments.json {
            output::print(&(terminal::story(&run) + "\n"))?;
        }
        runs.push(run);
        Ok(())
    })?;
    Ok(runs)
}

/// The run, and its log if that was asked for.
fn run_one<'a>(
    Job { origin, scenario }: &'a Job,
    real: Option<&Real>,
    arguments: &Arguments,
) -> (Run<'a>, String) {
    let mut replay = replay_command(origin, scenario.seed, &arguments.selection.settings);
    let (result, log) = match real {
        None => {
            let (result, log) = lastwrite_sim::run_with_log(scenario);
            (result.map_err(|error| error.to_string()), log)
        }
        Some(Real { server, interrupt }) => {
            replay += &local_flags(arguments.server.as_deref());
            let (result, log) = local::run(scenario, server, interrupt);
            (result.map_err(|error| error.to_string()), log)
        }
    };
    (Run { scenario, replay, result }, if arguments.log { log.to_string() } else { String::new() })
}

fn write_junit(arguments: &Arguments, text: &str) -> Result<(), Failure> {
    let Some(path) = &arguments.junit else { return Ok(()) };
    fs::write(path, text).map_err(|cause| Failure::Write(path.clone(), cause))
}
