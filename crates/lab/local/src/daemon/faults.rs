//! The orders that take effect at once. Each returns a sentence about what it did.

use super::cluster::{Cluster, Seat};
use super::problem::{Problem, Result};
use super::status::State;

pub(super) fn kill(seat: &Seat) -> Result<String> {
    check_alive(seat)?;
    seat.end(State::Killed);
    Ok(format!("Killed {}.", seat.name()))
}

/// A member that was killed can still lose what its files had not synced.
pub(super) fn power_off(cluster: &Cluster, seat: &Seat) -> Result<String> {
    let name = seat.name();
    if !cluster.server.is_ours() {
        return Err(Problem::new(
            format_args!("{} does not record what it has yet to fsync", cluster.server),
            format_args!(
                "only lastwrite-server can emulate a power cut; `kill {name}` works on any"
            ),
        ));
    }
    cluster.proxy.power_off(seat.index);
    seat.end(State::PoweredOff);
    let data = seat.member.data();
    lastwrite_control::cut_power(&data, None).map_err(Problem::using(&data))?;
    Ok(format!("Powered off {name} (emulated): it is silent, and what it had not fsynced is gone."))
}

pub(super) fn pause(seat: &Seat) -> Result<String> {
    check_alive(seat)?;
    seat.set_paused(true);
    Ok(format!("Paused {}.", seat.name()))
}

pub(super) fn resume(seat: &Seat) -> Result<String> {
    check_alive(seat)?;
    if seat.state() != State::Paused {
        return Ok(format!("{} was not paused.", seat.name()));
    }
    seat.set_paused(false);
    Ok(format!("Resumed {}.", seat.name()))
}

pub(super) fn check_alive(seat: &Seat) -> Result<()> {
    if seat.state().has_process() {
        return Ok(());
    }
    let name = seat.name();
    Err(Problem::new(
        format_args!("{name} is not running"),
        format_args!("`lastwrite cluster start {name}` starts it"),
    ))
}

pub(super) fn cut(cluster: &Cluster, names: &[String]) -> Result<String> {
    for (a, b) in links(cluster, names)? {
        cluster.proxy.cut(a, b);
        cluster.proxy.cut(b, a);
        cluster.cuts.borrow_mut().insert((a, b));
    }
    Ok(match names {
        [name] => format!("Cut {name} off from every other member. Clients still reach it."),
        _ => format!("Cut the link between {}.", names.join(" and ")),
    })
}

pub(super) fn heal(cluster: &Cluster, names: &[String]) -> Result<String> {
    let mut healed = 0;
    for (a, b) in links(cluster, names)? {
        cluster.proxy.heal(a, b);
        healed += usize::from(cluster.cuts.borrow_mut().remove(&(a, b)));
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
    let all = (0..cluster.seats.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
    Ok(all.filter(|&(a, b)| ends.iter().all(|end| [a, b].contains(end))).collect())
}
