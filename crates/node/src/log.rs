//! Lines for the server's log.

use lastwrite_store::UnixMillis;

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
