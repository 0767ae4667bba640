//! What a server's process tells its operator: log lines, and why it ended.

use crate::time::UnixMillis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Verbose,
    Notice,
    Warning,
}

#[derive(Clone, Debug)]
pub struct LogLine {
    pub at: UnixMillis,
    pub level: Level,
    pub as_replica: bool,
    pub text: String,
}

/// Why a process ended by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// `SHUTDOWN` or SIGTERM: status 0.
    Clean,
    /// Its files could not be loaded or set up: status 1.
    RefusedToBoot(String),
    /// A disk error that Redis does not survive either: status 1.
    Fatal(String),
}
