//! What commands have changed, in the form that the AOF and the replicas get.

use std::mem;
use std::ops::Range;

use lastwrite_base::Quirk;
use lastwrite_resp::{Args, Protocol, Reply};
use lastwrite_store::{Db, DbIndex, Element, Entry, Value};

use crate::Topic;

/// The most bytes that a buffer keeps between commands. A larger one served a rare large command.
const KEPT_CAPACITY: usize = 64 * 1024;

/// A value of more elements is worth handing to another thread to free.
const FEW_ELEMENTS: usize = 64;

/// What has left the keyspace and may take long to free.
#[derive(Default)]
pub struct Garbage {
    pub dbs: Vec<Db>,
    pub entries: Vec<Entry>,
}

/// Which logs get a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Logs {
    pub to_aof: bool,
    pub to_replicas: bool,
}

impl Default for Logs {
    fn default() -> Self {
        Self { to_aof: true, to_replicas: true }
    }
}

/// The changes of one command or transaction. Its buffers are reused from one to the next.
#[derive(Default)]
pub struct Effects {
    recording: bool,
    len: usize,
    commands: Strings,
    /// The logs that a script has chosen for what it writes next.
    logs: Logs,
    /// The positions of the commands that are not for both logs.
    restricted: Vec<(usize, Logs)>,
    keys: Strings,
    /// The positions of the keys whose change gives a blocked client nothing to take.
    quiet_keys: Vec<usize>,
    whole_dbs: Vec<DbIndex>,
    changes: u64,
    expired: usize,
    fault: Option<Quirk>,
    garbage: Garbage,
    freed_elements: usize,
    /// The deletions that are logged as `UNLINK`, and not as `DEL`.
    unlinks: Topic,
    topics: Topic,
    notices: Vec<(&'static str, DbIndex, Vec<u8>)>,
    /// The keys that a write found absent. Kept only for `Topic::NEW`.
    absent: Vec<(DbIndex, Vec<u8>)>,
}

impl Effects {
    /// Whether to encode commands. If not, they are only counted.
    #[inline]
    pub fn set_recording(&mut self, recording: bool) {
        self.recording = recording;
    }

    /// The number of commands that replay the changes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The recorded commands for the replicas, in RESP, each with the database that it acts on.
    #[inline]
    pub fn commands(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        self.commands_for(|logs| logs.to_replicas)
    }

    /// Like `commands`, for the AOF.
    #[inline]
    pub fn lasting_commands(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        self.commands_for(|logs| logs.to_aof)
    }

    #[inline]
    fn commands_for(&self, log: impl Fn(Logs) -> bool) -> impl Iterator<Item = (DbIndex, &[u8])> {
        let belongs = move |(position, _): &(usize, _)| {
            let found = self.restricted.binary_search_by_key(position, |(at, _)| *at);
            found.ok().is_none_or(|index| log(self.restricted[index].1))
        };
        self.commands.iter().enumerate().filter(belongs).map(|(_, command)| command)
    }

    /// Whether a script has kept all of the unit from the replicas.
    #[inline]
    pub fn is_withheld(&self) -> bool {
        !self.restricted.is_empty() && self.commands().next().is_none()
    }

    /// This holds for the commands that follow. Expiry and eviction go to both logs all the same.
    pub fn choose_logs(&mut self, logs: Logs) {
        self.logs = logs;
    }

    /// Logs a command that changes no data, but that replicas must run too.
    pub fn log_for_replicas(&mut self, db: DbIndex, args: Args<'_>) {
        self.log_to(Logs { to_aof: false, ..self.logs }, db, args.iter());
    }

    /// The keys that were written or deleted. One may come up more than once.
    #[inline]
    pub fn keys(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        self.keys.iter()
    }

    /// Those of `keys` that a blocked client should look at again.
    pub fn waking_keys(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        let wakes = |(position, _): &(usize, _)| self.quiet_keys.binary_search(position).is_err();
        self.keys().enumerate().filter(wakes).map(|(_, key)| key)
    }

