//! `advise`: what a redis.conf loses, and what to change.

use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use lastwrite::Status;
use lastwrite::advise::Options;

use crate::binaries::ServerBins;
use crate::failure::Failure;
use crate::output;
use crate::progress::{Effort, parse_length, parse_size};

const DEPLOYMENT: &str = "The deployment";
const FILES: &str = "Files to write";

#[derive(clap::Args)]
#[command(
    after_help = "Example: lastwrite advise redis.conf --replicas 2 --sentinels 3 --rate 5000"
)]
pub(crate) struct Arguments {
    /// A redis.conf, the output of CONFIG GET *, or a server's command line; - is standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Exit with 1 if a failure can lose more than this, or if that is not known
    #[arg(long, value_name = "TIME", value_parser = parse_length)]
    budget: Option<Duration>,
    /// Leave out a failure whose risk you accept, by its name in --details; repeatable
    #[arg(long, value_name = "FAILURE", value_delimiter = ',')]
    skip: Vec<String>,
    /// Also print typical losses, each change alone, what Redis lacks, and buffers
    #[arg(long)]
    details: bool,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server_bins: ServerBins,
    #[command(flatten)]
    effort: Effort,

    /// How many replicas each master has
    #[arg(long, help_heading = DEPLOYMENT, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(..=15))]
    replicas: u8,
    /// How many Sentinels watch them. With none, a replica is promoted by hand
    #[arg(long, help_heading = DEPLOYMENT, value_name = "N", default_value_t = 0, value_parser = value_parser!(u8).range(..=9))]
    sentinels: u8,
    /// With --server-bin: how many shards a Redis Cluster has [default: 3 with cluster-enabled]
    #[arg(long, help_heading = DEPLOYMENT, value_name = "N")]
    shards: Option<u8>,
    /// The replicas' settings, if they are not the master's
    #[arg(long, help_heading = DEPLOYMENT, value_name = "FILE")]
    replica_conf: Option<PathBuf>,
    /// The Sentinels' settings. It implies that there are Sentinels
    #[arg(long, help_heading = DEPLOYMENT, value_name = "FILE")]
    sentinel_conf: Option<PathBuf>,
    /// How long a silent master keeps its place [default: what the files say, or else Redis's]
    #[arg(long, help_heading = DEPLOYMENT, value_name = "TIME", value_parser = parse_length)]
    down_after: Option<Duration>,
    /// From a node's stop or power cut until it starts again
    #[arg(long, help_heading = DEPLOYMENT, value_name = "TIME", default_value = "1s", value_parser = parse_length)]
    restart_time: Duration,
    /// How far the replicas are behind when a host dies
    #[arg(long, help_heading = DEPLOYMENT, value_name = "TIME", default_value = "100ms", value_parser = parse_length)]
    replica_lag: Duration,
    /// How long an fsync takes
    #[arg(long, help_heading = DEPLOYMENT, value_name = "TIME", default_value = "2ms", value_parser = parse_length)]
    fsync: Duration,
    /// One way, between two hosts
    #[arg(long, help_heading = DEPLOYMENT, value_name = "TIME", default_value = "1ms", value_parser = parse_length)]
    latency: Duration,
    /// Writes a second
    #[arg(long, help_heading = DEPLOYMENT, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..=10_000_000))]
    rate: u64,
    /// The size of a value that is written
    #[arg(long, help_heading = DEPLOYMENT, value_name = "SIZE", default_value = "100", value_parser = |it: &str| parse_size(it, 1..=512 << 20))]
    value_size: u64,
    /// The size of all the data [default: maxmemory, or else 1gb]
    #[arg(long, help_heading = DEPLOYMENT, value_name = "SIZE", value_parser = |it: &str| parse_size(it, 1..=1 << 50))]
    dataset: Option<u64>,
    /// What clients send after each write, such as "WAIT 1 100"
    #[arg(long, help_heading = DEPLOYMENT, value_name = "COMMAND")]
    confirm: Option<String>,

    /// The advice as a page
    #[arg(long, help_heading = FILES, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// JUnit XML, with a test case for each failure
    #[arg(long, help_heading = FILES, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// The recommended directives, as a file to include
    #[arg(long, help_heading = FILES, value_name = "FILE")]
    write_config: Option<PathBuf>,
    /// The scenario behind each row, to replay or edit
    #[arg(long, help_heading = FILES, value_name = "DIR")]
    write_scenarios: Option<PathBuf>,
}

pub(crate) fn advise(it: Arguments) -> Result<Status, Failure> {
    let options = Options {
        replicas: it.replicas,
        sentinels: it.sentinels,
        shards: it.shards,
        replica_conf: it.replica_conf,
        sentinel_conf: it.sentinel_conf,
        down_after: it.down_after,
        restart_time: it.restart_time,
        replica_lag: it.replica_lag,
        fsync: it.fsync,
        latency: it.latency,
        rate: it.rate,
        value_bytes: it.value_size,
        dataset_bytes: it.dataset,
        confirm: it.confirm,
        skip: it.skip,
        budget: it.budget,
        binaries: it.server_bins.examine()?,
        details: it.details,
        report: it.report,
        junit: it.junit,
        write_config: it.write_config,
        write_scenarios: it.write_scenarios,
    };
    output::report(&it.effort.search(|runner| runner.advise(it.file, &options))?, it.json)
}
