//! What commands have changed, in the form that the AOF and the replicas get.

use std::mem;
use std::ops::Range;

use lastwrite_base::Quirk;
use lastwrite_resp::{Args, Protocol, Reply};
use lastwrite_store::{Db, DbIndex, Entry, Value};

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

/// The changes of one command or transaction. Its buffers are reused from one to the next.
#[derive(Default)]
pub struct Effects {
    recording: bool,
    len: usize,
    commands: Strings,
    /// The positions of the commands that are not for the AOF.
    transient: Vec<usize>,
    keys: Strings,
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

    /// The commands that were recorded, in RESP, each with the database that it acts on.
    #[inline]
    pub fn commands(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        self.commands.iter()
    }

    /// Those of `commands` that belong in the AOF.
    #[inline]
    pub fn lasting_commands(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        let lasts = |(position, _): &(usize, _)| self.transient.binary_search(position).is_err();
        self.commands().enumerate().filter(lasts).map(|(_, command)| command)
    }

    /// Logs a command that changes no data, but that replicas must run too.
    pub fn log_for_replicas(&mut self, db: DbIndex, args: Args<'_>) {
        self.transient.push(self.commands.spans.len());
        self.log(db, args.iter());
    }

    /// The keys that were written or deleted. One may come up more than once.
    #[inline]
    pub fn keys(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        self.keys.iter()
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

    /// How many of the keys were deleted because their deadlines had passed.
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
        self.transient.clear();
        self.keys.clear();
        self.whole_dbs.clear();
        self.take_garbage();
    }

    #[inline]
    pub(crate) fn log<'a>(&mut self, db: DbIndex, args: impl Iterator<Item = &'a [u8]> + Clone) {
        self.len += 1;
        if self.recording {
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
        self.log(db, [name, key].into_iter());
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
