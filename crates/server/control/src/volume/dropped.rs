//! The parts of files that failed fsyncs have dropped.
//!
//! Linux marks their pages clean, so reads still show them and no later fsync writes them. The
//! medium has zeros there, until the program writes to the page again and that write gets through.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::record::{FileId, Serial};

const PAGE_BYTES: u64 = 4096;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Dropped(Vec<Hole>);

#[derive(Clone, Serialize, Deserialize)]
struct Hole {
    file: FileId,
    bytes: Range<u64>,
    /// When a write made it dirty again.
    dirtied: Option<Serial>,
}

impl Dropped {
    pub(super) fn has_any(&self, file: FileId) -> bool {
        self.0.iter().any(|hole| hole.file == file)
    }

    /// Returns whether the write has made any of them dirty.
    pub(super) fn on_write(&mut self, file: FileId, bytes: Range<u64>, now: Serial) -> bool {
        let pages = bytes.start / PAGE_BYTES * PAGE_BYTES..bytes.end.next_multiple_of(PAGE_BYTES);
        let is_hit = |hole: &mut Hole| {
            let overlaps = hole.bytes.start < pages.end && pages.start < hole.bytes.end;
            hole.file == file && hole.dirtied.is_none() && overlaps && !bytes.is_empty()
        };
        let hit: Vec<_> = self.0.extract_if(.., is_hit).collect();
        for Hole { bytes: Range { start, end }, .. } in &hit {
            let inside = pages.start.max(*start)..pages.end.min(*end);
            let parts =
                [(*start..inside.start, None), (inside.end..*end, None), (inside, Some(now))];
            let parts = parts.into_iter().filter(|(bytes, _)| !bytes.is_empty());
            self.0.extend(parts.map(|(bytes, dirtied)| Hole { file, bytes, dirtied }));
        }
        !hit.is_empty()
    }

    /// A flush that `began` then has failed. It was to add the `fresh` bytes.
    pub(super) fn on_failure(&mut self, file: FileId, began: Serial, fresh: Range<u64>) {
        let is_within = |it: &Range<u64>| fresh.start <= it.start && it.end <= fresh.end;
        self.0.retain(|hole| hole.file != file || !is_within(&hole.bytes));
        for hole in self.0.iter_mut().filter(|hole| hole.file == file) {
            hole.dirtied.take_if(|dirtied| *dirtied < began);
        }
        self.0.extend((!fresh.is_empty()).then_some(Hole { file, bytes: fresh, dirtied: None }));
    }

    /// The medium has taken what was dirty when a flush `began`.
    pub(super) fn on_success(&mut self, file: FileId, began: Serial) {
        self.0.retain(|hole| hole.file != file || hole.dirtied.is_none_or(|at| at > began));
    }

    pub(super) fn on_truncate(&mut self, file: FileId, len: u64) {
        for hole in self.0.iter_mut().filter(|hole| hole.file == file) {
            hole.bytes.end = hole.bytes.end.min(len);
        }
        self.0.retain(|hole| !hole.bytes.is_empty());
    }

    /// Makes the file show the zeros that the medium has.
    pub(super) fn reveal(&self, file: &File) -> io::Result<()> {
        let metadata = file.metadata()?;
        let holes = self.0.iter().filter(|hole| hole.file == FileId::of(&metadata));
        holes.map(|hole| &hole.bytes).try_for_each(|Range { start, end }| {
            let len = metadata.len().min(*end).saturating_sub(*start);
            file.write_all_at(&vec![0; len as usize], *start)
        })
    }
}