    /// The databases that were emptied or swapped. `keys` does not list what they held.
    pub fn whole_dbs(&self) -> &[DbIndex] {
        &self.whole_dbs
    }

    /// What counts towards a save point. Expiry does not.
    #[inline]
    pub fn take_changes(&mut self) -> u64 {
        mem::take(&mut self.changes)
    }

    /// How many of the keys were deleted, or lost fields, because deadlines had passed.
    pub fn expired(&self) -> usize {
        self.expired
    }

    /// Takes back the effects of a command that did nothing but expire keys.
    pub fn take_expiries(&mut self) -> Vec<(DbIndex, Vec<u8>)> {
        debug_assert_eq!(self.len, self.expired);
        let keys = self.keys().map(|(db, key)| (db, key.to_vec())).collect();
        let garbage = mem::take(&mut self.garbage);
        self.clear();
        self.garbage = garbage;
        keys
    }

    /// Logs one of those again.
    pub fn log_expiry(&mut self, db: DbIndex, key: &[u8]) {
        self.expired += 1;
        self.log_removal(db, key, Topic::EXPIRED);
    }

    /// The fault of Redis's by which the data has changed without a command in the log.
    #[inline]
    pub fn take_fault(&mut self) -> Option<Quirk> {
        self.fault.take()
    }

    pub(crate) fn note_fault(&mut self, fault: Quirk) {
        self.fault = Some(fault);
    }

    #[inline]
    pub fn take_garbage(&mut self) -> Option<Garbage> {
        let any = !self.garbage.dbs.is_empty() || !self.garbage.entries.is_empty();
        any.then(|| mem::take(&mut self.garbage))
    }

    /// The elements of the large values that `DEL` freed on the spot.
    pub fn freed_elements(&self) -> usize {
        self.freed_elements
    }

    /// Chooses the keyspace notifications to keep.
    pub fn set_topics(&mut self, topics: Topic) {
        self.topics = topics;
    }

    /// `lazyfree-lazy-expire` and `lazyfree-lazy-eviction`.
    pub fn set_unlinks(&mut self, expired: bool, evicted: bool) {
        self.unlinks.set(Topic::EXPIRED, expired);
        self.unlinks.set(Topic::EVICTED, evicted);
    }

    /// The notifications since the last call: event, database and key. Reads cause them too.
    #[inline]
    pub fn take_notices(&mut self) -> Vec<(&'static str, DbIndex, Vec<u8>)> {
        self.absent.clear();
        mem::take(&mut self.notices)
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.len, self.changes, self.expired, self.freed_elements) = (0, 0, 0, 0);
        self.commands.clear();
        self.restricted.clear();
        self.keys.clear();
        self.quiet_keys.clear();
        self.whole_dbs.clear();
        self.take_garbage();
    }

