//! What can be wrong with an RDB.

use super::VERSION;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("this is not an RDB file: it does not start with REDIS and a version")]
    NotRdb,
    #[error("RDB version {0} is not supported, only versions 1 to {VERSION} (Redis 7.2)")]
    Version(u16),
    #[error("Valkey's own RDB format is not supported, only versions 1 to {VERSION} (Redis 7.2)")]
    Valkey,
    #[error("the data is cut short: it ends at offset {end}, before the RDB does")]
    Truncated { end: u64 },
    #[error("wrong checksum: the RDB says {stored:016x}, but its bytes give {computed:016x}")]
    Checksum { stored: u64, computed: u64 },
    #[error("database {index} is out of range: 'databases' is {databases}")]
    DbOutOfRange { index: u64, databases: u32 },
    #[error("key {key} holds a {kind}, and only strings are supported")]
    UnsupportedValue { key: String, kind: &'static str },
    #[error("the RDB holds a module's data, and modules are not supported")]
    Module,
    #[error("the RDB holds a function library, and functions are not supported")]
    FunctionLibrary,
    #[error("key {0} occurs twice in one database")]
    DuplicateKey(String),
    #[error("{0:#04x} is not a type of record")]
    UnknownRecord(u8),
    #[error("{0:#04x} does not start a length")]
    BadLength(u8),
    #[error("a compressed string is damaged")]
    BadCompression,
}

/// What a type of value other than a string is called, whichever way it is encoded.
pub(super) fn unsupported_kind(value_type: u8) -> Option<&'static str> {
    Some(match value_type {
        1 | 10 | 14 | 18 => "list",
        2 | 11 | 20 => "set",
        3 | 5 | 12 | 17 => "sorted set",
        4 | 9 | 13 | 16 => "hash",
        6 | 7 => "module's value",
        15 | 19 | 21 => "stream",
        _ => return None,
    })
}
