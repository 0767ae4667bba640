//! How a client finds the node that it writes to.

use std::io;
use std::time::Duration;

use lastwrite_resp::Frame;

use super::connection::Connection;
use super::sentinels;
use super::stage::Stage;
use super::world::{Caller, World};
use crate::model::{NodeId, Target};

/// A client of the Sentinels behaves as their libraries do: it asks for the master, checks that
/// node's role, and stays with it for as long as the connection serves.
pub(crate) struct Route {
    target: Target,
    /// Counts the Sentinels that it has given up on.
    disappointments: usize,
}

impl Route {
    pub(crate) fn new(target: Target) -> Self {
        Self { target, disappointments: 0 }
    }

    /// The longest that finding a node and connecting take when nothing is wrong.
    pub(crate) fn handshake<W: World>(&self, stage: &Stage<'_, W>) -> Duration {
        // A connection and a question, to a Sentinel and then to the node.
        stage.handshake() * if self.target == Target::Sentinel { 4 } else { 1 }
    }

    /// `None` if no Sentinel answers.
    pub(crate) async fn find<W: World>(
        &mut self,
        stage: &Stage<'_, W>,
        caller: Caller<'_>,
    ) -> Option<NodeId> {
        let all: Vec<_> = match self.target {
            Target::Node(node) => return Some(node),
            Target::Master => return Some(stage.master()),
            Target::Sentinel => stage.scenario.sentinels().collect(),
        };
        for _ in &all {
            let sentinel = all[self.disappointments % all.len()];
            // It is forgiven when the node that it names proves to be a master.
            self.disappointments += 1;
            if let Some(master) = sentinels::ask_for_master(stage, caller, sentinel).await {
                return Some(master);
            }
        }
        None
    }

    pub(crate) async fn connect<W: World>(
        &mut self,
        stage: &Stage<'_, W>,
        caller: Caller<'_>,
        node: NodeId,
    ) -> io::Result<Connection<W::Stream>> {
        let mut connection = stage.connect(caller, node).await?;
        if self.target == Target::Sentinel {
            match connection.call_as_own(&[b"ROLE"]).await? {
                Frame::Array(role) if role.first() == Some(&Frame::Bulk("master".into())) => {}
                _ => return Err(io::Error::other("it is not a master")),
            }
            self.disappointments -= 1;
        }
        Ok(connection)
    }

    /// Whether a reply makes the client look for the master again.
    pub(crate) fn is_sent_away_by(&self, reply: &Frame) -> bool {
        self.target == Target::Sentinel
            && matches!(reply, Frame::Error(error) if error.contains("READONLY"))
    }
}
