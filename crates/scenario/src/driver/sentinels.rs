//! What the driver tells the Sentinels, and asks them.

use std::time::Duration;

use lastwrite_config::{Endpoint, Epoch, GroupOptions, GroupRecord, SentinelFile};
use lastwrite_resp::Frame;

use super::probe::Probe;
use super::stage::Stage;
use super::world::{Caller, World};
use crate::model::{NodeId, SentinelSpec};

/// The name under which the Sentinels know the master.
const GROUP: &str = "mymaster";
const WHERE_IS_THE_MASTER: [&[u8]; 3] = [b"SENTINEL", b"GET-MASTER-ADDR-BY-NAME", GROUP.as_bytes()];
/// How long a client waits for one Sentinel, beyond the time that the network takes.
const PATIENCE: Duration = Duration::from_millis(500);

/// What a Sentinel's file holds before its first boot.
pub(super) fn directives<W: World>(stage: &Stage<'_, W>, spec: &SentinelSpec) -> String {
    let master = stage.scenario.first_master();
    let options = GroupOptions {
        auth_pass: stage.scenario.node(master).config.requirepass.clone(),
        ..spec.options.clone()
    };
    let group =
        GroupRecord { master: Some(stage.world.endpoint(master)), options, ..Default::default() };
    let file = SentinelFile { groups: [(GROUP.to_owned(), group)].into(), ..Default::default() };
    String::from_utf8_lossy(&file.rewrite(b"")).into_owned()
}

pub(super) async fn ask_for_master<W: World>(
    stage: &Stage<'_, W>,
    caller: Caller<'_>,
    sentinel: NodeId,
) -> Option<NodeId> {
    let ask = async { stage.connect(caller, sentinel).await?.call(&WHERE_IS_THE_MASTER).await };
    let reply = stage.before(stage.now() + stage.handshake() * 2 + PATIENCE, ask).await?;
    node_at(stage, &reply.ok()?)
}

/// The master in the latest configuration that any Sentinel will tell.
pub(super) async fn latest_master<W: World>(
    stage: &Stage<'_, W>,
    probe: &mut Probe<'_, W>,
) -> Option<NodeId> {
    let mut claims = Vec::new();
    for sentinel in stage.scenario.sentinels() {
        // In this order, a failover between the two cannot pair an old master with a new epoch.
        if let Ok(group) = describe(probe, sentinel, b"MASTER").await
            && let Ok(address) = probe.ask(sentinel, &WHERE_IS_THE_MASTER).await
        {
            let epoch = field(&group, "config-epoch").and_then(Epoch::parse);
            claims.extend(epoch.zip(node_at(stage, &address)));
        }
    }
    claims.into_iter().max().map(|(_, master)| master)
}

/// The error says what the Sentinel has yet to learn.
pub(super) async fn check_acquaintance<W: World>(
    stage: &Stage<'_, W>,
    probe: &mut Probe<'_, W>,
    sentinel: NodeId,
) -> Result<(), String> {
    let (scenario, master) = (stage.scenario, stage.scenario.first_master());
    let is_listed = |node: &NodeId| {
        scenario.node(*node).master == Some(master)
            && scenario.node(*node).config.replica_announced
            && stage.world.status(*node).has_process()
    };
    let replicas = scenario.node_ids().filter(is_listed).count();
    let others = scenario.sentinels().count() - 1;
    for (table, flag, wanted) in
        [("REPLICAS", "slave", replicas), ("SENTINELS", "sentinel", others)]
    {
        let is_known = |row: &&Frame| {
            field(row, "flags") == Some(flag.as_bytes())
                && field(row, "runid").is_some_and(|id| !id.is_empty())
        };
        let known = match describe(probe, sentinel, table.as_bytes()).await? {
            Frame::Array(rows) => rows.iter().filter(is_known).count(),
            _ => 0,
        };
        if known < wanted {
            return Err(format!("SENTINEL {table} shows {known} of {wanted} in good order"));
        }
    }
    Ok(())
}

async fn describe<W: World>(
    probe: &mut Probe<'_, W>,
    sentinel: NodeId,
    table: &[u8],
) -> Result<Frame, String> {
    probe.ask(sentinel, &[b"SENTINEL", table, GROUP.as_bytes()]).await
}

fn field<'a>(row: &'a Frame, name: &str) -> Option<&'a [u8]> {
    let Frame::Array(cells) = row else { return None };
    cells.as_chunks().0.iter().find_map(|pair| match pair {
        [Frame::Bulk(key), Frame::Bulk(value)] if key == name.as_bytes() => Some(&value[..]),
        _ => None,
    })
}

fn node_at<W: World>(stage: &Stage<'_, W>, address: &Frame) -> Option<NodeId> {
    let Frame::Array(parts) = address else { return None };
    let [Frame::Bulk(host), Frame::Bulk(port)] = &parts[..] else { return None };
    stage.node_at(str::from_utf8(host).ok()?, str::from_utf8(port).ok()?)
}

/// The master that a node's configuration file names, since a Sentinel may have rewritten it.
pub(super) fn stored_master(config_file: &str) -> Option<Endpoint> {
    let line = config_file.lines().rev().find_map(|line| line.strip_prefix("replicaof "))?;
    let (host, port) = line.split_once(' ')?;
    Some(Endpoint { host: host.to_owned(), port: port.parse().ok()? })
}
