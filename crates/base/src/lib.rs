//! What the server and the lab both speak of.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod bugs;
mod catalogue;
mod crash_point;
mod log;
mod profile;
mod time;

pub use bugs::{Bug, Bugs};
pub use crash_point::CrashPoint;
pub use log::{Exit, Level, LogLine};
pub use profile::{Profile, Quirk};
pub use time::{Now, UnixMillis, UnixSeconds, Uptime};

/// The Redis release whose behaviour and files the server reproduces, and which it reports.
pub const REDIS_VERSION: &str = "7.2.11";

/// The node and the Sentinel refuse a remote client in the same words.
pub const PROTECTED_MODE: &str = "DENIED Redis is running in protected mode because protected mode \
                              is enabled and no password is set for the default user. In this mode \
                              connections are only accepted from the loopback interface. To \
                              accept others, set requirepass, or set protected-mode no if the \
                              server cannot be reached from an untrusted network.";

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}
