//! The standard streams, which drop colours unless they are terminals.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use lastwrite::{Report, Status};

use crate::failure::{self, Failure};

static HAS_READER: AtomicBool = AtomicBool::new(true);

/// A reader that has seen enough, such as `head`, changes neither the work nor the exit status.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => {
            HAS_READER.store(false, Ordering::Relaxed);
            Ok(())
        }
        result => result.map_err(Failure::Stdout),
    }
}

/// For a command that would print for ever.
pub(crate) fn has_reader() -> bool {
    HAS_READER.load(Ordering::Relaxed)
}

/// Sends a terminal a code that is no colour, and so is not dropped with them.
pub(crate) fn control(code: &str) {
    // The text that follows will fail too.
    let _ = std::io::stdout().write_all(code.as_bytes());
}

pub(crate) fn report(report: &Report, as_json: bool) -> Result<Status, Failure> {
    print(if as_json { report.json() } else { report.styled() })?;
    if let Some(error) = report.error() {
        failure::show(error.diagnostic());
    }
    Ok(report.status())
}

/// Spells out control characters, which a terminal would obey.
pub(crate) fn shown(path: &Path) -> String {
    let spell = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    path.to_string_lossy().chars().map(spell).collect()
}

pub(crate) fn warn(text: &str) {
    // There is nowhere left to report that this failed.
    let _ = anstream::stderr().write_all(text.as_bytes());
}
