//! Which keys each client's write changed, and which keys were evicted.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_history::{Key, Operation};

use super::{KeyId, Ledger, WriteId};

/// Each list is in the order of the writes.
#[derive(Default)]
pub(super) struct Touches {
    by_clients: Vec<Touch>,
    evictions: BTreeMap<KeyId, Vec<WriteId>>,
    eviction_times: Vec<(Duration, WriteId)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub(crate) write: WriteId,
    pub(crate) key: KeyId,
    is_removal: bool,
}

impl Touches {
    /// `changed` has each key, and whether it is gone.
    pub(super) fn on_write(&mut self, write: WriteId, changed: &[(KeyId, bool)]) {
        let touches = changed.iter().map(|&(key, is_removal)| Touch { write, key, is_removal });
        self.by_clients.extend(touches);
    }

    pub(super) fn on_eviction(&mut self, at: Duration, write: WriteId, changed: &[(KeyId, bool)]) {
        changed.iter().for_each(|(key, _)| self.evictions.entry(*key).or_default().push(write));
        self.eviction_times.push((at, write));
    }
}

impl Ledger {
    /// A script or a move can write other keys than those that its request names.
    pub(crate) fn keys_of(&self, operation: &Operation, write: WriteId) -> Vec<KeyId> {
        let mut keys = KeyId::all_of(&operation.effect);
        if let Some(recorded) = operation.effect.recorded() {
            keys.extend(self.touches_of(write).map(|touch| touch.key));
            keys.extend(recorded.moves.iter().map(|it| KeyId::of(&Key::named(it.to.0, &it.to.1))));
        }
        keys
    }

    pub(crate) fn last_eviction(&self) -> Option<WriteId> {
        self.touches.eviction_times.last().map(|(_, eviction)| *eviction)
    }

    pub(crate) fn touches_of(&self, write: WriteId) -> impl Iterator<Item = &Touch> {
        let all = &self.touches.by_clients;
        let from = all.partition_point(|touch| touch.write < write);
        all[from..].iter().take_while(move |touch| touch.write == write)
    }

    pub(crate) fn removals_of_evicted_keys(&self) -> impl Iterator<Item = &Touch> {
        let Touches { by_clients, evictions, .. } = &self.touches;
        by_clients.iter().filter(|touch| touch.is_removal && evictions.contains_key(&touch.key))
    }

    pub(crate) fn has_evictions(&self) -> bool {
        self.may_evict_unseen || !self.touches.evictions.is_empty()
    }

    /// The evictions of the key that did not come before the write, on any node.
    pub(crate) fn evictions_after(&self, write: WriteId, key: KeyId) -> &[WriteId] {
        let all = self.touches.evictions.get(&key);
        all.map_or(&[], |all| &all[all.partition_point(|eviction| *eviction < write)..])
    }

    pub(crate) fn first_eviction_since(&self, at: Duration) -> Option<WriteId> {
        let all = &self.touches.eviction_times;
        all.get(all.partition_point(|(time, _)| *time < at)).map(|(_, eviction)| *eviction)
    }
}
