//! `compare`: every scenario in the simulator, then on each server, and the answers side by side.

use std::path::PathBuf;

use clap::value_parser;
use lastwrite::compare::{Options, Pairing};
use lastwrite::{Runner, Status};

use crate::failure::Failure;
use crate::run::Target;
use crate::selection::Selection;
use crate::{output, progress};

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
    /// Where the servers run
    #[arg(long, value_enum, default_value_t = Target::Local)]
    target: Target,
    /// What makes the prediction, in the simulator
    #[arg(long, value_enum, default_value_t = Predictor::Node)]
    predict: Predictor,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Predictor {
    /// Our node
    Node,
    /// The server itself
    Binary,
}

pub(crate) fn compare(arguments: Arguments) -> Result<Status, Failure> {
    let Arguments { selection, servers, target, predict, seeds, runs, jobs, json, markdown } =
        arguments;
    let pairing = match (predict, target) {
        (Predictor::Node, Target::Local) => Pairing::NodeAndProcesses,
        (Predictor::Node, Target::Sim) => Pairing::NodeAndBinary,
        (Predictor::Binary, Target::Local) => Pairing::BinaryAndProcesses,
        (Predictor::Binary, Target::Sim) => return Err(Failure::ComparedWithItself),
    };
    let (scenarios, options) =
        (selection.scenarios()?, Options { servers, pairing, seeds, runs, markdown });
    let runner = progress::with_jobs(Runner::default().catch_signals(), jobs.map(usize::from));
    let report = progress::show(runner, !json && !markdown, |it| it.compare(&scenarios, &options))?;
    output::report(&report, json)
}
