//! The gRPC control plane of a server process, and its client.
//!
//! The server has a thread of its own, so it answers while the node is stalled or held. It reaches
//! the node through [`Controlled`], which stands between the main loop and the real machine.
//!
//! Internal to Lastwrite: this interface may change in any release. `proto/` does not.

#![expect(clippy::disallowed_methods, reason = "it controls real processes, in real time")]

mod access;
mod client;
mod events;
mod faults;
mod gate;
mod machine;
mod queries;
mod server;
mod service;
mod volume;

pub use client::{Armed, Client};
pub use machine::Controlled;
pub use tonic::{Code, Status, Streaming};
pub use volume::{cut_power, delay_fsync};

mod grpc {
    #![allow(unreachable_pub, reason = "the code is generated")]
    tonic::include_proto!("lastwrite.v1");
}
