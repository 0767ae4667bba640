//! A real Redis or Valkey binary as a program of the simulator. `docs/binaries.md` describes it.
//!
//! A seccomp filter stops the process at each system call that concerns the world outside it, and
//! `kernel` answers from the [`Computer`]'s links, disk and clock. One thread runs at a time, from
//! one call to its next, and no simulated time passes meanwhile.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod activity;
mod computer;
mod error;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod kernel;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod linux;

pub use activity::{Activity, FileId, Pid, SocketId};
pub use computer::{Computer, Ended, GRAIN, Launch, Readiness};
pub use error::Error;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use {kernel::run, linux::check};

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub fn check(_: &std::path::Path) -> Result<(), Error> {
    Err(Error::Platform)
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub async fn run(_: impl Computer, _: Launch<'_>) -> Result<Ended, Error> {
    Err(Error::Platform)
}
