//! The keys and fields that the node deletes of its own accord: those that are due, and those that `maxmemory`
//! has no room for. Each deletion is a unit of its own.

use lastwrite_base::Quirk;
use lastwrite_store::{DbIndex, Entry};

use super::Node;
use super::commit::{commit, prepare};
use crate::data::most_at_once;
use crate::event::Origin;

/// Only a master deletes by its own clock.
fn may_expire(node: &Node) -> bool {
    let is_paused = node.clients.are_writes_paused();
    node.replication.leads() && node.data.expires_actively() && !is_paused && !node.is_data_busy()
}

pub(super) fn expire(node: &mut Node) {
    if !may_expire(node) {
        return;
    }
    if let Some(mut cycle) = node.data.begin_expiry_cycle(&mut node.cx) {
        while let Some((db, due)) = node.data.sample_due(&mut cycle, &mut node.cx) {
            expire_keys(node, db, &due);
        }
    }
    expire_fields(node);
}

/// Deletes fields as they fall due, and so few in one turn that no client notices the pause.
fn expire_fields(node: &mut Node) {
    const HASHES: usize = 32;
    const FIELDS_OF_EACH: usize = 64;
    let Some((db, keys)) = node.data.with_due_fields(HASHES, &mut node.cx) else { return };
    for key in keys {
        prepare(node);
        node.data.expire_fields(db, &key, FIELDS_OF_EACH, &node.cx);
        commit(node, Origin::Expiry);
        node.clients.notify(node.data.effects_mut().take_notices(), None, &mut node.cx);
    }
    node.cx.wake_now();
}

/// Deletes up to `limit` due keys ahead of a snapshot. Returns whether it can be taken now.
pub(super) fn sweep(node: &mut Node, limit: usize) -> bool {
    node.cx.profile.has(Quirk::DueKeysStored)
        || !may_expire(node)
        || expire_all(node, limit) < limit
}

/// Returns how many keys it deleted.
pub(super) fn expire_all(node: &mut Node, limit: usize) -> usize {
    let mut deleted = 0;
    for db in (0..node.data.keyspace().databases()).map(DbIndex) {
        while let Some(due) = node.data.due(db, limit - deleted, &node.cx) {
            expire_keys(node, db, &due);
            deleted += due.len();
        }
    }
    deleted
}

fn expire_keys(node: &mut Node, db: DbIndex, entries: &[Entry]) {
    for entry in entries {
        prepare(node);
        node.data.expire(db, entry.key());
        commit(node, Origin::Expiry);
        node.clients.notify(node.data.effects_mut().take_notices(), None, &mut node.cx);
    }
}

/// What counts against `maxmemory`.
#[inline]
pub(super) fn used_memory(node: &Node) -> u64 {
    let backlog = node.replication.log().backlog().map_or(0, |backlog| backlog.len());
    let buffers = backlog.min(node.cx.config.repl_backlog_size) + node.clients.memory(&node.cx);
    node.data.memory(&node.cx) + buffers
}

/// Whether memory is over the limit, on a node that keeps to it. A pause puts the question off.
#[inline]
fn is_over_limit(node: &Node) -> bool {
    let config = &node.cx.config;
    config.maxmemory > 0
        && (node.replication.is_master() || !config.replica_ignore_maxmemory)
        && !node.clients.are_writes_paused()
        && used_memory(node) > config.maxmemory
}

/// Whether commands that need more memory are refused: it is short, and nothing can be evicted.
#[inline]
pub(super) fn is_out_of_memory(node: &Node) -> bool {
    is_over_limit(node) && !node.data.can_evict(&node.cx)
}

pub(super) fn evict_backlog(node: &mut Node) {
    if !is_over_limit(node) || node.cx.may_add_to_flush() {
        evict(node);
    }
}

/// No command may be half done.
#[inline]
pub(super) fn evict(node: &mut Node) {
    if node.cx.config.maxmemory == 0 {
        return node.data.memory_after_eviction = None;
    }
    if node.cx.profile.has(Quirk::RedisMemoryLayout) {
        node.data.resize_redis_tables(used_memory(node), &node.cx);
    }
    evict_some(node);
    if !node.cx.profile.has(Quirk::WritesOutrunEviction) {
        node.data.memory_after_eviction = Some(used_memory(node));
    }
}

/// The tenacity spreads a backlog over several turns, but no write may add to one.
#[inline]
fn evict_some(node: &mut Node) {
    let is_fenced = node.replication.is_master() && !node.replication.leads();
    if !is_over_limit(node) || is_fenced || node.is_data_busy() {
        return;
    }
    let most = most_at_once(node.cx.config.maxmemory_eviction_tenacity);
    let is_behind =
        |node: &Node| node.data.memory_after_eviction.is_some_and(|it| used_memory(node) > it);
    for count in 0.. {
        if count >= most && !is_behind(node) {
            break;
        }
        prepare(node);
        if !node.data.evict_one(&mut node.cx) {
            return;
        }
        commit(node, Origin::Eviction);
        node.clients.notify(node.data.effects_mut().take_notices(), None, &mut node.cx);
        if !is_over_limit(node) {
            return;
        }
    }
    node.cx.wake_now();
}
