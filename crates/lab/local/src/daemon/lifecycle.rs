//! Starting members, and stopping them with their data and their roles on disk.

use std::time::{Duration, Instant};

use super::cluster::{Cluster, Seat};
use super::message::Say;
use super::priority;
use super::probe::{self, POLL_PERIOD, ask, ask_within, within};
use super::problem::{Problem, Result};
use super::status::{State, Status};
use super::successor::{self, Succession};

/// Room for the Sentinels to settle a failover that `down` had interrupted. Loading is not counted.
const TO_SETTLE: Duration = Duration::from_secs(60);
const TO_SAVE: Duration = Duration::from_secs(300);
const TO_EXIT: Duration = Duration::from_secs(20);
/// After this, the user is told what we are waiting for.
const QUIETLY: Duration = Duration::from_secs(5);

/// The Sentinels come last. They would take a master that is loading for dead, and they look for
/// new replicas only every ten seconds.
pub(super) async fn boot(cluster: &Cluster, say: Say<'_>) -> Result<()> {
    let (nodes, sentinels): (Vec<_>, Vec<_>) =
        (cluster.nodes().collect(), cluster.sentinels().collect());
    let names =
        |seats: &[&Seat]| seats.iter().map(|seat| seat.name()).collect::<Vec<_>>().join(", ");
    say(&format!("Starting {} on {}", names(&nodes), cluster.server));
    // A replica that finds no master waits a second before it tries again.
    launch(cluster, &nodes[..1]).await?;
    launch(cluster, &nodes[1..]).await?;
    // Members sync only with a leader, whom it takes Sentinels to elect.
    if !cluster.is_lossless {
        settle(cluster, &nodes, Status::check_nodes, say).await?;
    }
    if !sentinels.is_empty() {
        say(&format!("Starting {}, which take a moment to find one another", names(&sentinels)));
        launch(cluster, &sentinels).await?;
        let check = |status: &Status| status.check_sentinels().and(status.check_nodes());
        settle(cluster, &cluster.seats.iter().collect::<Vec<_>>(), check, say).await?;
    }
    Ok(())
}

pub(super) async fn start(cluster: &Cluster, seat: &Seat) -> Result<String> {
    let name = seat.name();
    if seat.state().has_process() {
        let instead = if seat.state() == State::Paused { "resume" } else { "kill" };
        return Err(Problem::new(
            format_args!("{name} is {} already", seat.state()),
            format_args!("`start` is for a member that is down; try `{instead} {name}`"),
        ));
    }
    launch(cluster, &[seat]).await?;
    let status = cluster.status().await;
    let follows = status.node(name).and_then(|node| Some(node.report.as_ref()?.follows.as_ref()));
    Ok(match follows {
        None => format!("Started {name}."),
        Some(Some(master)) => format!("Started {name}, as a replica of {master}."),
        Some(None)
            if cluster.sentinels().any(|it| it.state() == State::Running)
                && status.master.as_deref() != Some(name) =>
        {
            format!("Started {name}. It is still a master, until the Sentinels demote it.")
        }
        Some(None) => format!("Started {name}, as a master."),
    })
}

/// Returns once each has loaded its files.
pub(super) async fn launch(cluster: &Cluster, seats: &[&Seat]) -> Result<()> {
    seats.iter().try_for_each(|seat| cluster.launch(seat))?;
    for seat in seats {
        let is_past_boot = async || {
            seat.state() != State::Running
                || match ask_within(QUIETLY, seat, &["PING"]).await {
                    Ok(_) => true,
                    // Such as MASTERDOWN: it is up, and has an opinion.
                    Err(why) => why.starts_with(char::is_uppercase) && !why.starts_with("LOADING"),
                }
        };
        if !within(TO_SAVE, is_past_boot).await {
            return Err(see_log(seat, "has not finished its boot in five minutes"));
        }
        check_survived(seat)?;
    }
    Ok(())
}

fn check_survived(seat: &Seat) -> Result<()> {
    if seat.state().has_process() {
        return Ok(());
    }
    let why = seat.last_words().map_or(String::new(), |words| format!(": {words}"));
    Err(see_log(seat, &format!("died at boot{why}")))
}

