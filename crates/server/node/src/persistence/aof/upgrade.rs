//! The single-file AOF of servers before Redis 7, which becomes the base of a new one.
//!
//! It is loaded where it lies, so a damaged one stays there. Then a manifest lists it, and only then
//! does it move into the folder. After a crash between those two, the next boot starts over.

use std::path::PathBuf;

use lastwrite_format::aof::{Entry, Manifest};

use super::folder::{self, AofFolder, Occasion, Published};
use crate::env::Env;
use crate::job::{DiskError, Plan, Step};
use crate::node::Node;

pub(super) fn single_file_path(env: &Env) -> PathBuf {
    env.config.dir.join(&env.config.appendfilename)
}

pub(crate) fn single_file_entry(env: &Env) -> Entry {
    Entry { name: env.config.appendfilename.clone(), sequence: 1 }
}

/// Finds out whether the AOF is a single file that has yet to move, and notes that in the folder.
pub(crate) fn look_for_single_file(
    node: &mut Node,
    then: impl FnOnce(&mut Node, Result<(), DiskError>) + 'static,
) {
    let (manifest, entry) = (&node.aof_folder.manifest, single_file_entry(&node.env));
    let look_outside = |node: &mut Node, then: Box<dyn FnOnce(&mut Node, _)>| {
        exists(node, single_file_path(&node.env), |node, found| {
            node.aof_folder.is_single_file = matches!(found, Ok(true));
            then(node, found.map(drop));
        });
    };
    match (&manifest.base, manifest.increments.is_empty()) {
        (None, true) => look_outside(node, Box::new(then)),
        (Some(base), true) if *base == entry => {
            exists(node, AofFolder::path(&node.env, &entry), move |node, moved| match moved {
                Ok(false) => look_outside(node, Box::new(then)),
                moved => then(node, moved.map(drop)),
            });
        }
        _ => then(node, Ok(())),
    }
}

fn exists(
    node: &mut Node,
    path: PathBuf,
    then: impl FnOnce(&mut Node, Result<bool, DiskError>) + 'static,
) {
    let file = node.env.new_file();
    let plan = Plan::of([Step::OpenToRead(file, path), Step::Close(file)]);
    node.env.run(plan, |node, result| match result {
        Err(error) if error.is_missing_file() => then(node, Ok(false)),
        result => then(node, result.map(|_| true)),
    });
}

/// Moves the single file, which has been loaded, into the folder.
pub(crate) fn upgrade_single_file(
    node: &mut Node,
    then: impl FnOnce(&mut Node, Result<(), DiskError>) + 'static,
) {
    let env = &mut node.env;
    let (entry, old, file) = (single_file_entry(env), single_file_path(env), env.new_file());
    let preparation = Plan::of(folder::create(env)).then([
        Step::OpenToAppend(file, old.clone()),
        Step::Sync(file),
        Step::Close(file),
    ]);
    // The new name must be durable before the old one's removal is.
    let moving = Plan::of([
        Step::Rename(old, AofFolder::path(env, &entry)),
        Step::SyncDir(env.aof_dir()),
        Step::SyncDir(env.config.dir.clone()),
    ]);
    let manifest = Manifest { base: Some(entry), ..Manifest::default() };
    folder::publish(node, preparation, manifest, Occasion::NewIncrement, |node, published| {
        if let Published::Unsynced(error) | Published::Not(error) = published {
            return then(node, Err(error));
        }
        node.aof_folder.is_single_file = false;
        node.env.run(moving, |node, result| then(node, result.map(drop)));
    });
}
