//! The shell that connects a node to a network, a disk and a clock.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod machine;

pub use machine::{Clock, Disk, Machine, Net, Process, Socket};
pub use task::Task;

mod task;

/// What a process starts with.
pub struct Boot {
    pub config: lastwrite_config::Config,
    /// Seeds the hash tables, the replication ids and every other random choice.
    pub entropy: [u8; 32],
    pub process_id: u32,
    pub observer: Option<Box<dyn lastwrite_node::Observer>>,
}

/// Why a process ended by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// `SHUTDOWN` or SIGTERM: status 0.
    Clean,
    /// Its files could not be loaded or set up: status 1.
    RefusedToBoot(String),
    /// A disk error that Redis does not survive either: status 1.
    Fatal(String),
}

/// Runs a node until it exits. Dropping the future, and its tasks, is SIGKILL.
pub async fn serve<M: Machine>(_machine: M, _boot: Boot) -> Exit {
    std::future::pending().await
}
