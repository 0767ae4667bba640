//! The section `Persistence`.

use std::time::Duration;

use super::Fields;
use crate::data::Availability;
use crate::event::Purpose;
use crate::node::Node;

pub(super) fn section(node: &Node, fields: &mut Fields) {
    fields.flag("loading", node.data.is_loading());
    fields.flag("async_loading", node.data.availability == Availability::LoadingAside);
    rdb(node, fields);
    aof(node, fields);
}

fn rdb(node: &Node, fields: &mut Fields) {
    let Node { saves, snapshots, env, stats, .. } = node;
    let running =
        snapshots.age(Purpose::Save, env.now).or(snapshots.age(Purpose::DisklessSync, env.now));
    fields.add("rdb_changes_since_last_save", saves.changes);
    fields.flag("rdb_bgsave_in_progress", running.is_some());
    fields.add("rdb_last_save_time", saves.last_success.0);
    fields.add("rdb_last_bgsave_status", status(saves.last_failed()));
    fields.maybe("rdb_last_bgsave_time_sec", seconds(saves.last_duration));
    fields.maybe("rdb_current_bgsave_time_sec", seconds(running));
    fields.add("rdb_saves", saves.count);
    fields.add("rdb_last_load_keys_expired", stats.keys_expired_at_load);
    fields.add("rdb_last_load_keys_loaded", stats.keys_loaded);
}

fn aof(node: &Node, fields: &mut Fields) {
    let Node { aof, rewrites, .. } = node;
    let running = node.snapshots.age(Purpose::Rewrite, node.env.now);
    let enabled = aof.is_established() || aof.awaits_first_base();
    let scheduled = rewrites.scheduled || (aof.awaits_first_base() && running.is_none());
    fields.flag("aof_enabled", enabled);
    fields.flag("aof_rewrite_in_progress", running.is_some());
    fields.flag("aof_rewrite_scheduled", scheduled);
    fields.maybe("aof_last_rewrite_time_sec", seconds(rewrites.last_duration));
    fields.maybe("aof_current_rewrite_time_sec", seconds(running));
    fields.add("aof_last_bgrewrite_status", status(rewrites.failures_in_a_row > 0));
    fields.add("aof_rewrites", rewrites.count);
    fields.add("aof_rewrites_consecutive_failures", rewrites.failures_in_a_row);
    fields.add("aof_last_write_status", status(aof.error().is_some()));
    if enabled {
        fields.add("aof_current_size", aof.size);
        fields.add("aof_base_size", aof.base_size);
        fields.flag("aof_pending_rewrite", scheduled);
        fields.add("aof_buffer_length", aof.buffered());
        fields.flag("aof_pending_bio_fsync", aof.is_syncing());
        fields.add("aof_delayed_fsync", aof.delayed_syncs);
    }
}

fn status(failed: bool) -> &'static str {
    if failed { "err" } else { "ok" }
}

fn seconds(span: Option<Duration>) -> Option<u64> {
    span.map(|span| span.as_secs())
}
