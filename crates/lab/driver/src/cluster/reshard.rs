//! Moves slots one by one, with the commands that `redis-cli --cluster reshard` sends.

use std::time::Duration;

use lastwrite_history::{CallError, StepError};
use lastwrite_resp::Frame;
use lastwrite_scenario::{NodeId, seconds};

use super::as_bytes;
use super::view::{Row, View, Views};
use crate::client::items;
use crate::context::RunContext;
use crate::probe::Probe;

/// The tool has links like a client's. The space keeps its name apart from theirs.
const CALLER: &str = "resharding tool";
const KEYS_AT_ONCE: &str = "10";
const MIGRATE_TIMEOUT: Duration = Duration::from_secs(5);

struct Tool<'a> {
    context: &'a RunContext<'a>,
    probe: Probe<'a>,
    /// The first is the source and the second the target, each with its id.
    ends: [(NodeId, &'a str); 2],
    other_masters: Vec<NodeId>,
}

/// Gives the words that tell how far it got. As the real tool does, it stops at the first error and
/// leaves that slot half moved, which is no failure of the step.
pub(crate) async fn reshard(
    context: &RunContext<'_>,
    shards: [NodeId; 2],
    count: u16,
) -> Result<String, StepError> {
    let views = Views::take(context, &mut Probe::new(context)).await;
    let master = |node: NodeId| {
        let master = views.master_of(node).and_then(|master| views.0.get(&master));
        let why = || format!("the master of {}'s shard does not answer", context.name(node));
        let row = master.and_then(View::myself).filter(|row| row.is_master);
        row.and_then(|row| Some((row.node?, row))).ok_or_else(|| StepError::CannotReshard(why()))
    };
    let ((from, source), (to, target)) = (master(shards[0])?, master(shards[1])?);
    let slots = Vec::from_iter(source.slots.iter().cloned().flatten().take(count.into()));
    if slots.len() < count.into() || from == to {
        let why = format!("{} has only {} slots to give", context.name(from), slots.len());
        return Err(StepError::CannotReshard(why));
    }
    let own_rows = views.0.values().filter_map(View::myself);
    let others = own_rows.filter(|row: &&Row| row.is_master).filter_map(|row| row.node);
    let mut tool = Tool {
        context,
        probe: Probe::of_client(context, CALLER, MIGRATE_TIMEOUT * 2),
        ends: [(from, &source.id), (to, &target.id)],
        other_masters: others.filter(|node| ![from, to].contains(node)).collect(),
    };
    for (moved, slot) in slots.into_iter().enumerate() {
        if let Err((node, why)) = tool.move_slot(&slot.to_string()).await {
            let (at, node) = (seconds(context.now()), context.name(node));
            return Ok(format!("; after {moved}, the tool gives up on {node} at {at}: {why}"));
        }
    }
    Ok(format!(", which takes until {}", seconds(context.now())))
}

impl Tool<'_> {
    async fn move_slot(&mut self, slot: &str) -> Result<(), (NodeId, CallError)> {
        let [(from, source), (to, target)] = self.ends;
        let set = |state, id| as_bytes(["CLUSTER", "SETSLOT", slot, state, id]);
        self.call(to, &set("IMPORTING", source)).await?;
        self.call(from, &set("MIGRATING", target)).await?;
        let list = as_bytes(["CLUSTER", "GETKEYSINSLOT", slot, KEYS_AT_ONCE]);
        while let keys @ [_, ..] = &items(self.call(from, &list).await?)[..] {
            self.migrate(keys).await?;
        }
        for node in [to, from].into_iter().chain(self.other_masters.clone()) {
            self.call(node, &set("NODE", target)).await?;
        }
        Ok(())
    }

    async fn migrate(&mut self, keys: &[Frame]) -> Result<Frame, (NodeId, CallError)> {
        let [(from, _), (to, _)] = self.ends;
        let (endpoint, password) = (self.context.world.endpoint(to), self.context.password(to));
        let (port, timeout) = (endpoint.port.to_string(), MIGRATE_TIMEOUT.as_millis().to_string());
        let mut command =
            Vec::from(as_bytes(["MIGRATE", &endpoint.host, &port, "", "0", &timeout]));
        command.extend(password.iter().flat_map(|password| [b"AUTH", &password[..]]));
        command.push(b"KEYS");
        command.extend(keys.iter().filter_map(|key| match key {
            Frame::Bulk(name) => Some(&name[..]),
            _ => None,
        }));
        let began = self.context.now();
        let reply = self.call(from, &command).await;
        self.context.history.borrow_mut().migrations.push((from, began..self.context.now()));
        reply
    }

    async fn call(
        &mut self,
        node: NodeId,
        command: &[&[u8]],
    ) -> Result<Frame, (NodeId, CallError)> {
        match self.probe.ask(node, command).await {
            Ok(Frame::Error(error)) => Err((node, CallError::Rejected(error))),
            reply => reply.map_err(|why| (node, why)),
        }
    }
}
