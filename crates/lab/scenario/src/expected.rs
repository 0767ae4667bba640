//! The reply that a `send` step must get.

use std::fmt;

use lastwrite_config::{REDACTED, is_secret_setting};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    Nil,
    /// A status or a bulk string.
    Text(String),
    Integer(i64),
    Array(Vec<Expected>),
    /// An error that starts with this.
    Error(String),
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil => f.write_str("(nil)"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Array(items) => f.write_str(&reply_list(items.iter().map(Self::to_string))),
            Self::Error(prefix) => write!(f, "an error that starts with {prefix:?}"),
        }
    }
}

/// The items of a reply, each already in words. What `CONFIG GET` says of a password is left out.
pub fn reply_list(items: impl Iterator<Item = String>) -> String {
    let mut is_secret = false;
    let shown = items.map(|item| {
        let names_secret = is_secret_setting(item.trim_matches('"').as_bytes());
        if std::mem::replace(&mut is_secret, names_secret) { REDACTED.to_owned() } else { item }
    });
    format!("[{}]", shown.collect::<Vec<_>>().join(", "))
}
