//! The control plane, through the binary and the client.

mod failed_fsync;
mod faults;
mod guards;
mod power;
mod watching;

use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Control, Folder, Server};

/// A server that takes faults.
#[track_caller]
fn start_in(folder: &Folder, flags: &str) -> (Server, Control) {
    let flags = format!("--control-port FREE --control-faults yes {flags}");
    let server = Server::start_in(folder, Lastwrite, &flags);
    let control = Control::of(&server);
    (server, control)
}

#[track_caller]
fn start(flags: &str) -> (Server, Control) {
    start_in(&Folder::new(), flags)
}
