//! Fingerprints of the data, equal to those of Redis's `DEBUG DIGEST` and `DEBUG DIGEST-VALUE`.

use sha1::{Digest as _, Sha1};

use crate::{Entry, Keyspace, Value};

const STRING_TYPE: u32 = 0;

#[derive(Default)]
struct Digest([u8; 20]);

impl Digest {
    /// Adds a part whose place among the others does not matter.
    fn add_unordered(&mut self, part: Sha1) {
        self.0.iter_mut().zip(part.finalize()).for_each(|(byte, other)| *byte ^= other);
    }

    fn add_ordered(&mut self, part: Sha1) {
        self.add_unordered(part);
        self.0 = Sha1::digest(self.0).into();
    }

    fn add_value(&mut self, entry: &Entry) {
        let Value::String(string) = entry.value();
        self.add_ordered(Sha1::new_with_prefix(STRING_TYPE.to_be_bytes()));
        let mut contents = Sha1::new();
        string.for_each_piece(|piece| contents.update(piece));
        self.add_ordered(contents);
        if entry.deadline().is_some() {
            self.add_unordered(Sha1::new_with_prefix("!!expire!!"));
        }
    }
}

impl Keyspace {
    /// Covers every key and value, and whether each key has a deadline, but not when that is.
    pub fn digest(&self) -> [u8; 20] {
        let mut whole = Digest::default();
        for (index, db) in self.occupied() {
            whole.add_ordered(Sha1::new_with_prefix(index.0.to_be_bytes()));
            for entry in db.iter() {
                let mut one = Digest::default();
                one.add_ordered(Sha1::new_with_prefix(entry.key()));
                one.add_value(entry);
                whole.add_unordered(Sha1::new_with_prefix(one.0));
            }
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
