//! The simulated world: links, disks, clocks and crashes. `docs/model.md` describes it.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod clock;
mod context;
mod disk;
mod engine;
mod gate;
mod host;
mod machine;
mod net;
mod process;
mod run;
#[cfg(test)]
mod tests;
mod trace_hash;
mod world;

pub use context::SharedObserver;
pub use process::panic_message;
pub use run::{Options, RunError, run, run_with};
