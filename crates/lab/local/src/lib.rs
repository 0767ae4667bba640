//! Real server processes on loopback, and the links between them.
//!
//! Internal to Lastwrite: this interface may change in any release.

#![expect(clippy::disallowed_methods, reason = "real processes run in real time")]

mod address;
mod control;
pub mod daemon;
mod disk;
mod error;
pub mod local;
mod member_folder;
mod process;
mod proxy;
mod server;
mod supervisor;
mod time;

pub use address::Address;
pub use error::Error;
pub use process::Process;
pub use proxy::{Party, Proxy};
pub use server::Server;
