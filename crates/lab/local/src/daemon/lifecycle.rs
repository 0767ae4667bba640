//! Starting members, and stopping them with their data and their roles on disk.

use std::time::{Duration, Instant};

use lastwrite_recording::StepKind;

use super::cluster::{Cluster, state_of, store_role};
use super::folder::requote_password;
use super::message::Say;
use super::probe::{POLL_PERIOD, RequestError, fields_of, poll_until, request, request_within};
use super::problem::{Problem, Result};
use super::status::{State, Status};
use super::successor::{self, Succession};
use super::{faults, priority, shards, watch};
use crate::supervisor::{Ending, Member};

/// This lets the Sentinels settle a failover that `down` had interrupted. Loading is not counted.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);
const SAVE_TIMEOUT: Duration = Duration::from_secs(300);
const EXIT_TIMEOUT: Duration = Duration::from_secs(20);
/// After this, the user is told what we are waiting for.
const QUIET_PERIOD: Duration = Duration::from_secs(5);

/// The Sentinels come last. They would take a master that is loading for dead, and they look for
/// new replicas only every ten seconds.
pub(super) async fn boot(cluster: &Cluster, is_new: bool, say: Say<'_>) -> Result<()> {
    let (nodes, sentinels): (Vec<_>, Vec<_>) =
        (cluster.nodes().collect(), cluster.sentinels().collect());
    let names = |members: &[&Member]| {
        members.iter().map(|member| member.name.as_str()).collect::<Vec<_>>().join(", ")
    };
    say(&format!("Starting {} on {}", names(&nodes), cluster.supervisor.server));
    // A replica that finds no master waits a second before it tries again.
    launch(cluster, &nodes[..1]).await?;
    watch::learn_commands(cluster, nodes[0]).await;
    launch(cluster, &nodes[1..]).await?;
    if let Some(spec) = cluster.shards {
        if is_new {
            shards::form(cluster, spec).await?;
        }
        shards::await_serving(cluster).await?;
    }
    // Members sync only with a leader, whom it takes Sentinels to elect.
    if !cluster.is_lossless {
        settle(cluster, &nodes, Status::check_nodes, say).await?;
    }
    if !sentinels.is_empty() {
        say(&format!("Starting {}, which take a moment to find one another", names(&sentinels)));
        launch(cluster, &sentinels).await?;
        let check = |status: &Status| status.check_sentinels().and(status.check_nodes());
        settle(cluster, &cluster.members().iter().collect::<Vec<_>>(), check, say).await?;
    }
    Ok(())
}

pub(super) async fn start(cluster: &Cluster, member: &Member) -> Result<String> {
    let name = member.name.as_str();
    let (state, _) = state_of(member);
    if state.has_process() {
        let instead = if state == State::Paused { "resume" } else { "kill" };
        return Err(Problem::new(
            format_args!("{name} is {state} already"),
            format_args!("`start` is for a member that is down; try `{instead} {name}`"),
        ));
    }
    launch(cluster, &[member]).await?;
    let status = cluster.status().await;
    let follows = status.node(name).and_then(|node| Some(node.report.as_ref()?.follows.as_ref()));
    Ok(match follows {
        None => format!("Started {name}."),
        Some(Some(master)) => format!("Started {name}, as a replica of {master}."),
        Some(None)
            if cluster.sentinels().any(|it| it.is_running())
                && status.master.as_deref() != Some(name) =>
        {
            format!("Started {name}. It is still a master, until the Sentinels demote it.")
        }
        Some(None) => format!("Started {name}, as a master."),
    })
}

/// Returns once each has loaded its files.
pub(super) async fn launch(cluster: &Cluster, members: &[&Member]) -> Result<()> {
    for member in members {
        priority::restore_in_file(member)?;
        if let Some(password) =
            member.folder.password.as_ref().filter(|_| member.folder.is_sentinel)
        {
            requote_password(&member.folder.config_file(), password)?;
        }
        watch::note_start(cluster, member).await;
        cluster.supervisor.start(member)?;
    }
    for member in members {
        let is_past_boot = async || {
            !member.is_running()
                || match request_within(QUIET_PERIOD, member, &["PING"]).await {
                    Ok(_) => true,
                    // Any other error, such as MASTERDOWN, comes from a server that is up.
                    Err(why @ RequestError::Refused(_)) => !why.is_reply("LOADING"),
                    Err(_) => false,
                }
        };
        if !poll_until(SAVE_TIMEOUT, is_past_boot).await {
            return Err(see_log(member, "has not finished its boot in five minutes"));
        }
        check_survived(member)?;
    }
    watch::sample_all(cluster).await;
    Ok(())
}

