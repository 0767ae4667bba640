//! After the clients have stopped, a failover that is due runs to its end, and replicas catch up.

use std::time::Duration;

use lastwrite_resp::Frame;
use lastwrite_scenario::NodeId;
use lastwrite_scenario::tcp::Outages;

use crate::context::RunContext;
use crate::probe::{POLL_INTERVAL, Probe};
use crate::topology::{TargetOffsets, Topology};
use crate::{cluster, failover, sentinels};

const IDLE_WRITE: [&[u8]; 2] = [b"DEL", b"lastwrite:no-such-key"];
/// The bounds on the time between two looks at a failover, which can take many minutes.
const FAILOVER_POLL: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];

pub(crate) enum Settled {
    /// The laggards are the replicas that could have caught up, and have not.
    Done { laggards: Vec<NodeId>, has_failed_over: bool },
    /// A `lossless` group takes no write.
    Leaderless,
    /// The Sentinels name the master at an address that leads nowhere.
    MasterMoved,
    /// The Sentinels had not finished a failover after this long.
    FailoverPending(Duration),
}

pub(crate) async fn settle(context: &RunContext<'_>) -> Settled {
    let (scenario, mut probe) = (context.scenario, Probe::new(context));
    // Expiry and pings keep a master's offset moving, so the goal is where it first stood.
    let mut targets = TargetOffsets::new();
    // A step or a client that never finished has held the run up, and must not use up this time.
    let stopped = context.now();
    // Nor must the wait for TCP's next retransmission on a link that has healed.
    let retried = Outages::of(scenario, context.history.borrow().steps()).over_at();
    let mut deadline = stopped.max(retried) + scenario.settle;
    if let Some(spec) = scenario.sentinel.as_ref().filter(|_| scenario.is_lossless()) {
        deadline += spec.options.down_after;
    }
    let cluster = scenario.cluster.map(|spec| cluster::Settling::new(context, spec, retried));
    loop {
        if let Some(cluster) = &cluster
            && cluster.goes_on(context, &mut probe).await
        {
            targets.clear();
            context
                .sleep(((context.now() - stopped) / 16).clamp(FAILOVER_POLL[0], FAILOVER_POLL[1]))
                .await;
            deadline = context.now().max(retried) + scenario.settle;
            continue;
        }
        let views = sentinels::views(context, &mut probe).await;
        let named = sentinels::latest_master(context, &views);
        named.into_iter().for_each(|(_, master)| context.set_master(master));
        // No member's data can be taken for the group's until a majority has confirmed its leader.
        if scenario.is_lossless()
            && !matches!(probe.ask(context.master(), &IDLE_WRITE).await, Ok(Frame::Integer(_)))
        {
            if context.now() >= deadline {
                return Settled::Leaderless;
            }
            targets.clear();
            context.sleep(POLL_INTERVAL).await;
            continue;
        }
        let topology = Topology::take(context, &mut probe).await;
        if !scenario.is_lossless()
            && failover::is_due(context, &mut probe, (&views, &topology), stopped).await
        {
            let waited = context.now() - stopped;
            if waited > failover::longest(&views) {
                return Settled::FailoverPending(waited);
            }
            targets.clear();
            context.sleep((waited / 16).clamp(FAILOVER_POLL[0], FAILOVER_POLL[1])).await;
            deadline = context.now().max(retried) + scenario.settle;
            continue;
        }
        for (node, info) in &topology.answers {
            targets.entry(*node).or_insert(info.offset());
        }
        let laggards = topology.behind(&targets);
        if (laggards.is_empty() && topology.is_steady()) || context.now() >= deadline {
            // It makes each node tell its observer where it stands, so that they can be compared.
            for node in topology.answers.keys() {
                let _ = probe.ask(*node, &[b"ROLE"]).await;
            }
            if !views.is_empty()
                && !views.iter().any(|it| it.has_address && it.master == context.master())
            {
                return Settled::MasterMoved;
            }
            let has_failed_over = named.is_some_and(|(epoch, _)| epoch.0 > 0);
            return Settled::Done { laggards, has_failed_over };
        }
        context.sleep(context.poll_interval()).await;
    }
}

/// A real binary has no observer inside it, and so must sum up its data itself. This comes last,
/// since a command that is new to a server takes memory, and can make it evict.
pub(crate) async fn ask_for_digests(context: &RunContext<'_>) {
    let mut probe = Probe::new(context);
    for node in context.scenario.data_nodes() {
        if probe.info(node).await.is_ok() {
            let _ = probe.ask(node, &[b"DEBUG", b"DIGEST"]).await;
            // The digest counts only if the offset has not moved meanwhile, and if no field can expire.
            let _ = probe.ask(node, &[b"INFO"]).await;
        }
    }
}
