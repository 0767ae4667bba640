//! The pages of a file that a failed fsync has dropped.
//!
//! Linux marks them clean, so reads still show them and no later fsync writes them. The medium has
//! zeros there, until the program writes to the page again and that write gets through.

use std::collections::BTreeMap;
use std::ops::Range;

pub const PAGE_BYTES: u64 = 4096;

/// Orders the writes and the fsyncs of one file.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sequence(u64);

#[derive(Clone, Default)]
pub(crate) struct DroppedPages {
    pages: BTreeMap<u64, Page>,
    last: Sequence,
}

#[derive(Clone)]
struct Page {
    /// The medium lacks the page's bytes from this offset in the file.
    lacks_from: u64,
    /// The write that has made the page dirty again.
    dirtied_by: Option<Sequence>,
}

fn pages_of(bytes: &Range<u64>) -> Range<u64> {
    if bytes.is_empty() { 0..0 } else { bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES) }
}

impl DroppedPages {
    pub(crate) fn next_sequence(&mut self) -> Sequence {
        self.last.0 += 1;
        self.last
    }

    /// Lists what the medium lacks of each page, in order, and whether the page is dirty again.
    pub(crate) fn holes(&self) -> impl DoubleEndedIterator<Item = (Range<u64>, bool)> {
        self.pages.iter().map(|(number, page)| {
            (page.lacks_from..(number + 1).saturating_mul(PAGE_BYTES), page.dirtied_by.is_some())
        })
    }

    pub(crate) fn holes_within(&self, bytes: Range<u64>) -> Vec<Range<u64>> {
        let holes = self.holes().map(|(it, _)| it.start.max(bytes.start)..it.end.min(bytes.end));
        holes.filter(|hole| !hole.is_empty()).collect()
    }

    pub(crate) fn any_dirty(&self) -> bool {
        self.pages.values().any(|page| page.dirtied_by.is_some())
    }

    pub(crate) fn insert(&mut self, bytes: Range<u64>) {
        for number in pages_of(&bytes) {
            let lacks_from = bytes.start.max(number * PAGE_BYTES);
            self.pages.entry(number).or_insert(Page { lacks_from, dirtied_by: None });
        }
    }

    pub(crate) fn on_write(&mut self, bytes: Range<u64>) {
        let write = self.next_sequence();
        for (_, page) in self.pages.range_mut(pages_of(&bytes)) {
            page.dirtied_by.get_or_insert(write);
        }
    }

    /// The pages that were dirty when the `fsync` began are dropped again.
    pub(crate) fn on_failure(&mut self, fsync: Sequence) {
        for page in self.pages.values_mut() {
            page.dirtied_by.take_if(|write| *write < fsync);
        }
    }

    /// The medium has taken the pages that were dirty when the `fsync` began.
    pub(crate) fn on_success(&mut self, fsync: Sequence) {
        self.pages.retain(|_, page| page.dirtied_by.is_none_or(|write| write > fsync));
    }

    pub(crate) fn write_back(&mut self) {
        self.pages.retain(|_, page| page.dirtied_by.is_none());
    }

    pub(crate) fn truncate(&mut self, len: u64) {
        self.pages.retain(|_, page| page.lacks_from < len);
    }
}
