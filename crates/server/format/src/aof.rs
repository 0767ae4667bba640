//! Redis 7's append-only file: a base, the increments logged since, and a manifest that lists them.
//!
//! An increment is a series of commands in RESP. A base is either the same or an RDB.

pub mod annotation;
mod manifest;
mod plain;
mod reader;

pub use manifest::{Entry, Manifest, ManifestCause, ManifestError};
pub(crate) use plain::{Batch, Commands};
pub use plain::{PlainEncoder, PlainOptions, has_deleted_pending};
pub use reader::{Cause, Checks, End, Reader};

pub type Error = crate::Error<Cause>;
