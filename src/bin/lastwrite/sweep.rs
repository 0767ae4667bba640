//! `sweep`: one scenario, over seeds and a grid of settings.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use lastwrite_report::{html, json, run_command, set_flags};
use lastwrite_search::Shard;
use lastwrite_search::sweep::{Axis, PlanError, Sweep, Table};

use crate::failure::Failure;
use crate::selection::{Changes, warn_of_inert_directives};
use crate::supervisor::Effort;
use crate::{find, output};

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite sweep power-cut-everysec --seeds 50 \
                        --set steps.0.at=2s..4s --vary config.appendfsync=no,everysec,always")]
pub(crate) struct Arguments {
    /// A scenario file, or a name from `lastwrite list`
    scenario: PathBuf,
    /// How many seeds to run in each cell, counting from the scenario's
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// An axis of the grid, such as config.appendfsync=everysec,always; repeatable
    #[arg(long = "vary", value_name = "KEY=A,B")]
    axes: Vec<Axis>,
    #[command(flatten)]
    changes: Changes,
    /// Do only this share of the runs, for `merge` to join
    #[arg(long, value_name = "K/N", default_value = "1/1")]
    shard: Shard,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    effort: Effort,
}

#[derive(clap::Args)]
pub(crate) struct Outputs {
    /// Write a row for each run of a sweep. A sweep resumes from the rows that it finds there
    #[arg(long, value_name = "FILE")]
    pub(crate) csv: Option<PathBuf>,
    /// Also write a page with a sweep's distributions and a heat map
    #[arg(long, value_name = "FILE.html")]
    pub(crate) report: Option<PathBuf>,
    /// Hold every run of a sweep to the scenario's expectations, and exit 1 if one fails
    #[arg(long)]
    pub(crate) check: bool,
    /// Print one JSON document instead of text
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) fn sweep(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let Arguments { seeds, axes, changes, shard, outputs, .. } = arguments;
    let source = find::source(&arguments.scenario)?;
    let command = run_command(source.origin()) + &set_flags(&changes.settings);
    let sweep = Sweep::plan(&source, &changes.overrides(), axes, *seeds, *shard, command);
    let sweep = sweep.map_err(|error| match error {
        PlanError::Scenario(error) => Failure::Scenario(error),
        PlanError::Grid(why) => Failure::Search(why),
    })?;
    warn_of_inert_directives(source.origin(), sweep.scenarios());
    output::check_writable(outputs.report.as_deref())?;

    let (mut table, mut journal) = (sweep.blank(), None);
    if let Some(path) = &outputs.csv {
        table = resume(path, table)?;
        output::replace(path, &table.to_csv())?;
        journal =
            Some((path, File::options().append(true).open(path).map_err(Failure::writing(path))?));
    }
    let keep = |line: &[u8]| match &mut journal {
        Some((path, file)) => file.write_all(line).map_err(Failure::writing(path)),
        None => Ok(()),
    };
    arguments.effort.supervise(|pool| sweep.fill(&mut table, pool, keep))??;
    outputs.present(&table)
}

fn resume(path: &Path, blank: Table) -> Result<Table, Failure> {
    let foreign = |why| Failure::ForeignResults(path.to_owned(), why);
    if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        return Err(foreign("it is not a regular file".to_owned()));
    }
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(blank),
        Err(cause) => Err(Failure::Read(path.to_owned(), cause)),
        Ok(bytes) => match Table::from_csv(&bytes).map_err(foreign)? {
            Some(table) if table.continues(&blank) => Ok(table),
            Some(_) => Err(foreign("its scenario, grid, seeds or shard are not these".to_owned())),
            None => Ok(blank),
        },
    }
}

impl Outputs {
    pub(crate) fn present(&self, table: &Table) -> Result<ExitCode, Failure> {
        let summary = table.summary(self.check).map_err(|why| Failure::Search(why.into()))?;
        if let Some(path) = &self.csv {
            output::replace(path, &table.to_csv())?;
        }
        if let Some(path) = &self.report {
            output::write(path, html::sweep(&summary))?;
        }
        output::print(&match self.json {
            true => json::pretty(&summary),
            false => lastwrite_report::sweep::text(&summary),
        })?;
        if summary.missing > 0 {
            return Err(Failure::SweepInterrupted { is_kept: self.csv.is_some() });
        }
        if let Some(why) = lastwrite_report::sweep::inconclusive(&summary) {
            return Err(Failure::Search(why));
        }
        let has_failed = summary.failed.is_some_and(|runs| !runs.is_empty());
        Ok(output::status(has_failed || !summary.violations.is_empty(), !summary.errors.is_empty()))
    }
}
