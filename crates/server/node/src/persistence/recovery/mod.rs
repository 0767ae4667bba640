//! From the start of the process to an AOF that is ready for writes: find the files, load them,
//! cut off a torn tail, and open the last increment.

mod aside;
mod inherit;
mod open;
mod tail;
mod upgrade;

use std::path::PathBuf;

use lastwrite_base::Exit;
use lastwrite_config::PropagationErrors;
use lastwrite_format::aof::{Entry, Manifest};

use self::tail::Cut;
use super::aof::{AofFolder, Increment};
use super::{Persisted, Persistence, PersistenceJob, Source, Taken};
use crate::context::Context;
use crate::event::LoadSource;
use crate::files::{Kind, Loaded};
use crate::job::{self, JobResult, Plan, Prefix, Step};

/// The jobs of a boot, in their order. Each boot takes only some of them.
pub(super) enum RecoveryJob {
    ReadManifest,
    /// Looks for the single file of an old server: in the folder, or else beside it.
    FindSingleFile {
        in_folder: bool,
    },

    // There is no AOF, or it is off.
    KeepUnlisted {
        path: PathBuf,
        kept: PathBuf,
    },
    ReadUnlisted(PathBuf),
    KeepSkippedRdb {
        kept: Option<PathBuf>,
    },
    LoadRdb,
    AdoptRdb(Entry, Taken),

    // There is one. `loaded` is there when the files are written again after a cut.
    WriteAgain {
        path: PathBuf,
        rest: Vec<PathBuf>,
        loaded: Option<Box<Loaded>>,
    },
    LoadAof,
    CutTail(Cut),
    FsyncCut(Option<Box<Loaded>>),
    MoveSingleFile {
        lens: Vec<u64>,
    },
    Reopen {
        earlier: Vec<Increment>,
        last: Increment,
    },
}

/// What the node is to act on, or why it refuses to boot.
type Progress = Result<Option<Persisted>, String>;

impl Persistence {
    /// It is read even with the AOF off, since a later rewrite must not reuse the names in it.
    pub(crate) fn read_manifest(&mut self, cx: &mut Context) {
        let plan = Plan::read_file(cx.new_file(), &AofFolder::manifest_path(cx));
        self.run_step(plan, RecoveryJob::ReadManifest, cx);
    }

    /// With `must_be_sealed`, the AOF counts only up to the last offset that it records.
    pub(crate) fn recover(
        &mut self,
        must_be_sealed: bool,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        self.folder.must_be_sealed = must_be_sealed;
        if !cx.config.appendonly {
            self.load(Kind::Rdb, source, cx);
        } else if !self.find_single_file(cx) {
            return self.recover_aof(source, cx);
        }
        None
    }

    pub(super) fn on_recovery_job(
        &mut self,
        job: RecoveryJob,
        result: JobResult,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        self.next_step(job, result, source, cx).unwrap_or_else(|why| {
            refuse_to_boot(&why, cx);
            None
        })
    }

