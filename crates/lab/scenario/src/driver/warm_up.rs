//! From the first boot to time zero, when every replica has finished its first sync and the
//! Sentinels know the replicas and one another.

use std::time::Duration;

use lastwrite_resp::{Frame, Info};

use super::probe::{INTERVAL, Probe};
use super::sentinels;
use super::stage::Stage;
use super::world::{NodeStatus, World};
use crate::model::NodeId;

const LIMIT: Duration = Duration::from_mins(10);
/// A first sync is not over while the files that it brought about are being written.
const BACKGROUND_WORK: [&str; 4] =
    ["loading", "rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoTimeZero {
    #[error("{node} stopped before time zero: {why}")]
    Stopped { node: String, why: String },
    #[error("{node} was not ready {} minutes after the first boot: {why}", LIMIT.as_secs() / 60)]
    NotReady { node: String, why: String },
}

pub(super) async fn warm_up<W: World>(stage: &Stage<'_, W>) -> Result<(), NoTimeZero> {
    let scenario = stage.scenario;
    for node in scenario.data_nodes() {
        stage.start(node).await;
    }
    let mut probe = Probe::new(stage);
    // Members sync only with a leader, whom it takes Sentinels to elect.
    if scenario.is_lossless() {
        for node in scenario.data_nodes() {
            probe.loaded(node).await;
        }
        start_sentinels(stage).await;
    }
    // Links come first, so that a replica which cannot sync is named, and not its master.
    for check in [check_link, check_replicas, check_files] {
        for node in scenario.data_nodes() {
            while can_sync(stage, node)
                && let Err(why) = probe.info(node).await.and_then(|info| check(stage, node, &info))
            {
                check_nobody_stopped(stage, scenario.data_nodes())?;
                wait_for(stage, node, why).await?;
            }
        }
    }
    check_nobody_stopped(stage, scenario.data_nodes())?;
    if W::FORKS {
        await_streams(stage, &mut probe).await?;
    }

    // Started now, they find every replica in their first INFO, instead of ten seconds later.
    if !scenario.is_lossless() {
        start_sentinels(stage).await;
    }
    for sentinel in scenario.sentinels() {
        while can_sync(stage, scenario.first_master())
            && let Err(why) = sentinels::check_acquaintance(stage, &mut probe, sentinel).await
        {
            check_nobody_stopped(stage, scenario.node_ids())?;
            wait_for(stage, sentinel, why).await?;
        }
    }
    Ok(())
}

async fn start_sentinels<W: World>(stage: &Stage<'_, W>) {
    for sentinel in stage.scenario.sentinels() {
        stage.start(sentinel).await;
    }
}

/// Sends a message down each stream, and waits until every replica has it.
async fn await_streams<W: World>(
    stage: &Stage<'_, W>,
    probe: &mut Probe<'_, W>,
) -> Result<(), NoTimeZero> {
    let scenario = stage.scenario;
    for replica in scenario.data_nodes().filter(|node| can_sync(stage, *node)) {
        let chain = std::iter::successors(Some(replica), |node| scenario.node(*node).master);
        let Some(master) = chain.skip(1).last() else { continue };
        let before = probe.info(replica).await.map(|info| info.offset());
        let sent = probe.ask(master, &[b"PUBLISH", b"lastwrite", b""]).await;
        while matches!(sent, Ok(Frame::Integer(_)))
            && probe.info(replica).await.map(|info| info.offset()) == before
        {
            wait_for(stage, replica, "its master sends it nothing".to_owned()).await?;
        }
    }
    Ok(())
}

async fn wait_for<W: World>(
    stage: &Stage<'_, W>,
    node: NodeId,
    why: String,
) -> Result<(), NoTimeZero> {
    if stage.now() >= LIMIT {
        return Err(NoTimeZero::NotReady { node: stage.name(node).into(), why });
    }
    stage.sleep(INTERVAL).await;
    Ok(())
}

fn check_nobody_stopped<W: World>(
    stage: &Stage<'_, W>,
    nodes: impl Iterator<Item = NodeId>,
) -> Result<(), NoTimeZero> {
    let mut nodes = nodes.filter(|node| !refused_as_expected(stage, *node));
    let stopped = nodes.find_map(|node| {
        let why = stage.world.status(node).obstacle()?;
        Some(NoTimeZero::Stopped { node: stage.name(node).into(), why })
    });
    stopped.map_or(Ok(()), Err)
}

fn refused_as_expected<W: World>(stage: &Stage<'_, W>, node: NodeId) -> bool {
    matches!(stage.world.status(node), NodeStatus::Refused(_))
        && stage.scenario.expect.refused.contains(&node)
}

/// Whether the node runs, and so does every node between it and its chain's master.
fn can_sync<W: World>(stage: &Stage<'_, W>, node: NodeId) -> bool {
    let mut chain = std::iter::successors(Some(node), |node| stage.scenario.node(*node).master);
    chain.all(|node| !refused_as_expected(stage, node))
}

fn check_link<W: World>(stage: &Stage<'_, W>, node: NodeId, info: &Info) -> Result<(), String> {
    match stage.scenario.node(node).master.filter(|_| !info.is_link_up()) {
        Some(master) => Err(format!("it has not synced with {}", stage.name(master))),
        None => Ok(()),
    }
}

fn check_replicas<W: World>(stage: &Stage<'_, W>, node: NodeId, info: &Info) -> Result<(), String> {
    let follows = |other: &NodeId| stage.scenario.node(*other).master == Some(node);
    let replicas =
        stage.scenario.node_ids().filter(follows).filter(|r| can_sync(stage, *r)).count();
    match info.online_replicas() {
        online if online < replicas => {
            Err(format!("{online} of its {replicas} replicas are online"))
        }
        _ => Ok(()),
    }
}

fn check_files<W: World>(_: &Stage<'_, W>, _: NodeId, info: &Info) -> Result<(), String> {
    if info.get("lossless_epoch") != info.get("lossless_fence") {
        return Err("its log is not of the leader's epoch yet".to_owned());
    }
    match BACKGROUND_WORK.into_iter().find(|field| info.is_set(field)) {
        Some(field) => Err(format!("INFO still says {field}:1")),
        None => Ok(()),
    }
}
