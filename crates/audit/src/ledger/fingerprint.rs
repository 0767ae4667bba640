//! A fingerprint of a keyspace that costs one hash for each key that changes.

use std::collections::BTreeMap;

use lastwrite_store::{DbIndex, Entry, Keyspace, Value};

/// Covers every key, its database, its value and its exact deadline. The default is no keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fingerprint(u64);

/// The hash of each of a node's entries, so that a change can take the old one out of the sum.
#[derive(Default)]
pub(crate) struct Shadow {
    /// By the hash of the database and the key.
    entries: BTreeMap<u64, u64>,
    sum: u64,
}

impl Shadow {
    pub(super) fn fingerprint(&self) -> Fingerprint {
        Fingerprint(self.sum)
    }

    pub(super) fn key_count(&self) -> u64 {
        self.entries.len() as u64
    }

    /// Looks again at the keys that changed, or at all of them.
    pub(super) fn update(&mut self, data: &Keyspace, keys: Option<&[(DbIndex, &[u8])]>) {
        let Some(keys) = keys else {
            *self = Self::default();
            for (index, db) in data.occupied() {
                db.iter().for_each(|entry| self.replace(index, entry.key(), Some(entry)));
            }
            return;
        };
        for &(index, key) in keys {
            self.replace(index, key, data.db(index).get(key));
        }
    }

    fn replace(&mut self, db: DbIndex, key: &[u8], entry: Option<&Entry>) {
        let name = crc64::crc64(scramble((u64::from(db.0) + 1) << 32 | key.len() as u64), key);
        let old = match entry.map(|entry| hash(name, entry)) {
            Some(new) => {
                self.sum = self.sum.wrapping_add(new);
                self.entries.insert(name, new)
            }
            None => self.entries.remove(&name),
        };
        self.sum = self.sum.wrapping_sub(old.unwrap_or(0));
    }
}

fn hash(name: u64, entry: &Entry) -> u64 {
    let deadline = entry.deadline().map_or(u64::MAX, |deadline| deadline.0.cast_unsigned());
    let mut crc = scramble(scramble(name) ^ deadline);
    match entry.value() {
        Value::String(string) => string.for_each_piece(|piece| crc = crc64::crc64(crc, piece)),
        Value::Object(_) => crc = crc64::crc64(crc, &entry.digest()),
    }
    scramble(crc)
}

/// A CRC is linear, so without this the changes to two entries could cancel out in the sum.
fn scramble(bits: u64) -> u64 {
    fastrand::Rng::with_seed(bits).u64(..)
}
