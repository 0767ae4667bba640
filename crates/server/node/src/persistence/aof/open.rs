//! Making the AOF ready for writes at start-up.

use std::path::PathBuf;

use lastwrite_base::{CrashPoint, Exit, Quirk};
use lastwrite_config::Fsync;
use lastwrite_format::aof::Manifest;

use super::folder::{self, AofFolder, Occasion, Published};
use super::fsync::fsync_now;
use super::increment::Increment;
use super::log::{Debts, Phase};
use super::rewrite;
use crate::event::{Event, Purpose};
use crate::incident::Incident;
use crate::job::{DiskError, Plan, Prefix, Step, write_file};
use crate::node::Node;
use crate::persistence::{Blocks, snapshots};

/// Opens the last increment, first creating whatever is missing. `lens` are the lengths of the
/// files that were loaded.
pub(crate) fn open_aof(node: &mut Node, lens: &[u64], then: impl FnOnce(&mut Node) + 'static) {
    node.aof.size = lens.iter().sum();
    match node.aof_folder.manifest.increments.len() {
        0 => create(node, then),
        count => reopen(node, &lens[lens.len() - count..], then),
    }
}

/// `aof-adopt-rdb`: makes the data that an RDB gave the base of a new AOF. Until the manifest is
/// durable no client is served and the RDB stays, so a crash only means doing it again.
pub(crate) fn adopt_into_aof(node: &mut Node, then: fn(&mut Node)) {
    let taken = snapshots::announce(node, Purpose::Rewrite);
    let config = &node.env.config;
    let base =
        node.aof_folder.manifest.next_base(&config.appendfilename, config.aof_use_rdb_preamble);
    let (plan, _) = rewrite::plan_base(Blocks::aof_base(node), &base, &mut node.env);
    node.env.notice(format_args!("Adopting the RDB: creating AOF base file {}", base.name));
    node.env.spawn(plan, move |node, result| match result {
        Ok(output) => {
            node.aof.size = output.written();
            let manifest = Manifest { base: Some(base), ..node.aof_folder.manifest.clone() };
            add_increment(node, Plan::default(), manifest, Occasion::NewBase, move |node| {
                node.emit(&Event::SnapshotStored { id: taken.id });
                node.note(Incident::RdbAdopted);
                node.env.reach(CrashPoint::RewriteManifestFsynced);
                then(node);
            });
        }
        Err(error) => refuse(node, &error),
    });
}

fn reopen(node: &mut Node, lens: &[u64], then: impl FnOnce(&mut Node) + 'static) {
    let Node { env, aof, aof_folder, .. } = node;
    let trusts_files = env.profile.has(Quirk::FailedFsyncForgotten);
    let mut increments = Vec::new();
    for (entry, &len) in aof_folder.manifest.increments.iter().zip(lens) {
        let path = AofFolder::path(env, entry);
        let written = aof_folder.inherited.remove(&path).filter(|written| written.len == len);
        if written.is_none() && !trusts_files {
            aof.beyond_repair = Some(format!("{} could not be written again", entry.name));
        }
        increments.push(Increment::new(env, path, written.unwrap_or(Prefix::unchecked(len))));
    }
    let plan =
        Plan::of(increments.iter().map(|each| Step::OpenToAppend(each.file, each.path.clone())));
    let last = increments.pop().expect("the manifest lists an increment");
    env.run(plan, move |node, result| {
        if let Err(error) = result {
            return refuse(node, &error);
        }
        // A process that was killed may have left any of these in the page cache alone.
        node.aof.debts = Debts { increments, folder: true, before_switch: true, urgent: false };
        // All that was written again is for the first fsync, so no client should wait for that.
        establish(node, last, |node| match node.env.config.appendfsync {
            Fsync::Always if !trusts_files => fsync_now(node, then),
            policy => {
                node.aof.debts.urgent = policy == Fsync::Everysec && !trusts_files;
                then(node);
            }
        });
    });
}

fn create(node: &mut Node, then: impl FnOnce(&mut Node) + 'static) {
    let prefix = node.env.config.appendfilename.clone();
    let mut manifest: Manifest = node.aof_folder.manifest.clone();
    let mut plan = Plan::of(folder::create(&node.env));
    if let Some(base) = &manifest.base {
        // It stops being the last file, which alone may have a torn tail after a power cut.
        let (file, path) = (node.env.new_file(), AofFolder::path(&node.env, base));
        plan = plan.then([Step::OpenToRead(file, path), Step::Sync(file), Step::Close(file)]);
    } else {
        let base = manifest.next_base(&prefix, node.env.config.aof_use_rdb_preamble);
        let (mut blocks, mut bytes) = (Blocks::aof_base(node), Vec::new());
        while !blocks.fill(&mut bytes) {}
        node.aof.size += bytes.len() as u64;
        node.env.notice(format_args!("Creating AOF base file {} on server start", base.name));
        plan =
            plan.then(write_file(node.env.new_file(), &AofFolder::path(&node.env, &base), bytes));
        manifest.base = Some(base);
    }
    add_increment(node, plan, manifest, Occasion::NewIncrement, then);
}

fn add_increment(
    node: &mut Node,
    plan: Plan,
    mut manifest: Manifest,
    occasion: Occasion,
    then: impl FnOnce(&mut Node) + 'static,
) {
    let entry = manifest.next_increment(&node.env.config.appendfilename);
    node.env.notice(format_args!("Creating AOF incr file {} on server start", entry.name));
    let path: PathBuf = AofFolder::path(&node.env, &entry);
    let increment = Increment::new(&mut node.env, path.clone(), Prefix::default());
    manifest.increments.push(entry);
    let plan = plan.then([Step::Create(increment.file, path)]);
    folder::publish(node, plan, manifest, occasion, |node, published| match published {
        Published::Durably => establish(node, increment, then),
        Published::Unsynced(error) | Published::Not(error) => refuse(node, &error),
    });
}

fn establish(node: &mut Node, increment: Increment, then: impl FnOnce(&mut Node)) {
    node.aof.phase = Phase::On(increment);
    node.aof.base_size = node.aof.size;
    node.aof.last_sync = node.env.now.second();
    node.emit(&Event::AofEstablished);
    then(node);
}

fn refuse(node: &mut Node, error: &DiskError) {
    node.env.exit(Exit::RefusedToBoot(format!("Can't open the append-only file: {error}")));
}
