//! What counts against `maxmemory`. As in Redis, that is the data, the backlog and the clients'
//! buffers, but neither the AOF's buffer nor what replicas lack beyond the backlog.
//!
//! All of it is worked out from sizes, so a simulated node evicts just as a real one does.

use lastwrite_base::Quirk;
use lastwrite_config::Choice;
use lastwrite_store::{DbIndex, MemoryModel};

use super::Data;
use crate::context::Context;

/// `used_memory_startup` of Redis 7.2.11 with the default settings.
const REDIS_AT_STARTUP: u64 = 866_000;
/// Redis makes a histogram of latencies for each command, at its first call.
const REDIS_PER_COMMAND: u64 = 24_700;
const BUCKET: u64 = 8;

pub(super) fn model(cx: &Context) -> MemoryModel {
    if !cx.profile.has(Quirk::RedisMemoryLayout) {
        return MemoryModel::Own;
    }
    let choice = cx.config.maxmemory_policy.rule().map(|(_, choice)| choice);
    let tracks_use = matches!(choice, Some(Choice::LeastRecent | Choice::LeastFrequent));
    MemoryModel::Redis { shares_integers: cx.config.maxmemory == 0 || !tracks_use }
}

/// How many buckets Redis would have for each database: for its keys, and for its deadlines.
#[derive(Default)]
pub(super) struct RedisTables(Vec<[u64; 2]>);

impl Data {
    /// The data's share of what counts, with what an empty server takes.
    #[inline]
    pub(crate) fn memory(&self, cx: &Context) -> u64 {
        let bytes = self.keyspace.used_memory() as u64;
        if !cx.profile.has(Quirk::RedisMemoryLayout) {
            return bytes;
        }
        let tables = BUCKET * self.redis_tables.0.as_flattened().iter().sum::<u64>();
        bytes + REDIS_AT_STARTUP + REDIS_PER_COMMAND * cx.stats.distinct_commands + tables
    }

    /// Lets those tables follow the data, while `used` bytes count in all.
    #[cold]
    pub(crate) fn resize_redis_tables(&mut self, used: u64, cx: &Context) {
        let spare = match cx.config.maxmemory {
            0 => u64::MAX,
            limit => limit.saturating_sub(used),
        };
        self.redis_tables.0.resize(self.keyspace.databases() as usize, [0; 2]);
        for (index, [keys, deadlines]) in (0..).zip(&mut self.redis_tables.0) {
            let db = self.keyspace.db(DbIndex(index));
            *keys = buckets(*keys, db.len() as u64, spare);
            *deadlines = buckets(*deadlines, db.deadline_count() as u64, spare);
        }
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
