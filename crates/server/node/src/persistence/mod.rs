//! The RDB file and the AOF: writing them, and loading them again.

mod aof;
mod blocks;
mod loader;
mod replay;
mod replay_scripts;
mod save;
mod snapshots;

pub(crate) use aof::{
    AofFolder, AofLog, Rewrites, adopt_into_aof, flush_aof, look_for_single_file, open_aof,
    record_place, single_file_entry, suspend_aof, sync_aof_now, upgrade_single_file, write_aof_now,
    write_inherited_again,
};
pub use blocks::Blocks;
pub use loader::{Fault, LoadError, Loaded, Loader};
pub(crate) use save::{Saves, save_now};
pub(crate) use snapshots::{
    Snapshots, Taken, cancel_snapshot, schedule_snapshots, schedule_triggers, sweep_due_keys,
};

/// The log's way to say how long something took.
pub(crate) fn seconds(span: std::time::Duration) -> String {
    format!("{:.3} seconds", span.as_secs_f64())
}
