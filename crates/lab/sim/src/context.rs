//! What all hosts share.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use lastwrite_base::{Bugs, UnixMillis};
use lastwrite_ledger::{Ledger, Observer, SimEvent};
use lastwrite_runtime::{Boot, Exit};
use lastwrite_scenario::Scenario;
use tokio::sync::SetOnce;

use crate::RunError;
use crate::clock::VirtualClock;
use crate::machine::SimMachine;
use crate::net::Network;
use crate::trace_hash::TraceHash;

pub type SharedObserver = Rc<RefCell<dyn Observer>>;

/// What our own node's process runs.
pub(crate) type OwnProgram = fn(SimMachine, Boot) -> LocalBoxFuture<'static, Exit>;

pub(crate) struct Context {
    pub(crate) program: OwnProgram,
    /// Its bugs are taken out, so that no checker can know of them.
    pub(crate) scenario: Scenario,
    pub(crate) bugs: Bugs,
    /// Every wall clock shows this at first. Its milliseconds are seeded, because they decide
    /// where in a run the once-a-second work falls.
    pub(crate) epoch: UnixMillis,
    pub(crate) clock: Rc<VirtualClock>,
    pub(crate) network: Rc<Network>,
    pub(crate) trace: Rc<TraceHash>,
    pub(crate) ledger: RefCell<Ledger>,
    pub(crate) observers: Vec<SharedObserver>,
    /// A host sets it if its binary cannot be simulated, which ends the run.
    pub(crate) failure: SetOnce<RunError>,
}

impl Context {
    pub(crate) fn emit(&self, event: SimEvent<'_>) {
        let now = self.clock.now();
        if let Some((source, text)) = event.line(&self.scenario) {
            self.trace.record(now, &[source.as_bytes(), text.as_bytes()]);
        }
        for observer in &self.observers {
            observer.borrow_mut().observe(&self.scenario, now.0, event);
        }
    }
}
