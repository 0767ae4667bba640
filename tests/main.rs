//! End-to-end tests, through the binaries and the public library.

mod interop;
mod server;
mod support;
mod transcripts;
