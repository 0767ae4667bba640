//! Replication, on Redis's wire protocol: the history that a node holds, the replicas that it
//! feeds, and the link to its own master. A node in the middle of a chain has all three.

mod backlog;
pub(crate) mod failover;
mod history;
mod master;
mod role;
mod upstream;

pub(crate) use history::History;
pub(crate) use master::{
    Replicas, Request, on_replica_closed, on_save_started, on_saved, on_snapshot_lost, serve_sync,
    snapshot_wanted, start_diskless_sync, tend_replicas,
};
pub(crate) use role::{abandon_history, announce_role, follow, promote, resume_from_file};
pub(crate) use upstream::{
    Cause, Upstream, acknowledge, hang_up, is_streaming, on_applied, on_command_failed,
    on_dial_failed, on_dialled, on_master_closed, read_from_master, tend_upstream,
};

use crate::env::Env;

/// Redis compares whole seconds, once a second, so on average it gives up a second late.
fn timeout(env: &Env) -> std::time::Duration {
    env.config.repl_timeout + crate::time::SECOND
}

/// `rdb-del-sync-files`, which applies only to a node that persists nothing.
fn leaves_no_sync_files(env: &Env) -> bool {
    env.config.rdb_del_sync_files && env.config.save.is_empty() && !env.config.appendonly
}

/// The length of the random text that ends a snapshot whose size is not announced.
const END_MARK_LEN: usize = 40;
