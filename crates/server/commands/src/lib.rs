//! The command table, and the commands that act on data.
//!
//! A data command is a function from a [`Call`] to a reply and [`Effects`]: what it changed, as
//! commands that give the same result wherever and whenever they are replayed. The commands that
//! act on connections or on the server are only declared here, and the node implements them.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod arguments;
mod call;
mod collections;
mod command;
mod data;
mod describe;
mod double;
mod effects;
mod error;
mod long_double;
mod table;
mod topic;

pub use arguments::integer;
pub use call::{Call, Counters, Expiry, Settings, evict_key, expire_key};
pub use collections::Blocked;
pub use command::{
    ClientCommand, Command, ConfigCommand, Flags, Handler, PubSubCommand, ScriptCommand,
    ServerCommand, SlowlogCommand,
};
pub use data::databases::flush_all;
pub use data::hashes::due::expire_fields;
pub use describe::key_positions::written_keys;
pub use describe::usage;
pub use effects::{Effects, Garbage, Logs};
pub use error::Error;
pub use table::{COUNT, all, lookup, lookup_as, resolve};
pub use topic::Topic;
