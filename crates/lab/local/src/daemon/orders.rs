//! Carries an order out, and notes it in the recording.

use lastwrite_disk::DiskFault;
use lastwrite_recording::StepKind;
use lastwrite_scenario::{Slowdown, Unsynced};
use lastwrite_verdict::words;
use tokio::sync::Mutex;

use super::cluster::Cluster;
use super::links::{self, CLIENTS};
use super::message::{Order, Say};
use super::problem::Result;
use super::{faults, lifecycle, priority, promote, reshard, shards, watch};
use crate::supervisor::{Member, ProcessState};

/// An order that takes several steps holds `busy`. Faults can strike meanwhile.
pub(super) async fn carry_out(
    cluster: &Cluster,
    busy: &Mutex<()>,
    order: Order,
    say: Say<'_>,
) -> Result<()> {
    let (order, _hold) = match order {
        Order::When { node, point, order } => {
            say(&format!("Waiting until {node} reaches {point}"));
            (*order, Some(faults::await_crash_point(cluster, cluster.find(&node)?, &point).await?))
        }
        order => (order, None),
    };
    let (text, kind, names) = describe(&order);
    let named = names.iter().filter(|name| **name != CLIENTS).map(|name| cluster.find(name));
    let named = named.collect::<Result<Vec<_>>>()?;
    // The closer a sample is to a fault, the less of the time before it is in doubt.
    watch::sample_all(cluster).await;
    let takes_time = matches!(
        order,
        Order::Start(_) | Order::Shutdown(_) | Order::Promote(_) | Order::Reshard(..)
    );
    if takes_time {
        watch::note_step(cluster, &text, kind, &named);
    }
    let sentence = perform(cluster, busy, order, say).await?;
    if kind == StepKind::Lifts {
        let sound = Vec::from_iter(cluster.members().iter().filter(|it| !is_impaired(cluster, it)));
        watch::note_step(cluster, &text, kind, &sound);
    } else if !takes_time {
        watch::note_step(cluster, &text, kind, &named);
    }
    watch::sample_all(cluster).await;
    say(&sentence);
    Ok(())
}

async fn perform(
    cluster: &Cluster,
    busy: &Mutex<()>,
    order: Order,
    say: Say<'_>,
) -> Result<String> {
    let find = |name: String| cluster.find(&name);
    match order {
        Order::Kill(name) => faults::kill(find(name)?),
        Order::PowerOff(name) => faults::power_off(cluster, find(name)?, Unsynced::Dropped).await,
        Order::PowerOffTorn(name) => faults::power_off(cluster, find(name)?, Unsynced::Torn).await,
        Order::Shutdown(name) => faults::shut_down(find(name)?).await,
        Order::Pause(name) => faults::pause(find(name)?),
        Order::Resume(name) => {
            let member = find(name)?;
            let sentence = faults::resume(member)?;
            // A promotion that is still under way does this itself.
            if let Ok(_busy) = busy.try_lock() {
                priority::restore(member).await?;
            }
            Ok(sentence)
        }
        Order::KillChild(name) => faults::kill_child(find(name)?),
        Order::Cut(names) => links::cut(cluster, &names),
        Order::CutOneWay(from, to) => links::cut_one_way(cluster, &from, &to),
        Order::Sever(names) => links::sever(cluster, &names),
        Order::SlowLink { names, latency, bytes_per_second } => {
            let slowdown = Slowdown { latency: latency.map(|it| it..=it), bytes_per_second };
            links::slow_down(cluster, &names, &slowdown)
        }
        Order::Heal(names) => heal(cluster, &names).await,
        Order::SlowDisk(name, delay) => faults::slow_disk(cluster, find(name)?, delay).await,
        Order::StallFsync(name) => {
            faults::impair_disk(cluster, find(name)?, DiskFault::StallFsync).await
        }
        Order::FailFsync(name) => {
            faults::impair_disk(cluster, find(name)?, DiskFault::FailFsync).await
        }
        Order::FillDisk(name) => faults::impair_disk(cluster, find(name)?, DiskFault::Full).await,
        Order::Clock(name, by_ms) => faults::move_clock(cluster, find(name)?, by_ms).await,
        Order::Corrupt(name, file, how) => faults::corrupt(cluster, find(name)?, file, how),
        Order::WipeDisk(name) => faults::wipe_disk(cluster, find(name)?),
        Order::Follow(replica, master) => {
            promote::follow_by_hand(cluster, find(replica)?, find(master)?).await
        }
        Order::Reshard(from, to, slots) => {
            reshard::reshard(cluster, find(from)?, find(to)?, slots).await
        }
        Order::Start(name) => {
            let _busy = busy.lock().await;
            lifecycle::start(cluster, find(name)?).await
        }
        Order::Promote(name) => {
            let _busy = busy.lock().await;
            match cluster.shards {
                Some(_) => shards::promote(cluster, find(name)?).await,
                None => promote::promote(cluster, find(name)?, say).await,
            }
        }
        order @ Order::When { .. } => {
            Box::pin(carry_out(cluster, busy, order, say)).await.map(|()| "Done.".to_owned())
        }
    }
}

