//! The dataset, and what hangs directly on its keys.

use std::mem;

use lastwrite_commands::{Counters, Effects, Topic};
use lastwrite_store::{Keyspace, Packing};

use crate::blocking::Blocking;
use crate::env::Env;
use crate::job::Step;
use crate::memory;
use crate::watch::Watches;

pub(crate) struct Data {
    pub(crate) keyspace: Keyspace,
    /// What the running command or transaction has changed so far.
    pub(crate) effects: Effects,
    pub(crate) counters: Counters,
    pub(crate) watches: Watches,
    pub(crate) blocking: Blocking,
    pub(crate) availability: Availability,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Availability {
    Serving,
    /// Commands get `-LOADING`.
    Loading,
    /// The old data is served while `repl-diskless-load swapdb` loads the new beside it.
    LoadingAside,
}

impl Data {
    pub(crate) fn new(env: &Env, hash_key: [u8; 16]) -> Self {
        let mut data = Self {
            keyspace: Keyspace::new(env.config.databases, hash_key),
            effects: Effects::default(),
            counters: Counters::default(),
            watches: Watches::default(),
            blocking: Blocking::default(),
            availability: Availability::Loading,
        };
        data.configure(env);
        data
    }

    /// Passes on the settings that the keyspace and the effects keep for themselves.
    pub(crate) fn configure(&mut self, env: &Env) {
        let config = &env.config;
        self.keyspace.set_memory_model(memory::model(env));
        self.effects.set_unlinks(config.lazyfree_lazy_expire, config.lazyfree_lazy_eviction);
        self.effects.set_topics(Topic::from_letters(config.notify_keyspace_events.letters()));
        self.keyspace.set_packing(Packing {
            hash_max_listpack_entries: config.hash_max_listpack_entries,
            hash_max_listpack_value: config.hash_max_listpack_value,
            list_max_listpack_size: config.list_max_listpack_size,
            set_max_intset_entries: config.set_max_intset_entries,
            set_max_listpack_entries: config.set_max_listpack_entries,
            set_max_listpack_value: config.set_max_listpack_value,
            zset_max_listpack_entries: config.zset_max_listpack_entries,
            zset_max_listpack_value: config.zset_max_listpack_value,
            stream_node_max_entries: config.stream_node_max_entries,
            stream_node_max_bytes: config.stream_node_max_bytes,
            hll_sparse_max_bytes: config.hll_sparse_max_bytes,
        });
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.availability == Availability::Loading
    }

    pub(crate) fn replace(&mut self, keyspace: Keyspace, env: &mut Env) {
        let old = mem::replace(&mut self.keyspace, keyspace);
        let libraries = self.keyspace.libraries();
        if libraries.count() > 0 && libraries != old.libraries() {
            env.warn(format_args!(
                "Function libraries loaded: {}. They are kept and written back, but they do not \
                 run here",
                libraries.count()
            ));
        }
        self.configure(env);
        self.watches.touch_databases(|_| true, &self.keyspace, env.now.wall);
        self.blocking.touch_databases(|_| true);
        if old.key_count() > 0 {
            env.tidy([Step::Free(Box::new(old))]);
        }
    }
}
