//! What a command is given, and how it reaches a key: every lookup applies the rules of expiry.

use lastwrite_base::{Bugs, Profile, UnixMillis};
use lastwrite_resp::{Args, Reply};
use lastwrite_store::{Cell, DbIndex, Entry, Keyspace, Lfu};

use crate::{Effects, Topic};

/// One run of a command. A handler that fails has written no reply.
pub struct Call<'a> {
    pub keyspace: &'a mut Keyspace,
    /// The selected database. `SELECT` changes it.
    pub db: DbIndex,
    /// Their number must suit the command, as `lookup` checks.
    pub args: Args<'a>,
    pub now: UnixMillis,
    pub expiry: Expiry,
    pub reply: Reply<'a>,
    pub effects: &'a mut Effects,
    pub counters: &'a mut Counters,
    pub rng: &'a mut fastrand::Rng,
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// `proto-max-bulk-len`, which also bounds the strings that commands build.
    pub max_bulk_len: usize,
    /// `rdbcompression`, for `DUMP`.
    pub compress: bool,
    /// Whether using a key resets its idle time: false after `CLIENT NO-TOUCH ON`.
    pub touch: bool,
    /// How to count each use of a key, under an LFU eviction policy.
    pub lfu: Option<Lfu>,
    /// Whether a command may answer `Error::Blocked`: not in a transaction, a script or a replay.
    pub may_block: bool,
    /// Whether a script made the call.
    pub in_script: bool,
    /// `lazyfree-lazy-user-del`: whether `DEL` acts as `UNLINK`.
    pub lazy_del: bool,
    pub bugs: Bugs,
    pub profile: Profile,
    /// Whether the commands and files of releases after Redis 7.2 are refused.
    pub refuses_later_releases: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_bulk_len: 512 << 20,
            compress: true,
            touch: true,
            lfu: None,
            may_block: false,
            in_script: false,
            lazy_del: false,
            bugs: Bugs::default(),
            profile: Profile::default(),
            refuses_later_releases: false,
        }
    }
}

impl Settings {
    #[inline]
    fn note_use(&self, entry: &Entry, now: UnixMillis, rng: &mut fastrand::Rng) {
        match self.lfu {
            None => entry.touch(now),
            Some(lfu) => entry.usage().count_use(now, lfu, rng),
        }
    }
}

/// `keyspace_hits`, `keyspace_misses`, `expired_keys` and `expired_subkeys`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub hits: u64,
    pub misses: u64,
    pub expired: u64,
    pub expired_fields: u64,
}

/// What a command does when it meets a key whose deadline has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// Deletes it and logs a `DEL`: a master.
    Delete,
    /// Acts as if it were gone: a read-only replica, or a master whose writes are paused.
    Hide,
    /// Hides it from reads, and deletes it ahead of a write: a writable replica.
    HideUnlessWriting,
    /// Uses it like any other: the master's stream and the AOF, which bring their own `DEL`.
    Ignore,
}

/// Deletes a key that is due, and logs that.
pub fn expire_key(keyspace: &mut Keyspace, db: DbIndex, key: &[u8], effects: &mut Effects) {
    if let Some(entry) = keyspace.db_mut(db).remove(key) {
        effects.note_expiry(db, entry);
    }
}

