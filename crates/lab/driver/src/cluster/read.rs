//! The end of a run on a Cluster: its failovers finish, and each key is read where a client would
//! look for it.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_history::{CallError, FinalRead, Key, ReadError, Survivor};
use lastwrite_resp::{Frame, encode_command};
use lastwrite_scenario::{ClusterSpec, NodeId, Slot};

use super::Redirect;
use super::view::{View, Views};
use crate::context::RunContext;
use crate::probe::Probe;
use crate::survivor::REPLY_TIMEOUT;
use crate::world::{Caller, NodeStatus};

const KEYS_AT_ONCE: usize = 200;
/// News of a failure or of an election spreads within this time.
const GOSSIP: Duration = Duration::from_secs(1);
/// A replica that has lost an election tries again after four timeouts, and may have to twice.
const TIMEOUTS_TO_FAIL_OVER: u32 = 10;

pub(crate) struct Settling {
    /// By then every node has noticed what the last step did.
    noticed_at: Duration,
    deadline: Duration,
}

impl Settling {
    /// TCP has tried each path that has healed by `retried`.
    pub(crate) fn new(context: &RunContext<'_>, spec: ClusterSpec, retried: Duration) -> Self {
        let last_step =
            context.history.borrow().steps().last().map(|it| it.finished.unwrap_or(it.at));
        let noticed_at =
            last_step.map_or(Duration::ZERO, |at| at + spec.node_timeout * 3 / 2 + GOSSIP);
        let calm = context.now().max(retried).max(noticed_at);
        let deadline = calm + context.scenario.settle + spec.node_timeout * TIMEOUTS_TO_FAIL_OVER;
        Self { noticed_at, deadline }
    }

    /// Whether a slot may yet get another master.
    pub(crate) async fn goes_on(&self, context: &RunContext<'_>, probe: &mut Probe<'_>) -> bool {
        if context.now() < self.noticed_at || context.now() >= self.deadline {
            return context.now() < self.deadline;
        }
        let views = Views::take(context, probe).await;
        let mut owners = views.owners();
        owners.dedup();
        let is_doubted = |owner: NodeId| {
            let rows = views.0.values().filter(|view| view.is_ok).flat_map(|view| &view.rows);
            rows.filter(|row| row.node == Some(owner) && !row.slots.is_empty())
                .any(|row| row.has_failed)
        };
        if views.has_unclaimed_slot() {
            return true;
        }
        let serves =
            |view: &View| view.is_ok && view.myself().is_some_and(|it| !it.slots.is_empty());
        !owners.into_iter().all(|owner| {
            owner.is_some_and(|it| views.0.get(&it).is_some_and(serves) && !is_doubted(it))
        })
    }
}

pub(crate) async fn read(context: &RunContext<'_>) -> Survivor {
    let owners = Views::take(context, &mut Probe::new(context)).await.owners();
    if let Some(slot) = owners.iter().position(Option::is_none) {
        return Survivor::Absent(ReadError::Unserved(slot as u16));
    }
    let owners = Vec::from_iter(owners.into_iter().flatten());
    let mut shards = BTreeMap::from_iter(owners.iter().map(|owner| (*owner, Vec::new())));
    for (key, _) in context.history.borrow().written_keys() {
        let owner = owners[usize::from(Slot::of(&key.name).0)];
        shards.entry(owner).or_default().push(key.clone());
    }
    let mut read = FinalRead::new(owners[0], context.now());
    (read.masters, read.has_failed_over) = (shards.keys().copied().collect(), true);
    let failure = |owner, why| ReadError::Shard { master: context.name(owner).to_owned(), why };
    // While one master is down, the others refuse to answer, and would get the blame.
    for &owner in shards.keys() {
        let status = context.world.status(owner);
        match (&status, status.obstacle()) {
            (NodeStatus::Refused(_), _) => return Survivor::Refused(owner),
            (_, Some(why)) => return Survivor::Absent(failure(owner, why)),
            _ => {}
        }
    }
    for (owner, keys) in shards {
        if let Err(why) = read_shard(context, owner, &keys, &mut read).await {
            return Survivor::Unread(failure(owner, why));
        }
    }
    read.at = context.now();
    Survivor::Read(read)
}

async fn read_shard(
    context: &RunContext<'_>,
    owner: NodeId,
    keys: &[Key],
    read: &mut FinalRead,
) -> Result<(), CallError> {
    let connecting = context.connect(Caller::Driver, owner);
    let (mut connection, mut others) =
        (context.within(REPLY_TIMEOUT, connecting).await?, Probe::new(context));
    for keys in keys.chunks(KEYS_AT_ONCE) {
        keys.iter().for_each(|key| encode_command(connection.output(), &get(key)));
        for key in keys {
            let reply = context.within(REPLY_TIMEOUT, connection.receive()).await?;
            let Some((holder, reply)) = follow(context, &mut others, (owner, reply), key).await?
            else {
                read.disowned.insert(key.clone());
                continue;
            };
            read.holders.insert(key.clone(), holder);
            match reply {
                Frame::Error(error) => return Err(CallError::Rejected(error)),
                Frame::Bulk(value) => _ = read.values.insert(key.clone(), value),
                _ => {}
            }
        }
    }
    Ok(())
}

/// Follows redirects to the node that answers. Gives `None` if they go round in a circle, as after a
/// crash that made a master forget the slots that it had just been given.
async fn follow(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    (mut node, mut reply): (NodeId, Frame),
    key: &Key,
) -> Result<Option<(NodeId, Frame)>, CallError> {
    for _ in context.scenario.node_ids() {
        match Redirect::of(context, &reply) {
            Some(Redirect { to, is_ask: true }) => {
                return Ok(ask(probe, to, key).await.or(Some((node, Frame::Null))));
            }
            Some(Redirect { to: Some(to), .. }) => {
                (node, reply) = (to, probe.ask(to, &get(key)).await?)
            }
            _ => return Ok(Some((node, reply))),
        }
    }
    Ok(None)
}

/// Gives `None` if the node that a migration names is down, or no longer knows of that migration.
async fn ask(probe: &mut Probe<'_>, node: Option<NodeId>, key: &Key) -> Option<(NodeId, Frame)> {
    probe.ask(node?, &[b"ASKING"]).await.ok()?;
    let reply = probe.ask(node?, &get(key)).await.ok()?;
    node.zip(Some(reply).filter(|reply| !matches!(reply, Frame::Error(_))))
}

fn get(key: &Key) -> [&[u8]; 2] {
    [b"GET", key.name.as_bytes()]
}
