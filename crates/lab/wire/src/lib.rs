//! The bytes on a server's links, read by a bystander: requests, replies, and a replica's feed.
//!
//! Each reader takes its bytes in pieces of any size.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod commands;
mod feed;
mod replies;

pub use commands::{Commands, is};
pub use feed::{Feed, Piece, Psync};
pub use replies::{Garbled, Replies};
