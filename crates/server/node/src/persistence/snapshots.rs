//! The snapshot in progress, and which one is due next. As in Redis, one is written at a time.
//!
//! A master first deletes the keys that are due, a bounded number in each turn, so that it stores
//! none of them and its replicas hear of each. Redis stores them.

use std::path::PathBuf;
use std::time::Duration;

use lastwrite_base::{Now, Uptime};
use lastwrite_config::SavePoint;
use lastwrite_store::Keyspace;

use super::{Persisted, Persistence, Source};
use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::event::{Event, Purpose, SnapshotId};
use crate::files::Blocks;
use crate::job::{JobId, JobResult, Plan, Step};

/// The bound doubles with each turn, so the sweep outruns any rate at which keys fall due.
const FIRST_SWEEP: usize = 1000;

#[derive(Default)]
pub(super) struct Snapshots {
    current: Option<Current>,
    taken: u64,
    /// When the one that is due may begin.
    begins_at: Option<Uptime>,
    ended: Option<EndedChild>,
}

/// The result of the job that has written a snapshot, until the node notices it.
struct EndedChild {
    job: JobId,
    result: JobResult,
    noticed_at: Uptime,
}

/// Why a snapshot is due.
pub(super) enum Due {
    /// No write is logged until this rewrite has ended.
    FirstBase,
    Scheduled(Purpose),
    Growth {
        percent: u64,
    },
    SavePoint(SavePoint),
}

struct Current {
    purpose: Purpose,
    since: Uptime,
    id: Option<SnapshotId>,
    stage: Stage,
}

pub(super) enum Stage {
    Sweeping {
        limit: usize,
    },
    /// A rewrite keeps its blocks here until writes have moved to a new increment.
    Taken(Option<Box<Blocks>>),
    /// This job is stopped, and this file removed, if the snapshot is cancelled.
    Writing {
        job: JobId,
        temp: PathBuf,
    },
    CleaningUp {
        job: JobId,
    },
}

/// The moment of a snapshot.
#[derive(Clone, Copy)]
pub(crate) struct Taken {
    pub(crate) id: SnapshotId,
    /// About how large it will be, uncompressed.
    pub(crate) size_hint: u64,
}

impl Snapshots {
    /// How long the snapshot in progress has been at it, if this is its purpose.
    pub(super) fn age(&self, purpose: Purpose, now: Now) -> Option<Duration> {
        let current = self.current.as_ref().filter(|current| current.purpose == purpose)?;
        Some(now.uptime.since(current.since))
    }

    pub(super) fn enter(&mut self, stage: Stage) {
        self.current.as_mut().expect("a snapshot is in progress").stage = stage;
    }

    pub(super) fn current_id(&self) -> SnapshotId {
        self.current.as_ref().and_then(|current| current.id).expect("a snapshot has been taken")
    }

    pub(super) fn take_blocks(&mut self) -> Box<Blocks> {
        match self.current.as_mut().map(|current| &mut current.stage) {
            Some(Stage::Taken(blocks)) => blocks.take(),
            _ => None,
        }
        .expect("the node has stood still since the snapshot")
    }

    /// Returns how long the snapshot took.
    pub(super) fn end(&mut self, cx: &mut Context) -> Duration {
        self.take(cx).map(|current| cx.now.uptime.since(current.since)).unwrap_or_default()
    }

    fn take(&mut self, cx: &mut Context) -> Option<Current> {
        let current = self.current.take()?;
        current.id.into_iter().for_each(|id| cx.emit(&Event::SnapshotEnded { id }));
        Some(current)
    }

    /// Gives an id to the snapshot that the caller takes at this moment.
    pub(super) fn announce(
        &mut self,
        purpose: Purpose,
        keyspace: &Keyspace,
        cx: &mut Context,
    ) -> Taken {
        self.taken += 1;
        let id = SnapshotId(self.taken);
        cx.emit_with(keyspace, &Event::SnapshotTaken { id, purpose });
        Taken { id, size_hint: keyspace.used_memory() as u64 }
    }
}

impl Persistence {
    pub(crate) fn snapshot_purpose(&self) -> Option<Purpose> {
        self.snapshots.current.as_ref().map(|current| current.purpose)
    }

    /// The snapshot that the AOF's growth or a save point calls for.
    pub(crate) fn snapshot_due(&mut self, cx: &mut Context) -> Option<Purpose> {
        let begins_at = self.snapshots.begins_at.take();
        let due = self.rewrite_due(cx).or_else(|| self.saves.due(cx))?;
        let begins_at = begins_at.unwrap_or_else(|| cx.when_noticed());
        if !matches!(due, Due::FirstBase) && !cx.reached(begins_at) {
            self.snapshots.begins_at = Some(begins_at);
            return None;
        }
        cx.cron.is_in_tick = !matches!(due, Due::FirstBase);
        Some(match due {
            Due::FirstBase => Purpose::Rewrite,
            Due::Scheduled(purpose) => purpose,
            Due::Growth { percent } => {
                cx.notice(format_args!("Starting automatic rewriting of AOF on {percent}% growth"));
                Purpose::Rewrite
            }
            Due::SavePoint(SavePoint { changes, after }) => {
                let seconds = after.as_secs();
                cx.notice(format_args!("{changes} changes in {seconds} seconds. Saving..."));
                Purpose::Save
            }
        })
    }

