//! Writing again, at a boot, what an earlier process may not have got to the disk.
//!
//! Nothing tells a process whether an fsync of the one before it failed: that one may have been
//! killed before it could leave a note. So every file that may have an unsynced end is written over
//! itself, before the load checks it. From then on the kernel owes the disk those pages again.

use std::path::PathBuf;

use lastwrite_base::Quirk;

use super::folder::AofFolder;
use crate::job::{Output, Plan, Prefix, Step};
use crate::node::Node;

pub(crate) fn write_inherited_again(node: &mut Node, then: impl FnOnce(&mut Node) + 'static) {
    let Node { aof_folder, env, .. } = node;
    if env.profile.has(Quirk::FailedFsyncForgotten) {
        return then(node);
    }
    // A base is fsynced before any increment follows it.
    let files = match &aof_folder.manifest.increments[..] {
        [] => aof_folder.files(env),
        increments => increments.iter().map(|entry| AofFolder::path(env, entry)).collect(),
    };
    aof_folder.inherited.clear();
    write_each(node, files, Box::new(then));
}

fn write_each(node: &mut Node, mut files: Vec<PathBuf>, then: Box<dyn FnOnce(&mut Node)>) {
    let Some(path) = files.pop() else { return then(node) };
    let file = node.env.new_file();
    let plan = Plan::of([
        Step::OpenToOverwrite(file, path.clone()),
        Step::WriteAgain { file, after: Prefix::default(), expected: None },
    ]);
    node.env.spawn(plan, move |node, result| {
        match result {
            Ok(Output::Prefix(whole)) => _ = node.aof_folder.inherited.insert(path, whole),
            // The load names a file that is missing.
            Err(error) if !error.is_missing_file() => node.env.warn(error),
            _ => {}
        }
        write_each(node, files, then);
    });
}
