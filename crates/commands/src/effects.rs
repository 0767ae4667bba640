//! What commands have changed, in the form that the AOF and the replicas get.

use std::mem;
use std::ops::Range;

use lastwrite_resp::{Protocol, Reply};
use lastwrite_store::{Db, DbIndex};

/// The most bytes that a buffer keeps between commands. A larger one served a rare large command.
const KEPT_CAPACITY: usize = 64 * 1024;

/// The changes of one command or transaction. Its buffers are reused from one to the next.
#[derive(Default)]
pub struct Effects {
    recording: bool,
    len: usize,
    commands: Strings,
    keys: Strings,
    whole_dbs: Vec<DbIndex>,
    changes: u64,
    expired: usize,
    garbage: Vec<Db>,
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
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// How many of the keys were deleted because their deadlines had passed.
    pub fn expired(&self) -> usize {
        self.expired
    }

    /// The contents of emptied databases, which may take long to free.
    #[inline]
    pub fn take_garbage(&mut self) -> Option<Vec<Db>> {
        (!self.garbage.is_empty()).then(|| mem::take(&mut self.garbage))
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.len, self.changes, self.expired) = (0, 0, 0);
        self.commands.clear();
        self.keys.clear();
        self.whole_dbs.clear();
        self.garbage.clear();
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
    }

    #[inline]
    pub(crate) fn note_change(&mut self) {
        self.changes += 1;
    }

    #[cold]
    pub(crate) fn note_expiry(&mut self, db: DbIndex, key: &[u8]) {
        self.expired += 1;
        self.note_key(db, key);
        self.log(db, [b"DEL", key].into_iter());
    }

    pub(crate) fn note_swap(&mut self, a: DbIndex, b: DbIndex) {
        self.note_change();
        if a != b {
            self.whole_dbs.extend([a, b]);
        }
    }

    pub(crate) fn note_flush(&mut self, db: DbIndex, contents: Db) {
        if !contents.is_empty() {
            self.whole_dbs.push(db);
            self.changes += contents.len() as u64;
            self.garbage.push(contents);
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
