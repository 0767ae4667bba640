//! The messages of `proto/lastwrite/v1`, which the control plane and traces share.
//!
//! Internal to Lastwrite: this interface may change in any release. `proto/` does not.

pub mod translate;

include!(concat!(env!("OUT_DIR"), "/lastwrite.v1.rs"));

pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
