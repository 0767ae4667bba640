//! Error replies, in Redis's words.

use crate::Blocked;

/// Why a command failed. It is displayed as the reply, with its code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR value is not an integer or out of range")]
    NotInteger,
    #[error("ERR value is not a valid float")]
    NotFloat,
    #[error("ERR DB index is out of range")]
    NoSuchDb,
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    /// No failure, and never a reply: the command asks to wait.
    #[error("ERR the command cannot wait here")]
    Blocked(Box<Blocked>),
    /// Holds the command's name.
    #[error("ERR wrong number of arguments for '{0}' command")]
    Arity(&'static str),
    /// Holds the command's name.
    #[error("ERR invalid expire time in '{0}' command")]
    ExpireTime(&'static str),
    /// A later release has it. A log that holds it must not be replayed without it.
    #[error("ERR {0} is not supported")]
    Unsupported(&'static str),
    #[error("{0}")]
    Custom(Box<str>),
}

impl Error {
    /// Any other error. The text starts with its code: `ERR no such key`.
    #[cold]
    pub fn custom(text: impl Into<Box<str>>) -> Self {
        Self::Custom(text.into())
    }
}

impl From<lastwrite_store::WrongType> for Error {
    fn from(_: lastwrite_store::WrongType) -> Self {
        Self::WrongType
    }
}

impl From<lastwrite_resp::SlowPattern> for Error {
    fn from(error: lastwrite_resp::SlowPattern) -> Self {
        Self::custom(error.to_string())
    }
}

/// As much of an argument as an error repeats: up to `limit` bytes, and up to the first zero.
pub(crate) fn excerpt(argument: &[u8], limit: usize) -> String {
    let len = argument.iter().take(limit).take_while(|&&byte| byte != 0).count();
    String::from_utf8_lossy(&argument[..len]).into_owned()
}
