//! Who leads at the next `up`, if the master is dead when the cluster goes down.
//!
//! A master that came back with less than its replicas would roll them back, or empty them.

use super::cluster::{Cluster, Seat};
use super::lifecycle;
use super::status::{NodeReport, Role, State, Status};

/// The dead master, and the node that has the most: it may be that master itself.
pub(super) struct Succession<'a> {
    pub(super) dead: &'a Seat,
    pub(super) successor: &'a Seat,
}

/// `before` is how things stood while the Sentinels ran, which they no longer may. This leaves
/// every link severed. A `lossless` group needs no help, since it elects the longest log.
pub(super) async fn find<'a>(cluster: &'a Cluster, before: &Status) -> Option<Succession<'a>> {
    let named = before.master.as_deref().and_then(|name| cluster.find(name).ok());
    let has_master = named.map_or(!before.claimants().is_empty(), |it| it.state().has_process());
    if has_master || cluster.is_lossless {
        return None;
    }
    let stored = survey_in_isolation(cluster).await;
    let report = |seat: &Seat| stored.node(seat.name())?.report.as_ref();
    let followed = cluster.nodes().filter_map(|seat| report(seat)?.follows.as_deref());
    let dead = named.or_else(|| {
        let mut candidates = stored.claimants().into_iter().chain(followed);
        candidates.find_map(|name| cluster.find(name).ok().filter(|it| !it.state().has_process()))
    })?;

    // One that the Sentinels have just promoted may have taken writes of its own.
    let is_promoted = |seat: &Seat| before.claimants().contains(&seat.name());
    let others = cluster.nodes().filter(|seat| seat.index != dead.index);
    let (best, theirs) = others
        .filter_map(|seat| Some((seat, report(seat)?)))
        .max_by_key(|(seat, report)| (is_promoted(seat), report.offset))?;
    let link = (dead.index.min(best.index), dead.index.max(best.index));
    let kept_up = best.state().has_process() && !cluster.cuts.borrow().contains(&link);
    let stays = !is_promoted(best)
        && report(dead).is_some_and(|ours| has_as_much(ours, dead.state(), theirs, kept_up));
    Some(Succession { dead, successor: if stays { dead } else { best } })
}

/// Only its own boot tells what a node's files hold.
async fn survey_in_isolation(cluster: &Cluster) -> Status {
    for seat in cluster.nodes() {
        (0..seat.index).for_each(|other| cluster.proxy.sever(seat.index, other));
    }
    let down = cluster.nodes().map(|seat| (seat, seat.state()));
    let down: Vec<_> = down.filter(|(_, state)| !state.has_process()).collect();
    for (seat, _) in &down {
        // One that cannot boot gives no report, and so is not chosen.
        let _ = lifecycle::launch(cluster, &[seat]).await;
    }
    let status = cluster.status().await;
    down.into_iter().for_each(|(seat, state)| seat.end(state));
    status
}

/// An RDB tells its offset. An AOF does not, but lacks only what a power cut took from it.
fn has_as_much(master: &NodeReport, fate: State, replica: &NodeReport, kept_up: bool) -> bool {
    match master.appendfsync.as_deref() {
        _ if master.role != Role::Master || (master.keys == 0 && replica.keys > 0) => false,
        None => master.offset >= replica.offset,
        Some(policy) => policy == "always" || fate != State::PoweredOff || !kept_up,
    }
}
