//! Who leads at the next `up`, if the master is dead when the cluster goes down.
//!
//! A master that came back with less than its replicas would roll them back, or empty them.

use super::cluster::{Cluster, state_of};
use super::lifecycle;
use super::status::{NodeReport, Role, State, Status};
use crate::supervisor::{Member, ProcessState};

/// The dead master, and the node that has the most: it may be that master itself.
pub(super) struct Succession<'a> {
    pub(super) dead: &'a Member,
    pub(super) successor: &'a Member,
}

/// `before` is how things stood while the Sentinels ran, which they no longer may. This leaves
/// every link severed. A `lossless` group needs no help, since it elects the longest log,
/// and a Redis Cluster has had its own.
pub(super) async fn find<'a>(cluster: &'a Cluster, before: &Status) -> Option<Succession<'a>> {
    let named = before.master.as_deref().and_then(|name| cluster.find(name).ok());
    let has_master = named.map_or(!before.claimants().is_empty(), |it| it.has_process());
    if has_master || cluster.is_lossless || cluster.shards.is_some() {
        return None;
    }
    let stored = survey_in_isolation(cluster).await;
    let report = |member: &Member| stored.node(member.name.as_str())?.report.as_ref();
    let followed = cluster.nodes().filter_map(|member| report(member)?.follows.as_deref());
    let dead = named.or_else(|| {
        let mut candidates = stored.claimants().into_iter().chain(followed);
        candidates.find_map(|name| cluster.find(name).ok().filter(|it| !it.has_process()))
    })?;

    // One that the Sentinels have just promoted may have taken writes of its own.
    let is_promoted = |member: &Member| before.claimants().contains(&&*member.name);
    let others = cluster.nodes().filter(|member| member.index != dead.index);
    let (best, theirs) = others
        .filter_map(|member| Some((member, report(member)?)))
        .max_by_key(|(member, report)| (is_promoted(member), report.offset))?;
    let is_their_link = |ends: &[String; 2]| ends.contains(&dead.name) && ends.contains(&best.name);
    let kept_up = best.has_process() && !before.cuts.iter().any(is_their_link);
    let stays = !is_promoted(best)
        && report(dead).is_some_and(|ours| has_as_much(ours, state_of(dead).0, theirs, kept_up));
    Some(Succession { dead, successor: if stays { dead } else { best } })
}

/// Only its own boot tells what a node's files hold.
async fn survey_in_isolation(cluster: &Cluster) -> Status {
    for member in cluster.nodes() {
        (0..member.index).for_each(|other| cluster.supervisor.proxy.sever(member.index, other));
    }
    let down = cluster.nodes().filter_map(|member| match member.state() {
        ProcessState::Ended(ending) => Some((member, ending)),
        _ => None,
    });
    let down: Vec<_> = down.collect();
    for (member, _) in &down {
        // One that cannot boot gives no report, and so is not chosen.
        let _ = lifecycle::launch(cluster, &[member]).await;
    }
    let status = cluster.status().await;
    down.into_iter().for_each(|(member, ending)| member.kill_blocking(ending));
    status
}

/// An RDB tells its offset. An AOF does not, but lacks only what a power cut took from it.
fn has_as_much(master: &NodeReport, state: State, replica: &NodeReport, kept_up: bool) -> bool {
    match master.appendfsync.as_deref() {
        _ if master.role != Role::Master || (master.keys == 0 && replica.keys > 0) => false,
        None => master.offset >= replica.offset,
        Some(policy) => policy == "always" || state != State::PoweredOff || !kept_up,
    }
}
