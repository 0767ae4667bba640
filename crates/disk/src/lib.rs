//! The rules of a faulty disk, which promises what POSIX promises and no more.
//!
//! A file's contents are durable after an fsync of the file ([`Inode`]), a name after an fsync of
//! its directory ([`Journal`]), and both once the kernel has written them back ([`Writeback`]).
//! A power cut drops the rest, or keeps a seeded part of it.
//!
//! This crate stores no bytes and reads no clock. The simulator applies its rules to files in
//! memory, and the control plane to real files. Their tests are the tests of these rules.
//!
//! Internal to Lastwrite: this interface may change in any release.

pub mod damage;
mod dropped;
mod faults;
mod inode;
mod journal;
mod writeback;

pub use dropped::PAGE_BYTES;
pub use faults::{DiskFault, Faults};
pub use inode::{Dirty, FsyncId, Inode, Remains};
pub use journal::{Journal, JournalPosition};
pub use writeback::{Time, Writeback};
