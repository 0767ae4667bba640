//! Replies as messages show them.

use lastwrite_config::{REDACTED, is_secret_setting};
use lastwrite_resp::Frame;
use lastwrite_scenario::reply_list;

/// With these errors a server says that it takes no write now.
const REFUSALS: [&str; 10] = [
    "READONLY",
    "LOADING",
    "MISCONF",
    "NOREPLICAS",
    "OOM",
    "MASTERDOWN",
    "BUSY ",
    "EXECABORT",
    "CLUSTERDOWN",
    "UNBLOCKED",
];

pub fn is_refusal(error: &str) -> bool {
    REFUSALS.iter().any(|start| error.starts_with(start))
}

/// Writes a reply in the notation of a step's `reply`, with control characters escaped.
pub fn show_reply(reply: &Frame) -> String {
    match reply {
        Frame::Null => "(nil)".to_owned(),
        Frame::Simple(text) | Frame::Verbatim(text) | Frame::BigNumber(text) => format!("{text:?}"),
        Frame::Bulk(bytes) => format!("{:?}", String::from_utf8_lossy(bytes)),
        Frame::Error(text) => format!("the error {text:?}"),
        Frame::Integer(number) => number.to_string(),
        Frame::Double(number) => format!("{number:?}"),
        Frame::Boolean(truth) => truth.to_string(),
        Frame::Array(items) | Frame::Set(items) | Frame::Push(items) => {
            reply_list(items.iter().map(show_reply))
        }
        Frame::Map(pairs) => reply_list(pairs.iter().map(|(key, value)| match key {
            Frame::Bulk(name) if is_secret_setting(name) => {
                format!("{}: {REDACTED}", show_reply(key))
            }
            _ => format!("{}: {}", show_reply(key), show_reply(value)),
        })),
    }
}
