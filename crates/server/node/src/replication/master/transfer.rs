//! Sending a snapshot to the replicas that need a full resync, from a saved file or from memory.
//!
//! From the moment of its snapshot, a replica has a cursor in the stream, so the writes made while
//! the snapshot is generated, sent and loaded reach it afterwards.

use std::path::Path;

use lastwrite_base::{Bug, CrashPoint};

use super::replica::{Dialect, FileTransfer, FullSync, Replica, Stage};
use crate::clients::{ClientId, Clients};
use crate::env::Env;
use crate::event::Purpose;
use crate::incident::Incident;
use crate::job::{JobId, JobResult, Output, Plan, Step};
use crate::node::Node;
use crate::persistence::{Blocks, Taken};
use crate::position::{Position, ReplicationId};
use crate::replication::leaves_no_sync_files;

const FILE_BLOCK_LEN: usize = 256 * 1024;
/// The next block is prepared once a replica has less than this left to be sent.
const LOW_WATER: usize = 256 * 1024;

/// A snapshot on its way from memory to one or more sockets, at the pace of the slowest.
pub(super) struct Diskless {
    end_mark: ReplicationId,
    next: Next,
    begun: bool,
}

enum Next {
    Ready(Box<Blocks>),
    Encoding(JobId),
}

/// The snapshot that the queued replicas need, once it is time to take it.
pub(crate) fn snapshot_wanted(node: &mut Node) -> Option<Purpose> {
    let queued = || {
        node.replicas.iter().filter_map(|replica| match replica.stage {
            Stage::Queued { since } => Some((since, replica.reads_diskless)),
            _ => None,
        })
    };
    let (first, _) = queued().min()?;
    let config = &node.env.config;
    if !config.repl_diskless_sync || queued().any(|(_, reads_diskless)| !reads_diskless) {
        return Some(Purpose::Save);
    }
    // Nobody can join a transfer that has begun, so wait for more replicas first.
    let enough = (1..=queued().count()).contains(&config.repl_diskless_sync_max_replicas);
    (enough || node.env.reached(first + config.repl_diskless_sync_delay))
        .then_some(Purpose::DisklessSync)
}

/// Starts the queued replicas that are `suited` on the snapshot of this moment.
fn attach_queued(
    node: &mut Node,
    taken: Taken,
    suited: fn(&Replica) -> bool,
    stage: fn() -> Stage,
) -> Vec<ClientId> {
    let Some(position) = node.history.position() else { return Vec::new() };
    let sync =
        FullSync { snapshot_taken: node.env.now.uptime, size: taken.size_hint, delivered: 0 };
    let mut attached = Vec::new();
    for replica in node.replicas.table.values_mut() {
        if matches!(replica.stage, Stage::Queued { .. }) && suited(replica) {
            attach(replica, position, sync, stage(), &mut node.clients);
            replica.last_heard = node.env.now.wall;
            attached.push(replica.id);
        }
    }
    if !attached.is_empty() {
        // A replica relays its master's bytes unchanged; its snapshot names the database instead.
        if node.is_master() && !node.env.bugs.has(Bug::NoSelectAfterSync) {
            node.history.select_again();
        }
        node.env.reach(CrashPoint::SyncSnapshotTaken);
    }
    attached
}

fn attach(
    replica: &mut Replica,
    position: Position,
    sync: FullSync,
    stage: Stage,
    clients: &mut Clients,
) {
    (replica.stage, replica.cursor, replica.full_sync) = (stage, position.offset, Some(sync));
    if replica.dialect == Dialect::Psync {
        clients.send(
            replica.id,
            format!("+FULLRESYNC {} {}\r\n", position.id, position.offset).as_bytes(),
        );
    }
}

