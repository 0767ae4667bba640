//! Stops the whole process when any of its threads panics, as it does when an assertion fails.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

/// The real server calls this. Printing a panic can take long, or block on a full pipe, so the
/// other threads halt first.
pub fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.store(true, SeqCst);
        report(panic);
        std::process::abort();
    }));
}

/// This precedes each step of a job, each write to a socket, and a Sentinel's new file.
pub(crate) fn halt_if_panicked() {
    while HAS_PANICKED.load(SeqCst) {
        std::thread::park();
    }
}
