//! What steps ask of the nodes: whether one is in the state that a `once` waits for, and who is master.

use lastwrite_resp::Info;
use lastwrite_scenario::{NodeId, NodeState};

use crate::context::RunContext;
use crate::probe::Probe;
use crate::topology::Topology;
use crate::{sentinels, survivor};

/// The error says what the node is instead.
pub(super) async fn check(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    node: NodeId,
    state: NodeState,
) -> Result<(), String> {
    let status = context.world.status(node);
    if state == NodeState::Down && !status.has_process() {
        return Ok(());
    }
    let info = probe.info(node).await.map_err(|why| match status.has_process() {
        true => why.to_string(),
        false => format!("it is down: {why}"),
    })?;
    let role = info.get("role");
    let holds = match state {
        NodeState::Up => true,
        NodeState::Down => false,
        NodeState::Master => role == Some("master"),
        NodeState::Replica => role == Some("slave"),
        NodeState::Synced => info.is_link_up(),
    };
    if holds && !info.is_set("loading") { Ok(()) } else { Err(describe(context, &info)) }
}

fn describe(context: &RunContext<'_>, info: &Info) -> String {
    let address = info.get("master_host").zip(info.get("master_port"));
    let master = address.and_then(|(host, port)| context.node_at(host, port));
    let master = master.map_or("an unknown node", |master| context.name(master));
    match info.get("role") {
        _ if info.is_set("loading") => "it is loading its data".to_owned(),
        Some("master") => "it is a master".to_owned(),
        None => "it is running".to_owned(),
        _ if info.is_link_up() => format!("it is a replica, in sync with {master}"),
        _ if info.is_set("master_sync_in_progress") => {
            format!("it is a replica, receiving a snapshot from {master}")
        }
        _ => format!("it is a replica, with its link to {master} down"),
    }
}

/// Finds the node that a new client would be sent to, even if that is down.
pub(super) async fn master(context: &RunContext<'_>) -> Option<NodeId> {
    let mut probe = Probe::new(context);
    if context.scenario.sentinel.is_some() {
        let views = sentinels::views(context, &mut probe).await;
        return sentinels::latest_master(context, &views).map(|(_, master)| master);
    }
    survivor::find(context, &Topology::take(context, &mut probe).await).ok()
}
