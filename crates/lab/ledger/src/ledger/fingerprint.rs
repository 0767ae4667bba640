//! A fingerprint of a keyspace that costs one hash for each key that changes.
//!
//! To walk a large collection at each write would take quadratic time, so only its outline counts.
//! Its elements are compared when the whole keyspace is walked anyway.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use lastwrite_base::{Profile, Quirk};
use lastwrite_history::{Effect, Key};
use lastwrite_store::{DbIndex, Entry, Keyspace, Object, Stream, Value};

/// A collection with more elements is large.
const SMALL: usize = 32;

/// A hash of every key, its database, its value and its exact deadline. The default is no keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    /// It stands for the data of a real binary, whatever that is.
    pub(super) const UNSEEN: Self = Self(u64::MAX);

    pub(super) fn may_equal(self, other: Self) -> bool {
        self == other || self == Self::UNSEEN || other == Self::UNSEEN
    }
}

/// A hash of the elements of the large collections, which a [`Fingerprint`] leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CollectionHash(u64);

impl CollectionHash {
    /// A real binary's `DEBUG DIGEST` covers all of its data.
    pub(super) fn of_digest(digest: &str) -> Self {
        Self(crc64::crc64(0, digest.as_bytes()))
    }

    pub(super) fn of(data: &Keyspace) -> Self {
        let entries =
            data.occupied().flat_map(|(index, db)| db.iter().map(move |entry| (index, entry)));
        let large = entries.filter(
            |(_, entry)| matches!(entry.value(), Value::Object(object) if size(object) > SMALL),
        );
        let hashes =
            large.map(|(db, entry)| scramble(crc64::crc64(name(db, entry.key()), &entry.digest())));
        Self(hashes.fold(0, u64::wrapping_add))
    }
}

/// A hash of a database and a key's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyId(u64);

impl KeyId {
    pub(crate) fn of(key: &Key) -> Self {
        Self::of_name(DbIndex(key.db), key.name.as_bytes())
    }

    pub(super) fn of_name(db: DbIndex, key: &[u8]) -> Self {
        Self(name(db, key))
    }

    pub(crate) fn all_of(effect: &Effect) -> Vec<Self> {
        match effect {
            Effect::Preloaded(_, stored) => vec![Self(name(DbIndex(stored.db), &stored.raw_name))],
            _ => effect.keys().iter().map(Self::of).collect(),
        }
    }
}

/// The hash of each of a node's entries, so that a change can take the old one out of the sum.
pub(crate) struct KeyHashes {
    server: Profile,
    /// The map's key is the hash of the database and the key.
    entries: BTreeMap<u64, u64>,
    sum: u64,
}

impl KeyHashes {
    pub(super) fn new(server: Profile) -> Self {
        Self { server, entries: BTreeMap::new(), sum: 0 }
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        Fingerprint(self.sum)
    }

    pub(super) fn key_count(&self) -> u64 {
        self.entries.len() as u64
    }

    /// Looks at all the keys anew, and gives the shadow that there was before.
    pub(super) fn reset(&mut self, data: &Keyspace) -> Self {
        let old = std::mem::replace(self, Self::new(self.server));
        for (index, db) in data.occupied() {
            db.iter().for_each(|entry| self.replace(name(index, entry.key()), Some(entry)));
        }
        old
    }

    /// Looks again at the keys that changed, or at all of them. Gives each key that changed, and
    /// whether it is gone.
    pub(super) fn update(
        &mut self,
        data: &Keyspace,
        keys: Option<&[(DbIndex, &[u8])]>,
    ) -> Vec<(KeyId, bool)> {
        let Some(keys) = keys else {
            let (old, new) = (self.reset(data).entries, &self.entries);
            let gone = old.keys().filter(|name| !new.contains_key(name)).map(|name| (name, true));
            let set = new.iter().filter(|(name, hash)| old.get(name) != Some(hash));
            let changed = gone.chain(set.map(|(name, _)| (name, false)));
            return changed.map(|(name, is_gone)| (KeyId(*name), is_gone)).collect();
        };
        let look = |&(index, key): &(DbIndex, &[u8])| {
            let (name, entry) = (name(index, key), data.db(index).get(key));
            self.replace(name, entry);
            (KeyId(name), entry.is_none())
        };
        keys.iter().map(look).collect()
    }

    fn replace(&mut self, name: u64, entry: Option<&Entry>) {
        let old = match entry.map(|entry| hash(name, entry, self.server)) {
            Some(new) => {
                self.sum = self.sum.wrapping_add(new);
                self.entries.insert(name, new)
            }
            None => self.entries.remove(&name),
        };
        self.sum = self.sum.wrapping_sub(old.unwrap_or(0));
    }
}

fn name(db: DbIndex, key: &[u8]) -> u64 {
    crc64::crc64(scramble((u64::from(db.0) + 1) << 32 | key.len() as u64), key)
}

fn hash(name: u64, entry: &Entry, server: Profile) -> u64 {
    let deadline = entry.deadline().map_or(u64::MAX, |deadline| deadline.0.cast_unsigned());
    let mut crc = scramble(scramble(name) ^ deadline);
    match entry.value() {
        Value::String(string) => string.for_each_piece(|piece| crc = crc64::crc64(crc, piece)),
        Value::Object(object) => {
            crc ^= outline(object, server);
            if size(object) <= SMALL {
                crc = crc64::crc64(crc, &entry.digest());
            }
        }
    }
    scramble(crc)
}

/// A series counts its chunks as its elements, and how those fall depends on its past.
fn size(object: &Object) -> usize {
    match object {
        Object::Series(series) => series.sample_count(),
        other => other.element_count(),
    }
}

/// What is cheap to know of a collection, however it is encoded.
fn outline(object: &Object, server: Profile) -> u64 {
    let mut hasher = DefaultHasher::new();
    (object.type_name(), size(object)).hash(&mut hasher);
    match object {
        // A queue can keep its length while everything in it changes.
        Object::List(list) => (list.iter().next(), list.iter().next_back()).hash(&mut hasher),
        // A digest says which fields have deadlines, but not when those are.
        Object::Hash(hash) => {
            hash.deadlines().take(SMALL).for_each(|it| (it.0, it.1.0).hash(&mut hasher))
        }
        Object::Stream(stream) => outline_stream(stream, server, &mut hasher),
        _ => {}
    }
    hasher.finish()
}

/// Leaves out times and delivery counts, which Redis does not keep equal between nodes.
fn outline_stream(stream: &Stream, server: Profile, hasher: &mut impl Hasher) {
    // Nor does Redis keep `entries-read` and idle consumers equal, but our server must.
    let logs_reads = !server.has(Quirk::StreamReadsNotLogged);
    let state = stream.state();
    state.history.hash(hasher);
    for (name, group) in &state.groups {
        let entries_read = group.progress.entries_read.filter(|_| logs_reads);
        (name, group.progress.last_id, entries_read).hash(hasher);
        for (consumer, pending) in
            group.consumers.iter().filter(|it| logs_reads || !it.1.is_empty())
        {
            (consumer, pending.len()).hash(hasher);
            pending.keys().for_each(|id| id.hash(hasher));
        }
    }
}

/// A CRC is linear, so without this the changes to two entries could cancel out in the sum.
fn scramble(bits: u64) -> u64 {
    fastrand::Rng::with_seed(bits).u64(..)
}
