//! The `lastwrite` command.

mod advise;
mod binaries;
mod cluster;
mod compare;
mod crashpoints;
mod explore;
mod failure;
mod inspect;
mod merge;
mod output;
mod progress;
mod run;
mod selection;
mod sweep;
#[cfg(test)]
mod tests;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use lastwrite::{Status, allocator, catalogue};

use crate::failure::Failure;

#[global_allocator]
static ALLOCATOR: allocator::Guarded = allocator::Guarded;

const AFTER_HELP: &str = "\
Start with:   lastwrite run replica-behind
Exit status:  0 all held; 1 an expectation failed or a promise was violated;
              2 bad input, or a run that could not be carried out";

/// Says which acknowledged writes a Redis deployment loses when it fails, and why.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run scenarios, simulated or on real servers, and say what each one loses
    Run(run::Arguments),
    /// Say what a redis.conf loses in the usual failures, and what to change
    Advise(advise::Arguments),
    /// Check an RDB or an AOF without a server, list its keys, and repair a copy
    Inspect(inspect::Arguments),
    /// Run a scenario over many seeds and a grid of settings
    Sweep(sweep::Arguments),
    /// Try random deployments and faults, and shrink what breaks a promise
    Explore(explore::Arguments),
    /// Crash in each way at each crash point that a scenario reaches
    Crashpoints(crashpoints::Arguments),
    /// Join the shards of a sweep or of an exploration
    Merge(merge::Arguments),
    /// Filter a trace, and print it as JSON lines
    Trace(trace::Arguments),
    /// Set the simulator's predictions beside runs on real servers
    Compare(compare::Arguments),
    /// List the built-in scenarios
    #[command(after_help = "Example: lastwrite list --json")]
    List {
        /// Print one JSON document instead of text
        #[arg(long)]
        json: bool,
    },
    /// List the known bugs that can be planted
    #[command(after_help = "Example: lastwrite bugs --json")]
    Bugs {
        /// Print one JSON document instead of text
        #[arg(long)]
        json: bool,
    },
    /// Write a commented copy of a built-in scenario, to edit
    #[command(after_help = "Example: lastwrite new mine.toml --from power-cut-everysec")]
    New {
        /// The file to create; an existing one is never overwritten
        file: PathBuf,
        /// The built-in scenario to copy
        #[arg(long, value_name = "NAME", default_value = "replica-behind")]
        from: String,
    },
    /// Print the JSON Schema of a scenario file
    #[command(after_help = "Example: lastwrite schema > scenario.schema.json")]
    Schema,
    /// Run a master, replicas and Sentinels as real processes, and break them by hand
    Cluster(cluster::Arguments),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Example: lastwrite completions bash > lastwrite.bash")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    allocator::share_one_libc_arena();
    let status = execute(Arguments::parse().command).unwrap_or_else(|failure| {
        failure::show(failure.diagnostic());
        Status::NotCarriedOut
    });
    ExitCode::from(status as u8)
}

fn execute(command: Command) -> Result<Status, Failure> {
    let passed = |()| Status::Passed;
    match command {
        Command::Run(arguments) => run::run(arguments),
        Command::Compare(arguments) => compare::compare(arguments),
        Command::Sweep(arguments) => sweep::sweep(arguments),
        Command::Explore(arguments) => explore::explore(arguments),
        Command::Crashpoints(arguments) => crashpoints::crashpoints(arguments),
        Command::Merge(arguments) => merge::merge(arguments),
        Command::Inspect(arguments) => inspect::inspect(arguments),
        Command::Advise(arguments) => advise::advise(arguments),
        Command::Bugs { json } => output::report(&catalogue::bugs(), json),
        Command::List { json } => output::report(&catalogue::scenarios()?, json),
        Command::Trace(arguments) => trace::trace(&arguments).map(passed),
        Command::Cluster(arguments) => cluster::run(arguments),
        Command::New { file, from } => output::print(&catalogue::copy(&from, &file)?).map(passed),
        Command::Schema => output::print(&catalogue::schema()).map(passed),
        Command::Completions { shell } => output::print(&completions(shell)).map(passed),
    }
}

fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "lastwrite", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
