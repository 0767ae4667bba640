//! What a server does, as seen from outside it.

use std::net::SocketAddr;
use std::path::Path;

/// The simulated id of a process or a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pid(pub u32);

/// Names a connection among those of one server and its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SocketId(pub u64);

/// The number of an inode. It follows a file through renames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(pub u64);

/// Each is told when it has happened, unless it says otherwise.
#[derive(Clone, Copy, Debug)]
pub enum Activity<'a> {
    Forked(Pid),
    /// The main thread has finished a turn of its event loop.
    TurnEnded,
    /// It wrote a line to its standard output or error.
    Logged(&'a str),

    Accepted {
        socket: SocketId,
        peer: SocketAddr,
        port: u16,
    },
    Connected {
        socket: SocketId,
        peer: SocketAddr,
    },
    Received {
        socket: SocketId,
        bytes: &'a [u8],
    },
    /// `is_all` is false if the connection took less than it was offered.
    Sent {
        socket: SocketId,
        bytes: &'a [u8],
        is_all: bool,
    },
    Disconnected(SocketId),

    /// It is about to open this file for writing.
    Creating(&'a Path),
    OpenedToWrite {
        file: FileId,
        path: &'a Path,
    },
    /// It has read the first bytes of the file.
    Reading {
        file: FileId,
        path: &'a Path,
    },
    /// The file now has `len` bytes, and ends with these. `is_all` is false if the disk was full.
    Appended {
        file: FileId,
        bytes: &'a [u8],
        len: u64,
        is_all: bool,
    },
    Truncated {
        file: FileId,
        len: u64,
    },
    /// It is about to fsync the file.
    Syncing(FileId),
    Synced(FileId),
    DirectorySynced,
    Renamed {
        file: FileId,
        to: &'a Path,
    },
    Closed {
        file: FileId,
        is_writable: bool,
    },
}
