//! What commands reply and what they log. Expected replies and logs are those of Redis 7.2.11,
//! except where a test says otherwise.

mod bitmaps;
mod expiry;
mod filters;
mod geo;
mod harness;
mod hashes;
mod hyperloglog;
mod keys;
mod lists;
mod manual;
mod replay;
mod series;
mod sets;
mod sort;
mod sorted_sets;
mod stream_copies;
mod stream_groups;
mod streams;
mod strings;
mod table;
