//! Which acknowledged writes a run lost, and the outcome that reports it.
//!
//! The verdict reads only the clients' history, the steps that fired and the final read. It trusts
//! no node and never sees a node's events, so it works on real servers too.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod attempts;
mod breakdown;
mod check;
mod clocks;
mod expect;
mod local;
mod outage;
mod outcome;
mod tally;
mod timeline;
mod verdict;
pub mod words;

pub use breakdown::{Breakdown, Share};
pub use check::{Check, CheckCounts, Excuse, Promise, Violation};
pub use clocks::Clocks;
pub use expect::judge;
pub use local::{Emulated, Local, Observed, audit_local};
pub use outage::{Downtime, Outage};
pub use outcome::{Fate, Loss, Outcome, ServerFault, Syncs, TimelineEntry, Writes};
pub use tally::{Tally, checkable};
pub use verdict::{
    Certainty, Change, ChangeKind, Commands, Deadlines, Survival, Verdict, WritesByKey, has_effect,
};
