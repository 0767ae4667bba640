//! A Redis-compatible node, as a state machine without I/O.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod crash_point;
mod event;
mod log;
mod position;
mod time;

pub use crash_point::CrashPoint;
pub use event::{Event, LoadSource, Observer, Origin, Purpose, Refusal, Resync, SnapshotId};
pub use log::{Level, LogLine};
pub use position::{AofOffset, Position, ReplicationId, StreamOffset};
pub use time::{Now, Uptime};
