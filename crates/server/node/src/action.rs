//! What the node asks of the runtime.

use std::fmt;

use lastwrite_base::{Endpoint, Exit, LogLine};

use crate::job::{Job, JobId};

/// Something that the runtime must do, in the order given.
pub enum Action {
    /// Finish this job before anything else. The node stands still meanwhile, as Redis does
    /// while its main thread is in a system call.
    Run(Job),
    /// Start this job in the background.
    Spawn(Job),
    /// Stop a background job, and wait out a rename that it has begun.
    Cancel(JobId),
    /// Give up any connection attempt, and begin one to this master.
    Dial(Option<Endpoint>),
    Close(ClientId),
    Log(LogLine),
    Exit(Exit),
}

/// Never reused within a process. Its number is the one that `CLIENT ID` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId {
    pub(crate) number: u64,
    pub(crate) slot: usize,
}

impl ClientId {
    /// A small index that no other connection has until this one's `Action::Close`.
    pub fn slot(self) -> usize {
        self.slot
    }
}

impl fmt::Display for ClientId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
