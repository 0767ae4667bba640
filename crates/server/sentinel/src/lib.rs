//! A Redis-compatible Sentinel, as a state machine without I/O.
//!
//! It pings each master, learns the replicas from `INFO`, and meets the other Sentinels on a hello
//! channel. A master that stays silent is *subjectively down* (SDOWN), and *objectively down*
//! (ODOWN) once a quorum agrees. A Sentinel then opens a new epoch and asks for votes. The one that
//! gets a majority promotes a replica, and its hellos spread the result: the highest epoch wins. In
//! a `lossless` group it holds an election among the members instead (`election.rs`).
//!
//! Internal to Lastwrite: this interface may change in any release.

mod ballot;
mod clients;
mod commands;
mod connections;
mod context;
mod election;
mod event;
mod group;
mod hello;
mod instance;
mod link;
mod report;
mod sentinel;
mod state_file;
mod time;

pub use connections::{ConnectionId, Connections};
pub use context::{Action, Boot};
pub use event::{Candidate, Event, Observer};
pub use sentinel::Sentinel;
