//! `crashpoints`: a crash of each kind at each crash point that a scenario reaches.

use std::path::PathBuf;

use lastwrite::Status;

use crate::binaries::ServerBins;
use crate::failure::Failure;
use crate::output;
use crate::progress::Effort;
use crate::selection::Changes;

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite crashpoints during-rewrite")]
pub(crate) struct Arguments {
    /// A scenario file, or a name from `lastwrite list`
    scenario: PathBuf,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    server_bins: ServerBins,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    effort: Effort,
}

pub(crate) fn crashpoints(arguments: Arguments) -> Result<Status, Failure> {
    let Arguments { scenario, changes, server_bins, json, effort } = arguments;
    let scenario = changes.find(&scenario)?.with_binaries(&server_bins.examine()?);
    output::report(&effort.search(|runner| runner.crash_points(&scenario))?, json)
}
