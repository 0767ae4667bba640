//! Writing again, at a boot, what an earlier process may not have got to the disk.
//!
//! Nothing tells a process whether an fsync of the one before it failed: that one may have been
//! killed before it could leave a note. So every file that may have an unsynced end is written over
//! itself, before the load checks it. From then on the kernel owes the disk those pages again.

use std::path::PathBuf;

use lastwrite_base::Quirk;

use super::{RecoveryJob, recovered_aof};
use crate::context::Context;
use crate::files::{Kind, Loaded};
use crate::job::{JobResult, Output, Plan, Prefix, Step};
use crate::persistence::aof::AofFolder;
use crate::persistence::{Persisted, Persistence, Source};

impl Persistence {
    /// The boot goes on with `loaded`, or else loads the files.
    pub(super) fn write_inherited_again(
        &mut self,
        loaded: Option<Box<Loaded>>,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        // A base is fsynced before any increment follows it.
        let files = match &self.folder.manifest.increments[..] {
            _ if cx.profile.has(Quirk::FailedFsyncForgotten) => Vec::new(),
            [] => self.folder.files(cx),
            increments => increments.iter().map(|entry| AofFolder::path(cx, entry)).collect(),
        };
        self.folder.inherited.clear();
        self.write_next_again(files, loaded, source, cx)
    }

    pub(super) fn write_next_again(
        &mut self,
        mut rest: Vec<PathBuf>,
        loaded: Option<Box<Loaded>>,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        match (rest.pop(), loaded) {
            (None, Some(loaded)) => return Some(recovered_aof(loaded)),
            (None, None) => self.load(Kind::Aof, source, cx),
            (Some(path), loaded) => {
                let file = cx.new_file();
                let plan = Plan::of([
                    Step::OpenToOverwrite(file, path.clone()),
                    Step::WriteAgain { file, after: Prefix::default(), expected: None },
                ]);
                self.spawn_step(plan, RecoveryJob::WriteAgain { path, rest, loaded }, cx);
            }
        }
        None
    }

    pub(super) fn on_written_again(&mut self, path: PathBuf, result: JobResult, cx: &mut Context) {
        match result {
            Ok(Output::Prefix(whole)) => _ = self.folder.inherited.insert(path, whole),
            // The load names a file that is missing.
            Err(error) if !error.is_missing_file() => cx.warn(error),
            _ => {}
        }
    }
}
