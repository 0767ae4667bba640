//! After the clients have stopped: replicas catch up, and the surviving master is read.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_resp::Frame;

use super::probe::{INTERVAL, Info, Probe};
use super::sentinels;
use super::stage::Stage;
use super::world::{Caller, NodeStatus, World};
use crate::history::FinalRead;
use crate::model::NodeId;

/// For each reply of the final read.
const PATIENCE: Duration = Duration::from_secs(10);
const IDLE_WRITE: [&[u8]; 2] = [b"DEL", b"lastwrite:no-such-key"];

/// The surviving master at the end of a run.
#[derive(Debug)]
pub enum Survivor {
    Read(FinalRead),
    /// It refused to boot.
    Refused(NodeId),
    /// Says which node it is, and why it could not be read.
    Down(String),
}

/// Returns the replicas that could have caught up, and have not; or `None` if a `lossless` group
/// takes no write.
pub(super) async fn settle<W: World>(stage: &Stage<'_, W>) -> Option<Vec<NodeId>> {
    let mut probe = Probe::new(stage);
    // Expiry and pings keep a master's offset moving, so the goal is where it first stood.
    let mut goals = BTreeMap::new();
    // A step or a client that never finished has held the run up, and must not use up this time.
    let deadline = stage.now() + stage.scenario.settle;
    loop {
        let named = sentinels::latest_master(stage, &mut probe).await;
        named.into_iter().for_each(|master| stage.set_master(master));
        // No member's data can be taken for the group's until a majority has confirmed its leader.
        if stage.scenario.is_lossless()
            && !matches!(probe.ask(stage.master(), &IDLE_WRITE).await, Ok(Frame::Integer(_)))
        {
            if stage.now() >= deadline {
                return None;
            }
            goals.clear();
            stage.sleep(INTERVAL).await;
            continue;
        }
        let survey = Survey::take(stage, &mut probe).await;
        for (node, info) in &survey.answers {
            goals.entry(*node).or_insert(info.offset());
        }
        let behind = survey.behind(&goals);
        // If the Sentinels' master is down, a failover may be under way.
        let has_master = named.is_none_or(|master| survey.answers.contains_key(&master));
        if (behind.is_empty() && survey.is_complete() && has_master) || stage.now() >= deadline {
            // It makes each node tell its observer where it stands, so that they can be compared.
            for node in survey.answers.keys() {
                let _ = probe.ask(*node, &[b"ROLE"]).await;
            }
            return Some(behind);
        }
        stage.sleep(INTERVAL).await;
    }
}

struct Survey<'a, W> {
    stage: &'a Stage<'a, W>,
    answers: BTreeMap<NodeId, Info>,
}

impl<'a, W: World> Survey<'a, W> {
    async fn take(stage: &'a Stage<'a, W>, probe: &mut Probe<'_, W>) -> Self {
        let mut answers = BTreeMap::new();
        for node in stage.scenario.data_nodes() {
            answers.extend(probe.info(node).await.map(|info| (node, info)));
        }
        Self { stage, answers }
    }

    /// Whether every running node has answered, and none is loading.
    fn is_complete(&self) -> bool {
        let stage = self.stage;
        let mut running =
            stage.scenario.data_nodes().filter(|n| stage.world.status(*n) == NodeStatus::Running);
        running.all(|node| self.answers.get(&node).is_some_and(|info| !info.is_set("loading")))
    }

    fn behind(&self, goals: &BTreeMap<NodeId, Option<u64>>) -> Vec<NodeId> {
        let lags = |replica: &NodeId| {
            self.source_of(*replica).is_some_and(|master| {
                let (ours, theirs) = (&self.answers[replica], &self.answers[&master]);
                !ours.is_link_up()
                    || ours.get("master_replid") != theirs.get("master_replid")
                    || ours.offset() < goals[&master]
            })
        };
        self.answers.keys().copied().filter(lags).collect()
    }

    /// The master at the head of a replica's chain, if every link and node on the way works.
    fn source_of(&self, replica: NodeId) -> Option<NodeId> {
        let mut node = replica;
        // Replicas may follow one another in a circle.
        for _ in 0..self.answers.len() {
            node = self.upstream_of(node).filter(|next| self.stage.is_link_open(node, *next))?;
            if self.answers[&node].get("role") == Some("master") {
                return Some(node);
            }
        }
        None
    }

    fn upstream_of(&self, node: NodeId) -> Option<NodeId> {
        let info = &self.answers[&node];
        let master = self.stage.node_at(info.get("master_host")?, info.get("master_port")?);
        master.filter(|master| self.answers.contains_key(master))
    }
}

pub(super) async fn read_surviving_master<W: World>(stage: &Stage<'_, W>) -> Survivor {
    let master = stage.master();
    let read = match stage.world.status(master) {
        NodeStatus::Refused(_) => return Survivor::Refused(master),
        status => match status.obstacle() {
            Some(why) => Err(why),
            None => read(stage, master).await,
        },
    };
    read.map_or_else(|why| unreadable(stage, &why), Survivor::Read)
}

pub(super) fn unreadable<W: World>(stage: &Stage<'_, W>, why: &str) -> Survivor {
    let name = stage.name(stage.master());
    Survivor::Down(format!("the surviving master, {name}, cannot be read: {why}"))
}

async fn read<W: World>(stage: &Stage<'_, W>, master: NodeId) -> Result<FinalRead, String> {
    let mut connection = patiently(stage, stage.connect(Caller::Driver, master)).await?;
    let mut read = FinalRead::new(master, stage.now());
    let queries = stage.history.borrow().final_queries();
    for query in queries {
        query.encode(connection.output());
        let reply = patiently(stage, connection.receive()).await?;
        read.receive(query, reply, stage.now()).map_err(|error| format!("it answers {error:?}"))?;
    }
    Ok(read)
}

async fn patiently<W: World, T>(
    stage: &Stage<'_, W>,
    io: impl Future<Output = std::io::Result<T>>,
) -> Result<T, String> {
    let result = stage.before(stage.now() + PATIENCE, io).await;
    result.ok_or("it does not answer")?.map_err(|error| error.to_string())
}
