//! `advise`: what a redis.conf loses, and what to change.

use std::path::{Path, PathBuf};

use clap::value_parser;
use lastwrite_advise::Deployment;
use lastwrite_config::{Config, parse_memory};
use lastwrite_report::{advice, html, json};
use lastwrite_scenario::read_at_most;

use crate::failure::{Failure, shown};
use crate::output;
use crate::supervisor::Effort;

const LARGEST_FILE: u64 = 1 << 20;
const USUAL_DATASET: u64 = 1 << 30;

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
    let size = parse_memory(text.as_bytes()).filter(|size| (1..=most).contains(size));
    size.ok_or(format!("write 1 to {most} bytes, as a number alone or with kb, mb or gb"))
}

pub(crate) fn advise(arguments: &Arguments) -> Result<(), Failure> {
    if arguments.sentinels > 0 && arguments.replicas == 0 {
        return Err(Failure::Search("Sentinels need a replica to promote; add --replicas".into()));
    }
    let config = read(&arguments.file)?;
    output::check_writable(arguments.report.as_deref())?;
    let limit = Some(config.maxmemory).filter(|bytes| *bytes > 0);
    let deployment = Deployment {
        replicas: arguments.replicas.into(),
        sentinels: arguments.sentinels.into(),
        rate: arguments.rate,
        value_bytes: arguments.value_size,
        dataset_bytes: arguments.dataset.or(limit).unwrap_or(USUAL_DATASET),
    };
    let found =
        (arguments.effort).supervise(|pool| lastwrite_advise::advise(&config, deployment, pool))?;
    let (found, name) =
        (found.ok_or(Failure::Interrupted)?.map_err(Failure::Search)?, shown(&arguments.file));
    if let Some(path) = &arguments.report {
        output::write(path, html::advice(&name, &found))?;
    }
    output::print(&if arguments.json { json::pretty(&found) } else { advice::text(&name, &found) })
}

fn read(path: &Path) -> Result<Config, Failure> {
    let text =
        read_at_most(path, LARGEST_FILE).map_err(|cause| Failure::Read(path.into(), cause))?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut config = Config::of_redis();
    let include = |included: &Path| read_at_most(&folder.join(included), LARGEST_FILE);
    config.load_leniently(&text, path, include)?;
    Ok(config)
}
