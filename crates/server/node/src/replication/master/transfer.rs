//! Sending a snapshot to the replicas that need a full resync, from a saved file or from memory.
//!
//! From the moment of its snapshot, a replica has a cursor in the stream, so the writes made while
//! the snapshot is generated, sent and loaded reach it afterwards.

use std::path::Path;

use lastwrite_base::{Bug, CrashPoint, Quirk};

use super::replica::{Dialect, FileTransfer, FullSync, Replica, Stage};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::{Context, SECOND};
use crate::coverage::CoveragePoint;
use crate::event::Purpose;
use crate::files::Blocks;
use crate::job::{JobId, JobResult, Output, PendingJobs, Plan, Step};
use crate::persistence::Taken;
use crate::position::{Position, ReplicationId};
use crate::replication::timeout::whole_seconds_since;
use crate::replication::{Replicated, Replication, ReplicationJob, leaves_no_sync_files};

type Jobs = PendingJobs<ReplicationJob>;

const FILE_BLOCK_LEN: usize = 256 * 1024;
const REDIS_FILE_BLOCK_LEN: usize = 16 * 1024;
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

impl Replication {
    /// The snapshot that the queued replicas need, once it is time to take it.
    pub(crate) fn snapshot_wanted(&mut self, cx: &mut Context) -> Option<Purpose> {
        let queued = || {
            self.replicas.iter().filter_map(|replica| match replica.stage {
                Stage::Queued { since } => Some((since, replica.reads_diskless)),
                _ => None,
            })
        };
        let (first, _) = queued().min_by_key(|(since, _)| since.uptime)?;
        let config = &cx.config;
        if !config.repl_diskless_sync || queued().any(|(_, reads_diskless)| !reads_diskless) {
            return Some(Purpose::Save);
        }
        // Nobody can join a transfer that has begun, so wait for more replicas first.
        let enough = (1..=queued().count()).contains(&config.repl_diskless_sync_max_replicas);
        let delay = config.repl_diskless_sync_delay;
        let is_due = if delay.is_zero() || !cx.profile.has(Quirk::SyncDelayInWholeSeconds) {
            enough || cx.reached(first.uptime + delay)
        } else {
            let last_look = &mut self.replicas.last_delay_check;
            *last_look = cx.cron.beat(first.uptime).max(*last_look);
            cx.every(SECOND, last_look)
                && (enough || whole_seconds_since(first.wall, cx) >= delay.as_secs() as i64)
        };
        is_due.then_some(Purpose::DisklessSync)
    }

