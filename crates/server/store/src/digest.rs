//! Fingerprints of the data, equal to those of Redis's `DEBUG DIGEST` and `DEBUG DIGEST-VALUE`.

use sha1::{Digest as _, Sha1};

use crate::{Entry, Keyspace, Snapshot, Value};

const STRING_TYPE: u32 = 0;

#[derive(Default)]
pub struct Digest([u8; 20]);

impl Digest {
    /// Adds a part whose place among the others matters.
    pub(crate) fn add_ordered(&mut self, part: impl AsRef<[u8]>) {
        self.chain(Sha1::new_with_prefix(part));
    }

    /// Adds a part whose place among the others does not matter.
    pub(crate) fn add_unordered(&mut self, part: impl AsRef<[u8]>) {
        self.merge(Sha1::new_with_prefix(part));
    }

    /// Adds, in no order, a part that is made of parts in order: a field and its value.
    pub(crate) fn add_group(&mut self, add_parts: impl FnOnce(&mut Self)) {
        let mut group = Self::default();
        add_parts(&mut group);
        self.add_unordered(group.0);
    }

    /// Every value starts with Redis's number for its type.
    pub(crate) fn add_type(&mut self, number: u32) {
        self.add_ordered(number.to_be_bytes());
    }

    fn merge(&mut self, part: Sha1) {
        self.0.iter_mut().zip(part.finalize()).for_each(|(byte, other)| *byte ^= other);
    }

    fn chain(&mut self, part: Sha1) {
        self.merge(part);
        self.0 = Sha1::digest(self.0).into();
    }

    fn add_entry(&mut self, entry: &Entry) {
        self.add_group(|one| {
            one.add_ordered(entry.key());
            one.add_value(entry);
        });
    }

    fn add_value(&mut self, entry: &Entry) {
        match entry.value() {
            Value::String(string) => {
                self.add_type(STRING_TYPE);
                let mut contents = Sha1::new();
                string.for_each_piece(|piece| contents.update(piece));
                self.chain(contents);
            }
            Value::Object(object) => object.digest(self),
        }
        if entry.deadline().is_some() {
            self.add_unordered("!!expire!!");
        }
    }
}

impl Keyspace {
    /// Covers every key and value, and whether each key has a deadline, but not when that is.
    pub fn digest(&self) -> [u8; 20] {
        let mut whole = Digest::default();
        for (index, db) in self.occupied() {
            whole.add_ordered(index.0.to_be_bytes());
            db.iter().for_each(|entry| whole.add_entry(entry));
        }
        whole.0
    }
}

impl Snapshot {
    /// What the keyspace's digest was when this was taken.
    pub fn digest(self) -> [u8; 20] {
        let mut whole = Digest::default();
        for db in self {
            whole.add_ordered(db.index().0.to_be_bytes());
            db.for_each(|batch| batch.iter().for_each(|entry| whole.add_entry(entry)));
        }
        whole.0
    }
}

impl Entry {
    /// Covers the value, and whether there is a deadline.
    pub fn digest(&self) -> [u8; 20] {
        let mut digest = Digest::default();
        digest.add_value(self);
        digest.0
    }
}
