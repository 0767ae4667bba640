//! What differs in a Redis Cluster, whose nodes keep and change their roles themselves.

use std::time::Duration;

use lastwrite_resp::Frame;
use lastwrite_scenario::{ClusterSpec, NodeId};

use super::cluster::Cluster;
use super::faults::check_alive;
use super::message::Say;
use super::probe::{self, fields_of, poll_until, request};
use super::problem::{Problem, Result};
use super::promote::run_command;
use super::status::Role;
use crate::supervisor::Member;

const GOSSIP_TIMEOUT: Duration = Duration::from_secs(30);
/// A replica gives a manual failover up after five seconds.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(6);

/// Shares out the slots among nodes that have just started for the first time.
pub(super) async fn form(cluster: &Cluster, spec: ClusterSpec) -> Result<()> {
    let members = cluster.members();
    for member in members {
        let epoch = (member.index + 1).to_string();
        run_command(member, &["CLUSTER", "SET-CONFIG-EPOCH", &epoch]).await?;
        for other in &members[..member.index] {
            let (endpoint, bus) = (other.endpoint(), other.folder.address.bus_port());
            let [port, bus] = [endpoint.port, bus].map(|port| port.to_string());
            run_command(member, &["CLUSTER", "MEET", &endpoint.host, &port, &bus]).await?;
        }
    }
    for shard in members.chunks(1 + spec.replicas) {
        let slots = spec.slots_of(spec.shard_of(NodeId(shard[0].index)));
        let [first, last] = [slots.start, slots.end - 1].map(|slot| slot.to_string());
        run_command(&shard[0], &["CLUSTER", "ADDSLOTSRANGE", &first, &last]).await?;
        let Frame::Bulk(id) = run_command(&shard[0], &["CLUSTER", "MYID"]).await? else { continue };
        let command = ["CLUSTER", "REPLICATE", &String::from_utf8_lossy(&id)];
        for replica in &shard[1..] {
            // It refuses until it has heard of its master.
            if !poll_until(GOSSIP_TIMEOUT, async || request(replica, &command).await.is_ok()).await
            {
                run_command(replica, &command).await?;
            }
        }
    }
    Ok(())
}

pub(super) async fn await_serving(cluster: &Cluster) -> Result<()> {
    for member in cluster.members() {
        let serves = async || {
            let info = request(member, &["CLUSTER", "INFO"]).await.map(|it| fields_of(&it));
            info.is_ok_and(|info| info.get("cluster_state") == Some("ok"))
        };
        if !poll_until(GOSSIP_TIMEOUT, serves).await {
            let cause = format!("{} still says that the Cluster is down", member.name);
            return Err(Problem::new(cause, "`lastwrite cluster logs` says more"));
        }
    }
    Ok(())
}

/// The master pauses its writes until the replica has them all, so none is lost.
pub(super) async fn promote(cluster: &Cluster, target: &Member) -> Result<String> {
    check_alive(target)?;
    let name = &target.name;
    let is_master =
        async || probe::node(cluster, target).await.is_ok_and(|it| it.role == Role::Master);
    if is_master().await {
        return Ok(format!("{name} is a master already."));
    }
    run_command(target, &["CLUSTER", "FAILOVER"]).await?;
    if !poll_until(FAILOVER_TIMEOUT, is_master).await {
        let remedy = "it must reach its master, and a majority of all the masters";
        return Err(Problem::new(format_args!("{name} was not elected"), remedy));
    }
    Ok(format!("{name} is now the master of its shard."))
}

/// A dead master would come back at the next `up` with less than its replicas, and roll them back.
pub(super) async fn replace_dead_masters(cluster: &Cluster, say: Say<'_>) -> Result<()> {
    let status = cluster.status().await;
    for dead in cluster.nodes().filter(|member| !member.has_process()) {
        let followers = cluster.nodes().filter_map(|member| {
            let report = status.node(&member.name)?.report.as_ref()?;
            (report.follows.as_ref() == Some(&dead.name)).then_some((member, report.offset))
        });
        if let Some((successor, _)) = followers.max_by_key(|(_, offset)| *offset) {
            run_command(successor, &["CLUSTER", "FAILOVER", "TAKEOVER"]).await?;
            say(&format!("{} takes the place of {}, which is down.", successor.name, dead.name));
        }
    }
    Ok(())
}
