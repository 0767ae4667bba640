//! `merge`: the shards of a sweep or of an exploration, as one.

use std::path::PathBuf;

use lastwrite::Status;

use crate::failure::Failure;
use crate::sweep::Outputs;
use crate::{explore, output};

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite merge shard-1.csv shard-2.csv --csv whole.csv")]
pub(crate) struct Arguments {
    /// The --csv files of `sweep`, or what `explore --json` printed, in files named *.json
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
    /// The folder for the scenarios that an exploration found
    #[arg(long, value_name = "DIR", default_value = explore::DEFAULT_OUT)]
    out: PathBuf,
}

pub(crate) fn merge(Arguments { shards, outputs, out }: Arguments) -> Result<Status, Failure> {
    let (json, outputs) = outputs.split();
    let report = if !shards[0].extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
        lastwrite::sweep::merge(&shards, &outputs)?
    } else if outputs.csv.is_some() || outputs.report.is_some() || outputs.check {
        return Err(Failure::NotASweep);
    } else {
        lastwrite::explore::merge(&shards, &out)?
    };
    output::report(&report, json)
}
