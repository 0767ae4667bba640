//! End-to-end tests, through the binaries and the public library.

mod cli;
mod cluster;
mod incidents;
mod interop;
mod layering;
mod library;
mod memory;
mod quirks;
mod scenarios;
mod server;
mod stored;
mod transcripts;
mod verdicts;
