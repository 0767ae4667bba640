//! What the driver needs from the place where the nodes run.

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_base::{CrashPoint, Endpoint};
use lastwrite_config::Config;
use lastwrite_history::CallError;
use lastwrite_scenario::{Action, NodeId};
use tokio::io::{AsyncRead, AsyncWrite};

/// A world says this if a `kill-child` finds nothing to kill.
pub const NO_CHILD: &str = "no save, rewrite or full sync was running; `when` can wait for one";

/// The client's end of a connection.
pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

/// The simulator is one world, and real processes on loopback are the other.
#[async_trait(?Send)]
pub trait World {
    /// Whether a master may call a replica online before it streams to it. Redis does, for up to a
    /// second, if the first acknowledgement comes before its forked child has exited.
    fn forks(&self) -> bool {
        false
    }

    /// A monotonic clock, with any origin.
    fn now(&self) -> Duration;
    async fn sleep_until(&self, deadline: Duration);
    fn mark_time_zero(&self);

    /// Where the other nodes find this one. With Sentinels, the host is an IP address.
    fn endpoint(&self, node: NodeId) -> Endpoint;
    /// Where it gossips, if it is a node of a Cluster.
    fn bus_port(&self, node: NodeId) -> u16;
    /// Whether that is where the node listens or once did, by its name or by its address.
    fn is_at(&self, node: NodeId, endpoint: &Endpoint) -> bool {
        self.endpoint(node) == *endpoint
    }
    /// Whether a name or an address that [`Self::is_at`] the node still leads there.
    fn leads_to(&self, _node: NodeId, _host: &str) -> bool {
        true
    }
    /// Also gives the address by which the node knows the caller. The future may be dropped.
    async fn connect(
        &self,
        caller: Caller<'_>,
        node: NodeId,
    ) -> io::Result<(Box<dyn Stream>, SocketAddr)>;

    fn status(&self, node: NodeId) -> NodeStatus;
    /// Ends once the node's process has.
    async fn stopped(&self, node: NodeId);
    /// Boots a node that is not running. The world chooses its address and its directory.
    async fn start(&self, node: NodeId, config: Config);
    /// Boots a Sentinel from its file. If it has none, it gets one with these `sentinel` lines.
    async fn start_sentinel(&self, node: NodeId, directives: &str);
    /// What `CONFIG REWRITE`, the last `start` or a Sentinel itself left in its file. Only asked
    /// for when there are Sentinels.
    fn config_file(&self, node: NodeId) -> Option<String>;
    /// The driver calls this for every step. The world does whatever needs no command and no boot, or
    /// says why it cannot.
    async fn apply(&self, action: &Action) -> Result<(), String>;
    /// Ends when the node next reaches the point. It stays there until the result is dropped.
    async fn stop_at(&self, node: NodeId, point: CrashPoint) -> Box<dyn Any>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller<'a> {
    /// A client or an application's role, by name.
    Client(&'a str),
    /// The same, if it has to look the node's name up.
    ByName(&'a str),
    /// Steps and probes, which should meet as little delay as the world allows.
    Driver,
}

impl Caller<'_> {
    pub(crate) fn by_name(self) -> Self {
        if let Self::Client(name) = self { Self::ByName(name) } else { self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeStatus {
    Running,
    Paused,
    /// It could not load its files, and said this.
    Refused(String),
    /// What ended its process, such as "it was killed".
    Down(String),
}

impl NodeStatus {
    pub fn has_process(&self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }

    /// Why the node cannot answer, unless it can.
    pub(crate) fn obstacle(&self) -> Option<CallError> {
        match self {
            Self::Running => None,
            Self::Paused => Some(CallError::Paused),
            Self::Refused(why) => Some(CallError::Refused(why.clone())),
            Self::Down(why) => Some(CallError::Down(why.clone())),
        }
    }
}
