//! What can be wrong with an RDB.

use super::ModuleId;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("this is not an RDB file: it does not start with REDIS and a version")]
    NotRdb,
    #[error("RDB version {0} is not supported, only 1 to 14 (Redis 8.8) and 80 (Valkey 9)")]
    Version(u16),
    #[error("Redis 7.2 can't handle RDB format version {0}")]
    TooLate(u16),
    #[error("it holds {0}, which this server cannot keep")]
    Unsupported(&'static str),
    #[error("the data is cut short: it ends at offset {end}, before the RDB does")]
    Truncated { end: u64 },
    #[error("wrong checksum: the RDB says {stored:016x}, but its bytes give {computed:016x}")]
    Checksum { stored: u64, computed: u64 },
    #[error("database {index} is out of range: 'databases' is {databases}")]
    DbOutOfRange { index: u64, databases: u32 },
    #[error("key {key}: {cause}")]
    InValue { key: String, cause: Box<Cause> },
    #[error("{0}")]
    Damaged(&'static str),
    #[error("this is data of the module type {0}, and foreign modules are not supported")]
    Module(ModuleId),
    #[error("this is a function in the format of a release candidate of Redis 7.0")]
    DraftFunction,
    #[error("key {0} occurs twice in one database")]
    DuplicateKey(String),
    #[error("{0:#04x} is not a type of record")]
    UnknownRecord(u8),
    #[error("{0:#04x} does not start a length")]
    BadLength(u8),
    #[error("a compressed string is damaged")]
    BadCompression,
}
