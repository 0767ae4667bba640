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

pub(crate) use client::{Client, Parts, bulk, ok};
pub(crate) use control::Control;
pub(crate) use folder::{Folder, files_in};
pub(crate) use load::Load;
pub(crate) use members::Members;
pub(crate) use proxy::Proxy;
pub(crate) use server::{Program, Server, redis_tool};
pub(crate) use watched::{GROUP, Pace, Watched};

/// Only a failing test waits this long, so it can be generous to a busy machine.
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL_PERIOD: Duration = Duration::from_millis(5);

/// Polls until `holds`. `what` completes the sentence "waiting until ...".
#[track_caller]
#[expect(clippy::disallowed_methods, reason = "real processes run in real time")]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIMEOUT, "timed out waiting until {what}");
        std::thread::sleep(POLL_PERIOD);
    }
}
