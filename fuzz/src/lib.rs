//! For each parser: `seeds` makes sound inputs, and `check` panics if an input shows a fault.

pub mod aof;
pub mod config;
mod data;
pub mod handshake;
pub mod lua;
pub mod manifest;
pub mod packed;
pub mod rdb;
pub mod resp;
mod samples;

/// Adds the seeds to the folder that `FUZZ_CORPUS` names, before the fuzzer reads it.
pub fn sow(seeds: fn() -> Vec<Vec<u8>>) {
    let Some(folder) = std::env::var_os("FUZZ_CORPUS") else { return };
    for (number, seed) in seeds().iter().enumerate() {
        let path = std::path::Path::new(&folder).join(format!("seed-{number}"));
        std::fs::write(path, seed).unwrap();
    }
}
