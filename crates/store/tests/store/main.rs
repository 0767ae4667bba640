//! The keyspace against a plain map.

mod deadlines;
mod map;
mod model;
mod packed;
mod scan;
mod snapshot;
mod strings;
