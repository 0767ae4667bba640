//! The dataset: its keys, the changes that are not committed yet, and which keys must go.

mod compaction;
mod eviction;
mod expiry;
mod memory;

use std::mem;

use lastwrite_commands::{Call, Counters, Effects, Error, Expiry, Settings, Topic};
use lastwrite_resp::Args;
use lastwrite_store::{DbIndex, Keyspace, Packing};

use self::compaction::Compactor;
use self::eviction::Eviction;
pub(crate) use self::eviction::most_at_once;
use self::expiry::ActiveExpiry;
use self::memory::RedisTables;
use crate::clients::{Client, Clients, Peer};
use crate::context::Context;
use crate::event::{Event, LoadSource, Origin};
use crate::job::{Plan, Step};
use crate::position::{AofOffset, Position};

/// Freeing one element of a value takes about as long as encoding this many bytes.
const FREEING_AS_BYTES: usize = 16;

pub(crate) struct Data {
    keyspace: Keyspace,
    /// What the running command, transaction or script has changed so far.
    effects: Effects,
    counters: Counters,
    expiry: ActiveExpiry,
    eviction: Eviction,
    /// What counted against `maxmemory` before the last command, if that is being followed.
    pub(crate) memory_after_eviction: Option<u64>,
    compactor: Compactor,
    redis_tables: RedisTables,
}

impl Data {
    pub(crate) fn new(cx: &Context, hash_key: [u8; 16]) -> Self {
        let mut data = Self {
            keyspace: Keyspace::new(cx.config.databases, hash_key),
            effects: Effects::default(),
            counters: Counters::default(),
            expiry: ActiveExpiry::default(),
            eviction: Eviction::default(),
            memory_after_eviction: None,
            compactor: Compactor::default(),
            redis_tables: RedisTables::default(),
        };
        data.configure(cx);
        data
    }

    pub(crate) fn keyspace(&self) -> &Keyspace {
        &self.keyspace
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.counters
    }

    pub(crate) fn counters_mut(&mut self) -> &mut Counters {
        &mut self.counters
    }

    pub(crate) fn effects(&self) -> &Effects {
        &self.effects
    }

    /// The effects are the unit in the making, so any caller may add to them or take from them.
    pub(crate) fn effects_mut(&mut self) -> &mut Effects {
        &mut self.effects
    }

    /// Runs a handler that acts on the data, and writes its reply to the client.
    #[inline]
    pub(crate) fn call(
        &mut self,
        client: &mut Client,
        args: Args<'_>,
        expiry: Expiry,
        may_block: bool,
        handler: impl FnOnce(&mut Call<'_>) -> Result<(), Error>,
        cx: &mut Context,
    ) -> Result<(), Error> {
        let settings = Settings {
            touch: !client.session.no_touch,
            may_block: may_block && client.peer_kind == Peer::Client,
            in_script: client.capture.is_some(),
            ..cx.settings()
        };
        let mut call = Call {
            keyspace: &mut self.keyspace,
            db: client.session.db,
            args,
            now: cx.now.wall,
            expiry,
            reply: client.reply(),
            effects: &mut self.effects,
            counters: &mut self.counters,
            rng: &mut cx.rng,
            settings,
        };
        let result = handler(&mut call);
        client.session.db = call.db;
        result
    }

    /// The effects have been logged up to these positions, and the next unit can begin.
    #[inline]
    pub(crate) fn end_unit(
        &mut self,
        origin: Origin,
        position: Option<Position>,
        logged: Option<AofOffset>,
        cx: &mut Context,
    ) {
        let effects = &mut self.effects;
        if let Some(garbage) = effects.take_garbage() {
            cx.clean_up([Step::Free(Box::new(garbage))]);
        }
        if effects.freed_elements() > 0 {
            cx.run(Plan::of([Step::Work(effects.freed_elements() * FREEING_AS_BYTES)]));
        }
        if cx.is_observed() {
            let keys: Vec<_> = effects.keys().collect();
            let (keys, expired) =
                (effects.whole_dbs().is_empty().then_some(&keys[..]), effects.expired());
            cx.emit_with(
                &self.keyspace,
                &Event::Applied { origin, keys, expired, position, logged },
            );
        }
        effects.clear();
    }

    /// `DEBUG POPULATE`, which is neither logged nor replicated.
    pub(crate) fn populate(
        &mut self,
        db: DbIndex,
        entries: impl Iterator<Item = [Vec<u8>; 2]>,
        cx: &mut Context,
    ) {
        let db = self.keyspace.db_mut(db);
        for [key, value] in entries {
            if db.get(&key).is_none() {
                db.set(&key, value.as_slice(), None).touch(cx.now.wall);
            }
        }
        let (origin, keys, position, logged) = (Origin::Debug, None, None, None);
        cx.emit_with(
            &self.keyspace,
            &Event::Applied { origin, keys, expired: 0, position, logged },
        );
    }

    /// Passes on the settings that the keyspace and the effects keep for themselves.
    pub(crate) fn configure(&mut self, cx: &Context) {
        let config = &cx.config;
        self.keyspace.set_memory_model(memory::model(cx));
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

    pub(crate) fn announce_load(
        &self,
        source: LoadSource,
        position: Option<Position>,
        cx: &mut Context,
    ) {
        cx.emit_with(&self.keyspace, &Event::Loaded { source, position });
    }

    pub(crate) fn replace(&mut self, keyspace: Keyspace, clients: &mut Clients, cx: &mut Context) {
        let old = mem::replace(&mut self.keyspace, keyspace);
        let libraries = self.keyspace.libraries();
        if libraries.count() > 0 && libraries != old.libraries() {
            cx.warn(format_args!(
                "Function libraries loaded: {}. They are kept and written back, but they do not \
                 run here",
                libraries.count()
            ));
        }
        self.configure(cx);
        clients.touch_all(&self.keyspace, cx.now.wall);
        if old.key_count() > 0 {
            cx.clean_up([Step::Free(Box::new(old))]);
        }
    }
}
