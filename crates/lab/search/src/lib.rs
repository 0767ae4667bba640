//! Many runs at once: sweeps, exploration, shrinking, crash points and comparisons.
//!
//! Internal to Lastwrite: this interface may change in any release.

pub mod compare;
pub mod crashpoints;
mod error;
pub mod explore;
mod pool;
mod shard;
mod spread;
pub mod sweep;

pub use error::{Error, FileError, Interrupted, JobError};
pub use pool::{CancelToken, Monitor, Pool};
pub use shard::{MergeError, Shard};
pub use spread::Spread;

/// The version of the JSON documents.
pub const FORMAT: u32 = 1;
/// Another release may give another run for the same seed, so results do not mix across releases.
const RELEASE: &str = env!("CARGO_PKG_VERSION");
