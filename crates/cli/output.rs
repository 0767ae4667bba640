//! The standard streams. Both drop colours unless they are terminals.

use std::io::{ErrorKind, Write};

use crate::failure::Failure;

/// A reader that has seen enough, such as `head`, changes neither the work nor the exit status.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Write("standard output".into(), cause))
        }
        _ => Ok(()),
    }
}

pub(crate) fn warn(text: &str) {
    // There is nowhere left to report that this failed.
    let _ = anstream::stderr().write_all(text.as_bytes());
}
