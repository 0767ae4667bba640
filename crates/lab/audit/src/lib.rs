//! The verdict on a run, the ledger that explains it, and the checkers.
//!
//! The verdict says what was lost from outside: it reads only the clients' history and the final
//! read. The ledger follows the nodes' events and the world's facts. It counts the losses again from
//! inside, and says why they happened.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod audit;
mod check;
mod clocks;
mod expect;
mod explain;
mod ledger;
mod local;
mod losses;
mod offsets;
mod outcome;
mod recount;
mod tally;
mod timeline;
mod verdict;
mod witnesses;
mod words;

pub use audit::{Ending, audit};

pub use ledger::{Exit, Ledger, Medium, Site};
pub use local::{Emulated, Local, LocalOutcome, Observed, audit_local};
pub use outcome::{Fate, Happening, Loss, Outcome, ServerFault, Syncs, Violation, Writes};
