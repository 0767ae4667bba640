//! `lastwrite cluster`.

mod orders;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use clap::{Args, Subcommand, value_parser};
use lastwrite::Status;
use lastwrite::cluster::{
    Cluster, FIRST_PORTS, MOST_REPLICAS, MOST_SENTINELS, Options, RECORD_LIMITS,
};

use crate::failure::Failure;
use crate::output;
use crate::progress::{parse_length, parse_size};

const REFRESH_PERIOD: Duration = Duration::from_millis(250);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Args)]
#[command(after_help = "Nodes are named a, b, c, ... and Sentinels s1, s2, ...\n\n\
                        Example: lastwrite cluster up")]
pub(crate) struct Arguments {
    /// The cluster's folder
    #[arg(long, global = true, default_value = "lastwrite-cluster", display_order = 100)]
    dir: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a cluster, or the one that is in the folder, and wait until it is in sync
    #[command(after_help = "Example: lastwrite cluster up --replicas 1 --config appendonly=yes")]
    Up(Up),
    /// Show roles, offsets, lag and persistence
    #[command(after_help = "Example: lastwrite cluster status --watch")]
    Status {
        /// Keep showing it, until Ctrl-C
        #[arg(long, conflicts_with = "json")]
        watch: bool,
        /// Print one JSON document instead of text
        #[arg(long)]
        json: bool,
    },
    /// Say which writes that clients were told had succeeded are missing from the master
    #[command(
        after_help = "Exits 1 if any write is lost or undecided.\n\nExample: lastwrite cluster audit --report audit.html"
    )]
    Audit {
        /// Only the writes from this time of the recording on, such as an earlier audit's now_ms
        #[arg(long, value_name = "TIME", value_parser = |it: &str| it.parse().map(Duration::from_millis).or_else(|_| parse_length(it)))]
        since: Option<Duration>,
        /// Print one JSON document instead of text
        #[arg(long)]
        json: bool,
        /// Also write a page that shows the timeline
        #[arg(long, value_name = "FILE.html")]
        report: Option<PathBuf>,
    },
    /// Write the recorded writes to a new file, for a scenario's replay workload
    #[command(after_help = "Example: lastwrite cluster traffic traffic.txt")]
    Traffic { file: PathBuf },
    #[command(flatten)]
    Order(orders::Command),
    /// Print the members' logs, merged by time
    #[command(after_help = "Example: lastwrite cluster logs a s1 --follow")]
    Logs {
        /// Only those of these members
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// How many of the last lines
        #[arg(long, short = 'n', value_name = "N", default_value_t = 40)]
        lines: usize,
        /// Keep printing new lines, until Ctrl-C
        #[arg(long, short)]
        follow: bool,
    },
    /// Save the data, and stop every process
    #[command(after_help = "Example: lastwrite cluster down --delete")]
    Down {
        /// Then delete the cluster, with its data
        #[arg(long)]
        delete: bool,
    },
    /// What `up` runs, and leaves behind
    #[command(hide = true)]
    Supervise,
}

#[derive(Args)]
struct Up {
    /// [default: 2, or 1 for each shard]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=i64::from(MOST_REPLICAS)))]
    replicas: Option<u8>,
    /// [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=i64::from(MOST_SENTINELS)))]
    sentinels: Option<u8>,
    /// With --server-bin: make a Redis Cluster of so many shards, named a1, a2, b1, ...
    #[arg(long, value_name = "N")]
    shards: Option<u8>,
    /// The first member's port; the others follow it [default: 7000]
    #[arg(long, value_name = "N", value_parser = first_port)]
    port: Option<u16>,
    /// Run this Redis or Valkey instead of lastwrite-server
    #[arg(long, value_name = "PATH")]
    server_bin: Option<PathBuf>,
    /// A directive for every node, such as appendonly=yes
    #[arg(long, value_name = "NAME=VALUE", value_parser = directive)]
    config: Vec<(String, String)>,
    /// A redis.conf or valkey.conf for every node; --config overrides it
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// A file whose one line is the password of the nodes and Sentinels
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Do not record clients' writes, so that there is no audit
    #[arg(long)]
    no_record: bool,
    /// Record again, after a --no-record
    #[arg(long, conflicts_with = "no_record")]
    record: bool,
    /// The most disk space that the recording may take [default: 1gb]
    #[arg(long, value_name = "SIZE", value_parser = |it: &str| parse_size(it, RECORD_LIMITS))]
    record_limit: Option<u64>,
    /// Print the status as one JSON document instead of text
    #[arg(long)]
    json: bool,
}

fn first_port(text: &str) -> Result<u16, String> {
    let ports = FIRST_PORTS;
    let port = text.parse().ok().filter(|port| ports.contains(port));
    port.ok_or_else(|| format!("expected a number from {} to {}", ports.start(), ports.end()))
}

fn directive(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, as in appendonly=yes")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub(crate) fn run(Arguments { dir, command }: Arguments) -> Result<Status, Failure> {
    let cluster = Cluster::new(dir)?;
    match command {
        Command::Up(arguments) => up(&cluster, arguments)?,
        Command::Status { watch: true, .. } => watch(&cluster)?,
        Command::Status { json, .. } => return output::report(&cluster.status()?, json),
        Command::Audit { since, json, report } => {
            return output::report(
                &cluster.audit(since.unwrap_or_default(), report.as_deref(), warn)?,
                json,
            );
        }
        Command::Traffic { file } => {
            say(&format!("Wrote {} writes.", cluster.write_traffic(&file)?))
        }
        Command::Order(order) => cluster.order(order.into(), say)?,
        Command::Logs { names, lines, follow } => logs(&cluster, &names, lines, follow)?,
        Command::Down { delete } => cluster.down(delete, say)?,
        Command::Supervise => cluster.supervise()?,
    }
    Ok(Status::Passed)
}

fn warn(sentence: &str) {
    output::warn(&format!("{sentence}\n"));
}

fn say(sentence: &str) {
    // The order is carried out all the same.
    let _ = output::print(&format!("{sentence}\n"));
}

fn up(cluster: &Cluster, arguments: Up) -> Result<(), Failure> {
    let Up { replicas, sentinels, shards, port, server_bin, config, json, .. } = arguments;
    let Up { config_file, password_file, record, no_record, record_limit, .. } = arguments;
    let record = (record || no_record).then_some(record);
    let options = Options {
        replicas,
        sentinels,
        shards,
        port,
        server_bin,
        config,
        config_file,
        password_file,
        record,
        record_limit,
    };
    let program = std::env::current_exe().map_err(Failure::NoOwnPath)?;
    let report = cluster.up(&program, options, warn)?;
    output::report(&report, json).map(drop)
}

/// A terminal is redrawn. Anything else gets a new table whenever there is a change.
fn watch(cluster: &Cluster) -> Result<(), Failure> {
    let (mut shown, is_terminal) = (String::new(), std::io::stdout().is_terminal());
    while output::has_reader() {
        let text = cluster.status()?.styled().to_owned();
        if text != shown {
            if is_terminal {
                output::control(CLEAR_SCREEN);
            }
            output::print(&format!("{text}\n"))?;
            shown = text;
        }
        thread::sleep(REFRESH_PERIOD);
    }
    Ok(())
}

fn logs(cluster: &Cluster, names: &[String], lines: usize, follow: bool) -> Result<(), Failure> {
    let mut read = cluster.logs(names)?;
    output::print(&read(lines))?;
    while follow && output::has_reader() {
        thread::sleep(REFRESH_PERIOD);
        output::print(&read(usize::MAX))?;
    }
    Ok(())
}
