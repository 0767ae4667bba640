//! `lastwrite cluster`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use clap::{Args, Subcommand, value_parser};
use lastwrite::cluster::{Cluster, FIRST_PORTS, MOST_REPLICAS, MOST_SENTINELS, Options, Order};

use crate::failure::Failure;
use crate::output;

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
    /// Send a member SIGKILL
    #[command(after_help = "Example: lastwrite cluster kill a")]
    Kill { name: String },
    /// Emulate a power cut: the member falls silent, and loses what it had not fsynced
    #[command(after_help = "Example: lastwrite cluster power-off a")]
    PowerOff { name: String },
    /// Start a member that is down, from its files
    #[command(after_help = "Example: lastwrite cluster start a")]
    Start { name: String },
    /// Send a member SIGSTOP
    #[command(after_help = "Example: lastwrite cluster pause b")]
    Pause { name: String },
    /// Send a member SIGCONT
    #[command(after_help = "Example: lastwrite cluster resume b")]
    Resume { name: String },
    /// Turn the link between two members, or every link of one, into a black hole
    #[command(after_help = "Example: lastwrite cluster cut a b")]
    Cut {
        #[arg(value_name = "NAME", required = true, num_args = 1..=2, action = clap::ArgAction::Set)]
        names: Vec<String>,
    },
    /// Mend the link between two members, every link of one, or all links
    #[command(after_help = "Example: lastwrite cluster heal a b")]
    Heal {
        #[arg(value_name = "NAME", num_args = 1..=2, action = clap::ArgAction::Set)]
        names: Vec<String>,
    },
    /// Make a node the master, and the others its replicas
    #[command(after_help = "Example: lastwrite cluster promote b")]
    Promote { name: String },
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

pub(crate) fn run(Arguments { dir, command }: Arguments) -> Result<(), Failure> {
    let cluster = Cluster::new(dir)?;
    let order = match command {
        Command::Up(arguments) => return up(&cluster, arguments),
        Command::Status { watch: true, .. } => return watch(&cluster),
        Command::Status { json, .. } => return output::report(&cluster.status()?, json).map(drop),
        Command::Logs { names, lines, follow } => return logs(&cluster, &names, lines, follow),
        Command::Down { delete } => return Ok(cluster.down(delete, say)?),
        Command::Supervise => return Ok(cluster.supervise()?),
        Command::Kill { name } => Order::Kill(name),
        Command::PowerOff { name } => Order::PowerOff(name),
        Command::Start { name } => Order::Start(name),
        Command::Pause { name } => Order::Pause(name),
        Command::Resume { name } => Order::Resume(name),
        Command::Cut { names } => Order::Cut(names),
        // As in a scenario.
        Command::Heal { names } if names == ["all"] => Order::Heal(Vec::new()),
        Command::Heal { names } => Order::Heal(names),
        Command::Promote { name } => Order::Promote(name),
    };
    Ok(cluster.order(order, say)?)
}

fn say(sentence: &str) {
    // The order is carried out all the same.
    let _ = output::print(&format!("{sentence}\n"));
}

fn up(cluster: &Cluster, arguments: Up) -> Result<(), Failure> {
    let Up { replicas, sentinels, shards, port, server_bin, config, json } = arguments;
    let options = Options { replicas, sentinels, shards, port, server_bin, config };
    let program = std::env::current_exe().map_err(Failure::NoOwnPath)?;
    let report = cluster.up(&program, options, |news| output::warn(&format!("{news}\n")))?;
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
