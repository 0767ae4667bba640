//! Runs one scenario over many seeds and a grid of settings.
//!
//! ```
//! use lastwrite::{Runner, Scenario, Status, sweep};
//!
//! let scenario = Scenario::builtin("power-cut-everysec")?;
//! let axes = vec!["config.appendfsync=everysec,always".parse()?];
//! let options = sweep::Options { seeds: 2, axes, ..Default::default() };
//! let report = Runner::default().sweep(&scenario, &options)?;
//! assert_eq!(report.status(), Status::Passed);
//!
//! let summary: serde_json::Value = serde_json::from_str(report.json())?;
//! assert_eq!(summary["cells"][1]["lost"]["max"], 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use lastwrite_report::{binary_flags, html, json, run_command, set_flags};
use lastwrite_search::FileError;
pub use lastwrite_search::sweep::Axis;
use lastwrite_search::sweep::{Sweep, Table};

use crate::error::Kind;
use crate::{Error, Report, Runner, Scenario, Shard, Status, files};

/// The options of [`Runner::sweep`].
#[derive(Clone, Debug)]
pub struct Options {
    /// How many seeds to run in each cell, counting from the scenario's. The default is 100.
    pub seeds: u64,
    /// The grid has a cell for each combination of their values.
    pub axes: Vec<Axis>,
    /// The share of the runs to do, for [`merge`] to join.
    pub shard: Shard,
    /// What to make of the runs.
    pub outputs: Outputs,
}

/// What to make of the runs of a sweep, or of its shards together.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    /// A file with a row for each run. A sweep resumes from the rows that it finds there.
    pub csv: Option<PathBuf>,
    /// A file for an HTML page with the distributions and a heat map.
    pub report: Option<PathBuf>,
    /// Whether every run is held to the scenario's expectations.
    pub check: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { seeds: 100, axes: Vec::new(), shard: Shard::WHOLE, outputs: Outputs::default() }
    }
}

impl Runner<'_> {
    /// Checks every cell of the grid, and then runs them, like `lastwrite sweep`.
    pub fn sweep(&self, scenario: &Scenario, options: &Options) -> Result<Report, Error> {
        let (Scenario { source, overrides }, Options { seeds, axes, shard, outputs }) =
            (scenario, options);
        let command = run_command(source.origin())
            + &set_flags(&overrides.settings)
            + &binary_flags(&overrides.binaries);
        let sweep = Sweep::plan(source, overrides, axes, *seeds, *shard, command)?;
        self.warn_of_inert_directives(scenario, sweep.scenarios());
        files::check_writable(&outputs.report)?;

        let (mut table, mut journal) = (sweep.blank(), None);
        if let Some(path) = &outputs.csv {
            table = resume(path, table)?;
            files::replace(path, &table.to_csv())?;
            journal = Some((path, files::append_to(path)?));
        }
        sweep.fill(&mut table, &self.pool()?, |line| match &mut journal {
            Some((path, file)) => file.write_all(line).map_err(Error::writing(path)),
            None => Ok(()),
        })?;
        report(&table, outputs)
    }
}

/// Joins the CSV files of all the shards of one sweep, like `lastwrite merge`.
pub fn merge(shards: &[PathBuf], outputs: &Outputs) -> Result<Report, Error> {
    let parse = |text: &str| Table::from_csv(text.as_bytes())?.ok_or(FileError::Empty);
    let parts = files::read_shards(shards, parse)?;
    files::check_writable(&outputs.report)?;
    report(&Table::merge(parts)?, outputs)
}

fn resume(path: &Path, blank: Table) -> Result<Table, Kind> {
    let foreign = |why| Kind::ForeignResults(path.to_owned(), why);
    if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        return Err(foreign(FileError::NotRegular));
    }
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(blank),
        Err(cause) => Err(Kind::Read(path.to_owned(), cause)),
        Ok(bytes) => match Table::from_csv(&bytes).map_err(foreign)? {
            Some(table) if table.continues(&blank) => Ok(table),
            Some(_) => Err(foreign(FileError::OtherSweep)),
            None => Ok(blank),
        },
    }
}

fn report(table: &Table, outputs: &Outputs) -> Result<Report, Error> {
    let summary = table.summary(outputs.check)?;
    if let Some(path) = &outputs.csv {
        files::replace(path, &table.to_csv())?;
    }
    files::write(&outputs.report, || html::sweep(&summary))?;
    let error = match summary.missing {
        0 => lastwrite_report::sweep::inconclusive(&summary).map(Kind::SweepInconclusive),
        _ => Some(Kind::SweepInterrupted { is_kept: outputs.csv.is_some() }),
    };
    let has_failed = summary.failed.as_ref().is_some_and(|runs| !runs.is_empty());
    Ok(Report {
        keeps_status: false,
        status: Status::of(
            has_failed || !summary.violations.is_empty(),
            !summary.errors.is_empty(),
        ),
        text: lastwrite_report::sweep::text(&summary),
        json: json::pretty(&summary),
        error: error.map(Error::from),
    })
}
