//! From the first boot to time zero, when every replica has finished its first sync and the
//! Sentinels know the replicas and one another.

use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_history::CallError;
use lastwrite_resp::{Frame, Info};
use lastwrite_scenario::NodeId;

use crate::context::RunContext;
use crate::probe::{POLL_INTERVAL, Probe};
use crate::world::NodeStatus;
use crate::{cluster, dataset, sentinels};

const LIMIT: Duration = Duration::from_mins(10);
/// A first sync is not over while the files that it brought about are being written.
const BACKGROUND_WORK: [&str; 4] =
    ["loading", "rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoTimeZero {
    #[error("{node} stopped before time zero: {why}")]
    Stopped { node: String, why: CallError },
    #[error("{node} was not ready {} minutes after the first boot: {why}", LIMIT.as_secs() / 60)]
    NotReady { node: String, why: NotReady },
}

/// What a node or a Sentinel still lacks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotReady {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("it has not synced with {0}")]
    Unsynced(String),
    #[error("{online} of its {replicas} replicas are online")]
    ReplicasOffline { online: usize, replicas: usize },
    #[error("its master sends it nothing")]
    SilentMaster,
    #[error("its log is not of the leader's epoch yet")]
    OldEpoch,
    #[error("INFO still says {0}:1")]
    Busy(&'static str),
    #[error("SENTINEL {table} shows {known} of {wanted} in good order")]
    Undiscovered { table: &'static str, known: usize, wanted: usize },
    #[error(
        "it does not serve yet, and knows the roles of {known} of the Cluster's {wanted} nodes"
    )]
    Unformed { known: usize, wanted: usize },
}

pub(crate) async fn warm_up(context: &RunContext<'_>) -> Result<(), NoTimeZero> {
    let scenario = context.scenario;
    for node in scenario.data_nodes() {
        context.start(node).await;
        if !scenario.boot_gap.is_zero() {
            context.sleep(scenario.boot_gap).await;
        }
    }
    let mut probe = Probe::new(context);
    // Members sync only with a leader, whom it takes Sentinels to elect.
    if scenario.is_lossless() {
        for node in scenario.data_nodes() {
            probe.loaded(node).await;
        }
        start_sentinels(context).await;
    }
    if let Some(spec) = scenario.cluster {
        cluster::form(context, &mut probe, spec).await?;
        cluster::await_agreement(context, &mut probe).await?;
    }
    await_syncs(context, &mut probe).await?;
    // Redis may hold a new replica's stream back. A prediction does the same, to begin when Redis would.
    if context.world.forks() || (scenario.server == Profile::Redis72 && !scenario.is_lossless()) {
        await_streams(context, &mut probe).await?;
    }
    if let Some(dataset) = scenario.dataset {
        dataset::write(context, &mut Probe::patient(context), dataset).await?;
        await_syncs(context, &mut probe).await?;
    }

    // Started now, they find every replica in their first INFO, instead of ten seconds later.
    if !scenario.is_lossless() {
        start_sentinels(context).await;
    }
    for sentinel in scenario.sentinels() {
        while can_sync(context, scenario.first_master())
            && let Err(why) = sentinels::check_discovery(context, &mut probe, sentinel).await
        {
            check_nobody_stopped(context, scenario.node_ids())?;
            wait_for(context, sentinel, why).await?;
        }
    }
    Ok(())
}

async fn await_syncs(context: &RunContext<'_>, probe: &mut Probe<'_>) -> Result<(), NoTimeZero> {
    let scenario = context.scenario;
    // Links come first, so that a replica which cannot sync is named, and not its master.
    for check in [check_link, check_replicas, check_files] {
        for node in scenario.data_nodes() {
            while can_sync(context, node)
                && let Err(why) = probe
                    .info(node)
                    .await
                    .map_err(NotReady::Call)
                    .and_then(|info| check(context, node, &info))
            {
                check_nobody_stopped(context, scenario.data_nodes())?;
                wait_for(context, node, why).await?;
            }
        }
    }
    check_nobody_stopped(context, scenario.data_nodes())
}

