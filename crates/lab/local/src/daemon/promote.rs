//! Making a chosen node the master.
//!
//! The old master's writes are paused until it follows the new one, so none is lost if the two are
//! connected. Sentinels would undo a promotion that they had not made, so they are asked to make it.

use std::time::Duration;

use lastwrite_resp::{Frame, Info};

use super::cluster::{Cluster, store_role};
use super::faults::check_alive;
use super::message::Say;
use super::plan::MASTER_NAME;
use super::priority;
use super::probe::{self, fields_of, name_at, poll_until, request};
use super::problem::{Problem, Result};
use super::status::{Role, Status};
use crate::supervisor::Member;

/// This is short of `down-after-milliseconds`, since a paused master keeps the Sentinels waiting too.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);
/// A Sentinel reads a replica's `INFO` every ten seconds.
const SENTINEL_TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_PAUSE_MS: &str = "30000";

pub(super) async fn promote(cluster: &Cluster, target: &Member, say: Say<'_>) -> Result<String> {
    let (name, status) = (target.name.as_str(), cluster.status().await);
    check_alive(target)?;
    let Some(node) = status.node(name) else {
        return Err(Problem::new(
            format_args!("{name} is a Sentinel"),
            "promote a node, such as b",
        ));
    };
    let role = node.answer().map_err(|why| failed(target, why))?.role;
    if status.sentinels.is_empty() {
        return by_hand(cluster, target).await;
    }
    match role {
        Role::Master if status.master.as_deref() == Some(name) => {
            Ok(format!("{name} is the master already."))
        }
        Role::Master => Err(failed(target, "the Sentinels have yet to make it a replica")),
        Role::Replica => {
            let outcome = async {
                priority::raise(target).await?;
                through_sentinels(cluster, &status, target, say).await
            }
            .await;
            let restored = priority::restore(target).await;
            outcome.and_then(|sentence| restored.map(|()| sentence))
        }
    }
}

async fn by_hand(cluster: &Cluster, target: &Member) -> Result<String> {
    let mut sentence = hand_over(cluster, target, async || {
        run_command(target, &["REPLICAOF", "NO", "ONE"]).await?;
        run_command(target, &["CONFIG", "REWRITE"]).await.map(drop)
    })
    .await?;
    for member in cluster.nodes().filter(|member| member.index != target.index) {
        if !member.has_process() {
            store_role(member, target)?;
        } else if !member.is_running() || follow(member, target).await.is_err() {
            sentence += &format!(" {} was not told: repeat this once it answers.", member.name);
        }
    }
    Ok(sentence)
}

async fn through_sentinels(
    cluster: &Cluster,
    status: &Status,
    target: &Member,
    say: Say<'_>,
) -> Result<String> {
    let mut views = cluster.sentinels().zip(&status.sentinels);
    let sentinel = views.find_map(|(member, view)| {
        (Some(&view.report.as_ref()?.master) == status.master.as_ref()).then_some(member)
    });
    let sentinel = sentinel.ok_or_else(|| failed(target, "no Sentinel answers"))?;
    let (name, leader) = (target.name.as_str(), &sentinel.name);
    if !would_choose(cluster, sentinel, target).await {
        say(&format!("Waiting until {leader} prefers {name}, which takes up to ten seconds"));
        if !while_alive(target, async || would_choose(cluster, sentinel, target).await).await? {
            return Err(failed(target, format!("{leader} cannot reach it, or prefers another")));
        }
    }
    let sentence = hand_over(cluster, target, async || {
        let asked = request(sentinel, &["SENTINEL", "FAILOVER", MASTER_NAME]).await;
        asked.map_err(|why| failed(target, format!("{leader} says {why}")))?;
        let is_master =
            async || probe::node(cluster, target).await.is_ok_and(|it| it.role == Role::Master);
        let promoted = while_alive(target, is_master).await?;
        promoted.then_some(()).ok_or_else(|| failed(target, format!("{leader} did not choose it")))
    })
    .await?;
    let is_known =
        async || probe::sentinel(cluster, sentinel).await.is_ok_and(|view| view.master == name);
    poll_until(SENTINEL_TIMEOUT, is_known).await;
    Ok(sentence)
}

/// Whether the condition came to hold in time. There is no use in waiting once the target is dead.
async fn while_alive(target: &Member, holds: impl AsyncFn() -> bool) -> Result<bool> {
    let held = poll_until(SENTINEL_TIMEOUT, async || !target.has_process() || holds().await).await;
    check_alive(target).map(|()| held)
}