    fn next_step(
        &mut self,
        job: RecoveryJob,
        result: JobResult,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Progress {
        let is_missing = result.as_ref().is_err_and(|error| error.is_missing_file());
        let output = |result: JobResult| result.map_err(|error| error.to_string());
        Ok(match job {
            RecoveryJob::ReadManifest if is_missing => Some(Persisted::ManifestRead),
            RecoveryJob::ReadManifest => {
                self.folder.manifest =
                    Manifest::parse(&output(result)?.into_bytes()).map_err(|error| {
                        format!("{}: {error}", AofFolder::manifest_path(cx).display())
                    })?;
                Some(Persisted::ManifestRead)
            }
            RecoveryJob::FindSingleFile { in_folder: true } if is_missing => {
                self.look_for_single_file(false, cx);
                None
            }
            RecoveryJob::FindSingleFile { in_folder } => {
                self.folder.is_single_file = !is_missing && output(result).map(|_| !in_folder)?;
                self.recover_aof(source, cx)
            }
            RecoveryJob::KeepUnlisted { path, kept } => {
                let (path, kept) = (path.display(), kept.display());
                if result.is_ok() {
                    cx.warn(format_args!(
                        "No manifest lists {path}, so it is not loaded. It is kept as {kept}"
                    ));
                }
                None
            }
            RecoveryJob::ReadUnlisted(path) => {
                let mut written = Prefix::default();
                written.extend(&result.unwrap_or_default().into_bytes());
                self.folder.inherited.insert(path, written);
                None
            }
            RecoveryJob::KeepSkippedRdb { kept } => {
                Some(aside::on_skipped_rdb_kept(kept, result, cx)?)
            }
            RecoveryJob::LoadRdb if is_missing => {
                Some(Persisted::Recovered(LoadSource::Nothing { passed_over_rdb: false }, None))
            }
            RecoveryJob::LoadRdb => {
                Some(Persisted::Recovered(LoadSource::Rdb, Some(job::loaded(result)?.into())))
            }
            RecoveryJob::AdoptRdb(base, taken) => self.on_rdb_adopted(base, taken, result, cx),
            RecoveryJob::WriteAgain { path, rest, loaded } => {
                self.on_written_again(path, result, cx);
                self.write_next_again(rest, loaded, source, cx)
            }
            RecoveryJob::LoadAof => return self.on_aof_loaded(job::loaded(result)?.into(), cx),
            RecoveryJob::CutTail(cut) => return self.on_tail_cut(cut, result, cx),
            RecoveryJob::FsyncCut(loaded) => {
                result.err().into_iter().for_each(|error| cx.warn(error));
                self.write_inherited_again(loaded, source, cx)
            }
            RecoveryJob::MoveSingleFile { lens } => {
                output(result)?;
                cx.notice("Successfully migrated an old-style AOF into the AOF directory");
                self.open_aof(&lens, source, cx);
                None
            }
            RecoveryJob::Reopen { earlier, last } => self.on_reopened(earlier, last, result, cx),
        })
    }

    fn recover_aof(&mut self, source: &Source<'_>, cx: &mut Context) -> Option<Persisted> {
        if self.has_aof_files(cx) {
            return self.write_inherited_again(None, source, cx);
        }
        self.keep_unlisted_files(self.folder.next_base(cx), cx);
        if cx.config.aof_adopt_rdb {
            self.load(Kind::Rdb, source, cx)
        } else {
            self.keep_skipped_rdb(cx)
        }
        None
    }

    fn load(&mut self, kind: Kind, source: &Source<'_>, cx: &mut Context) {
        let plan = Plan::of([Step::Load(self.loader(kind, source.keyspace, cx))]);
        let job = if kind == Kind::Rdb { RecoveryJob::LoadRdb } else { RecoveryJob::LoadAof };
        self.spawn_step(plan, job, cx);
    }

    fn on_aof_loaded(&mut self, loaded: Box<Loaded>, cx: &mut Context) -> Progress {
        let failed = loaded.failed_commands;
        if failed > 0 && cx.config.propagation_error_behavior == PropagationErrors::Panic {
            return Err(format!(
                "{failed} commands in the AOF failed, and propagation-error-behavior is panic"
            ));
        }
        // A member must know its offset, and a tear can leave whole commands after the last one.
        let is_unsealed =
            self.folder.must_be_sealed && loaded.lens.last() > Some(&loaded.sealed_len);
        if is_unsealed || loaded.torn_bytes > 0 {
            return self.cut_tail(loaded, is_unsealed, cx);
        }
        Ok(Some(recovered_aof(loaded)))
    }

    fn run_step(&mut self, plan: Plan, job: RecoveryJob, cx: &mut Context) {
        self.jobs.add(cx.run(plan), PersistenceJob::Recovery(job));
    }

    /// The node answers `-LOADING` meanwhile.
    fn spawn_step(&mut self, plan: Plan, job: RecoveryJob, cx: &mut Context) {
        self.jobs.add(cx.spawn(plan), PersistenceJob::Recovery(job));
    }
}

fn recovered_aof(loaded: Box<Loaded>) -> Persisted {
    Persisted::Recovered(LoadSource::Aof { cut_bytes: loaded.torn_bytes }, Some(loaded))
}

pub(crate) fn refuse_to_boot(why: &str, cx: &mut Context) {
    cx.exit(Exit::RefusedToBoot(format!("Fatal error loading the DB: {why}. Exiting.")));
}
