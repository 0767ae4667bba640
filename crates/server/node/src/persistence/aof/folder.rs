//! The AOF's folder: the manifest that is in it now, and how to replace that safely.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lastwrite_base::CrashPoint;
use lastwrite_format::aof::{Entry, Manifest};

use crate::env::Env;
use crate::job::{DiskError, Plan, Prefix, Step, write_file};
use crate::node::Node;

#[derive(Default)]
pub(crate) struct AofFolder {
    pub(crate) manifest: Manifest,
    /// The AOF is still one file beside the folder, as before Redis 7.
    pub(crate) is_single_file: bool,
    /// The files that the boot has written again, and what each holds.
    pub(super) inherited: BTreeMap<PathBuf, Prefix>,
}

impl AofFolder {
    pub(crate) fn manifest_path(env: &Env) -> PathBuf {
        env.aof_dir().join(format!("{}.manifest", env.config.appendfilename))
    }

    pub(crate) fn path(env: &Env, entry: &Entry) -> PathBuf {
        env.aof_dir().join(&entry.name)
    }

    /// The files to load, in order.
    pub(crate) fn files(&self, env: &Env) -> Vec<PathBuf> {
        if self.is_single_file {
            return vec![super::single_file_path(env)];
        }
        self.manifest
            .base
            .iter()
            .chain(&self.manifest.increments)
            .map(|entry| Self::path(env, entry))
            .collect()
    }
}

/// Makes the folder, ours alone, and its name durable.
pub(super) fn create(env: &Env) -> [Step; 3] {
    let claim = Step::Claim(AofFolder::manifest_path(env));
    [Step::CreateDir(env.aof_dir()), claim, Step::SyncDir(env.config.dir.clone())]
}

/// Adds to `plan` the steps that replace the manifest, passing `written` just before they do.
fn replace_manifest(
    plan: Plan,
    manifest: &Manifest,
    written: Option<CrashPoint>,
    env: &mut Env,
) -> Plan {
    let temp = env.temp_path(&env.aof_dir(), "manifest");
    plan.then(write_file(env.new_file(), &temp, manifest.to_bytes()))
        .then(written.map(Step::Reach))
        .then([Step::Rename(temp.clone(), AofFolder::manifest_path(env))])
        .or_undo(Step::Remove(temp))
}

/// Adds the steps of a planted bug, which lists an increment that has no base yet.
pub(super) fn list_too_early(plan: Plan, increment: Entry, node: &mut Node) -> Plan {
    let mut manifest = node.aof_folder.manifest.clone();
    manifest.increments.push(increment);
    replace_manifest(plan, &manifest, None, &mut node.env).then([Step::SyncDir(node.env.aof_dir())])
}

/// Whether a new manifest is the one that ends a rewrite, whose steps are crash points.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    NewIncrement,
    NewBase,
}

/// How far a new manifest got.
pub(super) enum Published {
    Durably,
    /// It is in force, but a power cut may still bring back the old one.
    Unsynced(DiskError),
    Not(DiskError),
}

/// Takes the steps of `preparation`, then puts `manifest` in force while the node stands still.
pub(super) fn publish(
    node: &mut Node,
    preparation: Plan,
    manifest: Manifest,
    occasion: Occasion,
    then: impl FnOnce(&mut Node, Published) + 'static,
) {
    let point = move |point| (occasion == Occasion::NewBase).then_some(point);
    let dir = node.env.aof_dir();
    // The files' names must be durable before a manifest that lists them can be.
    let plan = preparation.then([Step::SyncDir(dir.clone())]);
    let plan =
        replace_manifest(plan, &manifest, point(CrashPoint::RewriteManifestWritten), &mut node.env);
    node.env.run(plan, move |node, result| {
        if let Err(error) = result {
            return then(node, Published::Not(error));
        }
        node.aof_folder.manifest = manifest;
        let plan = Plan::of(point(CrashPoint::RewriteManifestRenamed).map(Step::Reach))
            .then(node.env.sync_rename(dir));
        node.env.run(plan, |node, result| {
            then(node, result.map_or_else(Published::Unsynced, |_| Published::Durably))
        });
    });
}

/// Removes the files that a durable manifest lists as history, and then their lines. Either
/// version of the manifest loads the same data, so this may stop anywhere.
pub(super) fn clear_history(manifest: &Manifest, env: &mut Env) -> Plan {
    let removals = manifest.history.iter().map(|entry| Step::Remove(AofFolder::path(env, entry)));
    let plan = Plan::of(removals);
    replace_manifest(plan, &Manifest { history: Vec::new(), ..manifest.clone() }, None, env)
}
