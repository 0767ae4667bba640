//! The keyspace, its values and deadlines, and copy-on-write snapshots.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod units;

pub use units::{DbIndex, UnixMillis};

/// Every database of one node.
pub struct Keyspace;
