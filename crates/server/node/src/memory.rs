//! What counts against `maxmemory`. As in Redis, that is the data, the backlog and the clients'
//! buffers, but neither the AOF's buffer nor what replicas lack beyond the backlog.
//!
//! All of it is worked out from sizes, so a simulated node evicts just as a real one does.

use lastwrite_base::Quirk;
use lastwrite_config::Choice;
use lastwrite_store::{DbIndex, MemoryModel};

use crate::env::Env;
use crate::node::Node;

/// `used_memory_startup` of Redis 7.2.11 with the default settings.
const REDIS_AT_STARTUP: u64 = 866_000;
/// Redis makes a histogram of latencies for each command, at its first call.
const REDIS_PER_COMMAND: u64 = 24_700;
const BUCKET: u64 = 8;

pub(crate) fn model(env: &Env) -> MemoryModel {
    if !env.profile.has(Quirk::RedisMemoryLayout) {
        return MemoryModel::Own;
    }
    let choice = env.config.maxmemory_policy.rule().map(|(_, choice)| choice);
    let tracks_use = matches!(choice, Some(Choice::LeastRecent | Choice::LeastFrequent));
    MemoryModel::Redis { shares_integers: env.config.maxmemory == 0 || !tracks_use }
}

#[inline]
pub(crate) fn counted(node: &Node) -> u64 {
    let bytes = node.data.keyspace.used_memory() as u64
        + counted_backlog(node)
        + node.clients.memory(&node.env);
    if node.env.profile.has(Quirk::RedisMemoryLayout) {
        bytes
            + REDIS_AT_STARTUP
            + REDIS_PER_COMMAND * node.stats.distinct_commands
            + node.redis_tables.bytes()
    } else {
        bytes
    }
}

#[inline]
pub(crate) fn counted_backlog(node: &Node) -> u64 {
    node.history.backlog().map_or(0, |backlog| backlog.len().min(node.env.config.repl_backlog_size))
}

/// How many buckets Redis would have for each database: for its keys, and for its deadlines.
#[derive(Default)]
pub(crate) struct RedisTables(Vec<[u64; 2]>);

impl RedisTables {
    fn bytes(&self) -> u64 {
        BUCKET * self.0.as_flattened().iter().sum::<u64>()
    }
}

/// Lets those tables follow the data.
#[inline]
pub(crate) fn resize_redis_tables(node: &mut Node) {
    if node.env.profile.has(Quirk::RedisMemoryLayout) {
        resize_tables(node);
    }
}

#[cold]
fn resize_tables(node: &mut Node) {
    let spare = match node.env.config.maxmemory {
        0 => u64::MAX,
        limit => limit.saturating_sub(counted(node)),
    };
    let (keyspace, tables) = (&node.data.keyspace, &mut node.redis_tables.0);
    tables.resize(keyspace.databases() as usize, [0; 2]);
    for (index, [keys, deadlines]) in (0..).zip(tables) {
        let db = keyspace.db(DbIndex(index));
        *keys = buckets(*keys, db.len() as u64, spare);
        *deadlines = buckets(*deadlines, db.deadline_count() as u64, spare);
    }
}

/// A full table doubles if there is room for the new one beside it, or else once it holds 1.618
/// entries for each bucket. It shrinks when it is less than a tenth full.
fn buckets(present: u64, entries: u64, spare: u64) -> u64 {
    let fitting = if entries == 0 { 0 } else { entries.next_power_of_two() };
    let grows = entries > present && (fitting * BUCKET <= spare || entries * 1000 > present * 1618);
    if grows || entries * 10 < present { fitting } else { present }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_waits_for_room_to_grow_but_not_for_ever() {
        assert_eq!(buckets(1024, 1025, 16_384), 2048);
        assert_eq!(buckets(1024, 1656, 16_383), 1024);
        assert_eq!(buckets(1024, 1657, 0), 2048);
        assert_eq!([103, 102, 0].map(|entries| buckets(1024, entries, 0)), [1024, 128, 0]);
    }
}