fn check_survived(member: &Member) -> Result<()> {
    if member.has_process() {
        return Ok(());
    }
    let why = state_of(member).1.map_or(String::new(), |message| format!(": {message}"));
    Err(see_log(member, &format!("died at boot{why}")))
}

fn see_log(member: &Member, what: &str) -> Problem {
    let name = member.name.as_str();
    Problem::new(
        format_args!("{name} {what}"),
        format_args!(
            "`lastwrite cluster logs {name}` says more; its settings are in {}, and its data is kept",
            member.folder.config_file().display()
        ),
    )
}

async fn settle(
    cluster: &Cluster,
    started: &[&Member],
    check: impl Fn(&Status) -> Result<(), String>,
    say: Say<'_>,
) -> Result<()> {
    let (mut last_progress, mut last_message) = (Instant::now(), Instant::now());
    loop {
        let status = cluster.status().await;
        started.iter().copied().try_for_each(check_survived)?;
        let Err(unmet) = check(&status) else { return Ok(()) };
        if status.nodes.iter().flat_map(|node| &node.report).any(|report| report.loading) {
            last_progress = Instant::now();
        }
        if last_progress.elapsed() > SETTLE_TIMEOUT {
            return Err(Problem::new(
                format_args!("the cluster did not settle in a minute: {unmet}"),
                "`lastwrite cluster logs` says more; the members' settings are in their folders",
            ));
        }
        if last_message.elapsed() > QUIET_PERIOD {
            say(&format!("Still waiting: {unmet}"));
            last_message = Instant::now();
        }
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

/// The Sentinels go first, or they would fail the master over. A master goes before its replicas,
/// since it waits for them to catch up. If a node cannot save, those after it keep running.
pub(super) async fn stop(cluster: &Cluster, say: Say<'_>) -> Result<()> {
    watch::note_step(
        cluster,
        "the cluster goes down",
        StepKind::Lifts,
        &Vec::from_iter(cluster.members()),
    );
    for member in cluster.members() {
        member.set_paused(false);
        faults::heal_disk(cluster, member).await?;
    }
    if cluster.shards.is_some() {
        shards::replace_dead_masters(cluster, say).await?;
    }
    let status = cluster.status().await;
    cluster.sentinels().for_each(|member| member.kill_blocking(Ending::ShutDown));
    let succession = successor::find(cluster, &status).await;
    cluster.supervisor.proxy.heal_all();

    let claimants = status.claimants();
    let master = cluster.nodes().find(|member| {
        claimants.contains(&&*member.name) && status.master.as_deref() == Some(member.name.as_str())
    });
    let (mut running, down): (Vec<_>, Vec<_>) =
        cluster.nodes().partition(|member| member.has_process());
    for member in down {
        match master {
            Some(master) => store_role(member, master)?,
            None => say(&format!("{} was down, and has only what it had stored.", member.name)),
        }
    }
    running.sort_by_key(|member| !claimants.contains(&&*member.name));
    for member in running {
        watch::sample_all(cluster).await;
        stop_node(member).await?;
        priority::restore_in_file(member)?;
    }
    if let Some(Succession { dead, successor }) = succession {
        cluster.members().iter().try_for_each(|member| store_role(member, successor))?;
        if successor.index != dead.index {
            let (dead, successor) = (dead.name.as_str(), &successor.name);
            say(&format!("{successor} has more than {dead}, and takes its place as the master."));
        }
    }
    say("The cluster is down.");
    Ok(())
}

async fn stop_node(member: &Member) -> Result<()> {
    let refusal = if let Err(why) = request(member, &["CONFIG", "REWRITE"]).await {
        // It heeds a signal even if it heeds no command.
        member.terminate();
        Some(why)
    } else {
        // A replica refuses to stop while it writes the AOF that follows a full resync.
        let is_rewriting = async || {
            let info = request(member, &["INFO", "persistence"]).await;
            let info = info.map(|reply| fields_of(&reply)).unwrap_or_default();
            info.is_set("aof_rewrite_in_progress") || info.is_set("aof_rewrite_scheduled")
        };
        poll_until(EXIT_TIMEOUT, async || !is_rewriting().await).await;
        request_within(SAVE_TIMEOUT, member, &["SHUTDOWN", "SAVE"]).await.err()
    };
    let cannot_save = refusal.as_ref().is_some_and(|it| it.is_reply("ERR Errors trying"));
    if !cannot_save && poll_until(EXIT_TIMEOUT, async || !member.has_process()).await {
        return Ok(());
    }
    let refusal = refusal.map(|why| why.to_string()).unwrap_or_default();
    let name = member.name.as_str();
    Err(Problem::new(
        format_args!("{name} could not save and stop: {refusal}"),
        format_args!(
            "`lastwrite cluster logs {name}` says why; mend that, or give up its unsaved data with \
             `kill {name}`, and run `down` again"
        ),
    ))
}
