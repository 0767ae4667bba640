//! Why writes were lost, and whether the nodes kept their promises.
//!
//! The ledger follows the nodes' events and the world's facts. It counts the losses a second time,
//! from inside, and explains them. [`audit`] joins that count, the verdict and the checkers into an
//! outcome.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod audit;
mod check;
mod explain;
mod ledger;
mod losses;
mod observer;
mod offsets;
mod recount;
#[cfg(test)]
mod tests;
mod witnesses;

pub use audit::audit;
pub use ledger::{DiskView, Exit, FileLen, InodeId, Ledger, NodeHost, Sighting, Tap};
pub use observer::{FinishedRun, Observer, SimEvent};
