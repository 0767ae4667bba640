//! A Redis-compatible node, as a state machine without I/O.
//!
//! Bytes, finished jobs and the time go into a [`Node`]; bytes, [`Action`]s and the next deadline
//! come out. Internal to Lastwrite: this interface may change in any release.

// The modules are in layers, and none imports one that is listed after it. A test holds them to that.
mod position;

mod coverage;
mod event;

mod lookahead;

mod files;

mod job;

mod action;

mod context;

mod clients;

mod data;

mod persistence;

mod replication;

mod node;

#[cfg(test)]
mod tests;

pub use action::{Action, ClientId};
pub use context::{Boot, Host, ProcessUsage};
pub use coverage::CoveragePoint;
pub use event::{Event, LoadSource, Observer, Origin, Purpose, Refusal, Resync, SnapshotId};
pub use files::{Blocks, Fault, LoadError, Loaded, Loader, REDIS_LOADS_PER_SECOND};
pub use job::{DiskError, FileId, Job, JobId, JobResult, Output, Prefix, Step};
pub use node::{ChildFault, Node, Signal, Status};
pub use persistence::AofStatus;
pub use position::{AofOffset, Position, ReplicationId, StreamOffset};
