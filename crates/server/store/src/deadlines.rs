//! A database's table sums up its deadlines, so a search for due keys skips whatever has none.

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
        Deadlines { keys: Bound::of(self.deadline()), fields: Bound::of(self.field_deadline()) }
    }

    #[inline]
    fn warm(&self) {
        self.prefetch(1);
    }
}

/// A summary of the deadlines in some part of a table.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Deadlines {
    pub(crate) keys: Bound,
    /// Each hash counts once, with the earliest deadline among its fields.
    pub(crate) fields: Bound,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Bound {
    pub(crate) count: usize,
    /// A lower bound: removing a deadline leaves it alone, until `Table::tighten` comes by.
    pub(crate) earliest: UnixMillis,
}

impl Default for Bound {
    fn default() -> Self {
        Self { count: 0, earliest: UnixMillis(i64::MAX) }
    }
}

impl Summary for Deadlines {
    fn plus(self, other: Self) -> Self {
        Self { keys: self.keys.plus(other.keys), fields: self.fields.plus(other.fields) }
    }
}

impl Bound {
    #[inline]
    fn of(deadline: Option<UnixMillis>) -> Self {
        deadline.map(|earliest| Self { count: 1, earliest }).unwrap_or_default()
    }

    pub(crate) fn get(self) -> Option<UnixMillis> {
        (self.count > 0).then_some(self.earliest)
    }

    fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, earliest: self.earliest.min(other.earliest) }
    }
}

impl Deadlines {
    fn replace(&mut self, old: Self, new: Self) {
        for (bound, old) in [(&mut self.keys, old.keys), (&mut self.fields, old.fields)] {
            bound.count -= old.count;
            if bound.count == 0 {
                *bound = Bound::default();
            }
        }
        *self = self.plus(new);
    }

    fn earliest(self) -> [UnixMillis; 2] {
        [self.keys.earliest, self.fields.earliest]
    }
}

impl Table<Entry> {
    #[inline]
    pub(crate) fn deadlines(&self) -> Deadlines {
        self.summary()
    }

    /// Records that an entry of the given chunk has changed its summary.
    #[inline]
    pub(crate) fn note_deadlines(&mut self, index: usize, old: Deadlines, new: Deadlines) {
        if old == new {
            return;
        }
        let [chunk, page, whole] = self.summaries_mut(index);
        let (before, bound) = (chunk.earliest(), page.earliest());
        chunk.replace(old, new);
        // A bound that no chunk below it shares could never be tightened.
        if (0..2).any(|at| before[at] == bound[at] && chunk.earliest()[at] > bound[at]) {
            return self.sum_up(index);
        }
        page.replace(old, new);
        whole.replace(old, new);
    }
}
