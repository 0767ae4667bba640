//! `explore`: the search for broken promises.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use lastwrite::catalogue::{bug_names, server_names};
use lastwrite::explore::{Extent, Options};
use lastwrite::{Shard, Status};

use crate::binaries::ServerBins;
use crate::failure::Failure;
use crate::output;
use crate::progress::{Effort, parse_span};

pub(crate) const DEFAULT_OUT: &str = "lastwrite-found";

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite explore --time 60s --bug torn-exec")]
pub(crate) struct Arguments {
    /// Search for this long, or until the first violation
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_span)]
    time: Duration,
    /// With --time: go on after a violation, as a search with --server-bin always does
    #[arg(long, conflicts_with = "runs")]
    keep_going: bool,
    /// Instead, do this many runs, whatever they find
    #[arg(long, value_name = "N", conflicts_with = "time", value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    runs: Option<u64>,
    /// Decides every run [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The server that the nodes behave as. Redis has faults of its own for the search to find
    #[arg(long, value_name = "NAME", default_value = "lastwrite", value_parser = PossibleValuesParser::new(server_names()))]
    server: String,
    #[command(flatten)]
    server_bins: ServerBins,
    /// With --server-bin: look for scenarios in which it and our node lose other writes
    #[arg(long)]
    differences: bool,
    /// With --server-bin: draw Redis Clusters, with failovers and resharding
    #[arg(long)]
    cluster: bool,
    /// Plant a bug that `lastwrite bugs` lists; repeatable
    #[arg(long = "bug", value_name = "NAME", value_parser = PossibleValuesParser::new(bug_names()), hide_possible_values = true)]
    bugs: Vec<String>,
    /// Draw only `lossless` groups, instead of one in sixteen
    #[arg(long)]
    lossless: bool,
    /// Save each find as it was drawn, without making it smaller
    #[arg(long)]
    no_shrink: bool,
    /// The folder for the scenario of each kind of violation found
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// Do only this share of the runs; `merge` joins what --json prints
    #[arg(long, value_name = "K/N", requires_all = ["runs", "seed"], conflicts_with_all = ["time", "keep_going"])]
    shard: Option<Shard>,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    effort: Effort,
}

pub(crate) fn explore(arguments: Arguments) -> Result<Status, Failure> {
    let Arguments {
        seed,
        server,
        server_bins,
        differences,
        cluster,
        bugs,
        lossless,
        out,
        json,
        effort,
        ..
    } = arguments;
    let binaries = server_bins.examine()?;
    // A real server has known faults, which would end every search within seconds.
    let stops_at_violation = !arguments.keep_going && server_bins.arguments.is_empty();
    let extent = match arguments.runs {
        Some(runs) => Extent::Runs(runs, arguments.shard.unwrap_or(Shard::WHOLE)),
        None => Extent::Time { limit: arguments.time, stops_at_violation },
    };
    let options = Options {
        seed,
        extent,
        server,
        binaries,
        differences,
        cluster,
        bugs,
        only_lossless: lossless,
        shrinks: !arguments.no_shrink,
        out,
    };
    output::report(&effort.search(|runner| runner.explore(&options))?, json)
}
