//! A fingerprint of a keyspace that costs one hash for each key that changes.
//!
//! To walk a huge collection at each write would take quadratic time. So the elements of large
//! collections have a hash of their own, which is left out while their writes outrun a budget.

mod values;

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use hashbrown::HashTable;
use lastwrite_base::Profile;
use lastwrite_history::{Effect, Key};
use lastwrite_store::{DbIndex, Entry, Keyspace};

/// A node may have this many elements of large collections hashed, and more for each write.
const FIRST_BUDGET: usize = 4_000_000;
const BUDGET_PER_WRITE: usize = 256;

/// A hash of every key, its database, its value and its exact deadline. The default is no keys.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fingerprint {
    /// Of a large collection, this covers only what is cheap to know.
    outline: u64,
    /// This covers the rest, if the budget allowed.
    elements: Option<NonZeroU64>,
}

impl Fingerprint {
    /// It stands for the data of a real binary, whatever that is.
    pub(super) const UNSEEN: Self = Self { outline: u64::MAX, elements: None };

    fn new(outline: u64, elements: Option<u64>) -> Self {
        Self { outline, elements: elements.map(|hash| NonZeroU64::MIN | hash) }
    }

    /// A real binary's `DEBUG DIGEST` covers all of its data, but fits only another such digest.
    pub(super) fn of_digest(digest: &str) -> Self {
        Self::new(Self::UNSEEN.outline, Some(crc64::crc64(0, digest.as_bytes())))
    }

    pub(super) fn is_unseen(self) -> bool {
        self.outline == Self::UNSEEN.outline
    }

    pub(super) fn covers_all(self) -> bool {
        self.elements.is_some()
    }

    /// Whether the two agree in all that both cover.
    pub(super) fn matches(self, other: Self) -> bool {
        self.outline == other.outline
            && self.elements.zip(other.elements).is_none_or(|(ours, theirs)| ours == theirs)
    }

    pub(super) fn may_match(self, other: Self) -> bool {
        self.matches(other) || self.is_unseen() || other.is_unseen()
    }
}

impl Default for Fingerprint {
    fn default() -> Self {
        Self::new(0, Some(0))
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
    outlines: HashTable<(KeyId, u64)>,
    sum_of_outlines: u64,
    /// These large collections have not changed since their elements were hashed.
    hashed: BTreeMap<KeyId, u64>,
    sum_of_hashed: u64,
    /// These have, and hold so many elements in all.
    stale: BTreeMap<KeyId, Stale>,
    stale_elements: usize,
    budget: usize,
}

struct Stale {
    db: DbIndex,
    key: Vec<u8>,
    elements: usize,
}

impl KeyHashes {
    pub(super) fn new(server: Profile) -> Self {
        Self {
            server,
            outlines: HashTable::new(),
            sum_of_outlines: 0,
            hashed: BTreeMap::new(),
            sum_of_hashed: 0,
            stale: BTreeMap::new(),
            stale_elements: 0,
            budget: FIRST_BUDGET,
        }
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::new(self.sum_of_outlines, self.stale.is_empty().then_some(self.sum_of_hashed))
    }

    pub(super) fn key_count(&self) -> u64 {
        self.outlines.len() as u64
    }

    /// Gives the fingerprint of the data as it is, whatever has been said of it.
    pub(super) fn walk(&self, data: &Keyspace) -> Fingerprint {
        let (mut outlines, mut elements) = (0_u64, 0_u64);
        for (index, db) in data.occupied() {
            for entry in db.iter() {
                let id = KeyId::of_name(index, entry.key());
                let (outline, large) = self.outline(id, entry);
                outlines = outlines.wrapping_add(outline);
                elements =
                    elements.wrapping_add(large.map_or(0, |_| values::contents(id.0, entry)));
            }
        }
        Fingerprint::new(outlines, Some(elements))
    }

    /// Also gives the size of a large collection. Any other value's outline is all of it.
    fn outline(&self, id: KeyId, entry: &Entry) -> (u64, Option<usize>) {
        let (outline, size) =
            (values::outline(id.0, entry, self.server), values::size_if_large(entry));
        (size.map_or_else(|| values::contents(outline, entry), |_| outline), size)
    }

    /// Looks at all the keys anew, whatever that costs, and gives what there was before.
    pub(super) fn reset(&mut self, data: &Keyspace) -> Self {
        let old = std::mem::replace(self, Self { budget: self.budget, ..Self::new(self.server) });
        for (index, db) in data.occupied() {
            db.iter().for_each(|entry| _ = self.replace(index, entry.key(), Some(entry)));
        }
        self.complete(data);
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
            let old = self.reset(data);
            let gone = old.outlines.iter().filter(|(id, _)| self.hashes_of(*id).is_none());
            let set =
                self.outlines.iter().filter(|(id, _)| old.hashes_of(*id) != self.hashes_of(*id));
            return gone
                .map(|(id, _)| (*id, true))
                .chain(set.map(|(id, _)| (*id, false)))
                .collect();
        };
        let look = |&(index, key): &(DbIndex, &[u8])| {
            let entry = data.db(index).get(key);
            (self.replace(index, key, entry), entry.is_none())
        };
        let changed = keys.iter().map(look).collect();
        self.budget += BUDGET_PER_WRITE;
        if let Some(left) = self.budget.checked_sub(self.stale_elements) {
            self.budget = left;
            self.complete(data);
        }
        changed
    }

    /// Hashes the elements that the budget has left out.
    pub(super) fn complete(&mut self, data: &Keyspace) {
        self.stale.retain(|id, Stale { db, key, elements }| {
            // A transaction that flushes and saves has not yet said that the key is gone.
            let Some(entry) = data.db(*db).get(key) else { return true };
            let hash = values::contents(id.0, entry);
            self.hashed.insert(*id, hash);
            self.sum_of_hashed = self.sum_of_hashed.wrapping_add(hash);
            self.stale_elements -= *elements;
            false
        });
    }

    fn hashes_of(&self, id: KeyId) -> Option<(u64, Option<&u64>)> {
        let (_, outline) = self.outlines.find(id.0, |(other, _)| *other == id)?;
        Some((*outline, self.hashed.get(&id)))
    }

    fn replace(&mut self, db: DbIndex, key: &[u8], entry: Option<&Entry>) -> KeyId {
        let id = KeyId::of_name(db, key);
        if let Ok(old) = self.outlines.find_entry(id.0, |(other, _)| *other == id) {
            self.sum_of_outlines = self.sum_of_outlines.wrapping_sub(old.remove().0.1);
            self.sum_of_hashed =
                self.sum_of_hashed.wrapping_sub(self.hashed.remove(&id).unwrap_or(0));
            self.stale_elements -= self.stale.remove(&id).map_or(0, |stale| stale.elements);
        }
        let Some((outline, large)) = entry.map(|entry| self.outline(id, entry)) else { return id };
        if let Some(elements) = large {
            self.stale.insert(id, Stale { db, key: key.to_vec(), elements });
            self.stale_elements += elements;
        }
        self.outlines.insert_unique(id.0, (id, outline), |(other, _)| other.0);
        self.sum_of_outlines = self.sum_of_outlines.wrapping_add(outline);
        id
    }
}

fn name(db: DbIndex, key: &[u8]) -> u64 {
    values::chain(u64::from(db.0), key)
}