/// The snapshot failed or was cancelled. Its replicas reconnect and ask again.
pub(crate) fn on_snapshot_lost(node: &mut Node) {
    if let Some(Diskless { next: Next::Encoding(job), .. }) = node.replicas.diskless.take() {
        node.env.cancel(job);
    }
    node.replicas.disconnect(&mut node.clients, |replica| {
        matches!(replica.stage, Stage::AwaitingFile | Stage::ReceivingBlocks)
    });
}

/// Lets go of what a replica's transfer held.
pub(super) fn abandon(stage: Stage, env: &mut Env) {
    if let Stage::ReceivingFile(transfer) = stage {
        transfer.reading.into_iter().for_each(|job| env.cancel(job));
        env.tidy([Step::Close(transfer.file)]);
    }
}

/// Prepares the next block for whoever has room for one.
pub(super) fn advance(node: &mut Node) {
    let Node { replicas, clients, env, .. } = node;
    for replica in replicas.table.values_mut() {
        let (id, unsent) = (replica.id, clients[replica.id].outbox.len());
        match &mut replica.stage {
            Stage::ReceivingFile(transfer @ FileTransfer { reading: None, .. })
                if unsent < LOW_WATER =>
            {
                let read = Step::Read {
                    file: transfer.file,
                    offset: transfer.read,
                    len: Some(FILE_BLOCK_LEN),
                };
                transfer.reading = Some(
                    env.spawn(Plan::of([read]), move |node, result| on_read(node, id, result)),
                );
            }
            Stage::Served if unsent == 0 => clients.close(id),
            _ => {}
        }
    }
    if replicas.diskless.is_some() {
        encode_next_block(node);
    }
}

fn conclude(replica: &mut Replica, stage: Stage, env: &mut Env) {
    let stage = if replica.wants_only_snapshot { Stage::Served } else { stage };
    abandon(std::mem::replace(&mut replica.stage, stage), env);
    env.notice(format_args!("Synchronization with replica {replica} succeeded"));
}

// From a file

pub(crate) fn on_save_started(node: &mut Node, taken: Taken) {
    // A replica that can do without the file waits for its diskless sync, unless one here cannot.
    let needs_file = |replica: &Replica| {
        matches!(replica.stage, Stage::Queued { .. }) && !replica.reads_diskless
    };
    if (!node.env.config.repl_diskless_sync || node.replicas.iter().any(needs_file))
        && !attach_queued(node, taken, |_| true, || Stage::AwaitingFile).is_empty()
    {
        node.env.notice("Starting BGSAVE for SYNC with target: disk");
    }
}

/// Shares the save that another replica waits for, since the stream is kept from its snapshot on.
pub(super) fn join_running_save(node: &mut Node, replica: &mut Replica) {
    let shareable = |other: &&Replica| {
        matches!(other.stage, Stage::AwaitingFile)
            && other.reads_stream()
            && node.clients.get(other.id).is_some()
    };
    let Some(&Replica { cursor, full_sync: Some(sync), .. }) = node.replicas.iter().find(shareable)
    else {
        return;
    };
    let position = Position { id: node.history.id(), offset: cursor };
    attach(replica, position, sync, Stage::AwaitingFile, &mut node.clients);
    node.env.notice("Waiting for end of BGSAVE for SYNC");
    node.note(Incident::SyncJoined);
}

pub(crate) fn on_saved(node: &mut Node, path: &Path, len: u64) {
    let Node { replicas, clients, env, .. } = node;
    let mut plan = Plan::default();
    for replica in
        replicas.table.values_mut().filter(|replica| matches!(replica.stage, Stage::AwaitingFile))
    {
        let file = env.new_file();
        plan.steps.push(Step::OpenToRead(file, path.to_owned()));
        replica.stage = Stage::ReceivingFile(FileTransfer { file, len, read: 0, reading: None });
        replica.last_heard = env.now.wall;
        replica.full_sync = replica.full_sync.map(|sync| FullSync { size: len, ..sync });
        clients.send(replica.id, format!("${len}\r\n").as_bytes());
    }
    if !plan.steps.is_empty() {
        let removal = leaves_no_sync_files(env).then(|| Step::Remove(path.to_owned()));
        // If this fails, so does each replica's first read.
        env.run(plan.then(removal), |node, result| {
            if let Err(error) = result {
                node.env.warn(format_args!("SYNC failed: {error}"));
            }
        });
    }
}

