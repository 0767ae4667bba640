//! `explore` and `bugs`: the search for broken promises, and the bugs that it is tested on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use lastwrite_base::{Bug, Profile};
use lastwrite_report::{exploration, json};
use lastwrite_search::Shard;
use lastwrite_search::explore::{Exploration, Extent, Findings};
use serde_json::json;

use crate::failure::Failure;
use crate::output;
use crate::supervisor::{Effort, parse_span};

pub(crate) const DEFAULT_OUT: &str = "lastwrite-found";

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite explore --time 60s --bug torn-exec")]
pub(crate) struct Arguments {
    /// Search for this long, or until the first violation
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_span)]
    time: Duration,
    /// With --time: go on after a violation
    #[arg(long, conflicts_with = "runs")]
    keep_going: bool,
    /// Instead, do this many runs, whatever they find
    #[arg(long, value_name = "N", conflicts_with = "time", value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    runs: Option<u64>,
    /// Decides every run [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The server that the nodes behave as. Redis has faults of its own for the search to find
    #[arg(long, value_name = "NAME", default_value = "lastwrite", value_parser = server_parser())]
    server: Profile,
    /// Plant a bug that `lastwrite bugs` lists; repeatable
    #[arg(long = "bug", value_name = "NAME", value_parser = bug_parser(), hide_possible_values = true)]
    bugs: Vec<Bug>,
    /// Draw only `lossless` groups, instead of one in sixteen
    #[arg(long)]
    lossless: bool,
    /// The folder for the scenario of each kind of violation found
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// Do only this share of the runs; `merge` joins what --json prints
    #[arg(long, value_name = "K/N", requires_all = ["runs", "seed"])]
    shard: Option<Shard>,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    effort: Effort,
}

fn bug_parser() -> impl TypedValueParser<Value = Bug> {
    PossibleValuesParser::new(Bug::ALL.iter().map(|bug| bug.name()))
        .map(|name| Bug::from_name(&name).expect("it is one of the possible values"))
}

fn server_parser() -> impl TypedValueParser<Value = Profile> {
    PossibleValuesParser::new(Profile::ALL.iter().map(|server| server.name()))
        .map(|name| Profile::from_name(&name).expect("it is one of the possible values"))
}

pub(crate) fn explore(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let fresh = || getrandom::u32().map(u64::from).map_err(|it| Failure::Search(it.to_string()));
    let exploration = Exploration {
        seed: arguments.seed.map_or_else(fresh, Ok)?,
        extent: match arguments.runs {
            Some(runs) => Extent::Runs(runs, arguments.shard.unwrap_or(Shard::WHOLE)),
            None => {
                Extent::Time { limit: arguments.time, stops_at_violation: !arguments.keep_going }
            }
        },
        server: arguments.server,
        bugs: arguments.bugs.iter().copied().collect(),
        only_lossless: arguments.lossless,
        out: &arguments.out,
    };
    exploration.check().map_err(Failure::Search)?;
    check_folder(&arguments.out)?;
    let (findings, is_interrupted) = (arguments.effort)
        .supervise(|pool| (exploration.run(pool), pool.supervisor.is_interrupted()))?;
    let status = present(&findings, &arguments.out, arguments.json)?;
    if is_interrupted && findings.violations.is_empty() {
        Err(Failure::Interrupted)
    } else {
        Ok(status)
    }
}

/// Before an hour's search, and without leaving an empty folder behind.
pub(crate) fn check_folder(out: &Path) -> Result<(), Failure> {
    if out.as_os_str().is_empty() || out.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(out).and_then(|()| fs::remove_dir(out)).map_err(Failure::writing(out))
}

pub(crate) fn present(findings: &Findings, out: &Path, as_json: bool) -> Result<ExitCode, Failure> {
    output::print(&if as_json { json::pretty(findings) } else { exploration::text(findings) })?;
    for find in &findings.violations {
        fs::create_dir_all(out).map_err(Failure::writing(out))?;
        output::write(&find.scenario, &find.toml)?;
    }
    Ok(output::status(!findings.violations.is_empty(), !findings.errors.is_empty()))
}

pub(crate) fn bugs(as_json: bool) -> String {
    let all = Bug::ALL.iter();
    if as_json {
        let describe = |bug: &Bug| json!({ "name": bug.name(), "source": bug.source(), "mistake": bug.mistake() });
        return json::pretty(&json!({ "bugs": all.map(describe).collect::<Vec<_>>() }));
    }
    let width = all.clone().map(|bug| bug.name().len()).max().unwrap_or(0);
    all.map(|bug| format!("{:width$}  {} ({})\n", bug.name(), bug.mistake(), bug.source()))
        .collect()
}
