//! What the runs of each cell come to.

use lastwrite_verdict::{Breakdown, Share};
use serde::{Serialize, Serializer};

use super::{Row, Table};
use crate::{Error, FORMAT, Shard, Spread};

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
    pub violations: Vec<FlaggedRun>,
    /// The runs that could not be carried out.
    pub errors: Vec<FlaggedRun>,
    /// The cells in which no run's loss is known, each with its first run.
    pub inconclusive: Vec<FlaggedRun>,
    /// The runs that did not meet `[expect]`, if they were held to it.
    pub failed: Option<Vec<FlaggedRun>>,
}

/// Keys and values, in the order of the axes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings(pub Vec<(String, String)>);

#[derive(Debug, Serialize)]
pub struct Cell {
    pub settings: Settings,
    pub runs: u64,
    /// Over all runs, unless the loss of none is known.
    pub lost: Option<Percentiles>,
    /// Over the runs whose loss is known.
    pub lost_where_known: Option<Spread>,
    /// The first seed whose loss is not known, or else the first to lose the most.
    pub worst_seed: Option<u64>,
    pub rejected: Option<Spread>,
    /// Each run counts with its longest. As for `lost`, one that is not known ranks above all others.
    pub outage_ms: Option<Percentiles>,
    /// The runs that were unchecked, or had a step that never fired.
    pub not_known: u64,
    /// The reason of the first such run.
    pub why_not_known: Option<String>,
    /// The runs that have no exact count of lost writes.
    pub unchecked: u64,
    pub with_unfired_steps: u64,
    /// The runs in which a step did not happen, or got a wrong reply.
    pub with_failed_steps: u64,
    /// This is over the runs whose loss is known, if they replay a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed: Option<Breakdown<Suffering>>,
    #[serde(skip)]
    pub losses: Vec<u64>,
}

/// What the replayed writes of one command, or with one prefix, have lost.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Suffering {
    /// These two are sums over the runs.
    pub acknowledged: u64,
    pub lost: u64,
    pub runs_with_loss: u64,
    pub most_lost: u64,
}

/// A run whose loss is not known ranks above every other, and a figure that falls on one is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Percentiles {
    pub min: u64,
    pub p50: Option<u64>,
    pub p99: Option<u64>,
    pub max: Option<u64>,
}

impl Percentiles {
    fn of(losses: impl Iterator<Item = Option<u64>>) -> Option<Self> {
        let Spread { min, p50, p99, max } = Spread::of(losses.map(|it| it.unwrap_or(u64::MAX)))?;
        let [min, p50, p99, max] = [min, p50, p99, max].map(|it| (it < u64::MAX).then_some(it));
        Some(Self { min: min?, p50, p99, max })
    }
}

#[derive(Debug, Serialize)]
pub struct FlaggedRun {
    pub settings: Settings,
    pub seed: u64,
    pub what: String,
}

impl Table {
    /// With `check`, it holds every run to `[expect]`.
    pub fn summary(&self, check: bool) -> Result<Summary, Error> {
        let lacks_verdict = |row: &Row| row.passed.is_none() && row.error.is_empty();
        if check && self.rows.values().any(|(_, row)| lacks_verdict(row)) {
            return Err(Error::NoVerdicts);
        }
        let settings =
            |values: &[String]| Settings(self.keys.iter().cloned().zip(values.to_vec()).collect());
        let rows: Vec<_> = self.rows.values().collect();
        let cells = rows.chunk_by(|a, b| a.0 == b.0).map(|cell| {
            Cell::of(settings(&cell[0].0), &cell.iter().map(|(_, row)| row).collect::<Vec<_>>())
        });
        let cells: Vec<_> = cells.collect();
        let inconclusive = cells.iter().filter(|cell| cell.lost.is_none()).filter_map(|cell| {
            let (seed, what) = cell.worst_seed.zip(cell.why_not_known.clone())?;
            Some(FlaggedRun { settings: cell.settings.clone(), seed, what })
        });
        let troubles = |what: fn(&Row) -> &String| {
            let troubled = rows.iter().filter(|(_, row)| !what(row).is_empty());
            let trouble = |(values, row): &&(Vec<_>, Row)| FlaggedRun {
                settings: settings(values),
                seed: row.seed,
                what: what(row).clone(),
            };
            troubled.map(trouble).collect()
        };
        Ok(Summary {
            format: FORMAT,
            scenario: self.scenario.clone(),
            command: self.command.clone(),
            shard: self.shard,
            runs: rows.len() as u64,
            missing: self.missing().count() as u64,
            inconclusive: inconclusive.collect(),
            cells,
            violations: troubles(|row| &row.violations),
            errors: troubles(|row| &row.error),
            failed: check.then(|| troubles(|row| &row.failed_expectations)),
        })
    }
}

impl Cell {
    fn of(settings: Settings, rows: &[&Row]) -> Self {
        let losses: Vec<_> = rows.iter().filter_map(|row| row.known_loss()).collect();
        let doubtful = rows.iter().find(|row| row.known_loss().is_none());
        let worst = doubtful.or(rows.iter().rev().max_by_key(|row| row.lost));
        let count = |test: fn(&Row) -> bool| rows.iter().filter(|row| test(row)).count() as u64;
        Self {
            settings,
            runs: rows.len() as u64,
            lost: Percentiles::of(rows.iter().map(|row| row.known_loss())),
            lost_where_known: Spread::of(losses.iter().copied()),
            worst_seed: worst.map(|row| row.seed),
            rejected: Spread::of(rows.iter().filter_map(|row| row.rejected)),
            outage_ms: Percentiles::of(rows.iter().map(|row| row.known_outage())),
            not_known: count(|row| row.known_loss().is_none()),
            why_not_known: doubtful.map(|row| row.doubt().to_owned()),
            unchecked: count(|row| row.lost.is_none()),
            with_unfired_steps: count(|row| !row.unfired_steps.is_empty()),
            with_failed_steps: count(Row::has_failed_steps),
            replayed: add_up(rows.iter().filter_map(|row| row.known_breakdown())),
            losses,
        }
    }
}

fn add_up(runs: impl Iterator<Item = Breakdown>) -> Option<Breakdown<Suffering>> {
    let mut sum = None::<Breakdown<Suffering>>;
    for run in runs {
        let Breakdown { commands, prefixes, left_over } = sum.get_or_insert_default();
        *left_over = run.left_over;
        for (sums, shares) in [(commands, run.commands), (prefixes, run.prefixes)] {
            for (name, Share { acknowledged, lost, .. }) in shares {
                let sum = sums.entry(name).or_default();
                sum.acknowledged = sum.acknowledged.saturating_add(acknowledged);
                sum.lost = sum.lost.saturating_add(lost);
                sum.runs_with_loss += u64::from(lost > 0);
                sum.most_lost = sum.most_lost.max(lost);
            }
        }
    }
    sum
}

impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
