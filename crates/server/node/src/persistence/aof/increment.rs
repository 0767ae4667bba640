//! One open increment, and which part of it the disk is known to have.
//!
//! Linux reports a failed write to the disk once, and then marks the pages clean. Reads still show
//! them and the next fsync succeeds, but they never reach the disk unless they are written again.

use std::path::PathBuf;

use crate::context::Context;
use crate::job::{FileId, Prefix, Step};

pub(in crate::persistence) struct Increment {
    pub(in crate::persistence) file: FileId,
    pub(in crate::persistence) path: PathBuf,
    /// All that the kernel has been given.
    pub(super) written: Prefix,
    /// What an fsync of this process has covered.
    durable: Prefix,
    /// Up to here, a failed fsync may have dropped what is not durable.
    doubtful_len: u64,
    /// Redis opens such a file without `O_APPEND`, so cutting it back does not move the position.
    is_from_rewrite: bool,
    /// A short write to such a file has been cut off, and nothing written since.
    pub(super) is_past_end: bool,
}

impl Increment {
    /// The caller opens the file, which holds `written`.
    pub(in crate::persistence) fn new(cx: &mut Context, path: PathBuf, written: Prefix) -> Self {
        let (file, durable) = (cx.new_file(), Prefix::default());
        Self {
            file,
            path,
            written,
            durable,
            doubtful_len: 0,
            is_from_rewrite: false,
            is_past_end: false,
        }
    }

    pub(super) fn for_rewrite(cx: &mut Context, path: PathBuf) -> Self {
        Self { is_from_rewrite: true, ..Self::new(cx, path, Prefix::default()) }
    }

    /// An empty file has no block with room left, so a full disk takes no part of the write.
    pub(super) fn on_write_failed(&mut self) {
        self.is_past_end = self.is_from_rewrite && self.written.len > 0;
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.durable.len < self.doubtful_len
    }

    pub(super) fn on_fsync_failed(&mut self) {
        self.doubtful_len = self.written.len;
    }

    pub(super) fn on_fsynced(&mut self, covered: &Prefix) {
        if covered.len > self.durable.len {
            self.durable = covered.clone();
        }
    }

    /// The steps that make all that is written durable. If this fsync `overlaps` another, that one
    /// may take the report of a failure, so this one trusts nothing and has a descriptor of its own.
    pub(super) fn fsync_steps(&self, overlaps: bool, cx: &mut Context) -> Vec<Step> {
        if !self.is_in_doubt() && !overlaps {
            return vec![Step::Sync(self.file)];
        }
        // The kernel may have evicted the pages since, which the checksum shows.
        let (file, expected) = (cx.new_file(), Some(self.written.clone()));
        vec![
            Step::OpenToOverwrite(file, self.path.clone()),
            Step::WriteAgain { file, after: self.durable.clone(), expected },
            Step::Sync(if overlaps { file } else { self.file }),
            Step::Close(file),
        ]
    }
}
