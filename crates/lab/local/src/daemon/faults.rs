//! The orders that take effect at once. Each returns a sentence about what it did.

use super::cluster::Cluster;
use super::problem::{Problem, Result};
use crate::supervisor::{Ending, Member, ProcessState};

pub(super) fn kill(member: &Member) -> Result<String> {
    check_alive(member)?;
    member.kill_blocking(Ending::Killed);
    Ok(format!("Killed {}.", member.name))
}

/// A member that was killed can still lose what its files had not synced.
pub(super) fn power_off(cluster: &Cluster, member: &Member) -> Result<String> {
    let name = member.name.as_str();
    if !cluster.supervisor.server.is_ours() {
        return Err(Problem::new(
            format_args!("{} does not record what it has yet to fsync", cluster.supervisor.server),
            format_args!(
                "only lastwrite-server can emulate a power cut; `kill {name}` works on any"
            ),
        ));
    }
    cluster.supervisor.proxy.power_off(member.index);
    member.kill_blocking(Ending::PoweredOff);
    let data = member.folder.data();
    lastwrite_control::cut_power(&data, None).map_err(Problem::using(&data))?;
    Ok(format!("Powered off {name} (emulated): it is silent, and what it had not fsynced is gone."))
}

pub(super) fn pause(member: &Member) -> Result<String> {
    check_alive(member)?;
    member.set_paused(true);
    Ok(format!("Paused {}.", member.name))
}

pub(super) fn resume(member: &Member) -> Result<String> {
    check_alive(member)?;
    if member.state() != ProcessState::Paused {
        return Ok(format!("{} was not paused.", member.name));
    }
    member.set_paused(false);
    Ok(format!("Resumed {}.", member.name))
}

pub(super) fn check_alive(member: &Member) -> Result<()> {
    if member.has_process() {
        return Ok(());
    }
    let name = member.name.as_str();
    Err(Problem::new(
        format_args!("{name} is not running"),
        format_args!("`lastwrite cluster start {name}` starts it"),
    ))
}

pub(super) fn cut(cluster: &Cluster, names: &[String]) -> Result<String> {
    for (a, b) in links(cluster, names)? {
        cluster.supervisor.proxy.cut(a, b);
        cluster.supervisor.proxy.cut(b, a);
    }
    Ok(match names {
        [name] => format!("Cut {name} off from every other member. Clients still reach it."),
        _ => format!("Cut the link between {}.", names.join(" and ")),
    })
}

pub(super) fn heal(cluster: &Cluster, names: &[String]) -> Result<String> {
    let mut healed = 0;
    for (a, b) in links(cluster, names)? {
        healed += usize::from(cluster.supervisor.proxy.is_cut(a, b));
        cluster.supervisor.proxy.heal(a, b);
    }
    Ok(match healed {
        0 => "There was no such cut.".to_owned(),
        1 => "Healed 1 link.".to_owned(),
        _ => format!("Healed {healed} links."),
    })
}

/// The links that have each of the named members at an end.
fn links(cluster: &Cluster, names: &[String]) -> Result<Vec<(usize, usize)>> {
    let ends =
        names.iter().map(|name| Ok(cluster.find(name)?.index)).collect::<Result<Vec<_>>>()?;
    if matches!(ends[..], [a, b] if a == b) {
        return Err(Problem::new(
            "a member has no link to itself",
            "name two members for the link between them, or one for all of its links",
        ));
    }
    Ok(cluster.links().filter(|&(a, b)| ends.iter().all(|end| [a, b].contains(end))).collect())
}