    /// Gives the result back, unless Redis would learn of it only at its next tick.
    pub(super) fn unless_unnoticed(
        &mut self,
        id: JobId,
        result: JobResult,
        cx: &Context,
    ) -> Option<JobResult> {
        let stage = self.snapshots.current.as_ref().map(|current| &current.stage);
        let is_child = matches!(stage, Some(Stage::Writing { job, .. }) if *job == id);
        let noticed_at = cx.when_noticed();
        if !is_child || noticed_at <= cx.now.uptime {
            return Some(result);
        }
        self.snapshots.ended = Some(EndedChild { job: id, result, noticed_at });
        None
    }

    #[inline]
    pub(crate) fn has_ended_child(&self) -> bool {
        self.snapshots.ended.is_some()
    }

    pub(crate) fn reap_child(
        &mut self,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        let EndedChild { job, result, .. } =
            self.snapshots.ended.take_if(|child| cx.reached(child.noticed_at))?;
        cx.cron.is_in_tick = true;
        self.go_on_after(job, result, source, cx)
    }

    pub(crate) fn begin_snapshot(&mut self, purpose: Purpose, now: Now) {
        self.snapshots.begins_at = None;
        let stage = Stage::Sweeping { limit: FIRST_SWEEP };
        let current = Current { purpose, since: now.uptime, id: None, stage };
        assert!(self.snapshots.current.replace(current).is_none(), "one snapshot at a time");
    }

    /// How many due keys to delete now, if a snapshot waits for that.
    #[inline]
    pub(crate) fn next_sweep(&mut self) -> Option<usize> {
        let Stage::Sweeping { limit } = &mut self.snapshots.current.as_mut()?.stage else {
            return None;
        };
        Some(std::mem::replace(limit, limit.saturating_mul(2)))
    }

    /// Ends the sweep. The caller starts the work that the snapshot is for.
    pub(crate) fn take_snapshot(
        &mut self,
        keyspace: &Keyspace,
        cx: &mut Context,
    ) -> Option<(Purpose, Taken)> {
        let purpose = self.snapshot_purpose()?;
        let taken = self.snapshots.announce(purpose, keyspace, cx);
        let current = self.snapshots.current.as_mut()?;
        (current.id, current.stage) = (Some(taken.id), Stage::Taken(None));
        Some((purpose, taken))
    }

    pub(crate) fn end_diskless_sync(&mut self, succeeded: bool, cx: &mut Context) {
        let took = self.snapshots.end(cx);
        if succeeded {
            self.saves.last_duration = Some(took);
        }
    }

    /// Abandons the snapshot in progress, and returns what it was for. That is no failure: it
    /// stops no writes and delays no retry.
    pub(crate) fn cancel_snapshot(&mut self, cx: &mut Context) -> Option<Purpose> {
        cx.notice(match self.snapshot_purpose()? {
            Purpose::Rewrite => "Background AOF rewrite cancelled",
            Purpose::Save | Purpose::DisklessSync => "Background saving cancelled",
        });
        cx.cover(CoveragePoint::SnapshotCancelled);
        self.abandon_snapshot(cx)
    }

    /// Whether Redis would have a forked child now.
    pub(crate) fn has_child(&self) -> bool {
        let stage = self.snapshots.current.as_ref().map(|current| &current.stage);
        matches!(stage, Some(Stage::Taken(_) | Stage::Writing { .. }))
    }

    /// Ends the snapshot in progress as a failure, and returns what it was for.
    pub(crate) fn fail_snapshot(&mut self, why: &str, cx: &mut Context) -> Option<Purpose> {
        let purpose = self.abandon_snapshot(cx)?;
        match purpose {
            Purpose::Rewrite => self.count_failed_rewrite(why, cx),
            Purpose::Save => self.saves.fail(why, cx),
            Purpose::DisklessSync => cx.warn(format_args!("Background transfer error: {why}")),
        }
        Some(purpose)
    }

    fn abandon_snapshot(&mut self, cx: &mut Context) -> Option<Purpose> {
        let Current { purpose, stage, .. } = self.snapshots.take(cx)?;
        match stage {
            Stage::Sweeping { .. } | Stage::Taken(_) => {}
            Stage::Writing { job, temp } => {
                cx.cancel(job, &mut self.jobs);
                // The job would remove its file too, but the process may be gone by then.
                cx.run(Plan::of([Step::Remove(temp)]));
            }
            Stage::CleaningUp { job } => cx.cancel(job, &mut self.jobs),
        }
        if purpose == Purpose::Rewrite {
            self.drop_priming(cx);
        }
        Some(purpose)
    }
}
