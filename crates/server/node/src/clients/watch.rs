//! `WATCH`: which clients' transactions a write spoils.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use lastwrite_base::UnixMillis;
use lastwrite_commands::Effects;
use lastwrite_store::{DbIndex, Keyspace};

use super::{ClientId, Clients};

#[derive(Default)]
pub(super) struct Watches {
    by_key: BTreeMap<DbIndex, BTreeMap<Vec<u8>, Watchers>>,
    by_client: BTreeMap<ClientId, Watcher>,
}

/// A client whose transaction is spoiled may be left out, so that no later write visits it.
type Watchers = BTreeMap<ClientId, Seen>;

#[derive(Default)]
struct Watcher {
    keys: Vec<(DbIndex, Vec<u8>)>,
    spoiled: bool,
}

/// The state of a key when the watch began.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Seen {
    Live,
    /// Past its deadline but still stored: to the watcher, its deletion changes nothing.
    Due,
    Absent,
}

impl Seen {
    fn of(keyspace: &Keyspace, db: DbIndex, key: &[u8], now: UnixMillis) -> Self {
        match keyspace.db(db).get(key) {
            Some(entry) if entry.deadline().is_some_and(|deadline| deadline < now) => Self::Due,
            Some(_) => Self::Live,
            None => Self::Absent,
        }
    }
}

impl Clients {
    pub(crate) fn watch(&mut self, id: ClientId, key: &[u8], keyspace: &Keyspace, now: UnixMillis) {
        let (db, watches) = (self[id].session.db, &mut self.watches);
        let watcher = watches.by_client.entry(id).or_default();
        if watcher.spoiled {
            return;
        }
        let watchers = watches.by_key.entry(db).or_default().entry(key.to_vec()).or_default();
        if let Entry::Vacant(place) = watchers.entry(id) {
            place.insert(Seen::of(keyspace, db, key, now));
            watcher.keys.push((db, key.to_vec()));
        }
    }

    pub(crate) fn unwatch(&mut self, id: ClientId) {
        for (db, key) in self.watches.by_client.remove(&id).unwrap_or_default().keys {
            let keys = self.watches.by_key.entry(db).or_default();
            if let Some(watchers) = keys.get_mut(&key) {
                watchers.remove(&id);
                if watchers.is_empty() {
                    keys.remove(&key);
                }
            }
        }
    }

    /// Whether a watched key has changed, or has expired without anyone deleting it yet.
    pub(crate) fn is_spoiled(&self, id: ClientId, keyspace: &Keyspace, now: UnixMillis) -> bool {
        let Some(watcher) = self.watches.by_client.get(&id) else { return false };
        watcher.spoiled
            || watcher.keys.iter().any(|(db, key)| {
                self.watches.by_key[db][key][&id] == Seen::Live
                    && Seen::of(keyspace, *db, key, now) == Seen::Due
            })
    }
}

impl Watches {
    pub(super) fn touch(&mut self, effects: &Effects, keyspace: &Keyspace, now: UnixMillis) {
        if self.by_client.is_empty() {
            return;
        }
        for (db, key) in effects.keys() {
            let watchers = self.by_key.get_mut(&db).and_then(|keys| keys.get_mut(key));
            let Some(watchers) = watchers else { continue };
            watchers.retain(|client, seen| {
                let is_unharmed = *seen == Seen::Due && keyspace.db(db).get(key).is_none();
                *seen = Seen::Absent;
                self.by_client.entry(*client).or_default().spoiled |= !is_unharmed;
                is_unharmed
            });
        }
        if !effects.whole_dbs().is_empty() {
            self.touch_databases(|db| effects.whole_dbs().contains(&db), keyspace, now);
        }
    }

    /// Emptying or swapping a database touches the keys that were live before or are live after.
    pub(super) fn touch_databases(
        &mut self,
        changed: impl Fn(DbIndex) -> bool,
        keyspace: &Keyspace,
        now: UnixMillis,
    ) {
        for (&db, keys) in self.by_key.iter_mut().filter(|(db, _)| changed(**db)) {
            for (key, watchers) in keys {
                let after = Seen::of(keyspace, db, key, now);
                for (client, seen) in watchers {
                    if *seen == Seen::Live || after == Seen::Live {
                        self.by_client.entry(*client).or_default().spoiled = true;
                    } else {
                        *seen = after;
                    }
                }
            }
        }
    }
}
