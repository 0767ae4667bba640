//! A database's table sums up its deadlines, so a search for due keys skips whatever has none.

use std::hint::black_box;

use lastwrite_base::UnixMillis;

use crate::Entry;
use crate::chunk::{Keyed, Summary};
use crate::table::Table;

impl Keyed for Entry {
    type Summary = Deadlines;

    #[inline]
    fn key(&self) -> &[u8] {
        self.key()
    }

    fn summary(&self) -> Deadlines {
        self.deadline().map(|earliest| Deadlines { count: 1, earliest }).unwrap_or_default()
    }

    #[inline]
    fn warm(&self) {
        black_box(self.key().len());
    }
}

/// A summary of the deadlines in some part of a table.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Deadlines {
    pub(crate) count: usize,
    /// A lower bound: removing a deadline leaves it alone, until `Table::tighten` comes by.
    pub(crate) earliest: UnixMillis,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { count: 0, earliest: UnixMillis(i64::MAX) }
    }
}

impl Summary for Deadlines {
    fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, earliest: self.earliest.min(other.earliest) }
    }
}

impl Deadlines {
    fn replace(&mut self, old: Option<UnixMillis>, new: Option<UnixMillis>) {
        self.count -= usize::from(old.is_some());
        if self.count == 0 {
            *self = Self::default();
        }
        if let Some(earliest) = new {
            *self = self.plus(Self { count: 1, earliest });
        }
    }
}

impl Table<Entry> {
    #[inline]
    pub(crate) fn deadlines(&self) -> Deadlines {
        self.summary()
    }

    /// Records that an entry of the given chunk changed its deadline.
    #[inline]
    pub(crate) fn note_deadline(
        &mut self,
        index: usize,
        old: Option<UnixMillis>,
        new: Option<UnixMillis>,
    ) {
        if old == new {
            return;
        }
        let [chunk, page, whole] = self.summaries_mut(index);
        let held_bound = chunk.earliest == page.earliest;
        chunk.replace(old, new);
        // A bound that no chunk below it shares could never be tightened.
        if held_bound && chunk.earliest > page.earliest {
            return self.sum_up(index);
        }
        page.replace(old, new);
        whole.replace(old, new);
    }
}
