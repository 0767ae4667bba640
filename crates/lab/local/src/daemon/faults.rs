//! The orders that strike a member's process, clock or disk. Each returns a sentence about what it did.

use std::time::Duration;

use fastrand::Rng;
use lastwrite_base::CrashPoint;
use lastwrite_disk::DiskFault;
use lastwrite_scenario::{Damage, StoredFile, Unsynced};

use super::cluster::Cluster;
use super::probe::{self, poll_until};
use super::problem::{Problem, Result};
use super::stored;
use crate::control::{self, Hold};
use crate::disk::Disk;
use crate::supervisor::{Ending, Member, ProcessState};

/// This is above Redis's `shutdown-timeout`.
const EXIT_TIMEOUT: Duration = Duration::from_secs(60);
const CRASH_POINT_TIMEOUT: Duration = Duration::from_secs(300);
const DISK_FAULTS: [DiskFault; 3] = [DiskFault::StallFsync, DiskFault::FailFsync, DiskFault::Full];

pub(super) fn kill(member: &Member) -> Result<String> {
    check_alive(member)?;
    member.kill_blocking(Ending::Killed);
    Ok(format!("Killed {}.", member.name))
}

/// A member that was killed can still lose what its files had not synced.
pub(super) async fn power_off(
    cluster: &Cluster,
    member: &Member,
    unsynced: Unsynced,
) -> Result<String> {
    let (name, server) = (member.name.as_str(), &cluster.supervisor.server);
    if !server.is_ours() && !member.folder.is_sentinel {
        let policy = probe::node(cluster, member).await.map(|report| report.appendfsync);
        if !policy.is_ok_and(|policy| policy.is_none_or(|it| it == "always")) {
            return Err(Problem::new(
                format_args!("{server} does not record what it has yet to fsync"),
                format_args!(
                    "it must be running, without an AOF or with appendfsync always; `kill {name}` works on any"
                ),
            ));
        }
    }
    cluster.supervisor.proxy.power_off(member.index);
    member.kill_blocking(Ending::PoweredOff);
    if !server.is_ours() {
        return Ok(format!(
            "Powered off {name} (emulated): it is silent, and its files stay as they are."
        ));
    }
    disk(cluster, member).lose_unsynced(unsynced).map_err(Problem::using(&member.folder.data()))?;
    Ok(format!("Powered off {name} (emulated): it is silent, and what it had not fsynced is gone."))
}

pub(super) async fn shut_down(member: &Member) -> Result<String> {
    check_running(member)?;
    member.terminate();
    let name = member.name.as_str();
    if !poll_until(EXIT_TIMEOUT, async || !member.has_process()).await {
        let cause = format!("{name} is still running after a minute");
        return Err(Problem::new(cause, format_args!("`lastwrite cluster logs {name}` says why")));
    }
    Ok(format!("Shut {name} down."))
}

