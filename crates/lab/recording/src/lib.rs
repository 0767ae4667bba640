//! A recording of what applications write to a cluster, and the audit that says which of those
//! writes the present master lacks.
//!
//! Internal to Lastwrite: this interface may change in any release.

#![expect(clippy::disallowed_types, reason = "no result depends on the order of a hash table")]

mod audit;
mod export;
mod file;
mod record;
mod recorder;
#[cfg(test)]
mod tests;

pub use audit::{
    Audit, Counts, Happening, HappeningKind, ListedWrite, Loss, Masters, Present, Query, Unseen,
    audit,
};
pub use export::export;
pub use file::{Cut, Error};
pub use record::{
    AofPosition, AofTail, ConnectionId, Ending, FileStamp, Header, MemberId, Moment, Record,
    Sample, StepKind,
};
pub use recorder::{Caller, Recorder};