    /// Starts the queued replicas that are `suited` on the snapshot of this moment.
    fn attach_queued(
        &mut self,
        taken: Taken,
        suited: fn(&Replica) -> bool,
        stage: fn() -> Stage,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Vec<ClientId> {
        let Some(position) = self.log.position() else { return Vec::new() };
        let sync = FullSync { snapshot_taken: cx.now.uptime, size: taken.size_hint, delivered: 0 };
        let mut attached = Vec::new();
        for replica in self.replicas.table.values_mut() {
            if matches!(replica.stage, Stage::Queued { .. }) && suited(replica) {
                attach(replica, position, sync, stage(), clients);
                replica.last_heard = cx.now.wall;
                attached.push(replica.id);
            }
        }
        if !attached.is_empty() {
            // A replica relays its master's bytes unchanged; its snapshot names the database instead.
            if self.is_master() && !cx.bugs.has(Bug::NoSelectAfterSync) {
                self.log.select_again();
            }
            cx.reach(CrashPoint::SyncSnapshotTaken);
        }
        attached
    }

    /// The snapshot failed or was cancelled. Its replicas reconnect and ask again.
    pub(crate) fn on_snapshot_lost(&mut self, clients: &mut Clients, cx: &mut Context) {
        if let Some(Diskless { next: Next::Encoding(job), .. }) = self.replicas.diskless.take() {
            cx.cancel(job, &mut self.jobs);
        }
        self.replicas.disconnect(clients, |replica| {
            matches!(replica.stage, Stage::AwaitingFile | Stage::ReceivingBlocks)
        });
    }

    /// No snapshot can begin for the replicas that wait for one. They reconnect and ask again.
    pub(crate) fn turn_away_queued(&mut self, clients: &mut Clients) {
        self.replicas.disconnect(clients, |replica| matches!(replica.stage, Stage::Queued { .. }));
    }

    /// Prepares the next block for whoever has room for one. Returns true if a diskless sync has lost
    /// its last replica.
    pub(super) fn advance_transfers(&mut self, clients: &mut Clients, cx: &mut Context) -> bool {
        let is_slow = cx.profile.has(Quirk::FileSentInSmallBlocks);
        let block_len = if is_slow { REDIS_FILE_BLOCK_LEN } else { FILE_BLOCK_LEN };
        for replica in self.replicas.table.values_mut() {
            let (id, unsent) = (replica.id, clients[replica.id].outbox.len());
            match &mut replica.stage {
                Stage::ReceivingFile(transfer @ FileTransfer { reading: None, .. })
                    if unsent < LOW_WATER.min(cx.host.longest_block()) =>
                {
                    let read = Step::Read {
                        file: transfer.file,
                        offset: transfer.read,
                        len: Some(block_len.min(cx.host.longest_block())),
                    };
                    transfer.reading = Some(
                        self.jobs.add(cx.spawn(Plan::of([read])), ReplicationJob::ReadSnapshot(id)),
                    );
                }
                Stage::Served if unsent == 0 => clients.close(id),
                _ => {}
            }
        }
        self.replicas.diskless.is_some() && !self.encode_next_block(clients, cx)
    }

    // From a file

    pub(crate) fn on_save_started(
        &mut self,
        taken: Taken,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        // A replica that can do without the file waits for its diskless sync, unless one here cannot.
        let needs_file = |replica: &Replica| {
            matches!(replica.stage, Stage::Queued { .. }) && !replica.reads_diskless
        };
        if (!cx.config.repl_diskless_sync || self.replicas.iter().any(needs_file))
            && !self.attach_queued(taken, |_| true, || Stage::AwaitingFile, clients, cx).is_empty()
        {
            cx.notice("Starting BGSAVE for SYNC with target: disk");
        }
    }

    /// Shares the save that another replica waits for, since the stream is kept from its snapshot on.
    pub(super) fn join_running_save(
        &self,
        replica: &mut Replica,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        let shareable = |other: &&Replica| {
            matches!(other.stage, Stage::AwaitingFile)
                && other.reads_stream()
                && clients.get(other.id).is_some()
        };
        let Some(&Replica { cursor, full_sync: Some(sync), .. }) =
            self.replicas.iter().find(shareable)
        else {
            return;
        };
        let position = Position { id: self.log.id(), offset: cursor };
        attach(replica, position, sync, Stage::AwaitingFile, clients);
        cx.notice("Waiting for end of BGSAVE for SYNC");
        cx.cover(CoveragePoint::SyncJoined);
    }

    pub(crate) fn on_saved(
        &mut self,
        path: &Path,
        len: u64,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        let mut plan = Plan::default();
        for replica in self
            .replicas
            .table
            .values_mut()
            .filter(|replica| matches!(replica.stage, Stage::AwaitingFile))
        {
            let file = cx.new_file();
            plan.steps.push(Step::OpenToRead(file, path.to_owned()));
            replica.stage =
                Stage::ReceivingFile(FileTransfer { file, len, read: 0, reading: None });
            replica.last_heard = cx.now.wall;
            replica.full_sync = replica.full_sync.map(|sync| FullSync { size: len, ..sync });
            clients.send(replica.id, format!("${len}\r\n").as_bytes());
        }
        if !plan.steps.is_empty() {
            let is_late = cx.profile.has(Quirk::WaitsForTick);
            self.replicas.sync_file_since = Some(cx.beat()).filter(|_| is_late);
            let removal =
                (leaves_no_sync_files(cx) && !is_late).then(|| Step::Remove(path.to_owned()));
            self.jobs.add(cx.run(plan.then(removal)), ReplicationJob::OpenSnapshot);
        }
    }

    /// Redis looks once a second whether every replica is done with the file.
    pub(super) fn remove_sync_file(&mut self, cx: &mut Context) {
        let Some(since) = self.replicas.sync_file_since else { return };
        let needs_file = |it: &Replica| {
            matches!(it.stage, Stage::Queued { .. } | Stage::AwaitingFile | Stage::ReceivingFile(_))
        };
        if !leaves_no_sync_files(cx) {
            self.replicas.sync_file_since = None;
        } else if cx.reached(cx.period_after(since, SECOND)) {
            let is_needed = self.replicas.iter().any(needs_file);
            self.replicas.sync_file_since = is_needed.then(|| cx.beat());
            if !is_needed {
                cx.clean_up([Step::Remove(cx.config.rdb_path())]);
            }
        }
    }

    pub(in crate::replication) fn on_read(
        &mut self,
        id: ClientId,
        result: JobResult,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        let Some(replica) = self.replicas.table.get_mut(&id) else { return };
        let Stage::ReceivingFile(transfer) = &mut replica.stage else { return };
        let bytes = match result.map(Output::into_bytes) {
            Ok(bytes) if !bytes.is_empty() => bytes,
            failure => {
                let why =
                    failure.map_or_else(|error| error.to_string(), |_| "premature EOF".to_owned());
                cx.warn(format_args!("Read error sending DB to replica: {why}"));
                return clients.close(id);
            }
        };
        clients.send(id, &bytes);
        if transfer.read == 0 {
            cx.reach_after_output(CrashPoint::SyncSending);
        }
        (transfer.read, transfer.reading) = (transfer.read + bytes.len() as u64, None);
        if transfer.read >= transfer.len {
            conclude(replica, Stage::Streaming, &mut self.jobs, cx);
            cx.reach_after_output(CrashPoint::SyncSent);
        }
    }

    // From memory

    pub(crate) fn start_diskless_sync(
        &mut self,
        taken: Taken,
        blocks: Box<Blocks>,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        cx.notice("Starting BGSAVE for SYNC with target: replicas sockets");
        let end_mark = ReplicationId::random(&mut cx.rng);
        for id in self.attach_queued(
            taken,
            |it| it.reads_diskless,
            || Stage::ReceivingBlocks,
            clients,
            cx,
        ) {
            clients.send(id, format!("$EOF:{end_mark}\r\n").as_bytes());
        }
        self.replicas.diskless =
            Some(Diskless { end_mark, next: Next::Ready(blocks), begun: false });
    }

    /// Returns whether any replica is left to receive it.
    fn encode_next_block(&mut self, clients: &mut Clients, cx: &mut Context) -> bool {
        let receivers =
            self.replicas.iter().filter(|replica| matches!(replica.stage, Stage::ReceivingBlocks));
        let Some(most_unsent) = receivers.map(|replica| clients[replica.id].outbox.len()).max()
        else {
            cx.warn("Diskless rdb transfer, last replica dropped.");
            self.on_snapshot_lost(clients, cx);
            return false;
        };
        self.replicas.diskless =
            self.replicas.diskless.take().map(|diskless| match diskless.next {
                Next::Ready(blocks) if most_unsent < LOW_WATER.min(cx.host.longest_block()) => {
                    let fork = cx.fork().filter(|_| !diskless.begun);
                    let job = cx.spawn(Plan::of(fork).then([Step::Encode(blocks)]));
                    self.jobs.add(job, ReplicationJob::EncodeSnapshot);
                    Diskless { next: Next::Encoding(job), ..diskless }
                }
                _ => diskless,
            });
        true
    }

    pub(in crate::replication) fn on_encoded(
        &mut self,
        result: JobResult,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Option<Replicated> {
        let (Ok(Output::Block { mut bytes, rest }), Some(diskless)) =
            (result, self.replicas.diskless.take())
        else {
            unreachable!("encoding cannot fail, and is cancelled with its transfer");
        };
        if rest.is_none() {
            bytes.extend(diskless.end_mark.bytes());
        }
        for replica in self
            .replicas
            .table
            .values_mut()
            .filter(|replica| matches!(replica.stage, Stage::ReceivingBlocks))
        {
            clients.send(replica.id, &bytes);
            if rest.is_none() {
                conclude(replica, Stage::AwaitingFirstAck, &mut self.jobs, cx);
            }
        }
        if !diskless.begun {
            cx.reach_after_output(CrashPoint::SyncSending);
        }
        if let Some(blocks) = rest {
            self.replicas.diskless =
                Some(Diskless { next: Next::Ready(blocks), begun: true, ..diskless });
            return None;
        }
        cx.notice("Background RDB transfer terminated with success");
        cx.reach_after_output(CrashPoint::SyncSent);
        Some(Replicated::DisklessSyncSent)
    }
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

fn conclude(replica: &mut Replica, stage: Stage, jobs: &mut Jobs, cx: &mut Context) {
    let stage = if replica.wants_only_snapshot { Stage::Served } else { stage };
    abandon(std::mem::replace(&mut replica.stage, stage), jobs, cx);
    cx.notice(format_args!("Synchronization with replica {replica} succeeded"));
}

/// Lets go of what a replica's transfer held.
pub(super) fn abandon(stage: Stage, jobs: &mut Jobs, cx: &mut Context) {
    if let Stage::ReceivingFile(transfer) = stage {
        transfer.reading.into_iter().for_each(|job| cx.cancel(job, jobs));
        cx.clean_up([Step::Close(transfer.file)]);
    }
}