async fn start_sentinels(context: &RunContext<'_>) {
    for sentinel in context.scenario.sentinels() {
        context.start(sentinel).await;
    }
}

/// Sends a message down each stream, and waits until every replica has it.
async fn await_streams(context: &RunContext<'_>, probe: &mut Probe<'_>) -> Result<(), NoTimeZero> {
    let scenario = context.scenario;
    for replica in scenario.data_nodes().filter(|node| can_sync(context, *node)) {
        let chain = std::iter::successors(Some(replica), |node| scenario.node(*node).master);
        let Some(master) = chain.skip(1).last() else { continue };
        let before = probe.info(replica).await.map(|info| info.offset());
        // A Cluster sends messages over its bus, but has no data yet that a flush could take.
        let message: &[&[u8]] = match scenario.cluster {
            Some(_) => &[b"FLUSHDB"],
            None => &[b"PUBLISH", b"lastwrite", b""],
        };
        let sent = probe.ask(master, message).await;
        while matches!(sent, Ok(Frame::Integer(_) | Frame::Simple(_)))
            && probe.info(replica).await.map(|info| info.offset()) == before
        {
            wait_for(context, replica, NotReady::SilentMaster).await?;
        }
    }
    Ok(())
}

pub(crate) async fn wait_for(
    context: &RunContext<'_>,
    node: NodeId,
    why: NotReady,
) -> Result<(), NoTimeZero> {
    if context.now() >= LIMIT {
        return Err(NoTimeZero::NotReady { node: context.name(node).into(), why });
    }
    context.sleep(POLL_INTERVAL).await;
    Ok(())
}

fn check_nobody_stopped(
    context: &RunContext<'_>,
    nodes: impl Iterator<Item = NodeId>,
) -> Result<(), NoTimeZero> {
    let mut nodes = nodes.filter(|node| !refused_as_expected(context, *node));
    let stopped = nodes.find_map(|node| {
        let why = context.world.status(node).obstacle()?;
        Some(NoTimeZero::Stopped { node: context.name(node).into(), why })
    });
    stopped.map_or(Ok(()), Err)
}

fn refused_as_expected(context: &RunContext<'_>, node: NodeId) -> bool {
    matches!(context.world.status(node), NodeStatus::Refused(_))
        && context.scenario.expect.refused.contains(&node)
}

/// Whether the node runs, and so does every node between it and its chain's master.
pub(crate) fn can_sync(context: &RunContext<'_>, node: NodeId) -> bool {
    let mut chain = std::iter::successors(Some(node), |node| context.scenario.node(*node).master);
    chain.all(|node| !refused_as_expected(context, node))
}

fn check_link(context: &RunContext<'_>, node: NodeId, info: &Info) -> Result<(), NotReady> {
    match context.scenario.node(node).master.filter(|_| !info.is_link_up()) {
        Some(master) => Err(NotReady::Unsynced(context.name(master).to_owned())),
        None => Ok(()),
    }
}

fn check_replicas(context: &RunContext<'_>, node: NodeId, info: &Info) -> Result<(), NotReady> {
    let follows = |other: &NodeId| context.scenario.node(*other).master == Some(node);
    let replicas =
        context.scenario.node_ids().filter(follows).filter(|r| can_sync(context, *r)).count();
    match info.online_replicas() {
        online if online < replicas => Err(NotReady::ReplicasOffline { online, replicas }),
        _ => Ok(()),
    }
}

fn check_files(_: &RunContext<'_>, _: NodeId, info: &Info) -> Result<(), NotReady> {
    if info.get("lossless_epoch") != info.get("lossless_fence") {
        return Err(NotReady::OldEpoch);
    }
    match BACKGROUND_WORK.into_iter().find(|field| info.is_set(field)) {
        Some(field) => Err(NotReady::Busy(field)),
        None => Ok(()),
    }
}
