//! Saving the RDB file: a temporary file, fsync, rename, directory fsync.

use std::mem;
use std::path::PathBuf;
use std::time::Duration;

use lastwrite_base::{CrashPoint, Now, UnixSeconds};

use super::snapshots::{Due, Stage, Taken};
use super::{Persisted, Persistence, PersistenceJob, Source};
use crate::context::{Context, SECOND};
use crate::event::{Purpose, SnapshotId};
use crate::job::{JobResult, Plan, Step};

/// Redis waits until more than five whole seconds have passed.
const RETRY_DELAY: Duration = Duration::from_secs(6);

#[derive(Default)]
pub(super) struct Saves {
    /// Changes that no saved snapshot holds.
    pub(super) changes: u64,
    pub(super) last_success: UnixSeconds,
    pub(super) last_duration: Option<Duration>,
    pub(super) count: u64,
    /// `BGSAVE SCHEDULE`.
    scheduled: bool,
    /// `FLUSHALL` has emptied the data, and the RDB must follow before the reply leaves.
    after_flush: bool,
    /// When the last background save began.
    last_try: UnixSeconds,
    /// That save failed, and none has succeeded since.
    has_failed: bool,
}

impl Saves {
    pub(super) fn new(now: Now) -> Self {
        Self { last_success: now.second(), ..Self::default() }
    }

    pub(super) fn last_failed(&self) -> bool {
        self.has_failed
    }

    pub(super) fn fail(&mut self, why: &str, cx: &mut Context) {
        cx.warn(format_args!("Background saving error: {why}"));
        (self.has_failed, self.last_try) = (true, cx.now.second());
    }

    pub(super) fn due(&self, cx: &mut Context) -> Option<Due> {
        let reached = cx.config.save.iter().filter(|point| self.changes >= point.changes);
        let point = reached.min_by_key(|point| point.after).copied();
        if (point.is_none() && !self.scheduled)
            || (self.has_failed && !cx.elapsed(self.last_try.start(), RETRY_DELAY))
        {
            return None;
        }
        // Redis waits until more than `after` whole seconds have passed.
        let point =
            point.filter(|point| cx.elapsed(self.last_success.start(), point.after + SECOND));
        point.map(Due::SavePoint).or(self.scheduled.then_some(Due::Scheduled(Purpose::Save)))
    }
}

/// One save, from its snapshot to its result.
pub(crate) struct Save {
    pub(super) id: SnapshotId,
    changes: u64,
    temp: PathBuf,
    path: PathBuf,
    is_background: bool,
}

impl Persistence {
    pub(crate) fn unsaved_changes(&self) -> u64 {
        self.saves.changes
    }

    #[inline]
    pub(crate) fn count_changes(&mut self, changes: u64) {
        self.saves.changes += changes;
    }

    pub(crate) fn last_save(&self) -> UnixSeconds {
        self.saves.last_success
    }

    pub(crate) fn last_save_duration(&self) -> Option<Duration> {
        self.saves.last_duration
    }

    pub(crate) fn schedule_save(&mut self) {
        self.saves.scheduled = true;
    }

    pub(crate) fn on_flushall(&mut self) {
        self.saves.after_flush = true;
    }

    #[inline]
    pub(crate) fn take_flushall(&mut self) -> bool {
        mem::take(&mut self.saves.after_flush)
    }

    /// Saves while the node stands still.
    pub(crate) fn save_now(&mut self, source: &Source<'_>, cx: &mut Context) {
        // A background save would go on to replace the file with older data.
        assert_ne!(self.snapshot_purpose(), Some(Purpose::Save));
        let taken = self.snapshots.announce(Purpose::Save, source.keyspace, cx);
        let (save, plan) = self.plan_save(taken, false, source, cx);
        self.jobs.add(cx.run(plan), PersistenceJob::Save(save));
    }

    /// Replicas may attach to the save between this and `spawn_save`.
    pub(crate) fn plan_background_save(
        &mut self,
        taken: Taken,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> (Save, Plan) {
        (self.saves.scheduled, self.saves.last_try) = (false, cx.now.second());
        let process_id = cx.process_id;
        cx.notice(format_args!("Background saving started by pid {process_id}"));
        self.plan_save(taken, true, source, cx)
    }

    pub(crate) fn spawn_save(&mut self, (save, plan): (Save, Plan), cx: &mut Context) {
        let temp = save.temp.clone();
        let job = self.jobs.add(cx.spawn(plan), PersistenceJob::Save(save));
        self.snapshots.enter(Stage::Writing { job, temp });
    }

    fn plan_save(
        &mut self,
        taken: Taken,
        is_background: bool,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> (Save, Plan) {
        let (blocks, dir, path) =
            (source.rdb_blocks(cx), cx.config.dir.clone(), cx.config.rdb_path());
        let (file, temp) = (cx.new_file(), cx.temp_path(&dir, "rdb"));
        let plan = Plan::of(cx.fork().filter(|_| is_background))
            .then([
                Step::Reach(CrashPoint::SaveStarted),
                Step::Claim(path.clone()),
                Step::Create(file, temp.clone()),
                Step::AppendSnapshot {
                    to: file,
                    blocks,
                    sync_as_it_goes: cx.config.rdb_save_incremental_fsync,
                    midway: CrashPoint::SaveWriting,
                },
                Step::Reach(CrashPoint::SaveWritten),
                Step::Sync(file),
                Step::Close(file),
                Step::Reach(CrashPoint::SaveFsynced),
                Step::Rename(temp.clone(), path.clone()),
                Step::Reach(CrashPoint::SaveRenamed),
            ])
            .then(cx.sync_rename(dir))
            .then([Step::Reach(CrashPoint::SaveFinished)]);
        self.saves.count += 1;
        let plan = plan.or_undo(Step::Remove(temp.clone()));
        (Save { id: taken.id, changes: self.saves.changes, temp, path, is_background }, plan)
    }

    pub(super) fn on_saved(
        &mut self,
        save: Save,
        result: JobResult,
        cx: &mut Context,
    ) -> Persisted {
        let saves = &mut self.saves;
        match &result {
            Ok(_) => {
                cx.notice("DB saved on disk");
                saves.changes = saves.changes.saturating_sub(save.changes);
                (saves.last_success, saves.has_failed) = (cx.now.second(), false);
            }
            Err(error) => cx.warn(format_args!("Error saving DB on disk: {error}")),
        }
        if !save.is_background {
            return Persisted::Done { succeeded: result.is_ok() };
        }
        saves.last_duration = Some(self.snapshots.end(cx));
        if let Ok(output) = result {
            cx.notice("Background saving terminated with success");
            return Persisted::Saved { path: save.path, len: output.written() };
        }
        cx.warn("Background saving error");
        saves.has_failed = true;
        Persisted::SaveFailed
    }
}
