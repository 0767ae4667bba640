//! What a real server needs from the simulator, beyond what our own node does.

use std::net::IpAddr;
use std::path::Path;
use std::task::{Context, Poll};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;
use lastwrite_runtime::{Machine, Net, Socket, Work};

use crate::{Activity, FileId, Pid};

/// No tick is shorter, so less work than this has to add up before time moves.
pub const GRAIN: Duration = Duration::from_millis(1);

pub trait Computer: Machine + Net<Stream: Readiness> {
    fn file_id(&self, file: &Self::File) -> FileId;
    fn is_directory(&self, path: &Path) -> bool;
    fn address(&self) -> IpAddr;
    /// Lists the names that can be resolved.
    fn hosts(&self) -> Vec<(String, IpAddr)>;
    /// A node of a Cluster listens at two ports.
    fn accept_at(&self, port: u16) -> LocalBoxFuture<'static, Socket<Self::Stream>>;
    fn cost(&self, work: Work<'_>) -> Duration;
    /// Time moves in steps of this length.
    fn tick(&self) -> Duration;
    /// Is told whenever the server waits.
    fn note_child(&self, has_child: bool);
    /// Is pending while the server is stopped, as it may be after any activity.
    fn poll_running(&self, cx: &mut Context<'_>) -> Poll<()>;
    fn observe(&self, process: Pid, activity: Activity<'_>);
}

/// What `epoll` asks of a connection. A broken one is ready for both.
pub trait Readiness {
    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()>;
    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()>;
}

pub struct Launch<'a> {
    pub program: &'a Path,
    /// The first is the name under which the program runs.
    pub arguments: &'a [&'a str],
    /// Its working directory, on the simulated disk.
    pub directory: &'a Path,
    pub pid: Pid,
    /// It gives the server its entropy, and decides the order of its threads.
    pub rng: Rng,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Exited(u8),
    Signalled(i32),
}
