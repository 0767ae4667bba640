//! The orders that strike links. Each returns a sentence about what it did.

use lastwrite_scenario::Slowdown;

use super::cluster::Cluster;
use super::problem::{Problem, Result};
use crate::Party;
use crate::supervisor::Member;

/// It stands for everyone who is no member.
pub(super) const CLIENTS: &str = "clients";

pub(super) fn cut(cluster: &Cluster, names: &[String]) -> Result<String> {
    for [a, b] in struck(cluster, names)? {
        cluster.supervisor.proxy.cut(a.clone(), b.clone());
        cluster.supervisor.proxy.cut(b, a);
    }
    Ok(match names {
        [name] if name == CLIENTS => "Cut the clients off from every member.".to_owned(),
        [name] => format!("Cut {name} off from every other member. Clients still reach it."),
        _ => format!("Cut {}.", describe(names)),
    })
}

pub(super) fn cut_one_way(cluster: &Cluster, from: &str, to: &str) -> Result<String> {
    struck(cluster, &[from, to].map(String::from))?;
    cluster.supervisor.proxy.cut(party(cluster, from)?, party(cluster, to)?);
    Ok(format!("Cut what goes from {from} to {to}."))
}

pub(super) fn sever(cluster: &Cluster, names: &[String]) -> Result<String> {
    struck(cluster, names)?.into_iter().for_each(|[a, b]| cluster.supervisor.proxy.sever(a, b));
    Ok(format!("Reset {}.", describe(names)))
}

pub(super) fn slow_down(
    cluster: &Cluster,
    names: &[String],
    slowdown: &Slowdown,
) -> Result<String> {
    if slowdown.bytes_per_second.map_or(slowdown.latency.is_none(), |it| it == 0) {
        return Err(Problem::new(
            "that slows nothing down",
            "give --latency, or a --bandwidth above 0",
        ));
    }
    for [a, b] in struck(cluster, names)? {
        cluster.supervisor.proxy.slow_down(a, b, slowdown);
    }
    Ok(format!("Slowed {} down.", describe(names)))
}

/// Returns how many links had a fault.
pub(super) fn heal(cluster: &Cluster, names: &[String]) -> Result<usize> {
    let links = between(cluster, names)?;
    let healed = links.iter().filter(|link| has_fault(cluster, link)).count();
    links.into_iter().for_each(|[a, b]| cluster.supervisor.proxy.heal(a, b));
    Ok(healed)
}

/// Lists the links that are cut, in either direction, or severed.
pub(super) fn broken(cluster: &Cluster) -> Vec<[String; 2]> {
    let name = |end: Party| match end {
        Party::Member(index) => cluster.members()[index].name.clone(),
        Party::Client(_) | Party::Outsider => CLIENTS.to_owned(),
    };
    let broken = all(cluster).filter(|[a, b]| cluster.supervisor.proxy.is_broken(a, b));
    broken.map(|link| link.map(name)).collect()
}

pub(super) fn is_impaired(cluster: &Cluster, member: &Member) -> bool {
    all(cluster).any(|link| link.contains(&member.index.into()) && has_fault(cluster, &link))
}

pub(super) fn describe(names: &[String]) -> String {
    match names {
        [name] => format!("the links of {name}"),
        _ => format!("the link between {}", names.join(" and ")),
    }
}

fn has_fault(cluster: &Cluster, [a, b]: &[Party; 2]) -> bool {
    cluster.supervisor.proxy.is_broken(a, b) || cluster.supervisor.proxy.is_slow(a, b)
}

fn party(cluster: &Cluster, name: &str) -> Result<Party> {
    if name == CLIENTS { Ok(Party::Outsider) } else { Ok(cluster.find(name)?.index.into()) }
}

/// Gives each link once.
fn all(cluster: &Cluster) -> impl Iterator<Item = [Party; 2]> {
    let count = cluster.members().len();
    let peers = move |a| (a + 1..count).map(Party::Member).chain([Party::Outsider]);
    (0..count).flat_map(move |a| peers(a).map(move |b| [Party::Member(a), b]))
}

/// A fault leaves the clients' links alone, unless it names them.
fn struck(cluster: &Cluster, names: &[String]) -> Result<Vec<[Party; 2]>> {
    let mut links = between(cluster, names)?;
    links.retain(|[_, b]| *b != Party::Outsider || names.iter().any(|name| name == CLIENTS));
    Ok(links)
}

/// The links that have each of the named at an end.
fn between(cluster: &Cluster, names: &[String]) -> Result<Vec<[Party; 2]>> {
    let ends = names.iter().map(|name| party(cluster, name)).collect::<Result<Vec<_>>>()?;
    if matches!(&ends[..], [a, b] if a == b) {
        return Err(Problem::new(
            "a member has no link to itself",
            "name two members for the link between them, or one for all of its links",
        ));
    }
    Ok(all(cluster).filter(|link| ends.iter().all(|end| link.contains(end))).collect())
}
