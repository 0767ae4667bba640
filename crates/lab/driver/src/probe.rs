//! Asks the nodes how they are, over connections that it keeps.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_history::{CallError, show_reply};
use lastwrite_resp::{Frame, Info};
use lastwrite_scenario::NodeId;

use crate::connection::Connection;
use crate::context::RunContext;
use crate::world::{Caller, NodeStatus};

/// How long to leave between two questions to one node.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A node that is stuck in an fsync must not hide the others.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Probe<'a> {
    context: &'a RunContext<'a>,
    caller: Caller<'a>,
    timeout: Duration,
    connections: BTreeMap<NodeId, Connection>,
}

impl<'a> Probe<'a> {
    pub(crate) fn new(context: &'a RunContext<'a>) -> Self {
        Self {
            context,
            caller: Caller::Driver,
            timeout: PROBE_TIMEOUT,
            connections: BTreeMap::new(),
        }
    }

    /// Before any fault, a node that takes long is only slow.
    pub(crate) fn patient(context: &'a RunContext<'a>) -> Self {
        let timeout = PROBE_TIMEOUT + *context.scenario.disk.fsync.end() * 4;
        Self { timeout, ..Self::new(context) }
    }

    /// It goes over the client's links, and so has to find out for itself whether a node is down.
    pub(crate) fn of_client(context: &'a RunContext<'a>, name: &'a str, timeout: Duration) -> Self {
        Self { caller: Caller::Client(name), timeout, ..Self::new(context) }
    }

    pub(crate) async fn ask(
        &mut self,
        node: NodeId,
        command: &[&[u8]],
    ) -> Result<Frame, CallError> {
        let context = self.context;
        if let Some(obstacle) =
            context.world.status(node).obstacle().filter(|_| self.caller == Caller::Driver)
        {
            return Err(obstacle);
        }
        let exchange = async {
            let mut connection = match self.connections.remove(&node) {
                Some(connection) => connection,
                None => context.connect(self.caller, node).await?,
            };
            let reply = connection.call(command).await?;
            self.connections.insert(node, connection);
            Ok(reply)
        };
        context.within(self.timeout, exchange).await
    }

    pub(crate) async fn info(&mut self, node: NodeId) -> Result<Info, CallError> {
        // Only its `stats` show that a real binary has evicted keys, and Redis 6 takes one section.
        let are_old = self.context.scenario.binaries().map(|it| it.release.is_redis_before(7, 0));
        let command: &[&[u8]] = match are_old.max() {
            None => &[b"INFO", b"replication", b"persistence"],
            Some(true) => &[b"INFO"],
            Some(false) => &[b"INFO", b"replication", b"persistence", b"stats"],
        };
        match self.ask(node, command).await? {
            Frame::Bulk(text) => Ok(Info::new(&text)),
            reply => Err(CallError::NotInfo(show_reply(&reply))),
        }
    }

    /// Ends when the node has loaded its data, or is not running.
    pub(crate) async fn loaded(&mut self, node: NodeId) {
        while self.context.world.status(node) == NodeStatus::Running
            && !self.info(node).await.is_ok_and(|info| !info.is_set("loading"))
        {
            let (context, scenario) = (self.context, self.context.scenario);
            context
                .sleep(scenario.dataset.map_or(scenario.tick, |_| context.poll_interval()))
                .await;
        }
    }
}