/// Deletes a key to make room, and logs that.
pub fn evict_key(keyspace: &mut Keyspace, db: DbIndex, key: &[u8], effects: &mut Effects) {
    if let Some(entry) = keyspace.db_mut(db).remove(key) {
        effects.note_removal(db, entry, Topic::EVICTED, "evicted");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Use,
    Inspect,
    Peek,
}

impl<'a> Call<'a> {
    /// Looks a key up to read its value.
    #[inline]
    pub(crate) fn read(&mut self, key: &[u8]) -> Option<&Entry> {
        self.read_for_reply(key).0
    }

    /// Like `read`, for a reply that is copied straight from the entry.
    #[inline]
    pub(crate) fn read_for_reply(&mut self, key: &[u8]) -> (Option<&Entry>, &mut Reply<'a>) {
        self.find(key, Look::Use)
    }

    /// Looks a key up to learn about it, which leaves its idle time alone.
    pub(crate) fn inspect(&mut self, key: &[u8]) -> Option<&Entry> {
        self.find(key, Look::Inspect).0
    }

    /// Like `inspect`, but subscribers hear of no miss.
    pub(crate) fn peek(&mut self, key: &[u8]) -> Option<&Entry> {
        self.find(key, Look::Peek).0
    }

    #[inline]
    fn find(&mut self, key: &[u8], look: Look) -> (Option<&Entry>, &mut Reply<'a>) {
        let mut cell = self.keyspace.db_mut(self.db).cell(key);
        let due = self.expiry != Expiry::Ignore && is_due(&cell, self.now);
        if due && self.expiry == Expiry::Delete {
            expire(&mut cell, self.db, self.effects, self.counters);
        }
        let entry = cell.into_entry().filter(|_| !due);
        match entry {
            Some(_) => self.counters.hits += 1,
            None if look == Look::Peek => self.counters.misses += 1,
            None => {
                self.counters.misses += 1;
                self.effects.notify(self.db, key, Topic::KEY_MISS, "keymiss");
            }
        }
        if let Some(entry) = entry.filter(|_| look == Look::Use && self.settings.touch) {
            self.settings.note_use(entry, self.now, self.rng);
        }
        (entry, &mut self.reply)
    }

    /// Looks a key up to change it. The caller notes the change.
    #[inline]
    pub(crate) fn write<'k>(&mut self, key: &'k [u8]) -> Cell<'_, 'k> {
        self.write_in(self.db, key)
    }

    #[inline]
    pub(crate) fn write_in<'k>(&mut self, db: DbIndex, key: &'k [u8]) -> Cell<'_, 'k> {
        self.write_for_reply(db, key).0
    }

    #[inline]
    pub(crate) fn write_for_reply<'k>(
        &mut self,
        db: DbIndex,
        key: &'k [u8],
    ) -> (Cell<'_, 'k>, &mut Reply<'a>) {
        let mut cell = self.keyspace.db_mut(db).cell(key);
        if self.expiry != Expiry::Ignore && is_due(&cell, self.now) {
            expire(&mut cell, db, self.effects, self.counters);
        }
        match cell.get() {
            Some(entry) if self.settings.touch => self.settings.note_use(entry, self.now, self.rng),
            Some(_) => {}
            None => self.effects.note_absence(db, key),
        }
        (cell, &mut self.reply)
    }

    /// Whether this command must act as if the entry were not there.
    pub(crate) fn is_gone(&self, entry: &Entry) -> bool {
        self.expiry != Expiry::Ignore && entry.is_due(self.now)
    }

    /// Like `is_gone`, for an entry met in passing. A master also deletes it.
    pub(crate) fn reap(&mut self, entry: &Entry) -> bool {
        let gone = self.is_gone(entry);
        if gone && self.expiry == Expiry::Delete {
            expire_key(self.keyspace, self.db, entry.key(), self.effects);
            self.counters.expired += 1;
        }
        gone
    }

    /// Whether giving a key this deadline deletes it. Only a master goes by its own clock.
    pub(crate) fn has_passed(&self, deadline: UnixMillis) -> bool {
        self.expiry == Expiry::Delete && deadline <= self.now
    }

    /// Notes that a key of the selected database was written, which counts as `changes` towards a
    /// save point. Subscribers hear of `event`, and of `del` if that emptied the key.
    #[inline]
    pub(crate) fn wrote(&mut self, key: &[u8], topic: Topic, event: &'static str, changes: usize) {
        self.effects.note_key(self.db, key);
        self.effects.note_changes(changes);
        self.notify(key, topic, event);
        if topic != Topic::GENERIC
            && self.effects.wants(Topic::GENERIC)
            && self.keyspace.db(self.db).get(key).is_none()
        {
            self.notify(key, Topic::GENERIC, "del");
        }
    }

    /// Tells subscribers of a further event, beside the one given to `wrote`.
    #[inline]
    pub(crate) fn notify(&mut self, key: &[u8], topic: Topic, event: &'static str) {
        self.effects.notify(self.db, key, topic, event);
    }

    /// Logs the command as it was sent.
    #[inline]
    pub(crate) fn log(&mut self) {
        self.effects.log(self.db, self.args.iter());
    }

    /// Logs another command, whose result depends on neither the clock nor the machine.
    #[inline]
    pub(crate) fn log_as(&mut self, args: &[&[u8]]) {
        self.effects.log(self.db, args.iter().copied());
    }

    /// Deletes a key that exists, and logs the command as a `DEL`.
    pub(crate) fn delete(&mut self, key: &[u8]) {
        self.keyspace.db_mut(self.db).remove(key);
        self.wrote(key, Topic::GENERIC, "del", 1);
        self.log_as(&[b"DEL", key]);
    }

    pub(crate) fn reply_count(&mut self, count: usize) {
        self.reply.integer(count as i64);
    }
}

#[inline]
fn is_due(cell: &Cell, now: UnixMillis) -> bool {
    cell.get().is_some_and(|entry| entry.is_due(now))
}

#[cold]
fn expire(cell: &mut Cell, db: DbIndex, effects: &mut Effects, counters: &mut Counters) {
    if let Some(entry) = cell.remove() {
        effects.note_expiry(db, entry);
        counters.expired += 1;
    }
}
