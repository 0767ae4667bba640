//! The keyspace against a plain map.

mod deadlines;
mod model;
mod scan;
mod snapshot;
mod strings;
