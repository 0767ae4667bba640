//! A Redis-compatible node, as a state machine without I/O.
//!
//! Bytes, finished jobs and the time go into a [`Node`]; bytes, [`Action`]s and the next deadline
//! come out. Internal to Lastwrite: this interface may change in any release.

mod admission;
mod blocking;
mod boot;
mod catalogue;
mod clients;
mod commit;
mod crash_point;
mod data;
mod dispatch;
mod env;
mod event;
mod eviction;
mod expiry;
mod incident;
mod job;
mod log;
mod lookahead;
mod lossless;
mod memory;
mod monitor;
mod node;
mod pause;
mod persistence;
mod position;
mod pubsub;
mod replication;
mod scripts;
mod server;
mod shutdown;
mod slowlog;
mod stats;
mod status;
#[cfg(test)]
mod tests;
mod time;
mod waiters;
mod watch;

pub use admission::PROTECTED_MODE;
pub use clients::ClientId;
pub use crash_point::CrashPoint;
pub use env::{Action, Exit};
pub use event::{Event, LoadSource, Observer, Origin, Purpose, Refusal, Resync, SnapshotId};
pub use incident::Incident;
pub use job::{DiskError, FileId, Job, JobId, JobResult, Output, Prefix, Step};
pub use lastwrite_store::UnixMillis;
pub use log::{Level, LogLine};
pub use node::{Boot, Node};
pub use persistence::{Blocks, Fault, LoadError, Loaded, Loader};
pub use position::{AofOffset, Position, ReplicationId, StreamOffset};
pub use shutdown::Signal;
pub use status::{AofStatus, Status};
pub use time::{Now, Uptime};

/// The Redis release whose behaviour the node reproduces, and which it reports to clients.
pub const REDIS_VERSION: &str = "7.2.11";