fn on_read(node: &mut Node, id: ClientId, result: JobResult) {
    let Some(replica) = node.replicas.table.get_mut(&id) else { return };
    let Stage::ReceivingFile(transfer) = &mut replica.stage else { return };
    let bytes = match result.map(Output::into_bytes) {
        Ok(bytes) if !bytes.is_empty() => bytes,
        failure => {
            let why =
                failure.map_or_else(|error| error.to_string(), |_| "premature EOF".to_owned());
            node.env.warn(format_args!("Read error sending DB to replica: {why}"));
            return node.clients.close(id);
        }
    };
    node.clients.send(id, &bytes);
    if transfer.read == 0 {
        node.env.reach_after_output(CrashPoint::SyncSending);
    }
    (transfer.read, transfer.reading) = (transfer.read + bytes.len() as u64, None);
    if transfer.read >= transfer.len {
        conclude(replica, Stage::Streaming, &mut node.env);
        node.env.reach_after_output(CrashPoint::SyncSent);
    }
}

// From memory

pub(crate) fn start_diskless_sync(node: &mut Node, taken: Taken) {
    node.env.notice("Starting BGSAVE for SYNC with target: replicas sockets");
    let (blocks, end_mark) = (Blocks::rdb(node), ReplicationId::random(&mut node.env.rng));
    for id in
        attach_queued(node, taken, |replica| replica.reads_diskless, || Stage::ReceivingBlocks)
    {
        node.clients.send(id, format!("$EOF:{end_mark}\r\n").as_bytes());
    }
    node.replicas.diskless = Some(Diskless { end_mark, next: Next::Ready(blocks), begun: false });
}

fn encode_next_block(node: &mut Node) {
    let receivers =
        node.replicas.iter().filter(|replica| matches!(replica.stage, Stage::ReceivingBlocks));
    let Some(most_unsent) = receivers.map(|replica| node.clients[replica.id].outbox.len()).max()
    else {
        node.env.warn("Diskless rdb transfer, last replica dropped.");
        node.snapshots.end(node.env.now);
        return on_snapshot_lost(node);
    };
    node.replicas.diskless = node.replicas.diskless.take().map(|diskless| match diskless.next {
        Next::Ready(blocks) if most_unsent < LOW_WATER => {
            let job = node.env.spawn(Plan::of([Step::Encode(blocks)]), on_encoded);
            Diskless { next: Next::Encoding(job), ..diskless }
        }
        _ => diskless,
    });
}

fn on_encoded(node: &mut Node, result: JobResult) {
    let (Ok(Output::Block { mut bytes, rest }), Some(diskless)) =
        (result, node.replicas.diskless.take())
    else {
        unreachable!("encoding cannot fail, and is cancelled with its transfer");
    };
    if rest.is_none() {
        bytes.extend(diskless.end_mark.bytes());
    }
    for replica in node
        .replicas
        .table
        .values_mut()
        .filter(|replica| matches!(replica.stage, Stage::ReceivingBlocks))
    {
        node.clients.send(replica.id, &bytes);
        if rest.is_none() {
            conclude(replica, Stage::AwaitingFirstAck, &mut node.env);
        }
    }
    if !diskless.begun {
        node.env.reach_after_output(CrashPoint::SyncSending);
    }
    if let Some(blocks) = rest {
        node.replicas.diskless =
            Some(Diskless { next: Next::Ready(blocks), begun: true, ..diskless });
    } else {
        node.saves.last_duration = Some(node.snapshots.end(node.env.now));
        node.env.notice("Background RDB transfer terminated with success");
        node.env.reach_after_output(CrashPoint::SyncSent);
    }
}
