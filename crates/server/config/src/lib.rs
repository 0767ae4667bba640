//! The directives of redis.conf, flags and CONFIG.
//!
//! One table describes every directive of Redis 7.2. A directive is either *honoured*, and has a
//! typed field in [`Config`], or *inert*: checked, remembered and reported, but without effect.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod command;
mod config;
mod default_user;
mod directive;
mod error;
mod flags;
mod forms;
mod keepalive;
mod left_out;
mod lines;
mod load;
mod lossless;
mod memory;
mod password;
mod persistence;
mod portable;
mod rewrite;
mod sentinel;
mod service;
mod setting;
mod syntax;
mod table;
#[cfg(test)]
mod tests;

pub use command::SetError;
pub use config::{
    Access, BufferLimit, BufferLimits, DisklessLoad, Fsync, LogLevel, PropagationErrors, SavePoint,
};
pub use error::Error;
pub use keepalive::Keepalive;
pub use lossless::{FEWEST_MEMBERS, Member, Membership};
pub use memory::{Candidates, Choice, ClientMemoryLimit, EvictionPolicy, KeyspaceEvents};
pub use password::{REDACTED, is_secret_setting, may_hold_password, without_secrets};
pub use persistence::{KeyDelay, ShutdownFlags};
pub use portable::{is_reserved, is_safeguard};
pub use sentinel::{
    BadOption, Epoch, GroupOptions, GroupRecord, SentinelFile, SentinelId, SentinelOptions,
    plain_word,
};
pub use service::{FileMode, Supervision};
pub use syntax::parse_memory;
pub use table::Config;
