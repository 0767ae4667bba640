//! Cutting a torn tail off the AOF's last file.

use std::mem;
use std::path::PathBuf;

use super::aside::{copy, name_aside};
use super::{Progress, RecoveryJob};
use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::files::Loaded;
use crate::job::{FileId, JobResult, Plan, Step};
use crate::persistence::Persistence;
use crate::persistence::aof::AofFolder;

pub(in crate::persistence) struct Cut {
    file: FileId,
    /// Where the tail begins, in words.
    tear: String,
    bytes: u64,
    kept: Option<PathBuf>,
    /// Without this, the files are loaded again.
    loaded: Option<Box<Loaded>>,
}

impl Persistence {
    /// The commands of an unsealed tail have been applied, so what was loaded is of no use.
    pub(super) fn cut_tail(
        &mut self,
        loaded: Box<Loaded>,
        is_unsealed: bool,
        cx: &mut Context,
    ) -> Progress {
        let (Some(path), Some(mut len)) =
            (self.folder.files(cx).pop(), loaded.lens.last().copied())
        else {
            unreachable!("only a file has a tail");
        };
        let mut bytes = loaded.torn_bytes;
        if is_unsealed {
            bytes += mem::replace(&mut len, loaded.sealed_len) - loaded.sealed_len;
            cx.cover(CoveragePoint::UnsealedTail);
        }
        let tear = format!(
            "{}: at offset {len}: it ends inside a command or a transaction",
            path.display()
        );
        if !cx.config.aof_load_truncated {
            return Err(format!(
                "{tear}. Set aof-load-truncated to yes to start without those {bytes} bytes"
            ));
        }
        let (file, kept) = (cx.new_file(), name_aside(&path, "torn", cx));
        let plan = Plan::of([Step::OpenToAppend(file, path.clone())])
            .then(kept.iter().flat_map(|kept| copy(path.clone(), len, kept, cx)))
            .then([Step::Truncate(file, len)]);
        let cut = Cut { file, tear, bytes, kept, loaded: (!is_unsealed).then_some(loaded) };
        self.run_step(plan, RecoveryJob::CutTail(cut), cx);
        Ok(None)
    }

    /// The cut is fsynced, or a power cut could bring the tail back among the writes that follow it.
    /// Earlier increments go first: a killed process may have left one unsynced, and losing that
    /// alone would leave a gap.
    pub(super) fn on_tail_cut(
        &mut self,
        cut: Cut,
        result: JobResult,
        cx: &mut Context,
    ) -> Progress {
        let Cut { file, tear, bytes, kept, loaded } = cut;
        result.map_err(|error| format!("{tear}, and that part cannot be set aside: {error}"))?;
        let fate = kept.map_or("dropped".into(), |kept| format!("kept in {}", kept.display()));
        cx.warn(format_args!(
            "!!! Warning: short read while loading the AOF file {tear}. AOF loaded anyway because \
             aof-load-truncated is enabled; the last {bytes} bytes are {fate}"
        ));
        let earlier = self.folder.manifest.increments.split_last().map_or(&[][..], |it| it.1);
        let plan = Plan::of(earlier.iter().flat_map(|entry| {
            let (file, path) = (cx.new_file(), AofFolder::path(cx, entry));
            [Step::OpenToRead(file, path), Step::Sync(file), Step::Close(file)]
        }));
        let plan = plan.then([Step::Sync(file), Step::Close(file)]);
        self.run_step(plan, RecoveryJob::FsyncCut(loaded), cx);
        Ok(None)
    }
}
