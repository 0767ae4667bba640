//! The append-only file: a base, increments, and a manifest that lists them.

mod annotate;
mod folder;
mod fsync;
mod increment;
mod rewrite;
mod state;
mod switch;
mod write;

pub(super) use self::folder::{AfterPublish, AofFolder, Publication, create_folder};
pub(super) use self::fsync::AofFsync;
pub(super) use self::increment::Increment;
pub(super) use self::rewrite::{RewriteJob, Rewrites, name_base, plan_base};
pub(crate) use self::state::Aof;
pub use self::state::AofStatus;
pub(super) use self::write::AofWrite;
