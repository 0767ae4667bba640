//! The chores that a node has left undone: evicting, expiring and writing its AOF.

use std::ops::Range;
use std::time::Duration;

use lastwrite_base::UnixMillis;
use lastwrite_store::{DbIndex, Keyspace};

#[derive(Default)]
pub(crate) struct Upkeep {
    /// Its data was far over `maxmemory`, and it evicted nothing.
    pub(crate) overfull: Spans,
    /// It had logged a write that the kernel had not taken.
    pub(crate) unwritten: Spans,
    pub(crate) most_deadlines: usize,
    /// When it last wrote a key that was due already.
    backdated_at: Duration,
    /// This is from the last time that it was asked for its role.
    pub(crate) overdue: Option<Overdue>,
}

/// The times during which something held.
#[derive(Default)]
pub(crate) struct Spans(Vec<Range<Duration>>);

pub(crate) struct Overdue {
    pub(crate) at: Duration,
    /// It had held a key that was due for at least this long.
    pub(crate) by: Duration,
}

impl Upkeep {
    /// Tables that shrink between two events give back less than a third of the memory.
    pub(super) fn note_memory(&mut self, at: Duration, bytes: u64, limit: u64, has_evicted: bool) {
        self.overfull.note(at, limit > 0 && bytes > limit + limit / 2 && !has_evicted);
    }

    pub(super) fn note_unwritten(&mut self, at: Duration, has_unwritten: bool) {
        /// The checker asks about no shorter span, and each write would leave one.
        const NOTABLE: Duration = Duration::from_millis(20);
        self.unwritten.note(at, has_unwritten);
        self.unwritten.0.pop_if(|span| span.end < span.start + NOTABLE);
    }

    pub(super) fn count_deadlines(&mut self, data: &Keyspace) {
        let count = data.occupied().map(|(_, db)| db.deadline_count()).sum();
        self.most_deadlines = self.most_deadlines.max(count);
    }

    /// A deadline may lie in the past when it is set.
    pub(super) fn note_written(
        &mut self,
        at: Duration,
        wall: UnixMillis,
        data: &Keyspace,
        keys: &[(DbIndex, &[u8])],
    ) {
        let is_due = |&(db, key): &(DbIndex, &[u8])| {
            let db = data.db(db);
            db.may_have_due(wall)
                && db.get(key).and_then(|it| it.deadline()).is_some_and(|it| it < wall)
        };
        if keys.iter().any(is_due) {
            self.backdated_at = at;
        }
    }

    /// The node's clock reads `wall` or later.
    pub(super) fn note_deadlines(&mut self, at: Duration, wall: UnixMillis, data: &Keyspace) {
        let dbs = data.occupied().map(|(_, db)| db).filter(|db| db.deadline_count() > 0);
        let deadlines = dbs.flat_map(|db| db.iter().filter_map(|entry| entry.deadline()));
        self.overdue = deadlines.min().map(|earliest| Overdue {
            at,
            by: Duration::from_millis(wall.0.saturating_sub(earliest.0).max(0) as u64)
                .min(at - self.backdated_at),
        });
    }
}

impl Spans {
    fn note(&mut self, at: Duration, holds: bool) {
        match self.0.last_mut().filter(|span| span.end == Duration::MAX) {
            Some(_) if holds => {}
            Some(span) => span.end = at,
            None => self.0.extend(holds.then_some(at..Duration::MAX)),
        }
    }

    /// If it held from before `from` until `to`, this gives when it began.
    pub(crate) fn since(&self, from: Duration, to: Duration) -> Option<Duration> {
        let span = self.0[..self.0.partition_point(|span| span.start < from)].last()?;
        (to <= span.end).then_some(span.start)
    }
}
