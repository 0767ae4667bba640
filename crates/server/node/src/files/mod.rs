//! Turning a snapshot into the blocks of a file, and files back into a keyspace. Jobs carry this
//! work away from the main loop.

mod blocks;
mod framing;
mod loader;
mod replay;
mod replay_scripts;

pub(crate) use self::loader::rdb_checks;
pub use blocks::Blocks;
pub(crate) use blocks::Encoder;
pub(crate) use framing::frame_unit;
pub use loader::{Fault, LoadError, Loaded, Loader, REDIS_LOADS_PER_SECOND};
pub(crate) use loader::{Kind, annotates};
pub(crate) use replay::Replay;
