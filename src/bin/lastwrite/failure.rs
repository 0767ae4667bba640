//! Why a command could not be carried out.

use std::io;

use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme};

use crate::output;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub(crate) enum Failure {
    #[error(transparent)]
    Library(#[from] lastwrite::Error),
    #[error("real processes all run one program, which has no name")]
    #[diagnostic(help("leave out --target local, or give one --server-bin PATH"))]
    SeveralServers,
    #[error("that would hold a binary in the simulator against itself")]
    #[diagnostic(help("leave out --predict binary, or --target sim"))]
    ComparedWithItself,
    #[error("--csv, --report and --check are for the shards of a sweep")]
    NotASweep,
    #[error("--from is later than --to")]
    EmptyInterval,
    #[error("cannot read lastwrite: {0}")]
    NoOwnPath(io::Error),
    #[error("cannot write standard output: {0}")]
    Stdout(io::Error),
}

impl Failure {
    pub(crate) fn diagnostic(&self) -> &dyn Diagnostic {
        if let Self::Library(error) = self { error.diagnostic() } else { self }
    }
}

pub(crate) fn show(diagnostic: &dyn Diagnostic) {
    // Unwrapped, the file, the line and the cause stay on one line for editors and scripts.
    let handler =
        GraphicalReportHandler::new_themed(GraphicalTheme::unicode()).with_wrap_lines(false);
    let mut text = String::new();
    if handler.render_report(&mut text, diagnostic).is_err() {
        text = format!("{diagnostic}\n");
    }
    output::warn(&text);
}
