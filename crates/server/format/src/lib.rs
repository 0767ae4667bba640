//! RDB files, AOF files and the AOF manifest.
//!
//! Nothing here does I/O. Encoders fill a buffer a step at a time, and decoders take their input
//! in pieces of any size.
//!
//! Internal to Lastwrite: this interface may change in any release.

pub mod aof;
mod checksum;
mod coroutine;
mod functions;
mod lzf;
mod packed;
pub mod rdb;
mod sink;
#[cfg(test)]
mod tests;
mod values;

pub use checksum::Checksum;
pub use functions::add_library;
pub use rdb::payload::{RestoreError, Restored, dump, libraries_in, restore};

/// Why a file cannot be read, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at offset {offset}: {cause}")]
pub struct Error<Cause> {
    /// The start of the record or command at fault, in bytes from the start of the file.
    pub offset: u64,
    pub cause: Cause,
}

/// A name from a file, made short and safe enough for a message.
fn quote_name(name: &[u8]) -> String {
    const MAX_LEN: usize = 64;
    match name.split_at_checked(MAX_LEN) {
        Some((head, [_, ..])) => lastwrite_resp::quote(head) + "...",
        _ => lastwrite_resp::quote(name),
    }
}
