//! Puts the dataset in place before time zero: in every node's memory, and in its files.

use std::time::Duration;

use lastwrite_config::DisklessLoad;
use lastwrite_history::{CallError, Effect, History, Key, Payload, show_reply};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Dataset, NodeId};

use crate::context::RunContext;
use crate::probe::Probe;
use crate::survivor::REPLY_TIMEOUT;
use crate::warm_up::{NoTimeZero, NotReady, can_sync, wait_for};
use crate::world::Caller;

/// After so many keys, the replicas get time to take them, so that no output buffer overflows.
const KEYS_AT_ONCE: u32 = 32;

pub(crate) async fn write(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    dataset: Dataset,
) -> Result<(), NoTimeZero> {
    let master = context.scenario.first_master();
    for first in (0..dataset.keys()).step_by(KEYS_AT_ONCE as usize) {
        let entries = (first..dataset.keys().min(first + KEYS_AT_ONCE)).map(Dataset::entry);
        let words = Vec::from_iter(entries.flat_map(|(key, value)| [key.into_bytes(), value]));
        let command =
            Vec::from_iter([&b"MSET"[..]].into_iter().chain(words.iter().map(|it| &it[..])));
        while let Err(why) = accepted(probe.ask(master, &command).await) {
            wait_for(context, master, why).await?;
        }
        await_replicas(context, probe).await?;
    }
    while let Err(why) = accepted(write_witness(context, master).await) {
        wait_for(context, master, why).await?;
    }
    await_replicas(context, probe).await?;
    for node in context.scenario.data_nodes().filter(|node| can_sync(context, *node)) {
        let (spec, config) = (context.scenario.node(node), &context.scenario.node(node).config);
        // A replica keeps the file of its last full sync.
        let has_received_file =
            spec.master.is_some() && config.repl_diskless_load == DisklessLoad::Disabled;
        let saves = !config.save.is_empty() || (has_received_file && !config.rdb_del_sync_files);
        for (command, is_due) in [("BGSAVE", saves), ("BGREWRITEAOF", config.appendonly)] {
            while is_due && let Err(why) = accepted(probe.ask(node, &[command.as_bytes()]).await) {
                wait_for(context, node, why).await?;
            }
        }
    }
    Ok(())
}

/// The audit follows only this last key, and takes its fate for that of the dataset.
async fn write_witness(context: &RunContext<'_>, master: NodeId) -> Result<Frame, CallError> {
    let mut connection =
        context.within(REPLY_TIMEOUT, context.connect(Caller::Driver, master)).await?;
    let mut history = History::default();
    let id = history.connect(master, connection.address, connection.own_requests);
    history.assign(id, Dataset::NAME);
    let (key, value) = (Key::string(0, Dataset::NAME.to_owned()), Payload { number: 1, size: 1 });
    history.send(id, Effect::Set { key, value }, None, Duration::ZERO, connection.output());
    let reply = context.within(REPLY_TIMEOUT, connection.receive()).await?;
    history.receive(id, reply.clone(), Duration::ZERO);
    context.history.replace(history);
    Ok(reply)
}

async fn await_replicas(context: &RunContext<'_>, probe: &mut Probe<'_>) -> Result<(), NoTimeZero> {
    let (scenario, master) = (context.scenario, context.scenario.first_master());
    let target = probe.info(master).await.ok().and_then(|info| info.offset());
    let root = |node| std::iter::successors(Some(node), |it| scenario.node(*it).master).last();
    for node in
        scenario.data_nodes().filter(|it| root(*it) == Some(master) && can_sync(context, *it))
    {
        while !probe.info(node).await.is_ok_and(|info| info.offset() >= target) {
            wait_for(context, node, NotReady::Unsynced(context.name(master).to_owned())).await?;
        }
    }
    Ok(())
}

fn accepted(reply: Result<Frame, CallError>) -> Result<(), NotReady> {
    match reply? {
        error @ Frame::Error(_) => Err(CallError::Rejected(show_reply(&error)).into()),
        _ => Ok(()),
    }
}
