//! The RDB file and the AOF: writing them, and loading them again.
//!
//! Every disk operation is a job. A method that starts one notes what it is for, as a
//! [`PersistenceJob`], and [`Persistence::on_job_done`] goes on from there. Whatever the rest of
//! the node must then act on comes back as a [`Persisted`].

mod aof;
mod encode;
mod info;
mod recovery;
mod save;
mod snapshots;

use std::path::PathBuf;

use lastwrite_base::Now;
use lastwrite_format::rdb;
use lastwrite_store::Keyspace;

pub(crate) use self::aof::Aof;
pub use self::aof::AofStatus;
use self::aof::{AofFolder, AofFsync, AofWrite, Publication, RewriteJob, Rewrites};
use self::recovery::RecoveryJob;
pub(crate) use self::recovery::refuse_to_boot;
use self::save::{Save, Saves};
use self::snapshots::Snapshots;
pub(crate) use self::snapshots::Taken;
use crate::context::Context;
use crate::event::{Event, LoadSource};
use crate::files::{Kind, Loaded, Loader, Replay};
use crate::job::{JobId, JobResult, PendingJobs};
use crate::position::{LogOffsets, StreamOffset};

#[derive(Default)]
pub(crate) struct Persistence {
    aof: Aof,
    folder: AofFolder,
    rewrites: Rewrites,
    saves: Saves,
    snapshots: Snapshots,
    jobs: PendingJobs<PersistenceJob>,
}

enum PersistenceJob {
    Recovery(RecoveryJob),
    AofWrite(AofWrite),
    AofFsync(AofFsync),
    Manifest(Box<Publication>),
    Rewrite(RewriteJob),
    Save(Save),
}

/// What is being persisted, as it stands at the moment of a call.
pub(crate) struct Source<'a> {
    pub(crate) keyspace: &'a Keyspace,
    pub(crate) offset: StreamOffset,
    /// The keyspace's position in the replication stream, as files record it.
    pub(crate) repl_position: Option<rdb::Replication>,
    /// The stream has counted a script whose effects are not logged yet.
    pub(crate) is_ahead_of_log: bool,
    pub(crate) is_master: bool,
}

pub(crate) enum Persisted {
    /// The boot goes on with `recover`.
    ManifestRead,
    /// The boot has this data, if any, and goes on with `open`.
    Recovered(LoadSource, Option<Box<Loaded>>),
    /// The boot has ended.
    Opened,
    /// What `write_aof`, `sync_aof`, `suspend_aof` or `save_now` began has ended.
    Done {
        succeeded: bool,
    },
    Saved {
        path: PathBuf,
        len: u64,
    },
    SaveFailed,
}

impl Persistence {
    pub(crate) fn new(now: Now) -> Self {
        Self { saves: Saves::new(now), ..Self::default() }
    }

    pub(crate) fn aof(&self) -> &Aof {
        &self.aof
    }

    pub(crate) fn awaits(&self, id: JobId) -> bool {
        self.jobs.has(id)
    }

    pub(crate) fn on_job_done(
        &mut self,
        id: JobId,
        result: JobResult,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        if let (Some(PersistenceJob::Save(save)), Ok(_)) = (self.jobs.get(id), &result) {
            cx.emit(&Event::SnapshotStored { id: save.id });
        }
        let result = self.unless_unnoticed(id, result, cx)?;
        self.go_on_after(id, result, source, cx)
    }

    fn go_on_after(
        &mut self,
        id: JobId,
        result: JobResult,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        match self.jobs.take(id)? {
            PersistenceJob::Recovery(job) => self.on_recovery_job(job, result, source, cx),
            PersistenceJob::AofWrite(write) => self.on_aof_written(write, result, cx),
            PersistenceJob::AofFsync(fsync) => self.on_aof_fsynced(fsync, result, cx),
            PersistenceJob::Manifest(it) => self.on_manifest_job(*it, result, cx),
            PersistenceJob::Rewrite(job) => self.on_rewrite_job(job, result, source, cx),
            PersistenceJob::Save(save) => Some(self.on_saved(save, result, cx)),
        }
    }

    /// Why writes are refused, if they are.
    pub(crate) fn disk_error(&self, cx: &Context) -> Option<String> {
        const SAVE_FAILED: &str = "MISCONF Redis is configured to save RDB snapshots, but it's currently \
            unable to persist to disk. Commands that may modify the data set are disabled, because \
            this instance is configured to report errors during writes if RDB snapshotting fails \
            (stop-writes-on-bgsave-error option). Please check the Redis logs for details about the \
            RDB error.";
        let config = &cx.config;
        if self.saves.last_failed() && config.stop_writes_on_bgsave_error && !config.save.is_empty()
        {
            return Some(SAVE_FAILED.to_owned());
        }
        self.aof.error().map(|reason| format!("MISCONF Errors writing to the AOF file: {reason}"))
    }

    pub(crate) fn has_aof_files(&self, cx: &Context) -> bool {
        !self.folder.files(cx).is_empty()
    }

    /// A loader of the RDB or the AOF, into a keyspace that is laid out as `like` is.
    pub(crate) fn loader(&self, kind: Kind, like: &Keyspace, cx: &Context) -> Box<Loader> {
        let files =
            if kind == Kind::Rdb { vec![cx.config.rdb_path()] } else { self.folder.files(cx) };
        let replay = Replay::new(cx.settings(), cx.now.wall);
        Loader::new(kind, files, like.empty_like(), &cx.config, replay)
    }

    /// The end of everything logged so far.
    fn end(&self, source: &Source<'_>) -> LogOffsets {
        LogOffsets { aof: self.aof.end(), stream: source.offset }
    }
}
