//! The trace of a run, as `proto/lastwrite/v1/trace.proto` defines it.
//!
//! Internal to Lastwrite: this interface may change in any release. The format does not.

mod read;
mod record;

pub use read::{Entry, ReadError, Reader, kinds};
pub use record::Recorder;

const FORMAT: u32 = 1;
