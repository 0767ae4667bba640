//! After the clients have stopped: a failover that is due runs to its end, and replicas catch up.

use std::time::Duration;

use lastwrite_resp::Frame;

use super::probe::{INTERVAL, Probe};
use super::stage::Stage;
use super::survey::{Goals, Survey};
use super::world::World;
use super::{failover, sentinels};
use crate::model::NodeId;
use crate::tcp::Outages;

const IDLE_WRITE: [&[u8]; 2] = [b"DEL", b"lastwrite:no-such-key"];
/// The bounds on the time between two looks at a failover, which can take many minutes.
const FAILOVER_POLL: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];

pub(super) enum Settled {
    /// With the replicas that could have caught up, and have not.
    Done { laggards: Vec<NodeId>, has_failed_over: bool },
    /// A `lossless` group takes no write.
    Leaderless,
    /// The Sentinels had not finished a failover after this long.
    FailoverPending(Duration),
}

pub(super) async fn settle<W: World>(stage: &Stage<'_, W>) -> Settled {
    let (scenario, mut probe) = (stage.scenario, Probe::new(stage));
    // Expiry and pings keep a master's offset moving, so the goal is where it first stood.
    let mut goals = Goals::new();
    // A step or a client that never finished has held the run up, and must not use up this time.
    let stopped = stage.now();
    // Nor must the wait for TCP's next retransmission on a link that has healed.
    let retried = Outages::of(scenario, stage.history.borrow().steps()).over_at();
    let mut deadline = stopped.max(retried) + scenario.settle;
    if let Some(spec) = scenario.sentinel.as_ref().filter(|_| scenario.is_lossless()) {
        deadline += spec.options.down_after;
    }
    loop {
        let views = sentinels::views(stage, &mut probe).await;
        let named = sentinels::latest_master(stage, &views);
        named.into_iter().for_each(|(_, master)| stage.set_master(master));
        // No member's data can be taken for the group's until a majority has confirmed its leader.
        if scenario.is_lossless()
            && !matches!(probe.ask(stage.master(), &IDLE_WRITE).await, Ok(Frame::Integer(_)))
        {
            if stage.now() >= deadline {
                return Settled::Leaderless;
            }
            goals.clear();
            stage.sleep(INTERVAL).await;
            continue;
        }
        let survey = Survey::take(stage, &mut probe).await;
        if !scenario.is_lossless()
            && failover::is_due(stage, &mut probe, (&views, &survey), stopped).await
        {
            let waited = stage.now() - stopped;
            if waited > failover::longest(&views) {
                return Settled::FailoverPending(waited);
            }
            goals.clear();
            stage.sleep((waited / 16).clamp(FAILOVER_POLL[0], FAILOVER_POLL[1])).await;
            deadline = stage.now().max(retried) + scenario.settle;
            continue;
        }
        for (node, info) in &survey.answers {
            goals.entry(*node).or_insert(info.offset());
        }
        let laggards = survey.behind(&goals);
        if (laggards.is_empty() && survey.is_steady()) || stage.now() >= deadline {
            // It makes each node tell its observer where it stands, so that they can be compared.
            for node in survey.answers.keys() {
                let _ = probe.ask(*node, &[b"ROLE"]).await;
            }
            let has_failed_over = named.is_some_and(|(epoch, _)| epoch.0 > 0);
            return Settled::Done { laggards, has_failed_over };
        }
        stage.sleep(INTERVAL).await;
    }
}
