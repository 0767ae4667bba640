//! `run`: loads every scenario, simulates them in parallel, and reports in the order given.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;

use lastwrite_report::{Run, Verdict, json, junit, replay_command, terminal};
use lastwrite_scenario::{Action, Overrides, Scenario, Setting};

use crate::failure::{Failure, shown};
use crate::{find, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Scenario files, folders of them, or names from `lastwrite list`
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Use this seed instead of each scenario's own
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Override a key by its dotted path, such as config.appendfsync=always; repeatable
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
    settings: Vec<Setting>,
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

fn parse_setting(text: &str) -> Result<Setting, &'static str> {
    let (key, value) =
        text.split_once('=').ok_or("write KEY=VALUE, such as config.appendfsync=always")?;
    Ok(Setting { key: key.to_owned(), value: value.to_owned() })
}

struct Job {
    origin: PathBuf,
    scenario: Scenario,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let jobs = load(arguments)?;
    // A path that cannot be written is bad input, to be refused before anything runs.
    write_junit(arguments, "")?;

    let runs = simulate_all(&jobs, arguments)?;
    write_junit(arguments, &junit::document(&runs))?;
    output::print(&if arguments.json { json::document(&runs) } else { terminal::total(&runs) })?;
    Ok(ExitCode::from(match runs.iter().map(Run::verdict).max() {
        Some(Verdict::Passed) | None => 0,
        Some(Verdict::Failed) => 1,
        Some(Verdict::NotCarriedOut) => 2,
    }))
}

fn load(arguments: &Arguments) -> Result<Vec<Job>, Failure> {
    let overrides = Overrides { seed: arguments.seed, settings: arguments.settings.clone() };
    let mut jobs = Vec::new();
    for argument in &arguments.scenarios {
        for source in find::sources(argument)? {
            let scenario = source.load(&overrides)?;
            warn_of_inert_directives(source.origin(), &scenario);
            jobs.push(Job { origin: source.origin().to_owned(), scenario });
        }
    }
    Ok(jobs)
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
fn simulate_all<'a>(jobs: &'a [Job], arguments: &Arguments) -> Result<Vec<Run<'a>>, Failure> {
    rayon::in_place_scope_fifo(|scope| {
        let start = |job| {
            let (sender, receiver) = mpsc::channel();
            scope.spawn_fifo(move |_| drop(sender.send(simulate(job, arguments))));
            receiver
        };
        let pending: Vec<_> = jobs.iter().map(start).collect();
        let mut runs = Vec::new();
        for (run, log) in pending.into_iter().flatten() {
            output::warn(&log);
            if !arguments.json {
                output::print(&(terminal::story(&run) + "\n"))?;
            }
            runs.push(run);
        }
        Ok(runs)
    })
}

/// The run, and its log if that was asked for.
fn simulate<'a>(Job { origin, scenario }: &'a Job, arguments: &Arguments) -> (Run<'a>, String) {
    let (result, log) = if arguments.log {
        let (result, log) = lastwrite_sim::run_with_log(scenario);
        (result, log.to_string())
    } else {
        (lastwrite_sim::run(scenario), String::new())
    };
    let replay = replay_command(origin, scenario.seed, &arguments.settings);
    (Run { scenario, replay, result: result.map_err(|error| error.to_string()) }, log)
}

fn write_junit(arguments: &Arguments, text: &str) -> Result<(), Failure> {
    let Some(path) = &arguments.junit else { return Ok(()) };
    fs::write(path, text).map_err(|cause| Failure::Write(path.clone(), cause))
}
