//! The master's search for keys that are due.
//!
//! Only a master deletes by its own clock, and logs each deletion. A replica hides the key and
//! waits for that `DEL`, so that clocks and lag never make the two differ.

use std::time::Duration;

use lastwrite_base::Uptime;
use lastwrite_commands::{expire_fields, expire_key};
use lastwrite_store::{DbIndex, Entry};

use super::Data;
use crate::context::{Context, SECOND};

/// How soon a cycle that ran out of samples is followed by the next.
const CATCH_UP_PERIOD: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct ActiveExpiry {
    /// `DEBUG SET-ACTIVE-EXPIRE 0`.
    disabled: bool,
    next_cycle: Uptime,
    /// Where the next cycle starts, so that a busy database cannot starve those after it.
    next_db: u32,
}

/// One pass over the databases. Redis derives its bounds from `active-expire-effort` in the same way.
pub(crate) struct Cycle {
    sample_len: usize,
    /// A database is sampled again while more of a sample than this was due.
    tolerated_percent: usize,
    /// This bounds the pause that one cycle causes.
    samples_left: usize,
    databases_left: u32,
    /// The database to sample again, if any.
    db: Option<DbIndex>,
}

impl Data {
    pub(crate) fn set_active_expiry(&mut self, enabled: bool) {
        self.expiry.disabled = !enabled;
    }

    pub(crate) fn expires_actively(&self) -> bool {
        !self.expiry.disabled
    }

    /// There are `hz` cycles a second, but only while a key may be due.
    pub(crate) fn begin_expiry_cycle(&self, cx: &mut Context) -> Option<Cycle> {
        let earliest = self.keyspace.earliest_deadline()?;
        let is_due = cx.elapsed(earliest, Duration::from_millis(1))
            && cx.reached(self.expiry.next_cycle)
            && cx.may_add_to_flush();
        let extra = cx.config.active_expire_effort - 1;
        is_due.then(|| Cycle {
            sample_len: 20 + 5 * extra,
            tolerated_percent: 10 - extra,
            samples_left: 100 + 8 * extra,
            databases_left: self.keyspace.databases(),
            db: None,
        })
    }

    /// The due keys of the cycle's next sample, which the caller expires. `None` ends the cycle.
    pub(crate) fn sample_due(
        &mut self,
        cycle: &mut Cycle,
        cx: &mut Context,
    ) -> Option<(DbIndex, Vec<Entry>)> {
        let period = loop {
            match cycle.db.filter(|&db| self.keyspace.db(db).deadline_count() > 0) {
                Some(_) if cycle.samples_left == 0 => break CATCH_UP_PERIOD,
                Some(db) => {
                    cycle.samples_left -= 1;
                    let mut sample = self.keyspace.db_mut(db).sample_deadlines(cycle.sample_len);
                    let seen = sample.len();
                    sample.retain(|entry| entry.is_due(cx.now.wall));
                    cycle.db.take_if(|_| sample.len() * 100 <= seen * cycle.tolerated_percent);
                    return Some((db, sample));
                }
                None if cycle.databases_left == 0 => break SECOND / cx.config.hz.max(1),
                None => {
                    cycle.databases_left -= 1;
                    cycle.db = Some(DbIndex(self.expiry.next_db));
                    self.expiry.next_db = (self.expiry.next_db + 1) % self.keyspace.databases();
                }
            }
        };
        self.expiry.next_cycle = cx.now.uptime + period;
        cx.wake_at(self.expiry.next_cycle);
        None
    }

    /// Up to `limit` of the keys that are due, or `None` once the database has none.
    pub(crate) fn due(&mut self, db: DbIndex, limit: usize, cx: &Context) -> Option<Vec<Entry>> {
        let may_have_due = limit > 0 && self.keyspace.db(db).may_have_due(cx.now.wall);
        may_have_due.then(|| self.keyspace.db_mut(db).due(cx.now.wall, limit))
    }

    /// Up to `limit` hashes of one database that have a field that is due, if any may have one.
    pub(crate) fn with_due_fields(
        &mut self,
        limit: usize,
        cx: &mut Context,
    ) -> Option<(DbIndex, Vec<Vec<u8>>)> {
        let bounds = self
            .keyspace
            .occupied()
            .filter_map(|(index, db)| Some((db.earliest_field_deadline()?, index)));
        let (earliest, db) = bounds.min()?;
        let is_due = cx.elapsed(earliest, Duration::from_millis(1)) && cx.may_add_to_flush();
        is_due.then(|| (db, self.keyspace.db_mut(db).with_due_fields(cx.now.wall, limit)))
    }

    pub(crate) fn expire_fields(&mut self, db: DbIndex, key: &[u8], limit: usize, cx: &Context) {
        let count =
            expire_fields(&mut self.keyspace, (db, key), cx.now.wall, limit, &mut self.effects);
        self.counters.expired_fields += count as u64;
    }

    pub(crate) fn expire(&mut self, db: DbIndex, key: &[u8]) {
        expire_key(&mut self.keyspace, db, key, &mut self.effects);
        self.counters.expired += 1;
    }
}
