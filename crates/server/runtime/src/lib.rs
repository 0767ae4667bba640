//! The main loop that connects a node or a Sentinel to a network, a disk and a clock.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod connections;
mod halt;
mod handler;
mod inputs;
mod jobs;
mod machine;
mod os;
mod serve;
mod steps;
mod watch;

pub use halt::abort_on_panic;
pub use jobs::Task;
pub use lastwrite_base::Exit;
pub use lastwrite_node::{Boot, ChildFault, Signal};
pub use machine::{Clock, Disk, Machine, Net, Process, Socket, Work};
pub use os::{Os, forgo_huge_pages, run_process};
pub use serve::serve;
pub use watch::watch;
