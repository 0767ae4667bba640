//! The surviving master: the node that a new client would reach once things have settled.

use std::time::Duration;

use lastwrite_history::{CallError, FinalRead, ReadError, Survivor};
use lastwrite_scenario::NodeId;

use crate::context::RunContext;
use crate::probe::Probe;
use crate::topology::Topology;
use crate::world::{Caller, NodeStatus};

/// The final read waits this long for each reply.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn find_and_read(context: &RunContext<'_>) -> Survivor {
    let topology = Topology::take(context, &mut Probe::new(context)).await;
    let master = match find(context, &topology) {
        Ok(master) => master,
        Err(why @ ReadError::TwoMasters { .. }) => return Survivor::Unread(why),
        Err(why) => return Survivor::Absent(why),
    };
    context.set_master(master);
    let status = context.world.status(master);
    match (&status, status.obstacle()) {
        (NodeStatus::Refused(_), _) => Survivor::Refused(master),
        (_, Some(why)) => Survivor::Absent(cannot_read(context, why)),
        (_, None) => match read(context, master).await {
            Ok(read) => Survivor::Read(read),
            Err(why) => Survivor::Unread(cannot_read(context, why)),
        },
    }
}

pub(crate) fn cannot_read(context: &RunContext<'_>, why: CallError) -> ReadError {
    ReadError::Call { master: context.name(context.master()).to_owned(), why }
}

/// Starts from the node that was last made master, which may have handed its role on since.
pub(crate) fn find(context: &RunContext<'_>, topology: &Topology<'_>) -> Result<NodeId, ReadError> {
    let (last_promoted, has_sentinels) =
        (context.last_promoted(), context.scenario.sentinel.is_some());
    let mut node = last_promoted;
    for _ in context.scenario.data_nodes() {
        if topology.is_master(node) {
            return Ok(node);
        }
        let next = match topology.answers.contains_key(&node) {
            true => topology.upstream_of(node),
            false if has_sentinels => return Ok(node),
            false => match context.master_at_boot(node) {
                None if !topology.is_running(node) => {
                    return promoted_replica(context, topology, node);
                }
                None => return Ok(node),
                next => next,
            },
        };
        let Some(next) = next else { break };
        node = next;
    }
    Err(ReadError::OnlyReplicas(context.name(last_promoted).to_owned()))
}

/// Finds the replica that a command has promoted in place of a master that is down.
fn promoted_replica(
    context: &RunContext<'_>,
    topology: &Topology<'_>,
    down: NodeId,
) -> Result<NodeId, ReadError> {
    let is_promoted =
        |node: &NodeId| topology.is_master(*node) && context.master_at_boot(*node).is_some();
    let mut promoted = context.scenario.data_nodes().filter(is_promoted);
    match (promoted.next(), promoted.next()) {
        (Some(one), Some(other)) => {
            let [down, one, other] = [down, one, other].map(|node| context.name(node).to_owned());
            Err(ReadError::TwoMasters { down, one, other })
        }
        (only, _) => Ok(only.unwrap_or(down)),
    }
}

async fn read(context: &RunContext<'_>, master: NodeId) -> Result<FinalRead, CallError> {
    let mut connection =
        context.within(REPLY_TIMEOUT, context.connect(Caller::Driver, master)).await?;
    let mut read = FinalRead::new(master, context.now());
    let queries = context.history.borrow().final_queries();
    for query in queries {
        query.encode(connection.output());
        let reply = context.within(REPLY_TIMEOUT, connection.receive()).await?;
        read.receive(query, reply, context.now())?;
    }
    Ok(read)
}
