//! The section `Persistence`.

use std::time::Duration;

use super::Persistence;
use crate::context::{Context, Fields};
use crate::event::Purpose;

impl Persistence {
    pub(crate) fn reset_stats(&mut self) {
        (self.saves.count, self.rewrites.count, self.aof.delayed_syncs) = (0, 0, 0);
    }

    pub(crate) fn info(&self, fields: &mut Fields, cx: &Context) {
        let Self { saves, snapshots, aof, rewrites, .. } = self;
        let running =
            snapshots.age(Purpose::Save, cx.now).or(snapshots.age(Purpose::DisklessSync, cx.now));
        fields.add("rdb_changes_since_last_save", saves.changes);
        fields.flag("rdb_bgsave_in_progress", running.is_some());
        fields.add("rdb_last_save_time", saves.last_success.0);
        fields.add("rdb_last_bgsave_status", status(saves.last_failed()));
        fields.maybe("rdb_last_bgsave_time_sec", seconds(saves.last_duration));
        fields.maybe("rdb_current_bgsave_time_sec", seconds(running));
        fields.add("rdb_saves", saves.count);
        fields.add("rdb_last_load_keys_expired", cx.stats.keys_expired_at_load);
        fields.add("rdb_last_load_keys_loaded", cx.stats.keys_loaded);

        let running = snapshots.age(Purpose::Rewrite, cx.now);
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
            aof.info(scheduled, fields);
        }
    }
}

fn status(failed: bool) -> &'static str {
    if failed { "err" } else { "ok" }
}

fn seconds(span: Option<Duration>) -> Option<u64> {
    span.map(|span| span.as_secs())
}
