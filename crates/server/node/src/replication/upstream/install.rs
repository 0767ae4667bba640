//! Replacing the data with a snapshot that has arrived from the master.

use std::fmt::Display;
use std::path::PathBuf;

use lastwrite_base::{Bug, CrashPoint, Exit};
use lastwrite_store::DbIndex;

use super::receive::Sink;
use super::{Link, Phase, enter, fail_sync, start_streaming};
use crate::clients::ClientId;
use crate::data::Availability;
use crate::event::{Event, LoadSource};
use crate::job::{self, FileId, Plan, Step};
use crate::node::Node;
use crate::persistence::{self, Loaded, Loader};
use crate::position::Position;
use crate::replication::history::History;
use crate::replication::leaves_no_sync_files;

/// The connection that the snapshot came over, and its place in the master's history.
#[derive(Clone, Copy)]
struct Source {
    client: ClientId,
    position: Position,
}

pub(super) fn begin(node: &mut Node, client: ClientId, position: Position, sink: Sink) {
    let source = Source { client, position };
    enter(node, Link::Open(client, Phase::Installing));
    node.env.run(Plan::of([Step::Reach(CrashPoint::SyncReceived)]), move |node, _| match sink {
        Sink::File(file, temp) => {
            stop_persisting(node, move |node| store(node, source, file, temp))
        }
        Sink::Memory(decoder) => match Loaded::decoded(*decoder) {
            Ok(loaded) => stop_persisting(node, move |node| swap_in(node, source, loaded)),
            Err(error) => fail(node, error),
        },
    });
}

/// A snapshot of the old data must not land on top of the new, nor new writes in the old AOF.
pub(super) fn stop_persisting(node: &mut Node, then: impl FnOnce(&mut Node) + 'static) {
    persistence::cancel_snapshot(node);
    persistence::suspend_aof(node, then);
}

/// Ends a diskless load.
fn swap_in(node: &mut Node, source: Source, loaded: Loaded) {
    let delay = node.env.config.key_load_delay.for_keys(loaded.keyspace.key_count() as u64);
    node.env.run(Plan::of([Step::Sleep(delay)]), move |node, _| {
        node.emit(&Event::Discarding);
        discard(node);
        // No RDB holds the new data, so a save point must see a change.
        node.saves.changes += 1;
        finish(node, source, loaded);
    });
}

fn store(node: &mut Node, source: Source, file: FileId, temp: PathBuf) {
    let sync = (!node.env.bugs.has(Bug::RenameBeforeFsync)).then_some(Step::Sync(file));
    let plan = Plan::of(sync).then([Step::Close(file), Step::Reach(CrashPoint::SyncFsynced)]);
    node.env.run(plan.or_undo(Step::Remove(temp.clone())), move |node, result| {
        if let Err(error) = result {
            return fail(node, error);
        }
        node.emit(&Event::Discarding);
        let rename = Plan::of([Step::Rename(temp.clone(), node.env.rdb_path())]);
        node.env.run(rename.or_undo(Step::Remove(temp)), move |node, result| match result {
            Ok(_) => sync_name(node, source),
            Err(error) => fail(node, error),
        });
    });
}

fn sync_name(node: &mut Node, source: Source) {
    let plan = Plan::of([Step::Reach(CrashPoint::SyncRenamed)])
        .then(node.env.sync_rename(node.env.config.dir.clone()));
    node.env.run(plan, move |node, result| {
        // A power cut could bring back the old file, but either one is a whole snapshot.
        if let Err(error) = result {
            node.env.warn(format_args!("MASTER <-> REPLICA sync: {error}"));
        }
        discard(node);
        load(node, source);
    });
}

/// Drops the data and its history, and the replicas that followed us in it.
fn discard(node: &mut Node) {
    node.env.notice("MASTER <-> REPLICA sync: Flushing old data");
    node.replicas.disconnect(&mut node.clients, |_| true);
    if node.env.bugs.has(Bug::ChainKeepsBacklog) {
        node.replicas.dropped_history = node.history.position();
    }
    node.history = History::new(&mut node.env.rng);
    node.data.replace(node.data.keyspace.empty_like(), &mut node.env);
    node.data.availability = Availability::Loading;
    node.env.reach(CrashPoint::SyncLoading);
}

fn load(node: &mut Node, source: Source) {
    node.env.notice("MASTER <-> REPLICA sync: Loading DB in memory");
    let path = node.env.rdb_path();
    let load = Step::Load(Loader::rdb(node, path.clone()));
    let plan = Plan::of([load]).then(leaves_no_sync_files(&node.env).then_some(Step::Remove(path)));
    node.env.spawn(plan, move |node, result| match job::loaded(result) {
        Ok(loaded) => finish(node, source, loaded),
        // With no data it could not lead, yet its old AOF may be the one to win an election.
        Err(error) if node.lossless.is_some() => node.env.exit(Exit::Fatal(format!(
            "Failed trying to load the MASTER synchronization DB: {error}. The AOF is as it was. \
             Exiting..."
        ))),
        Err(error) => {
            node.emit(&Event::Loaded { source: LoadSource::Master, position: None });
            fail(node, error);
        }
    });
}

fn finish(node: &mut Node, source: Source, loaded: Loaded) {
    let selected = loaded.resume_point.map_or(DbIndex(0), |(_, selected)| selected);
    node.history = History::at(source.position, selected);
    (node.stats.keys_loaded, node.stats.keys_expired_at_load) = (loaded.keyspace.key_count(), 0);
    node.data.replace(loaded.keyspace, &mut node.env);
    node.data.availability = Availability::Serving;
    node.emit(&Event::Loaded { source: LoadSource::Master, position: Some(source.position) });
    node.env.notice("MASTER <-> REPLICA sync: Finished with success");
    node.env.run(Plan::of([Step::Reach(CrashPoint::SyncLoaded)]), move |node, _| {
        start_streaming(node, source.client)
    });
}

fn fail(node: &mut Node, why: impl Display) {
    fail_sync(node, format_args!("Failed trying to load the MASTER synchronization DB: {why}"));
}
