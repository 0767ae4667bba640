//! Why a command could not be carried out.

use std::io;
use std::path::{Path, PathBuf};

use lastwrite_cluster::local::Unsupported;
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
    Processes(#[from] lastwrite_cluster::Error),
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
    #[error("{} holds no .toml file", shown(.0))]
    EmptyFolder(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Cluster(#[from] lastwrite_cluster::standing::Problem),
    #[error("{} already exists", shown(.0))]
    #[diagnostic(help("choose another name, or remove it first"))]
    Exists(PathBuf),
    #[error("cannot read {}: {}", shown(.0), .1)]
    Read(PathBuf, io::Error),
    #[error("cannot write {}: {}", shown(.0), .1)]
    Write(PathBuf, io::Error),
}

impl Failure {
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
