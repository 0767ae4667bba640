//! Taking snapshots, for persistence and for replicas.

use super::jobs::Caller;
use super::{Node, deletion};
use crate::context::NO_FORK;
use crate::event::Purpose;
use crate::persistence::Persistence;

/// What can befall the child that Redis forks for a snapshot. This node has no child, but a
/// scenario can make it take the same consequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildFault {
    Killed,
    ForksFail,
    ForksWork,
}

/// Acts on what commands and triggers have asked for. No command may be half done.
pub(super) fn tick(node: &mut Node) {
    if node.persistence.has_ended_child() {
        let persisted = node.persist(Persistence::reap_child);
        node.on_persisted(persisted);
    }
    if node.replication.is_master() {
        // A promotion ends whatever resync had suspended the AOF.
        node.persistence.resume_aof();
    }
    if node.is_data_busy() || node.cx.is_blocked() {
        return;
    }
    node.persist(Persistence::follow_config);
    if !node.cx.is_blocked() && node.persistence.take_flushall() {
        if node.persistence.snapshot_purpose() != Some(Purpose::Rewrite) {
            cancel(node);
        }
        if !node.cx.config.save.is_empty() {
            save_now(node, None);
        }
    }
    if node.cx.is_blocked() {
        return;
    }
    let Some(limit) = node.persistence.next_sweep() else { return };
    // A rewrite forks only once it has switched increments.
    if node.cx.do_forks_fail && node.persistence.snapshot_purpose() != Some(Purpose::Rewrite) {
        node.persistence.fail_snapshot(NO_FORK, &mut node.cx);
        return node.replication.turn_away_queued(&mut node.clients);
    }
    if !deletion::sweep(node, limit) {
        return node.cx.wake_now();
    }
    match node.persistence.take_snapshot(node.data.keyspace(), &mut node.cx) {
        Some((Purpose::Save, taken)) => {
            let save = node.persist(|it, source, cx| it.plan_background_save(taken, source, cx));
            node.replication.on_save_started(taken, &mut node.clients, &mut node.cx);
            node.persistence.spawn_save(save, &mut node.cx);
        }
        Some((Purpose::DisklessSync, taken)) => {
            let blocks = node.persist(|_, source, cx| source.rdb_blocks(cx));
            node.replication.start_diskless_sync(taken, blocks, &mut node.clients, &mut node.cx);
        }
        Some((Purpose::Rewrite, _)) => node.persist(Persistence::start_rewrite),
        None => {}
    }
}

/// Begins the snapshot that waiting replicas, the AOF's growth or a save point calls for.
pub(super) fn begin_if_due(node: &mut Node) {
    if node.persistence.snapshot_purpose().is_some() || node.is_data_busy() {
        return;
    }
    let Node { persistence, replication, cx, .. } = node;
    if let Some(purpose) = replication.snapshot_wanted(cx).or_else(|| persistence.snapshot_due(cx))
    {
        persistence.begin_snapshot(purpose, cx.now);
        cx.wake_now();
    }
}

pub(super) fn cancel(node: &mut Node) {
    if node.persistence.cancel_snapshot(&mut node.cx).is_some_and(|it| it != Purpose::Rewrite) {
        node.replication.on_snapshot_lost(&mut node.clients, &mut node.cx);
    }
}

pub(super) fn on_child_fault(node: &mut Node, fault: ChildFault) {
    let Node { persistence, replication, clients, cx, .. } = node;
    match fault {
        ChildFault::ForksFail | ChildFault::ForksWork => {
            cx.do_forks_fail = fault == ChildFault::ForksFail;
        }
        ChildFault::Killed if persistence.has_child() => {
            if persistence.fail_snapshot("terminated by signal 9", cx) != Some(Purpose::Rewrite) {
                replication.on_snapshot_lost(clients, cx);
            }
        }
        ChildFault::Killed => {}
    }
}

/// Saves while the node stands still. No background save may be running.
pub(super) fn save_now(node: &mut Node, caller: Option<Caller>) {
    deletion::sweep(node, usize::MAX);
    node.caller = caller;
    node.persist(Persistence::save_now);
}
