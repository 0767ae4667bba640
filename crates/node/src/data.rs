//! The dataset, and what hangs directly on its keys.

use std::mem;

use lastwrite_commands::{Counters, Effects};
use lastwrite_store::Keyspace;

use crate::env::Env;
use crate::job::Step;
use crate::watch::Watches;

pub(crate) struct Data {
    pub(crate) keyspace: Keyspace,
    /// What the running command or transaction has changed so far.
    pub(crate) effects: Effects,
    pub(crate) counters: Counters,
    pub(crate) watches: Watches,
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
    pub(crate) fn new(databases: u32, hash_key: [u8; 16]) -> Self {
        Self {
            keyspace: Keyspace::new(databases, hash_key),
            effects: Effects::default(),
            counters: Counters::default(),
            watches: Watches::default(),
            availability: Availability::Loading,
        }
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.availability == Availability::Loading
    }

    pub(crate) fn replace(&mut self, keyspace: Keyspace, env: &mut Env) {
        let old = mem::replace(&mut self.keyspace, keyspace);
        let libraries = self.keyspace.libraries();
        if libraries.count() > 0 && libraries != old.libraries() {
            env.warn(format_args!(
                "Function libraries loaded: {}. They are kept and written back, but they do not run here",
                libraries.count()
            ));
        }
        self.watches.touch_databases(|_| true, &self.keyspace);
        if old.key_count() > 0 {
            env.tidy([Step::Free(Box::new(old))]);
        }
    }
}