pub(super) fn kill_child(member: &Member) -> Result<String> {
    check_alive(member)?;
    if !member.kill_child() {
        let remedy = "Redis and Valkey have one during a save, a rewrite or a full sync";
        return Err(Problem::new(format_args!("{} has no child", member.name), remedy));
    }
    Ok(format!("Killed the child of {}.", member.name))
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

pub(super) async fn impair_disk(
    cluster: &Cluster,
    member: &Member,
    fault: DiskFault,
) -> Result<String> {
    check_controlled(cluster, member)?;
    control::impair(member, fault, None).await.map_err(refused(member))?;
    cluster.impaired_disks.borrow_mut().insert(member.index);
    Ok(format!("The disk of {0} has the fault until `heal {0}`.", member.name))
}

pub(super) async fn slow_disk(
    cluster: &Cluster,
    member: &Member,
    delay: Duration,
) -> Result<String> {
    check_controlled(cluster, member)?;
    control::delay_fsync(member, delay).await.map_err(refused(member))?;
    cluster.impaired_disks.borrow_mut().insert(member.index);
    Ok(format!("Each fsync of {0} takes {delay:?} longer, until `heal {0}`.", member.name))
}

/// Returns whether it had a fault. One that is down or paused keeps it.
pub(super) async fn heal_disk(cluster: &Cluster, member: &Member) -> Result<bool> {
    if !member.is_running() || !cluster.impaired_disks.borrow().contains(&member.index) {
        return Ok(false);
    }
    for fault in DISK_FAULTS {
        control::impair(member, fault, Some(Duration::ZERO)).await.map_err(refused(member))?;
    }
    control::delay_fsync(member, Duration::ZERO).await.map_err(refused(member))?;
    Ok(cluster.impaired_disks.borrow_mut().remove(&member.index))
}

pub(super) async fn move_clock(cluster: &Cluster, member: &Member, by_ms: i64) -> Result<String> {
    check_controlled(cluster, member)?;
    control::step_clock(member, by_ms).await.map_err(refused(member))?;
    Ok(format!("Moved the clock of {} by {by_ms} ms.", member.name))
}

pub(super) fn corrupt(
    cluster: &Cluster,
    member: &Member,
    file: StoredFile,
    how: Damage,
) -> Result<String> {
    disk(cluster, member).corrupt(file, how).map_err(|why| {
        Problem::new(
            format_args!("cannot damage the {file} of {}: {why}", member.name),
            "nothing was changed",
        )
    })?;
    Ok(format!("Damaged the {file} of {} ({how}).", member.name))
}

pub(super) fn wipe_disk(cluster: &Cluster, member: &Member) -> Result<String> {
    if member.folder.is_sentinel {
        let cause = format!("{} could not start again without its file", member.name);
        return Err(Problem::new(cause, "SENTINEL RESET makes a Sentinel forget the others"));
    }
    disk(cluster, member).wipe().map_err(Problem::using(&member.folder.data()))?;
    Ok(format!("Wiped the disk of {}.", member.name))
}

/// The node stands still at the point until the result is dropped.
pub(super) async fn await_crash_point(
    cluster: &Cluster,
    member: &Member,
    name: &str,
) -> Result<Hold> {
    check_controlled(cluster, member)?;
    let Some(&point) = CrashPoint::ALL.iter().find(|point| point.name() == name) else {
        let names = Vec::from_iter(CrashPoint::ALL.iter().map(|point| point.name())).join(", ");
        return Err(Problem::new(
            format_args!("no crash point is named {name:?}"),
            format_args!("they are {names}"),
        ));
    };
    tokio::time::timeout(CRASH_POINT_TIMEOUT, control::stop_at(member, point)).await.map_err(|_| {
        Problem::new(
            format_args!("{} has not reached {point} in five minutes", member.name),
            "nothing was done to it",
        )
    })
}

fn disk(cluster: &Cluster, member: &Member) -> Disk {
    let disk =
        Disk::new(member.folder.data(), Rng::with_seed(getrandom::u64().unwrap_or_default()));
    disk.set_config(stored::config(cluster, member));
    disk
}

fn refused(member: &Member) -> impl FnOnce(String) -> Problem {
    move |why| {
        Problem::new(
            format_args!("{} did not take that: {why}", member.name),
            "`lastwrite cluster status` shows how it is",
        )
    }
}

/// Only our own server has a control plane, which must answer.
fn check_controlled(cluster: &Cluster, member: &Member) -> Result<()> {
    if !cluster.supervisor.server.is_ours() {
        return Err(Problem::new(
            format_args!("{} cannot be given that fault from outside", cluster.supervisor.server),
            "lastwrite-server can; or write a scenario, and run it with --server-bin in the simulator",
        ));
    }
    check_running(member)
}

fn check_running(member: &Member) -> Result<()> {
    check_alive(member)?;
    let name = member.name.as_str();
    let paused = || {
        Problem::new(
            format_args!("{name} is paused"),
            format_args!("`lastwrite cluster resume {name}` lets it go on"),
        )
    };
    member.is_running().then_some(()).ok_or_else(paused)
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
