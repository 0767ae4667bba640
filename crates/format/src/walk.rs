//! Writes a snapshot out in bounded steps, whatever the layout of the file.

use lastwrite_store::{Batch, DbSnapshot, Entry, Snapshot, Value};

/// How one kind of file spells databases and entries.
pub(crate) trait Layout {
    fn begin_db(&mut self, db: &DbSnapshot, out: &mut Vec<u8>);

    /// Writes an entry, or only as far as the bytes of its string.
    fn begin_entry(&mut self, entry: &Entry, out: &mut Vec<u8>) -> Written;

    /// Writes what follows the bytes of a string.
    fn end_entry(&mut self, _entry: &Entry, _out: &mut Vec<u8>) {}
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Written {
    All,
    /// The string's own bytes must follow. They may take many steps.
    Head,
}

/// A place in a snapshot. What lies behind it has been released.
pub(crate) struct Walk {
    snapshot: Snapshot,
    db: Option<DbSnapshot>,
    batch: Option<Batch>,
    /// The entry of `batch` that is next, or half written.
    index: usize,
    /// How much of that entry's string is out, once its head is.
    copied: Option<usize>,
}

impl Walk {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, db: None, batch: None, index: 0, copied: None }
    }

    /// Writes until `out` is `goal` bytes long. True if the snapshot ended first.
    pub(crate) fn write(
        &mut self,
        layout: &mut impl Layout,
        out: &mut Vec<u8>,
        goal: usize,
    ) -> bool {
        while out.len() < goal {
            if let Some(entry) = self.batch.as_ref().and_then(|batch| batch.get(self.index)) {
                self.copied = write_entry(layout, entry, self.copied, out, goal);
                self.index += usize::from(self.copied.is_none());
                continue;
            }
            self.index = 0;
            self.batch = self.db.as_mut().and_then(Iterator::next);
            if self.batch.is_none() {
                self.db = self.snapshot.next();
                let Some(db) = &self.db else { return true };
                layout.begin_db(db, out);
            }
        }
        false
    }
}

/// Starts or resumes an entry. If `goal` comes first, says how much of its string is out.
#[inline]
fn write_entry(
    layout: &mut impl Layout,
    entry: &Entry,
    copied: Option<usize>,
    out: &mut Vec<u8>,
    goal: usize,
) -> Option<usize> {
    if copied.is_none() && layout.begin_entry(entry, out) == Written::All {
        return None;
    }
    let string = match entry.value() {
        Value::String(string) => string,
        Value::Object(object) => match *object {},
    };
    let (start, len) = (copied.unwrap_or(0), string.len());
    let end = len.min(start.saturating_add(goal.saturating_sub(out.len())));
    string.copy_range(start..end, out);
    if end < len {
        return Some(end);
    }
    layout.end_entry(entry, out);
    None
}

/// The length of `out` that ends a step. Every step writes something.
pub(crate) fn goal(out: &[u8], at_least: usize) -> usize {
    out.len().saturating_add(at_least.max(1))
}
