//! A Redis-compatible node, as a state machine without I/O.
//!
//! Bytes, finished jobs and the time go into a [`Node`]; bytes, [`Action`]s and the next deadline
//! come out. Internal to Lastwrite: this interface may change in any release.

mod admission;
mod blocking;
mod boot;
mod clients;
mod commit;
mod data;
mod dispatch;
mod env;
mod event;
mod eviction;
mod expiry;
mod incident;
mod job;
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

pub use clients::ClientId;
pub use env::Action;
pub use event::{Event, LoadSource, Observer, Origin, Purpose, Refusal, Resync, SnapshotId};
pub use incident::Incident;
pub use job::{DiskError, FileId, Job, JobId, JobResult, Output, Prefix, Step};
pub use node::{Boot, Node};
pub use persistence::{Blocks, Fault, LoadError, Loaded, Loader};
pub use position::{AofOffset, Position, ReplicationId, StreamOffset};
pub use shutdown::Signal;
pub use status::{AofStatus, Status};
