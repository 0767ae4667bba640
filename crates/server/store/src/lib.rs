//! The keyspace, its values and deadlines, and copy-on-write snapshots.
//!
//! Everything is reference-counted in small parts: pages of chunks, chunks of entries, pieces of
//! long strings. A snapshot shares the pages, and a write copies only the parts on its path that
//! are still shared.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod allocator;
mod bits;
mod bulk;
mod cell;
mod chunk;
mod compaction;
mod db;
mod deadlines;
mod digest;
mod element;
mod entry;
mod hyperloglog;
mod keyspace;
mod layout;
mod libraries;
mod map;
mod murmur;
mod object;
mod packed;
mod redis_memory;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;
mod types;
mod units;
mod usage;
mod value;
mod warming;

pub use bulk::Bulk;
pub use cell::Cell;
pub use compaction::Compaction;
use compaction::Relocate;
pub use db::Db;
pub use digest::Digest;
pub use element::Element;
pub use entry::Entry;
pub use hyperloglog::{HyperLogLog, NotHyperLogLog, Union};
pub use keyspace::Keyspace;
pub use layout::{Layout, Packing};
pub use libraries::Libraries;
pub use map::{Map, Weigh};
pub use object::{Collection, Object, Variant, WrongType};
pub use packed::{Items, Packed};
pub use redis_memory::MemoryModel;
pub use snapshot::{Batch, DbSnapshot, Snapshot};
pub use types::*;
pub use units::DbIndex;
pub use usage::{Lfu, Usage};
pub use value::{LongString, Str, Value};
pub use warming::WARMED_AT_ONCE;
