//! What the runs of each cell come to.

use serde::{Serialize, Serializer};

use super::{Row, Table};
use crate::{FORMAT, Shard, Spread};

#[derive(Debug, Serialize)]
pub struct Summary {
    format: u32,
    pub scenario: String,
    /// With a seed and a cell's settings, it repeats a run.
    pub command: String,
    pub shard: Shard,
    pub runs: u64,
    /// The runs that an interruption left undone.
    pub missing: u64,
    pub cells: Vec<Cell>,
    /// The runs that broke a promise.
    pub violations: Vec<Trouble>,
    /// The runs that could not be carried out.
    pub errors: Vec<Trouble>,
}

/// Keys and values, in the order of the axes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings(pub Vec<(String, String)>);

#[derive(Debug, Serialize)]
pub struct Cell {
    pub settings: Settings,
    pub runs: u64,
    /// Over the runs whose surviving master was read, if any was.
    pub lost: Option<Spread>,
    /// The first seed to lose the most.
    pub worst_seed: Option<u64>,
    pub rejected: Option<Spread>,
    /// The runs whose surviving master was not read.
    pub unchecked: u64,
    /// The runs in which a step did not happen, or got a wrong reply.
    pub with_failed_steps: u64,
    #[serde(skip)]
    pub losses: Vec<u64>,
}

#[derive(Debug, Serialize)]
pub struct Trouble {
    pub settings: Settings,
    pub seed: u64,
    pub what: String,
}

impl Table {
    pub fn summary(&self) -> Summary {
        let settings =
            |values: &[String]| Settings(self.keys.iter().cloned().zip(values.to_vec()).collect());
        let rows: Vec<_> = self.rows.values().collect();
        let cells = rows.chunk_by(|a, b| a.0 == b.0).map(|cell| {
            Cell::of(settings(&cell[0].0), &cell.iter().map(|(_, row)| row).collect::<Vec<_>>())
        });
        let troubles = |what: fn(&Row) -> &String| {
            let troubled = rows.iter().filter(|(_, row)| !what(row).is_empty());
            let trouble = |(values, row): &&(Vec<_>, Row)| Trouble {
                settings: settings(values),
                seed: row.seed,
                what: what(row).clone(),
            };
            troubled.map(trouble).collect()
        };
        Summary {
            format: FORMAT,
            scenario: self.scenario.clone(),
            command: self.command.clone(),
            shard: self.shard,
            runs: rows.len() as u64,
            missing: self.missing().count() as u64,
            cells: cells.collect(),
            violations: troubles(|row| &row.violations),
            errors: troubles(|row| &row.error),
        }
    }
}

impl Cell {
    fn of(settings: Settings, rows: &[&Row]) -> Self {
        let losses: Vec<_> = rows.iter().filter_map(|row| row.lost).collect();
        let lost = Spread::of(losses.iter().copied());
        let worst = lost.and_then(|lost| rows.iter().find(|row| row.lost == Some(lost.max)));
        let carried_out = rows.iter().filter(|row| row.error.is_empty());
        Self {
            settings,
            runs: rows.len() as u64,
            lost,
            worst_seed: worst.map(|row| row.seed),
            rejected: Spread::of(carried_out.map(|row| row.rejected)),
            unchecked: (rows.len() - losses.len()) as u64,
            with_failed_steps: rows.iter().filter(|row| row.has_failed_steps()).count() as u64,
            losses,
        }
    }
}

impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
