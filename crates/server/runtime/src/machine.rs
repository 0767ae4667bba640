//! Everything a node needs from the world. The server and the simulator each supply one.

#![allow(async_fn_in_trait, reason = "no future is sent to another thread")]

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::task::Context;

use lastwrite_base::{CrashPoint, LogLine, Now, Uptime};
use lastwrite_node::{Node, Signal};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::jobs::Task;

/// A cheap handle on the machine that one process runs on.
pub trait Machine: Net + Disk + Clock + Process + Clone + 'static {}

impl<M: Net + Disk + Clock + Process + Clone + 'static> Machine for M {}

/// An open connection. Dropping the stream closes it, after the bytes already written.
pub struct Socket<S> {
    pub stream: S,
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

pub trait Net {
    type Stream: AsyncRead + AsyncWrite + Unpin + 'static;

    /// Waits for the next connection to the node's port.
    async fn accept(&self) -> io::Result<Socket<Self::Stream>>;
    /// The future may be dropped before it ends.
    async fn connect(&self, host: &str, port: u16) -> io::Result<Socket<Self::Stream>>;
}

/// A POSIX file system. Nothing is durable before `sync` (contents) or `sync_dir` (names).
pub trait Disk {
    /// Follows its file through renames and removal.
    type File: Clone + 'static;

    /// Reserves a name for this process, where others can share its disk.
    fn claim(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
    /// Opens a file for appending and reading, empty whether or not it existed.
    async fn create(&self, path: &Path) -> io::Result<Self::File>;
    /// Opens an existing file for reading and, if `writable`, for appending.
    async fn open(&self, path: &Path, writable: bool) -> io::Result<Self::File>;
    /// Fills `buffer` from `offset` on, as far as the file goes, and returns how far that was.
    async fn read(&self, file: &Self::File, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
    /// On failure, a part of `bytes` may have been appended.
    async fn append(&self, file: &Self::File, bytes: &[u8]) -> io::Result<()>;
    /// Opens an existing file for reading and for `overwrite`.
    async fn open_to_overwrite(&self, path: &Path) -> io::Result<Self::File> {
        self.open(path, true).await
    }
    /// Puts back `bytes` that were read from `offset`, which makes their pages dirty again.
    async fn overwrite(&self, file: &Self::File, offset: u64, bytes: &[u8]) -> io::Result<()>;
    async fn truncate(&self, file: &Self::File, len: u64) -> io::Result<()>;
    async fn len(&self, file: &Self::File) -> io::Result<u64>;
    /// Makes durable what the file held when the call began. After a failure, what was not durable
    /// may never become so unless it is written again.
    async fn sync(&self, file: &Self::File) -> io::Result<()>;
    /// Says that what the file holds will not be read soon, so that the kernel can begin to write
    /// it, and need not keep it in memory afterwards. This promises nothing.
    fn write_behind(&self, _file: &Self::File) {}
    /// Says that the file is about to be loaded. The result is told each offset that the load reaches.
    fn prepare_load(&self, _file: &Self::File) -> Box<dyn FnMut(u64)> {
        Box::new(|_| ())
    }
    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    async fn remove(&self, path: &Path) -> io::Result<()>;
    /// Succeeds if the directory exists already.
    async fn create_dir(&self, path: &Path) -> io::Result<()>;
    async fn sync_dir(&self, path: &Path) -> io::Result<()>;
}

pub trait Clock {
    fn now(&self) -> Now;
    /// This is read after every command, so it is worth making cheaper than `now`.
    fn uptime(&self) -> Uptime {
        self.now().uptime
    }
    /// May end early, and should when the wall clock is stepped.
    async fn sleep_until(&self, deadline: Uptime);
}

/// Something that has taken processor time.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// These bytes of a snapshot were encoded.
    Saving(&'a [u8]),
    /// These bytes of a snapshot or a log were loaded.
    Loading(&'a [u8]),
    /// Anything else, in units of about a Lua instruction.
    Other(usize),
}

pub trait Process: Disk + Sized {
    /// Drives `task.run(machine)` beside the main loop.
    fn spawn(&self, task: Task<Self>);
    /// Lets the other tasks run, and the sockets be looked at, which a busy loop would never hear from.
    async fn yield_now(&self) {
        tokio::task::yield_now().await;
    }
    /// Accounts for processor time, where that does not pass by itself.
    async fn work(&self, _work: Work<'_>) {}
    /// Lets a scenario strike before the process takes another step.
    async fn reach(&self, point: CrashPoint);
    /// Ends when SIGTERM or SIGINT arrives, once for each. The future may be dropped before that.
    async fn signalled(&self) -> Signal;
    fn log(&self, line: &LogLine);
    /// The data has been loaded, or the Sentinel has started.
    fn announce_ready(&self) {}
    /// Disposes of a node that has exited.
    fn dispose(&self, _node: Node) {}
    /// Shows the node between its turns. Wake `cx` to see it again.
    fn inspect(&self, _node: &Node, _cx: &mut Context<'_>) {}
}
