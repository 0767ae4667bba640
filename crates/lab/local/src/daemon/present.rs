//! Which nodes a new client would write to now. An audit reads those.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lastwrite_resp::Frame;

use super::cluster::Cluster;
use super::message::Say;
use super::probe::{POLL_PERIOD, request_within};
use super::status::{Role, Status};
use crate::Party;

/// This is time for two attempts at a failover.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(20);
const VIEW_TIMEOUT: Duration = Duration::from_secs(1);

/// A master of a Redis Cluster, with the slots that no later one has claimed.
pub(super) struct Claim {
    pub(super) node: usize,
    pub(super) id: String,
    pub(super) slots: Vec<u16>,
    /// Some node takes it for dead.
    is_suspected: bool,
}

/// Gives the masters that answer, and why any is missing. A failover that is due may end first.
pub(super) async fn masters(cluster: &Cluster, say: Say<'_>) -> (Vec<usize>, Option<String>) {
    let (began, mut has_waited) = (Instant::now(), false);
    loop {
        let status = cluster.status().await;
        let (named, is_changing) = match cluster.shards {
            Some(_) => of_shards(cluster, &claims(cluster).await),
            None => of_sentinels(cluster, &status),
        };
        let answers = |node: usize| match status.nodes[node].answer()? {
            report if report.role == Role::Master && !report.loading => Ok(node),
            _ => Err(format!("{} does not serve as a master yet", status.nodes[node].name)),
        };
        let masters = Vec::from_iter(named.iter().filter_map(|node| answers(*node).ok()));
        let problem = match &status.claimants()[..] {
            _ if !named.is_empty() => named.iter().find_map(|node| answers(*node).err()),
            [] => Some("no master answers".to_owned()),
            several => Some(format!("{} are all masters", several.join(", "))),
        };
        let can_change =
            cluster.shards.is_some() || status.sentinels.iter().any(|it| it.report.is_some());
        if !can_change || (problem.is_none() && !is_changing) || began.elapsed() > FAILOVER_TIMEOUT
        {
            return (masters, problem);
        }
        if !std::mem::replace(&mut has_waited, true) {
            say("Waiting up to 20 s for a failover to end");
        }
        tokio::time::sleep(POLL_PERIOD * 4).await;
    }
}

/// Also says whether the Sentinels are at a failover, or soon will be.
fn of_sentinels(cluster: &Cluster, status: &Status) -> (Vec<usize>, bool) {
    let master = cluster.nodes().find(|node| status.master.as_ref() == Some(&node.name));
    let views = cluster
        .sentinels()
        .zip(&status.sentinels)
        .filter_map(|(it, view)| Some((it, view.report.as_ref()?)));
    let doubters = views.clone().filter(|(sentinel, view)| {
        view.master_down || master.is_some_and(|it| is_apart(cluster, it.index, sentinel.index))
    });
    let is_changing = doubters.count() > status.sentinels.len() / 2
        || views
            .clone()
            .any(|(_, view)| view.failing_over && status.master.as_ref() == Some(&view.master));
    (Vec::from_iter(master.map(|it| it.index)), is_changing)
}

fn of_shards(cluster: &Cluster, claims: &[Claim]) -> (Vec<usize>, bool) {
    let is_doomed = |claim: &Claim| {
        let apart = claims.iter().filter(|other| is_apart(cluster, claim.node, other.node));
        claim.is_suspected || apart.count() > claims.len() / 2
    };
    (claims.iter().map(|it| it.node).collect(), claims.iter().any(is_doomed))
}

fn is_apart(cluster: &Cluster, a: usize, b: usize) -> bool {
    cluster.supervisor.proxy.is_broken(&Party::Member(a), &Party::Member(b))
}

/// Of all that the nodes believe, the claim with the highest epoch wins each slot.
pub(super) async fn claims(cluster: &Cluster) -> Vec<Claim> {
    let running = cluster.nodes().filter(|node| node.is_running());
    let views =
        join_all(running.map(|node| request_within(VIEW_TIMEOUT, node, &["CLUSTER", "NODES"])))
            .await;
    let views = Vec::from_iter(views.into_iter().filter_map(|view| match view {
        Ok(Frame::Bulk(text)) => String::from_utf8(text).ok(),
        _ => None,
    }));
    let (mut owners, mut claims) = (BTreeMap::new(), BTreeMap::new());
    for line in views.iter().flat_map(|view| view.lines()) {
        let [id, address, flags, _, _, _, epoch, _, ref ranges @ ..] =
            Vec::from_iter(line.split(' '))[..]
        else {
            continue;
        };
        let found =
            cluster.nodes().find(|node| address.starts_with(&format!("{}@", node.address())));
        let Some(node) = found.map(|it| it.index) else { continue };
        let new = || Claim { node, id: id.to_owned(), slots: Vec::new(), is_suspected: false };
        claims.entry(node).or_insert_with(new).is_suspected |=
            flags.split(',').any(|it| it == "fail");
        let rank = (epoch.parse::<u64>().unwrap_or(0), node);
        let bounds = ranges.iter().map(|range| range.split_once('-').unwrap_or((range, range)));
        let slots = bounds
            .filter_map(|(first, last)| Some(first.parse::<u16>().ok()?..=last.parse().ok()?));
        for slot in slots.flatten() {
            owners.entry(slot).and_modify(|best| *best = rank.max(*best)).or_insert(rank);
        }
    }
    for (slot, (_, node)) in owners {
        claims.get_mut(&node).into_iter().for_each(|claim| claim.slots.push(slot));
    }
    claims.into_values().filter(|claim| !claim.slots.is_empty()).collect()
}
