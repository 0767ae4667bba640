//! A replica's part in a resync: from its master's answer to a new dataset in the place of the old.

use std::path::PathBuf;

use lastwrite_base::{Bug, CrashPoint, Exit, Quirk};
use lastwrite_store::DbIndex;

use super::jobs::{Caller, NodeJob};
use super::{Node, snapshots};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::{Context, NO_FORK, SECOND};
use crate::data::Data;
use crate::event::{Event, LoadSource};
use crate::files::{Kind, Loaded};
use crate::job::{self, FileId, JobResult, Plan, Step};
use crate::persistence::Persistence;
use crate::position::Position;
use crate::replication::{Replication, Sink, leaves_no_sync_files};

const FORK_ATTEMPTS: u32 = 10;

/// A snapshot that has arrived whole, over this connection and for this position.
pub(super) struct Install {
    master: ClientId,
    position: Position,
    phase: Phase,
}

/// What has just ended, in order.
enum Phase {
    Received(Sink),

    // From a file.
    StoppedForFile(FileId, PathBuf),
    Fsynced(PathBuf),
    Renamed,
    NameFsynced,
    FileLoaded,

    // With `repl-diskless-load`.
    StoppedForSwap(Loaded),
    Delayed(Loaded),

    Replaced,
    /// The rewrite that starts the AOF again could not be forked, so many times.
    ForkFailed(u32),
}

/// Takes from the master's connection whatever comes before its stream of commands.
pub(super) fn read_from_master(node: &mut Node, master: ClientId) {
    if node.replication.read_handshake(master, &mut node.clients, &mut node.cx) {
        start_streaming(node, master);
    }
    if node.replication.read_header(master, node.data.keyspace(), &mut node.clients, &mut node.cx)
        && node.cx.profile.has(Quirk::DisklessLoadStopsAof)
    {
        stop_persisting(node, None);
        let Node { data, replication, clients, cx, .. } = node;
        if cx.config.repl_diskless_load.flushes_first() && !cx.config.lossless {
            discard(data, replication, clients, cx);
            data.announce_load(LoadSource::Master, None, cx);
        }
    }
    if !node.cx.is_blocked()
        && let Some((position, sink)) =
            node.replication.read_body(master, &mut node.clients, &mut node.cx)
    {
        let install = Install { master, position, phase: Phase::Received(sink) };
        let job = node.cx.run(Plan::of([Step::Reach(CrashPoint::SyncReceived)]));
        node.jobs.add(job, NodeJob::Install(install.into()));
    }
}

pub(super) fn go_on(node: &mut Node, install: Install, result: JobResult) {
    if let Err(why) = next_phase(node, install, result) {
        let why = format!("Failed trying to load the MASTER synchronization DB: {why}");
        node.replication.fail_sync(why, &mut node.clients, &mut node.cx);
    }
}

