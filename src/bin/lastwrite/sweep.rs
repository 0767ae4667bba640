//! `sweep`: one scenario, over seeds and a grid of settings.

use std::path::PathBuf;

use lastwrite::sweep::{self, Axis, Options};
use lastwrite::{Shard, Status};

use crate::binaries::ServerBins;
use crate::failure::Failure;
use crate::output;
use crate::progress::Effort;
use crate::selection::Changes;

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite sweep power-cut-everysec --seeds 50 \
                        --set steps.0.at=2s..4s --vary config.appendfsync=no,everysec,always")]
pub(crate) struct Arguments {
    /// A scenario file, or a name from `lastwrite list`
    scenario: PathBuf,
    /// How many seeds to run in each cell, counting from the scenario's
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// An axis of the grid, such as config.appendfsync=everysec,always; repeatable
    #[arg(long = "vary", value_name = "KEY=A,B")]
    axes: Vec<Axis>,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    server_bins: ServerBins,
    /// Do only this share of the runs, for `merge` to join
    #[arg(long, value_name = "K/N", default_value = "1/1")]
    shard: Shard,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    effort: Effort,
}

#[derive(clap::Args)]
pub(crate) struct Outputs {
    /// Write a row for each run of a sweep. A sweep resumes from the rows that it finds there
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Also write a page with a sweep's distributions and a heat map
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Hold every run of a sweep to the scenario's expectations, and exit 1 if one fails
    #[arg(long)]
    check: bool,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
}

pub(crate) fn sweep(arguments: Arguments) -> Result<Status, Failure> {
    let Arguments { scenario, seeds, axes, changes, server_bins, shard, outputs, effort } =
        arguments;
    let scenario = changes.find(&scenario)?.with_binaries(&server_bins.examine()?);
    let (json, outputs) = outputs.split();
    let options = Options { seeds, axes, shard, outputs };
    output::report(&effort.search(|runner| runner.sweep(&scenario, &options))?, json)
}

impl Outputs {
    /// Gives `--json`, and the flags that are for the library.
    pub(crate) fn split(self) -> (bool, sweep::Outputs) {
        (self.json, sweep::Outputs { csv: self.csv, report: self.report, check: self.check })
    }
}
