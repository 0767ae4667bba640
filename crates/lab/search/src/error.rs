//! Why a search, or one of its jobs, gave no result.

use std::io;
use std::time::Duration;

use lastwrite_scenario::LoadError;

use crate::sweep::{MOST_CELLS, MOST_RUNS};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Scenario(#[from] LoadError),
    #[error("a grid of {0} cells is over the limit of {MOST_CELLS}")]
    TooManyCells(usize),
    #[error("{0} is varied twice; list its values in one --vary")]
    VariedTwice(String),
    #[error("{0} runs are over the limit of {MOST_RUNS}")]
    TooManyRuns(u64),
    #[error("{runs} runs are too few for {shards} shards")]
    TooFewRuns { runs: u64, shards: u64 },
    #[error("these runs do not record whether they met [expect]; sweep again")]
    NoVerdicts,
    #[error("{0} has neither lossless nor planted bugs")]
    NotOurServer(String),
    #[error("a search for differences needs a binary; add --server-bin")]
    NothingToDifferFrom,
    #[error("our node has no cluster mode: --cluster needs --server-bin, without --differences")]
    NoClusterMode,
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

/// The failure of one job, which leaves the others alone.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error(transparent)]
    Scenario(#[from] LoadError),
    #[error(transparent)]
    Simulator(#[from] lastwrite_sim::RunError),
    #[error("cannot start a thread: {0}")]
    NoThread(io::Error),
    #[error("it panicked: {0}")]
    Panicked(String),
    #[error("it had not ended after {0:?}")]
    TimedOut(Duration),
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Why a file does not hold the results that were looked for.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is not a regular file")]
    NotRegular,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error("its columns are not those of a sweep")]
    Columns,
    #[error("line {0}: {1}")]
    Line(u64, csv::Error),
    #[error("line {0} repeats a run, or is from another sweep")]
    ForeignLine(u64),
    #[error("its scenario, grid, seeds, shard or server binaries are not these")]
    OtherSweep,
    #[error("it has no run")]
    Empty,
}