async fn heal(cluster: &Cluster, names: &[String]) -> Result<String> {
    let (links, mut disks) = (links::heal(cluster, names)?, 0);
    for member in cluster.members().iter().filter(|it| names.iter().all(|name| *name == it.name)) {
        disks += usize::from(faults::heal_disk(cluster, member).await?);
    }
    let counts = [(links, "link"), (disks, "disk")].into_iter().filter(|(count, _)| *count > 0);
    let counts = Vec::from_iter(counts.map(|(count, noun)| words::count(count as u64, noun)));
    Ok(if counts.is_empty() {
        "There was no such cut.".to_owned()
    } else {
        format!("Healed {}.", words::list(counts))
    })
}

fn is_impaired(cluster: &Cluster, member: &Member) -> bool {
    member.state() == ProcessState::Paused
        || cluster.impaired_disks.borrow().contains(&member.index)
        || links::is_impaired(cluster, member)
}

/// Gives the line for the timeline, and whom the order names.
fn describe(order: &Order) -> (String, StepKind, Vec<String>) {
    use StepKind::{Blow, Damages, Impairs, Lifts, MovesClock, Other, Wipes};

    let one = |name: &String, what: &str, kind| (format!("{name}{what}"), kind, vec![name.clone()]);
    let link = |names: &[String], what: [&str; 2], kind| {
        let verb = what[usize::from(names.len() == 1)];
        (format!("{} {verb}", links::describe(names)), kind, names.to_vec())
    };
    match order {
        Order::Kill(name) => one(name, " is killed", Blow),
        Order::PowerOff(name) | Order::PowerOffTorn(name) => one(name, " loses power", Blow),
        Order::Shutdown(name) => one(name, " is told to shut down", Other),
        Order::Start(name) => one(name, " is told to start", Other),
        Order::Pause(name) => one(name, " is paused", Impairs),
        Order::Resume(name) => one(name, " resumes", Lifts),
        Order::KillChild(name) => one(name, "'s child is killed", Blow),
        Order::Cut(names) => link(names, ["is cut", "are cut"], Impairs),
        Order::CutOneWay(from, to) => {
            link(&[from.clone(), to.clone()], ["is cut one way"; 2], Impairs)
        }
        Order::Sever(names) => link(names, ["is reset", "are reset"], Impairs),
        Order::SlowLink { names, .. } => link(names, ["slows down", "slow down"], Impairs),
        Order::Heal(names) if names.is_empty() => {
            ("everything heals".to_owned(), Lifts, Vec::new())
        }
        Order::Heal(names) => link(names, ["heals", "heal"], Lifts),
        Order::SlowDisk(name, _) => one(name, "'s disk slows down", Impairs),
        Order::StallFsync(name) => one(name, "'s fsyncs stall", Impairs),
        Order::FailFsync(name) => one(name, "'s fsyncs fail", Impairs),
        Order::FillDisk(name) => one(name, "'s disk is full", Impairs),
        Order::Clock(name, by_ms) => {
            one(name, &format!("'s clock moves by {by_ms} ms"), MovesClock)
        }
        Order::Corrupt(name, file, how) => {
            one(name, &format!("'s {file} is damaged ({how})"), Damages)
        }
        Order::WipeDisk(name) => one(name, "'s disk is wiped", Wipes),
        Order::Promote(name) => one(name, " is to be promoted", Other),
        Order::Follow(replica, master) => {
            one(replica, &format!(" is told to follow {master}"), Other)
        }
        Order::Reshard(from, to, slots) => {
            one(from, &format!(" gives {slots} slots to {to}"), Other)
        }
        Order::When { order, .. } => describe(order),
    }
}