/// Whether, of the replicas that the Sentinel takes for alive, the target alone ranks first.
async fn would_choose(cluster: &Cluster, sentinel: &Member, target: &Member) -> bool {
    let Ok(Frame::Array(replicas)) =
        request(sentinel, &["SENTINEL", "REPLICAS", MASTER_NAME]).await
    else {
        return false;
    };
    let priority = |replica: &Info| replica.number::<u64>("slave-priority");
    let fit = replicas
        .iter()
        .map(fields_of)
        .filter(|it| it.get("flags") == Some("slave") && priority(it) > Some(0));
    let (ours, rivals): (Vec<_>, Vec<_>) =
        fit.partition(|it| name_at(cluster, it, ["ip", "port"]) == target.name);
    ours.first().is_some_and(|ours| rivals.iter().all(|rival| priority(ours) < priority(rival)))
}

/// Runs `switch_over` while the target's master, if that answers, takes no writes.
async fn hand_over(
    cluster: &Cluster,
    target: &Member,
    switch_over: impl AsyncFnOnce() -> Result<()>,
) -> Result<String> {
    let (name, status) = (target.name.as_str(), cluster.status().await);
    let follows = status.node(name).and_then(|node| node.report.as_ref()?.follows.clone());
    let old = status.master.clone().or(follows).and_then(|old| cluster.find(&old).ok());
    let Some(old) =
        old.filter(|old| old.index != target.index && status.claimants().contains(&&*old.name))
    else {
        return switch_over().await.map(|()| format!("{name} is the master."));
    };
    run_command(old, &["CLIENT", "PAUSE", LONGEST_PAUSE_MS, "WRITE"]).await?;
    let has_caught_up =
        async || match (probe::node(cluster, old).await, probe::node(cluster, target).await) {
            (Ok(old), Ok(new)) => {
                old.replication_id == new.replication_id && new.offset >= old.offset
            }
            _ => false,
        };
    let caught_up = poll_until(CATCH_UP_TIMEOUT, has_caught_up).await;
    let outcome = async {
        switch_over().await?;
        follow(old, target).await
    }
    .await;
    // If it does not answer, the pause runs out by itself.
    let _ = request(old, &["CLIENT", "UNPAUSE"]).await;
    outcome.map(|()| match caught_up {
        true => format!("{name} is the master, with every write that {} had.", old.name),
        false if cluster.is_lossless => {
            format!("{name} is the master, with every write that was acknowledged.")
        }
        false => {
            format!("{name} is the master. It was behind {}, and what it lacked is lost.", old.name)
        }
    })
}

/// Sentinels may undo this.
pub(super) async fn follow_by_hand(
    cluster: &Cluster,
    replica: &Member,
    master: &Member,
) -> Result<String> {
    let (name, master_name) = (&replica.name, &master.name);
    let are_nodes = !replica.folder.is_sentinel && !master.folder.is_sentinel;
    if !are_nodes || replica.index == master.index || cluster.shards.is_some() {
        let cause = format!("{name} cannot follow {master_name}");
        return Err(Problem::new(
            cause,
            "name two nodes; in a Redis Cluster, send CLUSTER REPLICATE",
        ));
    }
    match replica.has_process() {
        true => follow(replica, master).await?,
        false => store_role(replica, master)?,
    }
    Ok(format!("{name} follows {master_name}."))
}

async fn follow(member: &Member, master: &Member) -> Result<()> {
    let (host, port) = (master.address().ip().to_string(), master.address().port().to_string());
    run_command(member, &["REPLICAOF", &host, &port]).await?;
    run_command(member, &["CONFIG", "REWRITE"]).await.map(drop)
}

pub(super) async fn run_command(member: &Member, command: &[&str]) -> Result<Frame> {
    request(member, command).await.map_err(|why| {
        Problem::new(
            format_args!("{} failed on {}: {why}", command.join(" "), member.name),
            "`lastwrite cluster status` shows how far the promotion got; it can be repeated",
        )
    })
}

fn failed(target: &Member, why: impl AsRef<str>) -> Problem {
    Problem::new(
        format_args!("cannot promote {}: {}", target.name, why.as_ref()),
        "`lastwrite cluster status` shows what is down or cut; try again once that is mended",
    )
}
