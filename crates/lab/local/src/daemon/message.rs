//! What a command and the daemon say to each other: one JSON value to a line.

use std::io::{self, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use super::problem::Problem;
use super::status::Status;

/// Something to do to members, which are given by name.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Kill(String),
    PowerOff(String),
    Start(String),
    Pause(String),
    Resume(String),
    /// This cuts the link between two members, or all the links of one.
    Cut(Vec<String>),
    /// This heals the same links, or without a name every link.
    Heal(Vec<String>),
    Promote(String),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Status,
    Order(Order),
    /// A later version must still be able to ask this of an earlier one's daemon.
    Down,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// A sentence for the user. Any number of these come before one of the others.
    Said(String),
    Done,
    Status(Status),
    Failed(Problem),
}

/// Takes a sentence for the user.
pub(super) type Say<'a> = &'a dyn Fn(&str);

pub(super) fn send(mut writer: impl Write, message: &impl Serialize) -> io::Result<()> {
    writer.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

pub(super) async fn receive<T: DeserializeOwned>(
    reader: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<T> {
    let mut line = String::new();
    if reader.read_line(&mut line).await? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(serde_json::from_str(&line)?)
}
