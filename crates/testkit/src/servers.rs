//! Runs real server processes on loopback, and talks to them.

mod client;
mod control;
mod folder;
mod load;
mod members;
mod proxy;
mod server;
mod watched;

use std::time::Duration;

pub use client::{Client, Parts, bulk, ok};
pub use control::Control;
pub use folder::{Folder, files_in};
pub use load::Load;
pub use members::Members;
pub use proxy::Proxy;
pub use server::{Program, Server, redis_tool};
pub use watched::{GROUP, Pace, Watched};

/// Only a failing test waits this long, so it can be generous to a busy machine.
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL_PERIOD: Duration = Duration::from_millis(5);

/// Polls until `holds`. `what` completes the sentence "waiting until ...".
#[track_caller]
#[expect(clippy::disallowed_methods, reason = "real processes run in real time")]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIMEOUT, "timed out waiting until {what}");
        std::thread::sleep(POLL_PERIOD);
    }
}
