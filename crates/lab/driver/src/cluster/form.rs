//! Makes a Cluster of nodes that have just started.

use lastwrite_history::{CallError, show_reply};
use lastwrite_resp::Frame;
use lastwrite_scenario::{ClusterSpec, NodeId};

use super::as_bytes;
use super::view::{Row, View};
use crate::context::RunContext;
use crate::probe::Probe;
use crate::warm_up::{NoTimeZero, NotReady, wait_for};

pub(crate) async fn form(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    spec: ClusterSpec,
) -> Result<(), NoTimeZero> {
    let (scenario, mut ids) = (context.scenario, Vec::new());
    for node in scenario.node_ids() {
        ids.push(order(context, probe, node, &as_bytes(["CLUSTER", "MYID"])).await?);
        let epoch = (node.0 + 1).to_string();
        order(context, probe, node, &as_bytes(["CLUSTER", "SET-CONFIG-EPOCH", &epoch])).await?;
        if scenario.node(node).master.is_none() {
            let slots = spec.slots_of(spec.shard_of(node));
            let [first, last] = [slots.start, slots.end - 1].map(|slot| slot.to_string());
            let command = as_bytes(["CLUSTER", "ADDSLOTSRANGE", &first, &last]);
            order(context, probe, node, &command).await?;
        }
        for other in scenario.node_ids().take(node.0) {
            let (endpoint, bus) = (context.world.endpoint(other), context.world.bus_port(other));
            let [port, bus] = [endpoint.port, bus].map(|port| port.to_string());
            let command = as_bytes(["CLUSTER", "MEET", &endpoint.host, &port, &bus]);
            order(context, probe, node, &command).await?;
        }
    }
    for node in scenario.node_ids() {
        if let Some(Frame::Bulk(master)) = scenario.node(node).master.map(|it| &ids[it.0]) {
            order(context, probe, node, &[b"CLUSTER", b"REPLICATE", master]).await?;
        }
    }
    Ok(())
}

/// Ends when every node serves, and knows the role of every other.
pub(crate) async fn await_agreement(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
) -> Result<(), NoTimeZero> {
    let scenario = context.scenario;
    let is_right = |row: &&Row| {
        row.node.is_some_and(|node| match scenario.node(node).master {
            Some(_) => row.follows.is_some(),
            None => !row.slots.is_empty(),
        })
    };
    let check = |view: View| match view.rows.iter().filter(is_right).count() {
        known if known == scenario.nodes.len() && view.is_ok => Ok(()),
        known => Err(NotReady::Unformed { known, wanted: scenario.nodes.len() }),
    };
    for node in scenario.node_ids() {
        while let Err(why) =
            View::take(context, probe, node).await.map_err(NotReady::Call).and_then(check)
        {
            wait_for(context, node, why).await?;
        }
    }
    Ok(())
}

/// Sends the command until it is taken, since a node refuses while it boots or lacks its master.
async fn order(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    node: NodeId,
    command: &[&[u8]],
) -> Result<Frame, NoTimeZero> {
    loop {
        let why = match probe.ask(node, command).await {
            Ok(error @ Frame::Error(_)) => CallError::Rejected(show_reply(&error)),
            Ok(reply) => return Ok(reply),
            Err(why) if context.world.status(node).has_process() => why,
            Err(why) => return Err(NoTimeZero::Stopped { node: context.name(node).into(), why }),
        };
        wait_for(context, node, why.into()).await?;
    }
}
