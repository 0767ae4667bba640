//! The surviving master: the node that a new client would reach once things have settled.

use std::time::Duration;

use super::probe::Probe;
use super::stage::Stage;
use super::survey::Survey;
use super::world::{Caller, NodeStatus, World};
use crate::history::FinalRead;
use crate::model::NodeId;

/// For each reply of the final read.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum Survivor {
    Read(FinalRead),
    /// It refused to boot.
    Refused(NodeId),
    /// A new client would find no master, for this reason.
    Absent(String),
    /// There may be a master, but for this reason it was not read.
    Unread(String),
}

impl Survivor {
    pub fn read(&self) -> Option<&FinalRead> {
        match self {
            Self::Read(read) => Some(read),
            _ => None,
        }
    }
}

pub(super) async fn find_and_read<W: World>(stage: &Stage<'_, W>) -> Survivor {
    let survey = Survey::take(stage, &mut Probe::new(stage)).await;
    let master = match find(stage, &survey) {
        Ok(master) => master,
        Err(survivor) => return survivor,
    };
    stage.set_master(master);
    let status = stage.world.status(master);
    match (&status, status.obstacle()) {
        (NodeStatus::Refused(_), _) => Survivor::Refused(master),
        (_, Some(why)) => Survivor::Absent(cannot_read(stage, &why)),
        (_, None) => match read(stage, master).await {
            Ok(read) => Survivor::Read(read),
            Err(why) => Survivor::Unread(cannot_read(stage, &why)),
        },
    }
}

pub(super) fn cannot_read<W: World>(stage: &Stage<'_, W>, why: &str) -> String {
    format!("the surviving master, {}, cannot be read: {why}", stage.name(stage.master()))
}

/// Starts from the node that was last made master, which may have handed its role on since.
fn find<W: World>(stage: &Stage<'_, W>, survey: &Survey<'_, W>) -> Result<NodeId, Survivor> {
    let (heir, has_sentinels) = (stage.heir(), stage.scenario.sentinel.is_some());
    let mut node = heir;
    for _ in stage.scenario.data_nodes() {
        if survey.is_master(node) {
            return Ok(node);
        }
        let next = match survey.answers.contains_key(&node) {
            true => survey.upstream_of(node),
            false if has_sentinels => return Ok(node),
            false => match stage.master_at_boot(node) {
                None if !survey.is_running(node) => return stand_in(stage, survey, node),
                None => return Ok(node),
                next => next,
            },
        };
        let Some(next) = next else { break };
        node = next;
    }
    let why = format!("there is no master: {} is a replica, and follows none", stage.name(heir));
    Err(Survivor::Absent(why))
}

/// In place of a master that is down, the replica that a command has promoted.
fn stand_in<W: World>(
    stage: &Stage<'_, W>,
    survey: &Survey<'_, W>,
    down: NodeId,
) -> Result<NodeId, Survivor> {
    let is_promoted =
        |node: &NodeId| survey.is_master(*node) && stage.master_at_boot(*node).is_some();
    let mut promoted = stage.scenario.data_nodes().filter(is_promoted);
    match (promoted.next(), promoted.next()) {
        (Some(one), Some(other)) => {
            let (down, one, other) = (stage.name(down), stage.name(one), stage.name(other));
            Err(Survivor::Unread(format!("{down} is down, and both {one} and {other} are masters")))
        }
        (only, _) => Ok(only.unwrap_or(down)),
    }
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
    let result = stage.before(stage.now() + REPLY_TIMEOUT, io).await;
    result.ok_or("it does not answer")?.map_err(|error| error.to_string())
}
