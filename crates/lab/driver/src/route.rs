//! How a client finds the node that it writes to.

use std::io;
use std::time::Duration;

use lastwrite_resp::Frame;
use lastwrite_scenario::{NodeId, Target};

use crate::connection::Connection;
use crate::context::RunContext;
use crate::sentinels;
use crate::world::Caller;

/// A client of the Sentinels behaves as their libraries do: it asks for the master, checks that
/// node's role, and stays with it for as long as the connection serves.
pub(crate) struct Route {
    target: Target,
    /// Counts the Sentinels that it has given up on.
    skipped_sentinels: usize,
}

impl Route {
    pub(crate) fn new(target: Target) -> Self {
        Self { target, skipped_sentinels: 0 }
    }

    /// The longest that finding a node and connecting take when nothing is wrong.
    pub(crate) fn handshake(&self, context: &RunContext<'_>) -> Duration {
        // A connection and a question, to a Sentinel and then to the node.
        context.handshake() * if self.target == Target::Sentinel { 4 } else { 1 }
    }

    /// A client that has been told the master asks no Sentinel.
    pub(crate) fn take_announced(&mut self, master: NodeId) -> NodeId {
        self.skipped_sentinels += 1;
        master
    }

    /// Gives `None` if no Sentinel answers.
    pub(crate) async fn find(
        &mut self,
        context: &RunContext<'_>,
        caller: Caller<'_>,
    ) -> Option<NodeId> {
        let all: Vec<_> = match self.target {
            Target::Node(node) => return Some(node),
            Target::Master => return Some(context.master()),
            Target::Sentinel => context.scenario.sentinels().collect(),
        };
        for _ in &all {
            let sentinel = all[self.skipped_sentinels % all.len()];
            // The count is taken back when the node that it names proves to be a master.
            self.skipped_sentinels += 1;
            if let Some(master) = sentinels::ask_for_master(context, caller, sentinel).await {
                return Some(master);
            }
        }
        None
    }

    pub(crate) async fn connect(
        &mut self,
        context: &RunContext<'_>,
        caller: Caller<'_>,
        node: NodeId,
    ) -> io::Result<Connection> {
        let caller = if self.target == Target::Sentinel { caller } else { caller.by_name() };
        let mut connection = context.connect(caller, node).await?;
        if self.target == Target::Sentinel {
            match connection.call_as_own(&[b"ROLE"]).await? {
                Frame::Array(role) if role.first() == Some(&Frame::Bulk("master".into())) => {}
                _ => return Err(io::Error::other("it is not a master")),
            }
            self.skipped_sentinels -= 1;
        }
        Ok(connection)
    }

    /// Whether a reply makes the client look for the master again.
    pub(crate) fn is_redirected_by(&self, reply: &Frame) -> bool {
        self.target == Target::Sentinel
            && matches!(reply, Frame::Error(error) if error.contains("READONLY"))
    }
}
