//! Keeping, under another name, what a boot would otherwise drop or overwrite.

use std::path::{Path, PathBuf};

use lastwrite_base::Quirk;
use lastwrite_format::aof::Entry;

use super::RecoveryJob;
use crate::context::Context;
use crate::event::LoadSource;
use crate::job::{JobResult, Plan, Step};
use crate::persistence::aof::AofFolder;
use crate::persistence::{Persisted, Persistence};

impl Persistence {
    /// Moves aside whatever has the name of the coming `base`, or of the increment after it.
    pub(super) fn keep_unlisted_files(&mut self, base: Entry, cx: &mut Context) {
        if cx.profile.has(Quirk::UnlistedIncrementReused) {
            let path = AofFolder::path(cx, &self.folder.next_increment(cx));
            let plan = Plan::read_file(cx.new_file(), &path);
            self.run_step(plan, RecoveryJob::ReadUnlisted(path), cx);
        }
        for entry in [base, self.folder.next_increment(cx)] {
            let path = AofFolder::path(cx, &entry);
            let Some(kept) = name_aside(&path, "unlisted", cx) else { return };
            let plan = Plan::of([Step::Rename(path.clone(), kept.clone())]);
            self.run_step(plan, RecoveryJob::KeepUnlisted { path, kept }, cx);
        }
    }

    /// Without `aof-adopt-rdb` the node starts empty, as Redis does.
    pub(super) fn keep_skipped_rdb(&mut self, cx: &mut Context) {
        let (path, file) = (cx.config.rdb_path(), cx.new_file());
        let kept = name_aside(&path, "not-loaded", cx);
        let plan = match &kept {
            Some(kept) => Plan::of(copy(path, 0, kept, cx))
                .then([Step::OpenToAppend(file, kept.clone()), Step::Sync(file)]),
            None => Plan::of([Step::OpenToRead(file, path)]),
        };
        self.run_step(plan.then([Step::Close(file)]), RecoveryJob::KeepSkippedRdb { kept }, cx);
    }
}

pub(super) fn on_skipped_rdb_kept(
    kept: Option<PathBuf>,
    result: JobResult,
    cx: &mut Context,
) -> Result<Persisted, String> {
    let copy = kept.map(|kept| format!(" A copy is kept as {}.", kept.display()));
    match &result {
        Ok(_) => cx.warn(format!(
            "appendonly is yes and there is no AOF, so the server starts empty and does not load \
             {}.{} To keep the data, start with appendonly no and then CONFIG SET appendonly yes",
            cx.config.rdb_path().display(),
            copy.unwrap_or_default()
        )),
        Err(error) if error.is_missing_file() => {}
        Err(error) => return Err(error.to_string()),
    }
    Ok(Persisted::Recovered(LoadSource::Nothing { passed_over_rdb: result.is_ok() }, None))
}

/// The name to keep a file under. Redis keeps none.
pub(super) fn name_aside(path: &Path, why: &str, cx: &Context) -> Option<PathBuf> {
    let keeps = !cx.profile.has(Quirk::NothingSetAside);
    keeps.then(|| path.with_added_extension(format!("{why}-{}", cx.now.wall.0)))
}

pub(super) fn copy(source: PathBuf, skip: u64, target: &Path, cx: &mut Context) -> [Step; 5] {
    let (from, to) = (cx.new_file(), cx.new_file());
    [
        Step::OpenToRead(from, source),
        Step::Create(to, target.to_owned()),
        Step::AppendFile { to, from, skip },
        Step::Close(to),
        Step::Close(from),
    ]
}
