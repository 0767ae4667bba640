//! Helpers for Lastwrite's tests, benchmarks and fuzzing.

pub mod script;
