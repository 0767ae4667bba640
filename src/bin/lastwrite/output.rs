//! Where results go: files, the exit status, and the standard streams, which drop colours unless
//! they are terminals.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::failure::Failure;

static HAS_READER: AtomicBool = AtomicBool::new(true);

/// A reader that has seen enough, such as `head`, changes neither the work nor the exit status.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => {
            HAS_READER.store(false, Ordering::Relaxed);
            Ok(())
        }
        result => result.map_err(|cause| Failure::Write("standard output".into(), cause)),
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

pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Failure> {
    fs::write(path, bytes).map_err(Failure::writing(path))
}

/// For a file whose old contents must outlast a crash meanwhile.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let replace = || {
        File::options().create(true).append(true).open(path)?;
        let (path, old) = (fs::canonicalize(path)?, fs::metadata(path)?);
        if !old.is_file() {
            return Err(std::io::Error::other("it is not a regular file"));
        }
        let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        new.as_file().set_permissions(old.permissions())?;
        new.write_all(bytes)?;
        Ok(new.persist(path).map(drop)?)
    };
    replace().map_err(Failure::writing(path))
}

/// A path that cannot be written is bad input, to be refused before anything runs.
pub(crate) fn check_writable(path: Option<&Path>) -> Result<(), Failure> {
    let Some(path) = path else { return Ok(()) };
    File::options().create(true).append(true).open(path).map(drop).map_err(Failure::writing(path))
}

pub(crate) fn status(is_broken: bool, has_errors: bool) -> ExitCode {
    ExitCode::from(if has_errors { 2 } else { u8::from(is_broken) })
}

pub(crate) fn warn(text: &str) {
    // There is nowhere left to report that this failed.
    let _ = anstream::stderr().write_all(text.as_bytes());
}