    #[inline]
    pub(crate) fn log<'a>(&mut self, db: DbIndex, args: impl Iterator<Item = &'a [u8]> + Clone) {
        self.log_to(self.logs, db, args);
    }

    #[inline]
    fn log_to<'a>(
        &mut self,
        logs: Logs,
        db: DbIndex,
        args: impl Iterator<Item = &'a [u8]> + Clone,
    ) {
        self.len += 1;
        if self.recording {
            if logs != Logs::default() {
                self.restricted.push((self.commands.spans.len(), logs));
            }
            self.commands.push(db, |out| {
                let mut command = Reply::new(out, Protocol::Resp2);
                command.array(args.clone().count());
                args.for_each(|arg| command.bulk(arg));
            });
        }
    }

    #[inline]
    pub(crate) fn note_key(&mut self, db: DbIndex, key: &[u8]) {
        self.keys.push(db, |out| out.extend_from_slice(key));
        if !self.absent.is_empty()
            && self.absent.extract_if(.., |each| each.0 == db && each.1 == key).count() > 0
        {
            self.notify(db, key, Topic::NEW, "new");
        }
    }

    /// Like `note_key`, for a change to a stream's consumers or to what they have pending.
    pub(crate) fn note_key_quietly(&mut self, db: DbIndex, key: &[u8]) {
        self.quiet_keys.push(self.keys.spans.len());
        self.note_key(db, key);
    }

    #[inline]
    pub(crate) fn note_changes(&mut self, count: usize) {
        self.changes += count as u64;
    }

    #[inline]
    pub(crate) fn wants(&self, topic: Topic) -> bool {
        self.topics.intersects(topic)
    }

    #[inline]
    pub(crate) fn note_absence(&mut self, db: DbIndex, key: &[u8]) {
        if self.wants(Topic::NEW) {
            self.absent.push((db, key.to_vec()));
        }
    }

    #[inline]
    pub(crate) fn notify(&mut self, db: DbIndex, key: &[u8], topic: Topic, event: &'static str) {
        if self.wants(topic) {
            self.notices.push((event, db, key.to_vec()));
        }
    }

    /// Takes an entry that has left the keyspace, to free it now or, if `lazily`, in the background.
    #[inline]
    pub(crate) fn discard(&mut self, entry: Entry, lazily: bool) {
        match entry.value() {
            Value::Object(object) if object.element_count() <= FEW_ELEMENTS => {}
            Value::Object(_) if lazily => self.garbage.entries.push(entry),
            Value::Object(object) => self.freed_elements += object.element_count(),
            Value::String(_) => {}
        }
    }

    #[cold]
    pub(crate) fn note_expiry(&mut self, db: DbIndex, entry: Entry) {
        self.expired += 1;
        self.note_removal(db, entry, Topic::EXPIRED, "expired");
    }

    #[cold]
    pub(crate) fn note_field_expiry(&mut self, db: DbIndex, key: &[u8], fields: &[Element]) {
        self.expired += 1;
        self.note_key(db, key);
        let args = [b"HDEL", key].into_iter().chain(fields.iter().map(|field| &**field));
        self.log_to(Logs::default(), db, args);
        self.notify(db, key, Topic::HASH, "hexpired");
    }

    /// Logs a deletion that no client asked for.
    pub(crate) fn note_removal(
        &mut self,
        db: DbIndex,
        entry: Entry,
        topic: Topic,
        event: &'static str,
    ) {
        self.log_removal(db, entry.key(), topic);
        self.notify(db, entry.key(), topic, event);
        self.discard(entry, true);
    }

    fn log_removal(&mut self, db: DbIndex, key: &[u8], topic: Topic) {
        let name: &[u8] = if self.unlinks.contains(topic) { b"UNLINK" } else { b"DEL" };
        self.note_key(db, key);
        self.log_to(Logs::default(), db, [name, key].into_iter());
    }

    pub(crate) fn note_swap(&mut self, a: DbIndex, b: DbIndex) {
        self.note_changes(1);
        if a != b {
            self.whole_dbs.extend([a, b]);
        }
    }

    pub(crate) fn note_flush(&mut self, db: DbIndex, contents: Db) {
        if !contents.is_empty() {
            self.whole_dbs.push(db);
            self.changes += contents.len() as u64;
            self.garbage.dbs.push(contents);
        }
    }
}

/// Byte strings that each belong to a database, end to end in one buffer.
#[derive(Default)]
struct Strings {
    bytes: Vec<u8>,
    spans: Vec<(DbIndex, Range<usize>)>,
}

impl Strings {
    #[inline]
    fn push(&mut self, db: DbIndex, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.spans.push((db, start..self.bytes.len()));
    }

    #[inline]
    fn iter(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        self.spans.iter().map(|(db, span)| (*db, &self.bytes[span.clone()]))
    }

    #[inline]
    fn clear(&mut self) {
        if self.bytes.capacity() + size_of_val(self.spans.as_slice()) > KEPT_CAPACITY {
            *self = Self::default();
        }
        self.bytes.clear();
        self.spans.clear();
    }
}
