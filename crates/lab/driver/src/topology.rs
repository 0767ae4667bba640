//! What the masters and replicas say of themselves at one moment.

use std::collections::BTreeMap;

use lastwrite_resp::Info;
use lastwrite_scenario::NodeId;

use crate::context::RunContext;
use crate::probe::Probe;
use crate::world::NodeStatus;

/// For each node, the offset that its replicas must reach.
pub(crate) type TargetOffsets = BTreeMap<NodeId, Option<u64>>;

pub(crate) struct Topology<'a> {
    context: &'a RunContext<'a>,
    pub(crate) answers: BTreeMap<NodeId, Info>,
}

impl<'a> Topology<'a> {
    pub(crate) async fn take(context: &'a RunContext<'a>, probe: &mut Probe<'_>) -> Self {
        let mut answers = BTreeMap::new();
        for node in context.scenario.data_nodes() {
            answers.extend(probe.info(node).await.map(|info| (node, info)));
        }
        Self { context, answers }
    }

    pub(crate) fn is_running(&self, node: NodeId) -> bool {
        self.context.world.status(node) == NodeStatus::Running
    }

    pub(crate) fn is_master(&self, node: NodeId) -> bool {
        self.field(node, "role") == Some("master")
    }

    pub(crate) fn priority(&self, node: NodeId) -> Option<u64> {
        self.field(node, "slave_priority")?.parse().ok()
    }

    /// Those of the master's own replicas that refuse to roll back to it.
    pub(crate) fn refusers_of(&self, master: NodeId) -> impl Iterator<Item = NodeId> {
        let refusers = self.answers.iter().filter(|(_, it)| it.is_set("master_rollback_refused"));
        refusers.map(|(node, _)| *node).filter(move |it| self.upstream_of(*it) == Some(master))
    }

    /// Whether every running node has answered, and none is loading or handing its role over.
    pub(crate) fn is_steady(&self) -> bool {
        let is_steady = |info: &Info| {
            !info.is_set("loading")
                && info.get("master_failover_state").is_none_or(|state| state == "no-failover")
        };
        let mut running = self.context.scenario.data_nodes().filter(|node| self.is_running(*node));
        running.all(|node| self.answers.get(&node).is_some_and(is_steady))
    }

    pub(crate) fn behind(&self, targets: &TargetOffsets) -> Vec<NodeId> {
        let lags = |replica: &NodeId| {
            self.source_of(*replica).is_some_and(|master| {
                let (ours, theirs) = (&self.answers[replica], &self.answers[&master]);
                !ours.is_link_up()
                    || ours.get("master_replid") != theirs.get("master_replid")
                    || ours.offset() < targets[&master]
            })
        };
        self.answers.keys().copied().filter(lags).collect()
    }

    /// The master at the head of a replica's chain, if every link and node on the way works.
    fn source_of(&self, replica: NodeId) -> Option<NodeId> {
        let mut node = replica;
        // Replicas may follow one another in a circle.
        for _ in 0..self.answers.len() {
            let (context, host) = (self.context, self.field(node, "master_host")?);
            let is_reached =
                |it: &NodeId| context.is_link_open(node, *it) && context.world.leads_to(*it, host);
            node = self.upstream_of(node).filter(is_reached)?;
            if self.is_master(node) {
                return Some(node);
            }
        }
        None
    }

    /// The node that a replica follows, if that is one of the scenario's.
    pub(crate) fn upstream_of(&self, node: NodeId) -> Option<NodeId> {
        self.context.node_at(self.field(node, "master_host")?, self.field(node, "master_port")?)
    }

    fn field(&self, node: NodeId, name: &str) -> Option<&str> {
        self.answers.get(&node)?.get(name)
    }
}
