//! The library that is preloaded into a real server, and what it and the simulator agree on.
//!
//! It puts the process under the simulator's seccomp filter, and replaces the few functions of the C
//! library whose results no system call decides. It holds no policy. The build script
//! compiles it with `--cfg preload`; without that it exports no symbol.
//!
//! Internal to Lastwrite: this interface may change in any release.

#![no_std]

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod preload;

/// This crate as a shared library.
#[cfg(all(target_os = "linux", target_arch = "x86_64", not(preload)))]
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libshim.so"));

/// The shim reads the filter from this descriptor, and sends the filter's listener back over it.
pub const CHANNEL: u32 = 0;
/// The most instructions that the filter may have.
pub const FILTER_CAPACITY: usize = 64;
/// The shim makes the call [`SPIN`] after this many readings of the clock.
pub const READINGS_PER_SPIN: u32 = 256;

// The numbers of the system calls that only the simulator knows.

/// A process has begun. The argument is the address of its clock: two counts of nanoseconds, the
/// monotonic one first. The simulator writes there whenever time has moved.
pub const HELLO: u32 = 0x004c_5700;
/// The process keeps reading the clock, so time must pass.
pub const SPIN: u32 = HELLO + 1;
/// Returns the simulated id of the child that the process has just forked.
pub const CHILD_ID: u32 = HELLO + 2;
/// Completes the template of a file's name, and creates that file.
pub const MAKE_TEMPORARY: u32 = HELLO + 3;
