//! `lastwrite-server` as a real process, with real signals, sockets and files.

mod bad_input;
mod control;
mod durability;
mod fields;
#[cfg(target_os = "linux")]
mod guards;
#[cfg(target_os = "linux")]
mod limits;
pub(crate) mod lossless;
mod modules;
mod operation;
mod propagation;
pub(crate) mod safeguards;
mod sentinel;
#[cfg(target_os = "linux")]
mod service;
#[cfg(target_os = "linux")]
mod shortages;
