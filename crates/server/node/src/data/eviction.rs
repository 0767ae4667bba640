//! `maxmemory`: choosing keys to delete when the node has outgrown it.
//!
//! A master logs each deletion. A replica evicts only under `replica-ignore-maxmemory no`.

use lastwrite_base::Bug;
use lastwrite_commands::evict_key;
use lastwrite_config::{Candidates, Choice};
use lastwrite_store::{DbIndex, Entry};

use super::Data;
use crate::context::Context;

/// The best candidates of earlier samples are kept, which brings sampling close to a true order.
const POOL_LEN: usize = 16;
const MAX_SAMPLES: usize = 64;

#[derive(Default)]
pub(super) struct Eviction {
    /// The best is last.
    pool: Vec<Candidate>,
    /// Where a random policy looks next, so that every database takes its turn.
    next_db: usize,
}

struct Candidate {
    score: i64,
    db: DbIndex,
    key: Vec<u8>,
}

/// Bounds the pause: whatever is still over the limit is evicted in the turns that follow. Redis
/// turns the tenacity into a time, and looks at its clock every 16 keys. Here a key counts as 2 µs.
pub(crate) fn most_at_once(tenacity: u32) -> u64 {
    let micros = match tenacity {
        ..=10 => 50 * u64::from(tenacity),
        11..100 => (10..tenacity).fold(500, |micros, _| micros * 115 / 100),
        100.. => u64::MAX,
    };
    (micros / 2).max(16)
}

impl Data {
    pub(crate) fn can_evict(&self, cx: &Context) -> bool {
        let rule = cx.config.maxmemory_policy.rule();
        rule.is_some_and(|(candidates, _)| self.databases_with(candidates).next().is_some())
    }

    /// Deletes the key that the policy chooses. Returns false if there is none.
    pub(crate) fn evict_one(&mut self, cx: &mut Context) -> bool {
        let victim = match cx.config.maxmemory_policy.rule() {
            None => None,
            Some((candidates, Choice::Random)) => self.any_key(candidates, cx),
            Some((candidates, choice)) => self.best_key(candidates, choice, cx),
        };
        let Some((db, key)) = victim else { return false };
        if cx.bugs.has(Bug::EvictionNotPropagated) {
            self.effects.set_recording(false);
        }
        evict_key(&mut self.keyspace, db, &key, &mut self.effects);
        cx.stats.evicted_keys += 1;
        true
    }

    fn databases_with(&self, candidates: Candidates) -> impl Iterator<Item = DbIndex> {
        self.keyspace.occupied().filter_map(move |(index, db)| {
            (candidates == Candidates::All || db.deadline_count() > 0).then_some(index)
        })
    }

    fn sample(
        &mut self,
        db: DbIndex,
        candidates: Candidates,
        count: usize,
        cx: &mut Context,
    ) -> Vec<Entry> {
        let db = self.keyspace.db_mut(db);
        match candidates {
            Candidates::All => (0..count).filter_map(|_| db.random(&mut cx.rng).cloned()).collect(),
            Candidates::WithDeadline => db.sample_deadlines(count),
        }
    }

    fn any_key(&mut self, candidates: Candidates, cx: &mut Context) -> Option<(DbIndex, Vec<u8>)> {
        let databases: Vec<_> = self.databases_with(candidates).collect();
        self.eviction.next_db = (self.eviction.next_db + 1).checked_rem(databases.len())?;
        let db = databases[self.eviction.next_db];
        Some((db, self.sample(db, candidates, 1, cx).pop()?.key().to_vec()))
    }

    fn best_key(
        &mut self,
        candidates: Candidates,
        choice: Choice,
        cx: &mut Context,
    ) -> Option<(DbIndex, Vec<u8>)> {
        let (now, lfu) = (cx.now.wall, cx.settings().lfu);
        let score = |entry: &Entry| match (choice, lfu) {
            (Choice::SoonestDue, _) => {
                entry.deadline().map_or(i64::MIN, |at| at.0.saturating_neg())
            }
            (_, Some(lfu)) => -i64::from(entry.usage().frequency(now, lfu)),
            (_, None) => entry.usage().idle(now).map_or(i64::MAX, |idle| idle.as_secs() as i64),
        };
        // Those kept from before may have been used or deleted since, or scored by another policy.
        self.eviction.pool.retain_mut(|kept| {
            let entry = self.keyspace.db(kept.db).get(&kept.key);
            let entry =
                entry.filter(|entry| candidates == Candidates::All || entry.deadline().is_some());
            entry.map(|entry| kept.score = score(entry)).is_some()
        });
        for db in self.databases_with(candidates).collect::<Vec<_>>() {
            let entries =
                self.sample(db, candidates, cx.config.maxmemory_samples.min(MAX_SAMPLES), cx);
            self.eviction.pool.extend(entries.iter().map(|entry| Candidate {
                score: score(entry),
                db,
                key: entry.key().to_vec(),
            }));
        }
        let pool = &mut self.eviction.pool;
        // A stable sort by score alone, so that among equals a key's name plays no part.
        pool.sort_by_key(|candidate| candidate.score);
        pool.drain(..pool.len().saturating_sub(POOL_LEN));
        pool.pop().map(|best| (best.db, best.key))
    }
}
