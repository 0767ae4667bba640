//! Helpers for Lastwrite's tests, benchmarks and fuzzing.

#[cfg(feature = "grammar")]
pub mod grammar;
#[cfg(feature = "machine")]
pub mod machine;
pub mod script;
#[cfg(feature = "servers")]
pub mod servers;
