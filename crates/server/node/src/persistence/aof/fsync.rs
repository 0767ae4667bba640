//! One fsync of the AOF, and what follows if it fails.

use std::io::ErrorKind;

use lastwrite_base::{Bug, Exit, Quirk};

use super::flush::write_aof_now;
use crate::event::Event;
use crate::incident::Incident;
use crate::job::{DiskError, FileId, JobResult, Plan, Prefix, Step};
use crate::node::Node;
use crate::position::Mark;

/// One fsync of all that is written, with the debts that it pays.
struct Fsyncing {
    mark: Mark,
    /// What each increment held when it began.
    covered: Vec<(FileId, Prefix)>,
    /// Those of them that are written no more.
    old_increments: Vec<FileId>,
    folder: bool,
}

impl Fsyncing {
    fn plan(node: &mut Node) -> (Self, Plan) {
        let Node { aof, env, .. } = node;
        (aof.last_sync, aof.sync_tried) = (env.now.second(), aof.written.aof);
        aof.debts.urgent = false;
        let overlaps = aof.is_syncing() && !env.profile.has(Quirk::FailedFsyncForgotten);
        let (mut plan, mut covered) = (Plan::default(), Vec::new());
        for increment in aof.open_increments() {
            plan = plan.then(increment.fsync_steps(overlaps, env));
            covered.push((increment.file, increment.written.clone()));
        }
        let old_increments = aof.debts.increments.iter().map(|old| old.file).collect();
        let folder = aof.debts.folder;
        let folders = [env.aof_dir(), env.config.dir.clone()].into_iter().filter(|_| folder);
        let sync = Self { mark: aof.written, covered, old_increments, folder };
        (sync, plan.then(folders.map(Step::SyncDir)))
    }

    fn conclude(self, node: &mut Node, result: JobResult, failed: fn(&mut Node, &DiskError)) {
        match result {
            Err(error) if !node.env.bugs.has(Bug::FsyncErrorIgnored) => failed(node, &error),
            _ => self.succeeded(node),
        }
    }

    fn succeeded(self, node: &mut Node) {
        let aof = &mut node.aof;
        for increment in aof.open_increments() {
            if let Some((_, covered)) = self.covered.iter().find(|it| it.0 == increment.file) {
                increment.on_fsynced(covered);
            }
        }
        let paid =
            aof.debts.increments.extract_if(.., |old| self.old_increments.contains(&old.file));
        node.env.tidy(paid.map(|old| Step::Close(old.file)));
        // An urgent debt is newer than this fsync.
        aof.debts.folder &= !self.folder || aof.debts.urgent;
        aof.debts.before_switch = false;
        let is_sound = !aof.open_increments().any(|increment| increment.is_in_doubt());
        aof.sync_failure.take_if(|_| is_sound);
        // Files that are about to be given up confirm nothing more.
        let is_given_up = aof.beyond_repair.is_some() && aof.is_established();
        if self.mark.aof >= aof.synced.aof && !is_given_up {
            aof.synced = self.mark;
            node.emit(&Event::AofSynced { end: self.mark.aof });
        }
    }
}

pub(super) fn sync_or_exit(node: &mut Node) {
    let (sync, plan) = Fsyncing::plan(node);
    node.env.run(plan, |node, result| {
        sync.conclude(node, result, |node, error| {
            node.env.exit(Exit::Fatal(format!(
                "Can't persist AOF for fsync error when the AOF fsync policy is 'always': \
                 {error}. Exiting..."
            )))
        })
    });
}

pub(super) fn sync_in_background(node: &mut Node) {
    let (sync, plan) = Fsyncing::plan(node);
    node.aof.running_sync = Some(node.env.spawn(plan, |node, result| {
        node.aof.running_sync = None;
        sync.conclude(node, result, on_failed);
    }));
}

/// Writes and fsyncs all that is logged, as far as the disk allows.
pub(crate) fn sync_aof_now(node: &mut Node, then: impl FnOnce(&mut Node) + 'static) {
    if !node.aof.is_established() {
        return then(node);
    }
    node.env.notice("Calling fsync() on the AOF file.");
    write_aof_now(node, |node| fsync_now(node, then));
}

/// Fsyncs what is written, while the node stands still.
pub(super) fn fsync_now(node: &mut Node, then: impl FnOnce(&mut Node) + 'static) {
    let (sync, plan) = Fsyncing::plan(node);
    node.env.run(plan, |node, result| {
        sync.conclude(node, result, on_failed);
        then(node);
    });
}

fn on_failed(node: &mut Node, error: &DiskError) {
    node.note(Incident::FsyncFailed);
    let Node { aof, env, .. } = node;
    if aof.sync_failure.replace(error.reason()).is_none() {
        env.warn(format_args!("Fail to fsync the AOF file: {error}"));
    }
    if env.profile.has(Quirk::FailedFsyncForgotten) {
        aof.close_old_increments(env);
        return node.emit(&Event::FaultStruck(Quirk::FailedFsyncForgotten));
    }
    // A file that has only been renamed or replaced meanwhile is tried again.
    let is_open = aof.open_increments().any(|increment| increment.path == error.path);
    if is_open && matches!(error.cause.kind(), ErrorKind::InvalidData | ErrorKind::NotFound) {
        env.warn(format_args!("The AOF cannot be repaired: {error}"));
        aof.beyond_repair = Some(error.reason());
    }
    aof.open_increments().for_each(|increment| increment.on_fsync_failed());
}
