//! One scenario, over seeds and a grid of settings.

mod grid;
mod row;
mod summary;
mod table;

use std::hash::Hasher;
use std::ops::ControlFlow;
use std::sync::Arc;

use lastwrite_scenario::{Overrides, Scenario, Source, printable};
use siphasher::sip::SipHasher13;

pub use self::grid::Axis;
use self::row::Row;
pub use self::summary::{Cell, FlaggedRun, Percentiles, Settings, Summary};
pub use self::table::Table;
use crate::{Error, Pool, RELEASE, Shard};

pub(crate) const MOST_CELLS: usize = 1_000;
pub(crate) const MOST_RUNS: u64 = 1_000_000;

pub struct Sweep {
    /// The values of the axes, and the scenario that they give.
    cells: Arc<[(Vec<String>, Scenario)]>,
    seeds: u64,
    blank: Table,
}

impl Sweep {
    /// Checks every cell. `command` is the command line that runs the scenario with the overrides.
    pub fn plan(
        source: &Source,
        overrides: &Overrides,
        axes: &[Axis],
        seeds: u64,
        shard: Shard,
        command: String,
    ) -> Result<Self, Error> {
        let grid = grid::cells(axes)?;
        let runs = seeds.saturating_mul(grid.len() as u64);
        if runs > MOST_RUNS {
            return Err(Error::TooManyRuns(runs));
        }
        shard.check_size(runs)?;

        let mut hasher = SipHasher13::new();
        let mut note = |bytes: &[u8]| hasher.write(&[bytes, b"\xff"].concat());
        let mut cells = Vec::new();
        for settings in grid {
            let values = settings.iter().map(|setting| setting.value.clone()).collect();
            let settings = [overrides.settings.clone(), settings].concat();
            settings.iter().for_each(|setting| note(setting.to_string().as_bytes()));
            let scenario = source.load(&Overrides { settings, ..overrides.clone() })?;
            note(&scenario.seed.to_le_bytes());
            // These may come from other files.
            for node in &scenario.nodes {
                note(&[node.config.rewrite(b""), node.config.lines_of_other_releases()].concat());
                note(node.rdb.as_deref().unwrap_or_default());
            }
            let files = scenario.clients.iter().flat_map(|client| &client.traffic);
            files.for_each(|traffic| note(&traffic.checksum.to_le_bytes()));
            cells.push((values, scenario));
        }
        // Line ends may differ between two machines' checkouts.
        source.toml().lines().chain([RELEASE]).for_each(|line| note(line.as_bytes()));
        overrides.binaries.identities().iter().for_each(|binary| note(binary.as_bytes()));
        note(&runs.to_le_bytes());
        note(Row::COLUMNS.concat().as_bytes());

        let blank = Table {
            id: format!("{:016x}", hasher.finish()),
            scenario: printable(&cells[0].1.name),
            command,
            keys: axes.iter().map(|axis| axis.key.clone()).collect(),
            runs,
            shard,
            rows: Default::default(),
        };
        Ok(Self { cells: cells.into(), seeds, blank })
    }

    /// Its table before any run.
    pub fn blank(&self) -> Table {
        self.blank.clone()
    }

    pub fn scenarios(&self) -> impl Iterator<Item = &Scenario> {
        self.cells.iter().map(|(_, scenario)| scenario)
    }

    /// Does the runs that the table lacks, and gives `keep` each line of CSV as it comes.
    pub fn fill<E>(
        &self,
        table: &mut Table,
        pool: &Pool<'_>,
        mut keep: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (cells, seeds) = (self.cells.clone(), self.seeds);
        let mut wanted: Vec<_> = table.missing().collect();
        // So that an interrupted sweep has something to say of every cell.
        wanted.sort_by_key(|run| run % seeds);
        let seed = move |scenario: &Scenario, run| scenario.seed.wrapping_add(run % seeds);
        let mut kept = Ok(());
        pool.run(
            wanted,
            move |run, token| {
                let (_, scenario) = &cells[(run / seeds) as usize];
                let scenario = scenario.with_seed(seed(scenario, run));
                Ok(Row::of(&scenario, &lastwrite_sim::run_with(&scenario, token.options())?))
            },
            |run, result| {
                let (values, scenario) = &self.cells[(run / seeds) as usize];
                let row =
                    result.unwrap_or_else(|why| Row::failed(seed(scenario, run), &why.to_string()));
                table.rows.insert(run, (values.clone(), row));
                let total = table.shard.run_count(table.runs);
                pool.monitor.progress("sweeping", table.rows.len() as u64, total);
                kept = keep(&table.line(run));
                if kept.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            },
        );
        kept
    }
}
