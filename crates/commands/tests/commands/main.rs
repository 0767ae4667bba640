//! What commands reply and what they log. Expected replies and logs are those of Redis 7.2.11,
//! except where a test says otherwise.

mod bitmaps;
mod expiry;
mod filters;
mod harness;
mod hashes;
mod hyperloglog;
mod keys;
mod replay;
mod series;
mod sets;
mod strings;
mod table;