fn see_log(seat: &Seat, what: &str) -> Problem {
    let name = seat.name();
    Problem::new(
        format_args!("{name} {what}"),
        format_args!(
            "`lastwrite cluster logs {name}` says more; its settings are in {}, and its data is kept",
            seat.file().display()
        ),
    )
}

async fn settle(
    cluster: &Cluster,
    started: &[&Seat],
    check: impl Fn(&Status) -> std::result::Result<(), String>,
    say: Say<'_>,
) -> Result<()> {
    let (mut last_progress, mut last_word) = (Instant::now(), Instant::now());
    loop {
        let status = cluster.status().await;
        started.iter().copied().try_for_each(check_survived)?;
        let Err(amiss) = check(&status) else { return Ok(()) };
        if status.nodes.iter().flat_map(|node| &node.report).any(|report| report.loading) {
            last_progress = Instant::now();
        }
        if last_progress.elapsed() > TO_SETTLE {
            return Err(Problem::new(
                format_args!("the cluster did not settle in a minute: {amiss}"),
                "`lastwrite cluster logs` says more; the members' settings are in their folders",
            ));
        }
        if last_word.elapsed() > QUIETLY {
            say(&format!("Still waiting: {amiss}"));
            last_word = Instant::now();
        }
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

/// The Sentinels go first, or they would fail the master over. A master goes before its replicas,
/// since it waits for them to catch up. If a node cannot save, those after it keep running.
pub(super) async fn stop(cluster: &Cluster, say: Say<'_>) -> Result<()> {
    cluster.seats.iter().for_each(|seat| seat.set_paused(false));
    let status = cluster.status().await;
    cluster.sentinels().for_each(|seat| seat.end(State::Exited));
    let succession = successor::find(cluster, &status).await;
    cluster.proxy.heal_all();
    cluster.cuts.take();

    let claimants = status.claimants();
    let master = cluster.nodes().find(|seat| {
        claimants.contains(&seat.name()) && status.master.as_deref() == Some(seat.name())
    });
    let (mut running, down): (Vec<_>, Vec<_>) =
        cluster.nodes().partition(|seat| seat.state().has_process());
    for seat in down {
        match master {
            Some(master) => seat.store_role(master)?,
            None => say(&format!("{} was down, and has only what it had stored.", seat.name())),
        }
    }
    running.sort_by_key(|seat| !claimants.contains(&seat.name()));
    for seat in running {
        stop_node(seat).await?;
        priority::restore_in_file(seat)?;
    }
    if let Some(Succession { dead, successor }) = succession {
        cluster.seats.iter().try_for_each(|seat| seat.store_role(successor))?;
        if successor.index != dead.index {
            let (dead, successor) = (dead.name(), successor.name());
            say(&format!("{successor} has more than {dead}, and takes its place as the master."));
        }
    }
    say("The cluster is down.");
    Ok(())
}

async fn stop_node(seat: &Seat) -> Result<()> {
    let has_exited = async || !seat.state().has_process();
    let refusal = if let Err(why) = ask(seat, &["CONFIG", "REWRITE"]).await {
        // It heeds a signal even if it heeds no command.
        seat.terminate();
        why
    } else {
        // A replica refuses to stop while it writes the AOF that follows a full resync.
        let is_rewriting = async || {
            let info = ask(seat, &["INFO", "persistence"]).await.map(|it| probe::Fields::of(&it));
            let info = info.unwrap_or_default();
            info.number("aof_rewrite_in_progress") + info.number("aof_rewrite_scheduled") > 0
        };
        within(TO_EXIT, async || !is_rewriting().await).await;
        ask_within(TO_SAVE, seat, &["SHUTDOWN", "SAVE"]).await.err().unwrap_or_default()
    };
    if !refusal.starts_with("ERR Errors trying") && within(TO_EXIT, has_exited).await {
        return Ok(());
    }
    let name = seat.name();
    Err(Problem::new(
        format_args!("{name} could not save and stop: {refusal}"),
        format_args!(
            "`lastwrite cluster logs {name}` says why; mend that, or give up its unsaved data with \
             `kill {name}`, and run `down` again"
        ),
    ))
}
