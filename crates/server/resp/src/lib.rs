//! The RESP2, RESP3 and inline wire formats.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod args;
mod double;
mod frame;
mod glob;
mod grisu;
mod info;
mod integer;
mod plain;
mod quoting;
mod reply;
mod request;

pub use args::{Args, OwnedArgs};
pub use double::DoubleText;
pub use frame::{Frame, FrameError};
pub use glob::{SlowPattern, check_glob, glob_matches};
pub use info::Info;
pub use integer::parse_i64;
pub use quoting::{UnbalancedQuotes, quote, split_args};
pub use reply::{Protocol, Reply, encode_command};
pub use request::{Limits, ProtocolError, Request, RequestParser};
