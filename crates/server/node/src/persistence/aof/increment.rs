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
}

impl Increment {
    /// The caller opens the file, which holds `written`.
    pub(in crate::persistence) fn new(cx: &mut Context, path: PathBuf, written: Prefix) -> Self {
        Self { file: cx.new_file(), path, written, durable: Prefix::default(), doubtful_len: 0 }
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
