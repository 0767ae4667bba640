//! The pages of a file that a failed fsync has dropped.
//!
//! Linux marks them clean, so reads still show them and no later fsync writes them. The medium has
//! zeros there, until the program writes to the page again and that write gets through.

use std::collections::BTreeMap;
use std::ops::Range;

pub(super) const PAGE_BYTES: usize = 4096;

/// Counts the writes to one file.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WriteCount(u64);

#[derive(Default)]
pub(super) struct DroppedPages {
    pages: BTreeMap<usize, Page>,
    writes: WriteCount,
}

struct Page {
    /// The medium lacks the page's bytes from this offset in the file.
    lacks_from: usize,
    /// The write that has made it dirty again.
    dirtied_by: Option<WriteCount>,
}

fn pages_of(bytes: &Range<usize>) -> Range<usize> {
    if bytes.is_empty() { 0..0 } else { bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES) }
}

impl DroppedPages {
    pub(super) fn writes(&self) -> WriteCount {
        self.writes
    }

    pub(super) fn first_offset(&self) -> Option<usize> {
        self.pages.values().next().map(|page| page.lacks_from)
    }

    pub(super) fn any_dirty(&self) -> bool {
        self.pages.values().any(|page| page.dirtied_by.is_some())
    }

    pub(super) fn on_write(&mut self, bytes: Range<usize>) {
        self.writes.0 += 1;
        for (_, page) in self.pages.range_mut(pages_of(&bytes)) {
            page.dirtied_by.get_or_insert(self.writes);
        }
    }

    /// A flush has failed that began after `writes`, and was to add the `fresh` bytes.
    pub(super) fn on_failure(&mut self, writes: WriteCount, fresh: Range<usize>) {
        for page in self.pages.values_mut() {
            page.dirtied_by.take_if(|write| *write <= writes);
        }
        for number in pages_of(&fresh) {
            let lacks_from = fresh.start.max(number * PAGE_BYTES);
            self.pages.entry(number).or_insert(Page { lacks_from, dirtied_by: None });
        }
    }

    /// The medium has taken the pages that were dirty after `writes`.
    pub(super) fn on_success(&mut self, writes: WriteCount) {
        self.pages.retain(|_, page| page.dirtied_by.is_none_or(|write| write > writes));
    }

    /// Forgets the pages from `len` on, and makes `bytes` what the medium has there.
    pub(super) fn reveal_from(&mut self, len: usize, bytes: &mut [u8]) {
        self.pages.retain(|number, page| {
            let end = ((number + 1) * PAGE_BYTES).min(bytes.len());
            bytes[page.lacks_from.max(len).min(end)..end].fill(0);
            page.lacks_from < len
        });
    }
}
