//! The append-only file: a base, increments, and a manifest that lists them.

mod annotate;
mod flush;
mod folder;
mod fsync;
mod increment;
mod inherit;
mod log;
mod open;
mod rewrite;
mod upgrade;

pub(super) use annotate::annotates;
pub(super) use flush::follow_config;
pub(crate) use flush::{flush_aof, record_place, suspend_aof, write_aof_now};
pub(crate) use folder::AofFolder;
pub(crate) use fsync::sync_aof_now;
pub(crate) use inherit::write_inherited_again;
pub(crate) use log::AofLog;
pub(crate) use open::{adopt_into_aof, open_aof};
pub(crate) use rewrite::Rewrites;
pub(super) use rewrite::{is_due as rewrite_is_due, start as start_rewrite};
use upgrade::single_file_path;
pub(crate) use upgrade::{look_for_single_file, single_file_entry, upgrade_single_file};
