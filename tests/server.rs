//! `lastwrite-server` as a real process, with real signals, sockets and files.

mod bad_input;
mod control;
mod durability;
mod modules;
mod operation;
mod sentinel;
