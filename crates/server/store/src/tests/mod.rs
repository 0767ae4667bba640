//! The keyspace against a plain map.

mod deadlines;
mod list;
mod map;
mod model;
mod packed;
mod scan;
mod snapshot;
mod sorted_set;
mod stream;
mod strings;
