//! `advise`: what a redis.conf loses, and what to change.

use std::path::PathBuf;

use clap::value_parser;
use lastwrite::Status;
use lastwrite::advise::{self, Options};

use crate::binaries::ServerBins;
use crate::failure::Failure;
use crate::output;
use crate::progress::Effort;

#[derive(clap::Args)]
#[command(
    after_help = "Example: lastwrite advise redis.conf --replicas 2 --sentinels 3 --rate 5000"
)]
pub(crate) struct Arguments {
    /// The configuration of the master and its replicas
    #[arg(value_name = "redis.conf")]
    file: PathBuf,
    /// How many replicas there are
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(..=15))]
    replicas: u8,
    /// How many Sentinels watch them. With none, a replica is promoted by hand
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u8).range(..=9))]
    sentinels: u8,
    /// Writes a second
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..=10_000_000))]
    rate: u64,
    /// The size of a value that is written
    #[arg(long, value_name = "SIZE", default_value = "100", value_parser = |it: &str| parse_size(it, 512 << 20))]
    value_size: u64,
    /// The size of all the data [default: maxmemory, or else 1gb]
    #[arg(long, value_name = "SIZE", value_parser = |it: &str| parse_size(it, 1 << 50))]
    dataset: Option<u64>,
    #[command(flatten)]
    server_bins: ServerBins,
    /// Also write the advice as a page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    effort: Effort,
}

fn parse_size(text: &str, most: u64) -> Result<u64, String> {
    let size = advise::parse_size(text).filter(|size| (1..=most).contains(size));
    size.ok_or(format!("write 1 to {most} bytes, as a number alone or with kb, mb or gb"))
}

pub(crate) fn advise(arguments: Arguments) -> Result<Status, Failure> {
    let Arguments {
        file,
        replicas,
        sentinels,
        rate,
        value_size,
        dataset,
        report,
        json,
        effort,
        ..
    } = arguments;
    let options = Options {
        replicas,
        sentinels,
        rate,
        value_bytes: value_size,
        dataset_bytes: dataset,
        binaries: arguments.server_bins.examine()?,
        report,
    };
    output::report(&effort.search(|runner| runner.advise(file, &options))?, json)
}
