//! What all hosts share.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use lastwrite_audit::Ledger;
use lastwrite_runtime::{Boot, Exit};
use lastwrite_store::UnixMillis;

use crate::log::Log;
use crate::machine::SimMachine;
use crate::net::Network;
use crate::timeline::Timeline;
use crate::trace::Trace;

/// What a node's process runs.
pub(crate) type Program = fn(SimMachine, Boot) -> LocalBoxFuture<'static, Exit>;

pub(crate) struct Context {
    pub(crate) program: Program,
    /// What every wall clock shows at first. Its milliseconds are seeded, because they decide
    /// where in a run the once-a-second work falls.
    pub(crate) epoch: UnixMillis,
    pub(crate) timeline: Rc<Timeline>,
    pub(crate) network: Rc<Network>,
    pub(crate) trace: Rc<Trace>,
    pub(crate) ledger: RefCell<Ledger>,
    pub(crate) log: RefCell<Log>,
}

impl Context {
    pub(crate) fn note(&self, source: &str, text: String) {
        self.trace.record(self.timeline.now(), &[source.as_bytes(), text.as_bytes()]);
        self.log.borrow_mut().push(self.timeline.now(), source, text);
    }
}
