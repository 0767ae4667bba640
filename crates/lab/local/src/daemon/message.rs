//! What a command and the daemon say to each other: one JSON value to a line.

use std::io::{self, Write};
use std::time::Duration;

use lastwrite_recording::Cut;
use lastwrite_scenario::{Damage, StoredFile};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use super::problem::Problem;
use super::status::Status;

/// Something to do to members, which are given by name. At the end of a link, `clients` stands for
/// everyone who is no member.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Order {
    Kill(String),
    PowerOff(String),
    /// This is a power cut that leaves a random part of what was not fsynced.
    PowerOffTorn(String),
    Shutdown(String),
    Start(String),
    Pause(String),
    Resume(String),
    KillChild(String),
    /// This cuts the link between two members, or the links of one to all the others.
    Cut(Vec<String>),
    /// This cuts only what the first sends to the second.
    CutOneWay(String, String),
    /// This resets the connections on those links, and every new one.
    Sever(Vec<String>),
    SlowLink {
        names: Vec<String>,
        latency: Option<Duration>,
        bytes_per_second: Option<u64>,
    },
    /// This heals one link, or a member's links and disk, or without a name everything.
    Heal(Vec<String>),
    /// Each fsync takes this much longer.
    SlowDisk(String, Duration),
    StallFsync(String),
    FailFsync(String),
    FillDisk(String),
    /// This moves the wall clock by so many milliseconds.
    Clock(String, i64),
    Corrupt(String, StoredFile, Damage),
    WipeDisk(String),
    Promote(String),
    /// The first becomes a replica of the second.
    Follow(String, String),
    /// This moves so many slots from the first node's shard to the second's.
    Reshard(String, String, u16),
    /// This carries the order out once the node has reached the crash point, and waits there.
    When {
        node: String,
        point: String,
        order: Box<Order>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Status,
    Order(Order),
    /// A later version must still be able to ask this of an earlier one's daemon.
    Down,
    /// The daemon waits for a failover to end, and then writes its recording out.
    Present,
    /// It does the latter alone.
    Cut,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// A sentence for the user. Any number of these come before one of the others.
    Said(String),
    Done,
    Status(Status),
    Failed(Problem),
    Present {
        cut: Cut,
        masters: Vec<usize>,
        problem: Option<String>,
    },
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
