//! `run`: scenarios, simulated or on real processes.

use std::path::PathBuf;

use lastwrite::run::{self, Options};
use lastwrite::{Runner, Status};

use crate::binaries::{ServerBins, split_name};
use crate::failure::Failure;
use crate::selection::Selection;
use crate::{output, progress};

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite run replica-behind --seed 7 --report run.html")]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Where to run
    #[arg(long, value_enum, default_value_t = Target::Sim)]
    target: Target,
    #[command(flatten)]
    server: ServerBins,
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
pub(crate) enum Target {
    /// The simulator
    Sim,
    /// Real processes on this machine
    Local,
}

pub(crate) fn run(arguments: Arguments) -> Result<Status, Failure> {
    let Arguments { selection, target, server, json, junit, report, trace, log } = arguments;
    let mut scenarios = selection.scenarios()?;
    // Only real processes leave anything to clean up after Ctrl-C.
    let (target, runner) = match (target, &server.arguments[..]) {
        (Target::Sim, _) => {
            let binaries = server.examine()?;
            scenarios.iter_mut().for_each(|it| *it = it.with_binaries(&binaries));
            (run::Target::Simulator, Runner::default())
        }
        (Target::Local, [_, _, ..]) => return Err(Failure::SeveralServers),
        (Target::Local, [one]) if split_name(one).is_some() && !one.exists() => {
            return Err(Failure::SeveralServers);
        }
        (Target::Local, one) => {
            (run::Target::Local(one.first().cloned()), Runner::default().catch_signals())
        }
    };
    let options = Options { target, log, junit, report, trace };
    output::report(&progress::show(runner, !json, |it| it.run(&scenarios, &options))?, json)
}
