//! Runs a scenario on real processes, and has the result audited. `docs/compare.md` describes it.

mod interrupt;
mod journal;
mod support;
mod world;

use std::io;

use lastwrite_driver::memory::{self, TooBig};
use lastwrite_driver::{NoTimeZero, drive};
use lastwrite_history::Log;
use lastwrite_scenario::Scenario;
use lastwrite_verdict::{Outcome, audit_local};

pub use self::interrupt::Interrupt;
pub use self::support::{Unsupported, check};
use self::world::LocalWorld;
use crate::{Error, Server};

/// A run that could not be carried out. Its message ends with the next step.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    #[error("{0}{help}", help = help(.0))]
    Setup(#[from] Error),
    #[error("cannot set the run up: {0}; check TMPDIR and the limit on open files")]
    Resources(#[from] io::Error),
    #[error("{0}; `lastwrite run --log` shows what the servers logged")]
    NoTimeZero(#[from] NoTimeZero),
    #[error(transparent)]
    TooBig(#[from] TooBig),
    #[error("interrupted")]
    Interrupted,
}

/// Takes as long as the scenario says, on the calling thread. However it ends, no process and no
/// file is left.
pub fn run(
    scenario: &Scenario,
    server: &Server,
    interrupt: &Interrupt,
) -> (Result<Outcome, RunError>, Log) {
    let mut log = Log::default();
    (carry_out(scenario, server, interrupt, &mut log), log)
}

fn carry_out(
    scenario: &Scenario,
    server: &Server,
    interrupt: &Interrupt,
    log: &mut Log,
) -> Result<Outcome, RunError> {
    if interrupt.has_arrived() {
        return Err(RunError::Interrupted);
    }
    let emulated = check(scenario, server)?;
    let _reserved = memory::reserve(scenario.footprint().run)?;
    let folder = tempfile::Builder::new().prefix("lastwrite-").tempdir()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let world = LocalWorld::new(scenario, server, folder.path())?;
        let record = tokio::select! {
            biased;
            () = interrupt.arrived() => Err(RunError::Interrupted),
            error = world.broken() => Err(error.into()),
            record = drive(&world, scenario, Vec::new()) => record.map_err(RunError::from),
        };
        *log = world.log();
        Ok(audit_local(scenario, record?, world.observed(emulated)))
    })
}

fn help(error: &impl miette::Diagnostic) -> String {
    error.help().map(|help| format!("; {help}")).unwrap_or_default()
}
