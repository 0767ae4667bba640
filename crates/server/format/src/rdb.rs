//! Snapshots in Redis's RDB format: versions 1 to 14 are read, and Valkey's 80. Version 11 is
//! written, or 12 if a field of a hash has a deadline.
//!
//! A file is a nine-byte header, a series of records, an end mark and a CRC64 of all before it. A
//! record starts with an opcode or, if it is a key, with the type of its value.

mod cause;
mod compression;
mod decoder;
mod encoder;
mod input;
mod metadata;
mod module;
mod output;
pub(crate) mod payload;
mod seal;
mod version;

pub use cause::Cause;
pub use decoder::{Checks, Decoder, Loaded};
pub use encoder::{Encoder, Options};
pub(crate) use input::Input;
pub use metadata::{Metadata, Replication};
pub use module::ModuleId;
pub(crate) use module::{FieldReader, FieldWriter};
pub(crate) use output::Output;
pub use seal::Seal;
pub use version::Version;

pub type Error = crate::Error<Cause>;

/// Every RDB starts with this, which tells an AOF's base in this format from a plain one.
pub const MAGIC: &[u8] = b"REDIS";

/// Valkey starts an RDB with this, from release 9 on.
pub const VALKEY_MAGIC: &[u8] = b"VALKEY";

mod opcode {
    /// In Redis, a module's notes on the next key. In Valkey, a slot that is being imported.
    pub(super) const FOREIGN_STATE: u8 = 0xF3;
    pub(super) const SLOT_SIZES: u8 = 0xF4;
    pub(super) const FUNCTION: u8 = 0xF5;
    pub(super) const DRAFT_FUNCTION: u8 = 0xF6;
    pub(super) const MODULE_AUX: u8 = 0xF7;
    pub(super) const IDLE: u8 = 0xF8;
    pub(super) const FREQUENCY: u8 = 0xF9;
    pub(super) const AUX: u8 = 0xFA;
    pub(super) const RESIZE_DB: u8 = 0xFB;
    pub(super) const DEADLINE_MS: u8 = 0xFC;
    pub(super) const DEADLINE_SECONDS: u8 = 0xFD;
    pub(super) const SELECT_DB: u8 = 0xFE;
    pub(super) const END: u8 = 0xFF;
}

/// The first byte of a length, or of a string that is not stored as a length and its bytes.
mod prefix {
    /// Bytes below this are a length by themselves; from here on, the top of a 14-bit length.
    pub(super) const LEN_14: u8 = 0x40;
    pub(super) const LEN_32: u8 = 0x80;
    pub(super) const LEN_64: u8 = 0x81;
    pub(super) const INT_8: u8 = 0xC0;
    pub(super) const INT_16: u8 = 0xC1;
    pub(super) const INT_32: u8 = 0xC2;
    pub(super) const LZF: u8 = 0xC3;
}
