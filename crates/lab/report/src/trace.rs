//! The trace of a run, as `proto/lastwrite/v1/trace.proto` defines it.

mod read;
mod record;

pub use self::read::{Entry, ReadError, Reader, kinds};
pub use self::record::Recorder;

const FORMAT: u32 = 1;
