//! How a command meets the fields of a hash whose deadlines have passed. The rules are a key's.

use std::borrow::Cow;

use lastwrite_base::UnixMillis;
use lastwrite_resp::Reply;
use lastwrite_store::{DbIndex, Entry, Hash, Keyspace};

use crate::{Call, Effects, Error, Expiry, Topic};

/// Deletes up to `limit` of the key's fields that are due, logs that, and counts them.
pub fn expire_fields(
    keyspace: &mut Keyspace,
    (db, key): (DbIndex, &[u8]),
    now: UnixMillis,
    limit: usize,
    effects: &mut Effects,
) -> usize {
    let cell = keyspace.db_mut(db).cell(key);
    let removed = cell.edit(|hash: &mut Hash| (hash.remove_due(now, limit), hash.is_empty()));
    let Ok(Some((fields, is_emptied))) = removed else { return 0 };
    if !fields.is_empty() {
        effects.note_field_expiry(db, key, &fields);
    }
    if is_emptied {
        effects.notify(db, key, Topic::GENERIC, "del");
    }
    fields.len()
}

impl<'a> Call<'a> {
    /// Looks a hash up to read it, without the fields that are due.
    #[inline]
    pub(crate) fn read_hash(
        &mut self,
        key: &[u8],
    ) -> Result<(Option<Cow<'_, Hash>>, &mut Reply<'a>), Error> {
        let (now, hides) = (self.now, self.expiry != Expiry::Delete && self.has_due_fields(key));
        if self.expiry == Expiry::Delete {
            self.reap_fields(key);
        }
        let (hash, reply) = self.read_as::<Hash>(key)?;
        let mut hash = hash.map(Cow::Borrowed);
        if let Some(hash) = hash.as_mut().filter(|_| hides) {
            hash.to_mut().remove_due(now, usize::MAX);
        }
        Ok((hash.filter(|hash| !hash.is_empty()), reply))
    }

    /// Every write to a hash starts with this.
    #[inline]
    pub(crate) fn reap_fields(&mut self, key: &[u8]) {
        if self.has_due_fields(key) {
            let place = (self.db, key);
            let count = expire_fields(self.keyspace, place, self.now, usize::MAX, self.effects);
            self.counters.expired_fields += count as u64;
        }
    }

    #[inline]
    fn has_due_fields(&self, key: &[u8]) -> bool {
        let (db, is_due) = (self.keyspace.db(self.db), |deadline| deadline < self.now);
        let live = || db.get(key).filter(|entry| !entry.is_due(self.now));
        db.earliest_field_deadline().is_some_and(is_due)
            && self.expiry != Expiry::Ignore
            && live().and_then(Entry::field_deadline).is_some_and(is_due)
    }
}
