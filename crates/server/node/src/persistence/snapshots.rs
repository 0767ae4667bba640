//! Which snapshot is taken next, and when. As in Redis, one is written at a time.
//!
//! A master first deletes the keys that are due, a bounded number in each turn, so that it stores
//! none of them and its replicas hear of each. Redis stores them.

use std::path::PathBuf;
use std::time::Duration;

use lastwrite_base::{Now, Quirk, Uptime};

use super::{aof, save};
use crate::event::{Event, Purpose, SnapshotId};
use crate::incident::Incident;
use crate::job::{JobId, Plan, Step};
use crate::node::Node;
use crate::{expiry, replication};

/// The bound doubles with each turn, so the sweep outruns any rate at which keys fall due.
const FIRST_SWEEP: usize = 1000;

#[derive(Default)]
pub(crate) struct Snapshots {
    current: Option<Current>,
    taken: u64,
}

struct Current {
    purpose: Purpose,
    since: Uptime,
    stage: Stage,
}

enum Stage {
    Sweeping { limit: usize },
    Taken,
    Writing { job: JobId, temp: PathBuf },
    CleaningUp { job: JobId },
}

/// The moment of a snapshot.
#[derive(Clone, Copy)]
pub(crate) struct Taken {
    pub(crate) id: SnapshotId,
    /// About how large it will be, uncompressed.
    pub(crate) size_hint: u64,
}

impl Snapshots {
    pub(crate) fn purpose(&self) -> Option<Purpose> {
        self.current.as_ref().map(|current| current.purpose)
    }

    /// How long the snapshot in progress has been at it, if this is its purpose.
    pub(crate) fn age(&self, purpose: Purpose, now: Now) -> Option<Duration> {
        let current = self.current.as_ref().filter(|current| current.purpose == purpose)?;
        Some(now.uptime.since(current.since))
    }

    pub(crate) fn begin(&mut self, purpose: Purpose, now: Now) {
        debug_assert!(self.current.is_none());
        let stage = Stage::Sweeping { limit: FIRST_SWEEP };
        self.current = Some(Current { purpose, since: now.uptime, stage });
    }

    /// Notes the job to stop, and the file to remove, if the snapshot is cancelled.
    pub(super) fn writing(&mut self, job: JobId, temp: PathBuf) {
        self.enter(Stage::Writing { job, temp });
    }

    pub(super) fn cleaning_up(&mut self, job: JobId) {
        self.enter(Stage::CleaningUp { job });
    }

    fn enter(&mut self, stage: Stage) {
        if let Some(current) = &mut self.current {
            current.stage = stage;
        }
    }

    /// Returns how long the snapshot took.
    pub(crate) fn end(&mut self, now: Now) -> Duration {
        self.current.take().map(|current| now.uptime.since(current.since)).unwrap_or_default()
    }
}

/// Gives an id to the snapshot that the caller takes at this moment.
pub(super) fn announce(node: &mut Node, purpose: Purpose) -> Taken {
    node.snapshots.taken += 1;
    let id = SnapshotId(node.snapshots.taken);
    node.emit(&Event::SnapshotTaken { id, purpose });
    Taken { id, size_hint: node.data.keyspace.used_memory() as u64 }
}

/// Acts on what commands and triggers have asked for. No command may be half done.
pub(crate) fn schedule_snapshots(node: &mut Node) {
    if node.is_data_busy() {
        return;
    }
    for stage in [aof::follow_config, save::save_if_flushed, take_when_swept] {
        if !node.env.is_blocked() {
            stage(node);
        }
    }
}

/// Deletes up to `limit` due keys ahead of a snapshot. Returns whether it can be taken now.
pub(crate) fn sweep_due_keys(node: &mut Node, limit: usize) -> bool {
    node.env.profile.has(Quirk::DueKeysStored) || expiry::sweep(node, limit)
}

fn take_when_swept(node: &mut Node) {
    let Some(Current { purpose, stage: Stage::Sweeping { limit }, .. }) = node.snapshots.current
    else {
        return;
    };
    if !sweep_due_keys(node, limit) {
        node.snapshots.enter(Stage::Sweeping { limit: limit.saturating_mul(2) });
        return node.env.wake_now();
    }
    node.snapshots.enter(Stage::Taken);
    let taken = announce(node, purpose);
    match purpose {
        Purpose::Save => save::start(node, taken),
        Purpose::Rewrite => aof::start_rewrite(node, taken),
        Purpose::DisklessSync => replication::start_diskless_sync(node, taken),
    }
}

/// Begins the snapshot that waiting replicas, the AOF's growth or a save point calls for.
pub(crate) fn schedule_triggers(node: &mut Node) {
    if node.snapshots.current.is_some() || node.is_data_busy() {
        return;
    }
    let wanted = replication::snapshot_wanted(node)
        .or_else(|| aof::rewrite_is_due(node).then_some(Purpose::Rewrite))
        .or_else(|| node.saves.is_due(&mut node.env).then_some(Purpose::Save));
    if let Some(purpose) = wanted {
        node.snapshots.begin(purpose, node.env.now);
        node.env.wake_now();
    }
}

/// Abandons the snapshot in progress. That is no failure: it stops no writes and delays no retry.
pub(crate) fn cancel_snapshot(node: &mut Node) {
    let Some(Current { purpose, stage, .. }) = node.snapshots.current.take() else { return };
    node.env.notice(match purpose {
        Purpose::Rewrite => "Background AOF rewrite cancelled",
        Purpose::Save | Purpose::DisklessSync => "Background saving cancelled",
    });
    node.note(Incident::SnapshotCancelled);
    match stage {
        Stage::Sweeping { .. } | Stage::Taken => {}
        Stage::Writing { job, temp } => {
            node.env.cancel(job);
            // The job would remove its file too, but the process may be gone by then.
            node.env.run(Plan::of([Step::Remove(temp)]), |_, _| {});
        }
        Stage::CleaningUp { job } => node.env.cancel(job),
    }
    match purpose {
        Purpose::Rewrite => node.aof.drop_priming(&mut node.env),
        Purpose::Save | Purpose::DisklessSync => replication::on_snapshot_lost(node),
    }
}