fn next_phase(node: &mut Node, install: Install, result: JobResult) -> Result<(), String> {
    let Install { master, position, phase } = install;
    let at = |phase| Box::new(Install { master, position, phase });
    let Node { data, persistence, replication, clients, cx, .. } = node;
    let rdb_path = cx.config.rdb_path();
    let drops_early = cx.profile.has(Quirk::DataDroppedBeforeFsync) && !cx.config.lossless;
    let is_aof_stuck =
        cx.profile.has(Quirk::ResyncWaitsForAof) && cx.config.appendonly && cx.do_forks_fail;
    let (job, next) = match (phase, result) {
        (Phase::Received(sink), _) => {
            let next = match sink {
                Sink::File(file, temp) => Phase::StoppedForFile(file, temp),
                Sink::Memory(decoder) => {
                    Phase::StoppedForSwap(Loaded::decoded(*decoder).map_err(|it| it.to_string())?)
                }
            };
            stop_persisting(node, Some(Caller::Install(at(next))));
            return Ok(());
        }
        (Phase::StoppedForFile(file, temp), _) => {
            if drops_early {
                discard(data, replication, clients, cx);
                cx.reach(CrashPoint::SyncLoading);
            }
            let sync = (!cx.bugs.has(Bug::RenameBeforeFsync)).then_some(Step::Sync(file));
            let plan =
                Plan::of(sync).then([Step::Close(file), Step::Reach(CrashPoint::SyncFsynced)]);
            (cx.run(plan.or_undo(Step::Remove(temp.clone()))), Phase::Fsynced(temp))
        }
        (phase @ (Phase::Fsynced(_) | Phase::Renamed | Phase::NameFsynced), Err(error))
            if drops_early || !matches!(phase, Phase::NameFsynced) =>
        {
            if drops_early {
                cx.emit(&Event::FaultStruck(Quirk::DataDroppedBeforeFsync));
                cx.emit(&Event::Discarding);
                data.announce_load(LoadSource::Master, None, cx);
            }
            return Err(error.to_string());
        }
        (Phase::Fsynced(temp), _) => {
            cx.emit(&Event::Discarding);
            let plan = Plan::of([Step::Rename(temp.clone(), rdb_path)]);
            (cx.run(plan.or_undo(Step::Remove(temp))), Phase::Renamed)
        }
        (Phase::Renamed, _) => {
            let plan = Plan::of([Step::Reach(CrashPoint::SyncRenamed)]);
            (cx.run(plan.then(cx.sync_rename(cx.config.dir.clone()))), Phase::NameFsynced)
        }
        (Phase::NameFsynced, result) => {
            // A power cut could bring back the old file, but either one is a whole snapshot.
            if let Err(error) = result {
                cx.warn(format_args!("MASTER <-> REPLICA sync: {error}"));
            }
            if !drops_early {
                discard(data, replication, clients, cx);
                cx.reach(CrashPoint::SyncLoading);
            }
            cx.notice("MASTER <-> REPLICA sync: Loading DB in memory");
            let loader = persistence.loader(Kind::Rdb, data.keyspace(), cx);
            let removal = leaves_no_sync_files(cx).then_some(Step::Remove(rdb_path));
            (cx.spawn(Plan::of([Step::Load(loader)]).then(removal)), Phase::FileLoaded)
        }
        (Phase::FileLoaded, result) => match job::loaded(result) {
            Ok(loaded) => (replace(node, position, loaded), Phase::Replaced),
            // With no data it could not lead, yet its old AOF may be the one to win an election.
            Err(error) if cx.config.lossless => {
                cx.exit(Exit::Fatal(format!(
                    "Failed trying to load the MASTER synchronization DB: {error}. The AOF is as \
                     it was. Exiting..."
                )));
                return Ok(());
            }
            Err(error) => {
                data.announce_load(LoadSource::Master, None, cx);
                return Err(error);
            }
        },
        (Phase::StoppedForSwap(loaded), _) => {
            let delay = cx.config.key_load_delay.for_keys(loaded.keyspace.key_count() as u64);
            (cx.run(Plan::of([Step::Sleep(delay)])), Phase::Delayed(loaded))
        }
        (Phase::Delayed(loaded), _) => {
            cx.emit(&Event::Discarding);
            discard(data, replication, clients, cx);
            cx.reach(CrashPoint::SyncLoading);
            // No RDB holds the new data, so a save point must see a change.
            persistence.count_changes(1);
            (replace(node, position, loaded), Phase::Replaced)
        }
        (Phase::Replaced, _) if is_aof_stuck => (pause(cx), Phase::ForkFailed(1)),
        (Phase::ForkFailed(FORK_ATTEMPTS), _) => {
            let why = "FATAL: the AOF cannot be turned on after the synchronization. Exiting...";
            cx.exit(Exit::Fatal(why.to_owned()));
            return Ok(());
        }
        (Phase::ForkFailed(times), _) if is_aof_stuck => (pause(cx), Phase::ForkFailed(times + 1)),
        (Phase::Replaced | Phase::ForkFailed(_), _) => {
            start_streaming(node, master);
            return Ok(());
        }
    };
    node.jobs.add(job, NodeJob::Install(at(next)));
    Ok(())
}

/// A snapshot of the old data must not land on top of the new, nor new writes in the old AOF.
fn stop_persisting(node: &mut Node, caller: Option<Caller>) {
    snapshots::cancel(node);
    node.caller = caller;
    let persisted = node.persist(Persistence::suspend_aof);
    node.on_persisted(persisted);
}

fn pause(cx: &mut Context) -> job::JobId {
    cx.warn(format_args!("Failed enabling the AOF after the synchronization: {NO_FORK}"));
    cx.emit(&Event::FaultStruck(Quirk::ResyncWaitsForAof));
    cx.run(Plan::of([Step::Sleep(SECOND)]))
}

fn discard(
    data: &mut Data,
    replication: &mut Replication,
    clients: &mut Clients,
    cx: &mut Context,
) {
    cx.notice("MASTER <-> REPLICA sync: Flushing old data");
    replication.on_data_discarded(clients, cx);
    data.replace(data.keyspace().empty_like(), clients, cx);
}

fn replace(node: &mut Node, position: Position, loaded: Loaded) -> job::JobId {
    let Node { data, replication, clients, cx, .. } = node;
    replication.on_snapshot_loaded(position, loaded.resume_point.map_or(DbIndex(0), |it| it.1));
    (cx.stats.keys_loaded, cx.stats.keys_expired_at_load) = (loaded.keyspace.key_count(), 0);
    data.replace(loaded.keyspace, clients, cx);
    data.announce_load(LoadSource::Master, Some(position), cx);
    cx.notice("MASTER <-> REPLICA sync: Finished with success");
    cx.run(Plan::of([Step::Reach(CrashPoint::SyncLoaded)]))
}

fn start_streaming(node: &mut Node, master: ClientId) {
    node.persistence.resume_aof();
    node.replication.start_streaming(
        master,
        node.persistence.aof(),
        &mut node.clients,
        &mut node.cx,
    );
}
