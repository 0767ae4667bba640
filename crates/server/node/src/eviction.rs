//! `maxmemory`: choosing keys to delete when the node has outgrown it.
//!
//! A master logs each deletion. A replica evicts only under `replica-ignore-maxmemory no`.

use lastwrite_base::Bug;
use lastwrite_commands::evict_key;
use lastwrite_config::{Candidates, Choice};
use lastwrite_store::{DbIndex, Entry};

use crate::event::Origin;
use crate::node::Node;
use crate::{commit, dispatch, memory};

/// The best candidates of earlier samples are kept, which brings sampling close to a true order.
const POOL_LEN: usize = 16;
const MAX_SAMPLES: usize = 64;

#[derive(Default)]
pub(crate) struct Eviction {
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

/// Whether memory is over the limit, on a node that keeps to it.
#[inline]
fn is_over_limit(node: &Node) -> bool {
    let config = &node.env.config;
    config.maxmemory > 0
        && (node.is_master() || !config.replica_ignore_maxmemory)
        && memory::counted(node) > config.maxmemory
}

/// Whether commands that need more memory are refused: it is short, and nothing can be evicted.
/// While writes are paused they wait instead, and are judged when the pause ends.
#[inline]
pub(crate) fn is_out_of_memory(node: &Node) -> bool {
    is_over_limit(node)
        && !node.pauses.stop_writes()
        && databases_with_candidates(node).next().is_none()
}

fn databases_with_candidates(node: &Node) -> impl Iterator<Item = DbIndex> {
    let candidates = node.env.config.maxmemory_policy.rule().map(|(candidates, _)| candidates);
    node.data.keyspace.occupied().filter_map(move |(index, db)| {
        (candidates? == Candidates::All || db.deadline_count() > 0).then_some(index)
    })
}

/// No command may be half done.
#[inline]
pub(crate) fn make_room(node: &mut Node) {
    if node.env.config.maxmemory == 0 {
        return;
    }
    memory::resize_redis_tables(node);
    if is_over_limit(node) && may_evict(node) {
        evict(node);
    }
}

fn may_evict(node: &Node) -> bool {
    (node.leads() || !node.is_master()) && !node.pauses.stop_writes() && !node.is_data_busy()
}

/// Bounds the pause: whatever is still over the limit is evicted in the turns that follow. Redis
/// turns the tenacity into a time, and looks at its clock every 16 keys. Here a key counts as 2 µs.
fn most_at_once(tenacity: u32) -> u64 {
    let micros = match tenacity {
        ..=10 => 50 * u64::from(tenacity),
        11..100 => (10..tenacity).fold(500, |micros, _| micros * 115 / 100),
        100.. => u64::MAX,
    };
    (micros / 2).max(16)
}

fn evict(node: &mut Node) {
    let Some((candidates, choice)) = node.env.config.maxmemory_policy.rule() else { return };
    for _ in 0..most_at_once(node.env.config.maxmemory_eviction_tenacity) {
        let victim = match choice {
            Choice::Random => any_key(node, candidates),
            _ => best_key(node, candidates, choice),
        };
        let Some((db, key)) = victim else { return };
        commit::prepare(node);
        if node.env.bugs.has(Bug::EvictionNotPropagated) {
            node.data.effects.set_recording(false);
        }
        evict_key(&mut node.data.keyspace, db, &key, &mut node.data.effects);
        node.stats.evicted_keys += 1;
        commit::commit_unasked(node, Origin::Eviction);
        if !is_over_limit(node) {
            return;
        }
    }
    node.env.wake_now();
}

fn sample(node: &mut Node, db: DbIndex, candidates: Candidates, count: usize) -> Vec<Entry> {
    let db = node.data.keyspace.db_mut(db);
    match candidates {
        Candidates::All => {
            (0..count).filter_map(|_| db.random(&mut node.env.rng).cloned()).collect()
        }
        Candidates::WithDeadline => db.sample_deadlines(count),
    }
}

fn any_key(node: &mut Node, candidates: Candidates) -> Option<(DbIndex, Vec<u8>)> {
    let databases: Vec<_> = databases_with_candidates(node).collect();
    node.eviction.next_db = (node.eviction.next_db + 1).checked_rem(databases.len())?;
    let db = databases[node.eviction.next_db];
    Some((db, sample(node, db, candidates, 1).pop()?.key().to_vec()))
}

fn best_key(node: &mut Node, candidates: Candidates, choice: Choice) -> Option<(DbIndex, Vec<u8>)> {
    let (now, lfu) = (node.env.now.wall, dispatch::settings(&node.env).lfu);
    let score = |entry: &Entry| match (choice, lfu) {
        (Choice::SoonestDue, _) => entry.deadline().map_or(i64::MIN, |at| at.0.saturating_neg()),
        (_, Some(lfu)) => -i64::from(entry.usage().frequency(now, lfu)),
        (_, None) => entry.usage().idle(now).map_or(i64::MAX, |idle| idle.as_secs() as i64),
    };
    // Those kept from before may have been used or deleted since, or scored by another policy.
    node.eviction.pool.retain_mut(|kept| {
        let entry = node.data.keyspace.db(kept.db).get(&kept.key);
        let entry =
            entry.filter(|entry| candidates == Candidates::All || entry.deadline().is_some());
        entry.map(|entry| kept.score = score(entry)).is_some()
    });
    for db in databases_with_candidates(node).collect::<Vec<_>>() {
        let entries =
            sample(node, db, candidates, node.env.config.maxmemory_samples.min(MAX_SAMPLES));
        node.eviction.pool.extend(entries.iter().map(|entry| Candidate {
            score: score(entry),
            db,
            key: entry.key().to_vec(),
        }));
    }
    let pool = &mut node.eviction.pool;
    // A stable sort by score alone, so that among equals a key's name plays no part.
    pool.sort_by_key(|candidate| candidate.score);
    pool.drain(..pool.len().saturating_sub(POOL_LEN));
    pool.pop().map(|best| (best.db, best.key))
}
