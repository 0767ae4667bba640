//! Why a command could not be carried out.

use std::io;
use std::path::{Path, PathBuf};

use lastwrite_local::local::Unsupported;
use lastwrite_scenario::{LoadError, printable};
use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme};

use crate::output;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub(crate) enum Failure {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Scenario(#[from] LoadError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Processes(#[from] lastwrite_local::Error),
    #[error("{}: {} cannot carry out {}", shown(.0), .1, .2)]
    #[diagnostic(help("change that part, or run the scenario without --target local"))]
    Unsupported(PathBuf, String, Unsupported),
    #[error("the simulator runs no server program")]
    #[diagnostic(help("add --target local, or leave out --server-bin"))]
    ServerInSimulator,
    #[error("cannot start a thread: {0}")]
    Resources(io::Error),
    #[error("interrupted")]
    Interrupted,
    #[error("interrupted")]
    #[diagnostic(help("{}", match is_kept {
        true => "the same command resumes the sweep",
        false => "with --csv FILE, a sweep can be resumed",
    }))]
    SweepInterrupted { is_kept: bool },
    #[error("{}", printable(.0))]
    Search(String),
    #[error("{} does not hold runs of this sweep: {}", shown(.0), printable(.1))]
    #[diagnostic(help("choose another name, or remove it first"))]
    ForeignResults(PathBuf, String),
    #[error("{} is not a shard: {}", shown(.0), printable(.1))]
    #[diagnostic(help(
        "give the --csv files of `sweep`, or what `explore --json` printed, as *.json"
    ))]
    NotAShard(PathBuf, String),
    #[error(transparent)]
    Merge(#[from] lastwrite_search::MergeError),
    #[error("{} reaches no crash point", shown(.0))]
    #[diagnostic(help("add a step that starts a save, a rewrite or a full sync, such as BGSAVE"))]
    NoCrashPoint(PathBuf),
    #[error(transparent)]
    Config(#[from] lastwrite_config::Error),
    #[error("cannot read {}: {}", shown(.0), .1)]
    Trace(PathBuf, lastwrite_trace::ReadError),
    #[error("{}", printable(&.0.to_string()))]
    Inspect(lastwrite_inspect::Error),
    #[error("real processes give no events for --report or --trace")]
    #[diagnostic(help("leave out --target local"))]
    NoEvents,
    #[error("{} holds no .toml file", shown(.0))]
    EmptyFolder(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Cluster(#[from] lastwrite_local::daemon::Problem),
    #[error("{} already exists", shown(.0))]
    #[diagnostic(help("choose another name, or remove it first"))]
    Exists(PathBuf),
    #[error("cannot read {}: {}", shown(.0), .1)]
    Read(PathBuf, io::Error),
    #[error("cannot write {}: {}", shown(.0), .1)]
    Write(PathBuf, io::Error),
}

impl Failure {
    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Write(path.to_owned(), cause)
    }

    pub(crate) fn report(&self) {
        // Unwrapped, the file, the line and the cause stay on one line for editors and scripts.
        let handler =
            GraphicalReportHandler::new_themed(GraphicalTheme::unicode()).with_wrap_lines(false);
        let mut text = String::new();
        if handler.render_report(&mut text, self).is_err() {
            text = format!("{self}\n");
        }
        output::warn(&text);
    }
}

pub(crate) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
