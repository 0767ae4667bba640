//! Saving the RDB file: a temporary file, fsync, rename, directory fsync.

use std::mem;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lastwrite_base::{CrashPoint, Now, UnixMillis, UnixSeconds};

use super::Blocks;
use super::snapshots::{self, Taken};
use crate::env::Env;
use crate::event::{Event, Purpose};
use crate::job::{JobResult, Plan, Step};
use crate::node::Node;
use crate::replication;
use crate::time::SECOND;

const RETRY_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct Saves {
    /// Changes that no saved snapshot holds.
    pub(crate) changes: u64,
    pub(crate) last_success: UnixSeconds,
    pub(crate) last_duration: Option<Duration>,
    pub(crate) count: u64,
    /// `BGSAVE SCHEDULE`.
    pub(crate) scheduled: bool,
    /// `FLUSHALL` has emptied the data, and the RDB must follow before the reply leaves.
    pub(crate) after_flush: bool,
    /// When the last background save failed, unless a save has succeeded since.
    failed_at: Option<UnixMillis>,
}

impl Saves {
    pub(crate) fn new(now: Now) -> Self {
        Self {
            changes: 0,
            last_success: now.second(),
            last_duration: None,
            count: 0,
            scheduled: false,
            after_flush: false,
            failed_at: None,
        }
    }

    pub(crate) fn last_failed(&self) -> bool {
        self.failed_at.is_some()
    }

    pub(super) fn is_due(&self, env: &mut Env) -> bool {
        let reached = env.config.save.iter().filter(|point| self.changes >= point.changes);
        let point = reached.min_by_key(|point| point.after).copied();
        if (point.is_none() && !self.scheduled)
            || self.failed_at.is_some_and(|at| !env.elapsed(at, RETRY_DELAY))
        {
            return false;
        }
        // Redis waits until more than `after` whole seconds have passed.
        let point =
            point.filter(|point| env.elapsed(self.last_success.start(), point.after + SECOND));
        if let Some(point) = point {
            env.notice(format_args!(
                "{} changes in {} seconds. Saving...",
                point.changes,
                point.after.as_secs()
            ));
        }
        self.scheduled || point.is_some()
    }
}

/// One save, from its snapshot to its result.
struct Save {
    taken: Taken,
    changes: u64,
    temp: PathBuf,
}

impl Save {
    fn plan(node: &mut Node, taken: Taken) -> (Self, Plan) {
        let blocks = Blocks::rdb(node);
        let env = &mut node.env;
        let dir = env.config.dir.clone();
        let (file, temp) = (env.new_file(), env.temp_path(&dir, "rdb"));
        let plan = Plan::of([
            Step::Reach(CrashPoint::SaveStarted),
            Step::Claim(env.rdb_path()),
            Step::Create(file, temp.clone()),
            Step::AppendSnapshot {
                to: file,
                blocks,
                sync_as_it_goes: env.config.rdb_save_incremental_fsync,
                midway: CrashPoint::SaveWriting,
            },
            Step::Reach(CrashPoint::SaveWritten),
            Step::Sync(file),
            Step::Close(file),
            Step::Reach(CrashPoint::SaveFsynced),
            Step::Rename(temp.clone(), env.rdb_path()),
            Step::Reach(CrashPoint::SaveRenamed),
        ])
        .then(env.sync_rename(dir))
        .then([Step::Reach(CrashPoint::SaveFinished)]);
        node.saves.count += 1;
        let plan = plan.or_undo(Step::Remove(temp.clone()));
        (Self { taken, changes: node.saves.changes, temp }, plan)
    }

    /// Returns the length of the file, if it was saved.
    fn conclude(self, node: &mut Node, result: JobResult) -> Option<u64> {
        let output = result
            .inspect_err(|error| node.env.warn(format_args!("Error saving DB on disk: {error}")))
            .ok()?;
        node.env.notice("DB saved on disk");
        node.saves.changes = node.saves.changes.saturating_sub(self.changes);
        node.saves.last_success = node.env.now.second();
        node.saves.failed_at = None;
        node.emit(&Event::SnapshotStored { id: self.taken.id });
        Some(output.written())
    }
}

/// Saves in the background, for the replicas that wait for a file too.
pub(super) fn start(node: &mut Node, taken: Taken) {
    node.saves.scheduled = false;
    let process_id = node.env.process_id;
    node.env.notice(format_args!("Background saving started by pid {process_id}"));
    let (save, plan) = Save::plan(node, taken);
    replication::on_save_started(node, taken);
    let (temp, path) = (save.temp.clone(), node.env.rdb_path());
    let job = node.env.spawn(plan, move |node, result| finish(node, save, &path, result));
    node.snapshots.writing(job, temp);
}

fn finish(node: &mut Node, save: Save, path: &Path, result: JobResult) {
    node.saves.last_duration = Some(node.snapshots.end(node.env.now));
    if let Some(len) = save.conclude(node, result) {
        node.env.notice("Background saving terminated with success");
        replication::on_saved(node, path, len);
    } else {
        node.env.warn("Background saving error");
        node.saves.failed_at = Some(node.env.now.wall);
        replication::on_snapshot_lost(node);
    }
}

/// Saves while the node stands still, and tells `then` whether that worked. A background save
/// must not be running, or it would replace the file with older data.
pub(crate) fn save_now(node: &mut Node, then: impl FnOnce(&mut Node, bool) + 'static) {
    debug_assert_ne!(node.snapshots.purpose(), Some(Purpose::Save));
    snapshots::sweep_due_keys(node, usize::MAX);
    let taken = snapshots::announce(node, Purpose::Save);
    let (save, plan) = Save::plan(node, taken);
    node.env.run(plan, |node, result| {
        let saved = save.conclude(node, result).is_some();
        then(node, saved);
    });
}

pub(super) fn save_if_flushed(node: &mut Node) {
    if !mem::take(&mut node.saves.after_flush) {
        return;
    }
    if matches!(node.snapshots.purpose(), Some(Purpose::Save | Purpose::DisklessSync)) {
        snapshots::cancel_snapshot(node);
    }
    if !node.env.config.save.is_empty() {
        save_now(node, |_, _| {});
    }
}
