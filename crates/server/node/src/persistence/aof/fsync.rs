//! One fsync of the AOF, and what follows if it fails.

use std::io::ErrorKind;

use lastwrite_base::{Bug, Exit, Quirk};
use lastwrite_config::Fsync;

use super::state::Aof;
use super::write::Then;
use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::event::Event;
use crate::job::{DiskError, FileId, JobResult, Plan, Prefix, Step};
use crate::persistence::{Persisted, Persistence, PersistenceJob};
use crate::position::LogOffsets;

/// One fsync of all that is written, up to `end`.
pub(in crate::persistence) struct AofFsync {
    mode: FsyncMode,
    end: LogOffsets,
    /// What each increment held when it began.
    covered: Vec<(FileId, Prefix)>,
    /// Those of them that are written no more.
    old_increments: Vec<FileId>,
    folder: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum FsyncMode {
    Background,
    /// `appendfsync always`, which cannot take back the replies that wait.
    OrExit,
    Then(Then),
}

impl Persistence {
    pub(super) fn fsync(&mut self, mode: FsyncMode, cx: &mut Context) {
        let aof = &mut self.aof;
        (aof.last_sync, aof.sync_tried) = (cx.now.second(), aof.written.aof);
        aof.pending.urgent = false;
        let overlaps = aof.is_syncing() && !cx.profile.has(Quirk::FailedFsyncForgotten);
        let (mut plan, mut covered) = (Plan::default(), Vec::new());
        for increment in aof.open_increments() {
            plan = plan.then(increment.fsync_steps(overlaps, cx));
            covered.push((increment.file, increment.written.clone()));
        }
        let old_increments = aof.pending.increments.iter().map(|old| old.file).collect();
        let (end, folder) = (aof.written, aof.pending.folder);
        if folder {
            plan = plan.then([cx.aof_dir(), cx.config.dir.clone()].map(Step::SyncDir));
        }
        let id = match mode {
            FsyncMode::Background => *aof.running_sync.insert(cx.spawn(plan)),
            FsyncMode::OrExit | FsyncMode::Then(_) => cx.run(plan),
        };
        let fsync = AofFsync { mode, end, covered, old_increments, folder };
        self.jobs.add(id, PersistenceJob::AofFsync(fsync));
    }

    /// Ends a boot under `always`, where no client should wait for what the boot wrote again.
    pub(in crate::persistence) fn fsync_to_end_boot(&mut self, cx: &mut Context) {
        self.fsync(FsyncMode::Then(Then::EndBoot), cx);
    }

    pub(in crate::persistence) fn on_aof_fsynced(
        &mut self,
        fsync: AofFsync,
        result: JobResult,
        cx: &mut Context,
    ) -> Option<Persisted> {
        self.aof.running_sync.take_if(|_| matches!(fsync.mode, FsyncMode::Background));
        // A reply may wait for this fsync, even if a shutdown or a rewrite has asked for it.
        let is_promised = cx.config.appendfsync == Fsync::Always
            && !cx.config.no_appendfsync_on_rewrite
            && self.aof.synced.aof < fsync.end.aof;
        let is_fatal = match fsync.mode {
            FsyncMode::Background => false,
            FsyncMode::OrExit => true,
            FsyncMode::Then(_) => is_promised,
        };
        match result.err().filter(|_| !cx.bugs.has(Bug::FsyncErrorIgnored)) {
            None => self.aof.count_fsynced(&fsync, cx),
            Some(error) if is_fatal => {
                cx.exit(Exit::Fatal(format!(
                    "Can't persist AOF for fsync error when the AOF fsync policy is 'always': \
                     {error}. Exiting..."
                )));
                return None;
            }
            Some(error) => self.aof.on_fsync_failed(&error, cx),
        }
        if let FsyncMode::Then(then) = fsync.mode { self.go_on(then, cx) } else { None }
    }
}

impl Aof {
    fn count_fsynced(&mut self, fsync: &AofFsync, cx: &mut Context) {
        for increment in self.open_increments() {
            if let Some((_, covered)) = fsync.covered.iter().find(|it| it.0 == increment.file) {
                increment.on_fsynced(covered);
            }
        }
        let pending = &mut self.pending;
        let done = pending.increments.extract_if(.., |it| fsync.old_increments.contains(&it.file));
        cx.clean_up(done.map(|old| Step::Close(old.file)));
        // An urgent request is newer than this fsync.
        pending.folder &= !fsync.folder || pending.urgent;
        pending.before_switch = false;
        let is_sound = !self.open_increments().any(|increment| increment.is_in_doubt());
        self.sync_failure.take_if(|_| is_sound);
        // Files that are about to be given up confirm nothing more.
        let is_given_up = self.beyond_repair.is_some() && self.is_established();
        if fsync.end.aof >= self.synced.aof && !is_given_up {
            self.synced = fsync.end;
            self.assert_ordered();
            cx.emit(&Event::AofSynced { end: fsync.end.aof });
        }
    }

    fn on_fsync_failed(&mut self, error: &DiskError, cx: &mut Context) {
        cx.cover(CoveragePoint::FsyncFailed);
        if self.sync_failure.replace(error.reason()).is_none() {
            cx.warn(format_args!("Fail to fsync the AOF file: {error}"));
        }
        if cx.profile.has(Quirk::FailedFsyncForgotten) {
            self.close_old_increments(cx);
            return cx.emit(&Event::FaultStruck(Quirk::FailedFsyncForgotten));
        }
        // A file that has only been renamed or replaced meanwhile is tried again.
        let is_open = self.open_increments().any(|increment| increment.path == error.path);
        if is_open && matches!(error.cause.kind(), ErrorKind::InvalidData | ErrorKind::NotFound) {
            cx.warn(format_args!("The AOF cannot be repaired: {error}"));
            self.beyond_repair = Some(error.reason());
        }
        self.open_increments().for_each(|increment| increment.on_fsync_failed());
    }
}
