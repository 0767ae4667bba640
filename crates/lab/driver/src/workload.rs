//! The one trait behind a scenario's clients, its applications and the workloads of library users.

use async_trait::async_trait;
use lastwrite_history::{AppReport, CallError};

use crate::context::RunContext;

/// A source of requests. Its connections record its writes in the history, so the audit counts and
/// explains their losses without knowing which workload sent them.
#[async_trait(?Send)]
pub trait Workload {
    /// Begins at time zero, and stops by itself at about the scenario's duration.
    async fn run(&mut self);

    /// Reads the surviving master once the replicas have settled, and judges what it finds.
    async fn check(&mut self) -> Checked;
}

/// A workload's own figures, if it has any. The error says why the master could not be read.
pub type Checked = Result<Option<AppReport>, CallError>;

/// Makes a workload that the scenario does not name.
pub type WorkloadFactory = Box<dyn for<'a> FnOnce(&'a RunContext<'a>) -> Box<dyn Workload + 'a>>;
