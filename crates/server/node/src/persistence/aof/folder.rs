//! The AOF's folder: the manifest that is in it now, and how to replace that safely.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lastwrite_base::CrashPoint;
use lastwrite_format::aof::{Entry, Manifest};

use super::increment::Increment;
use crate::context::Context;
use crate::job::{DiskError, JobResult, Plan, Prefix, Step, write_file};
use crate::persistence::{Persisted, Persistence, PersistenceJob, Taken};

#[derive(Default)]
pub(in crate::persistence) struct AofFolder {
    pub(crate) manifest: Manifest,
    /// The AOF is still one file beside the folder, as before Redis 7.
    pub(crate) is_single_file: bool,
    /// What follows the last recorded offset does not count, as on a `lossless` member.
    pub(crate) must_be_sealed: bool,
    /// The files that the boot has written again, and what each holds.
    pub(crate) inherited: BTreeMap<PathBuf, Prefix>,
}

impl AofFolder {
    pub(crate) fn manifest_path(cx: &Context) -> PathBuf {
        cx.aof_dir().join(format!("{}.manifest", cx.config.appendfilename))
    }

    pub(crate) fn path(cx: &Context, entry: &Entry) -> PathBuf {
        cx.aof_dir().join(&entry.name)
    }

    pub(crate) fn single_file_path(cx: &Context) -> PathBuf {
        cx.config.dir.join(&cx.config.appendfilename)
    }

    pub(crate) fn next_base(&self, cx: &Context) -> Entry {
        self.manifest.next_base(&cx.config.appendfilename, cx.config.aof_use_rdb_preamble)
    }

    pub(crate) fn next_increment(&self, cx: &Context) -> Entry {
        self.manifest.next_increment(&cx.config.appendfilename)
    }

    /// The files to load, in order.
    pub(crate) fn files(&self, cx: &Context) -> Vec<PathBuf> {
        if self.is_single_file {
            return vec![Self::single_file_path(cx)];
        }
        self.manifest
            .base
            .iter()
            .chain(&self.manifest.increments)
            .map(|entry| Self::path(cx, entry))
            .collect()
    }
}

/// Makes the folder, ours alone, and its name durable.
pub(in crate::persistence) fn create_folder(cx: &Context) -> Plan {
    let claim = Step::Claim(AofFolder::manifest_path(cx));
    Plan::of([Step::CreateDir(cx.aof_dir()), claim]).then(cx.sync_new_names(cx.config.dir.clone()))
}

/// Adds to `plan` the steps that replace the manifest, passing `written` just before they do.
fn replace_manifest(
    plan: Plan,
    manifest: &Manifest,
    written: Option<CrashPoint>,
    cx: &mut Context,
) -> Plan {
    let temp = cx.temp_path(&cx.aof_dir(), "manifest");
    plan.then(write_file(cx.new_file(), &temp, manifest.to_bytes()))
        .then(written.map(Step::Reach))
        .then([Step::Rename(temp.clone(), AofFolder::manifest_path(cx))])
        .or_undo(Step::Remove(temp))
}

/// Adds the steps of a planted bug, which lists an increment that has no base yet.
pub(super) fn list_too_early(
    plan: Plan,
    increment: Entry,
    mut manifest: Manifest,
    cx: &mut Context,
) -> Plan {
    manifest.increments.push(increment);
    replace_manifest(plan, &manifest, None, cx).then([Step::SyncDir(cx.aof_dir())])
}

/// A new manifest on its way into force, while the node stands still.
pub(in crate::persistence) struct Publication {
    /// This is `None` once the manifest has its name, and only the folder's fsync is left.
    manifest: Option<Manifest>,
    then: AfterPublish,
}

pub(in crate::persistence) enum AfterPublish {
    /// A boot has made the first increment, and perhaps a base from this snapshot of an RDB.
    Open(Increment, Option<Taken>),
    /// A boot moves the single file of an old server into the folder, by these steps.
    Upgrade(Plan, Vec<u64>),
    /// A rewrite goes on in this increment.
    Switch(Increment),
    /// A rewrite ends with a base of this length, and replaces this manifest.
    Install(u64, Manifest),
}

impl AfterPublish {
    /// Only a manifest that brings in a new base passes crash points.
    fn reaches(&self, point: CrashPoint) -> Option<CrashPoint> {
        matches!(self, Self::Open(_, Some(_)) | Self::Install(..)).then_some(point)
    }
}

/// How far a new manifest got.
pub(super) enum Published {
    Durably,
    /// It is in force, but a power cut may still bring back the old one.
    Unsynced(DiskError),
    Not(DiskError),
}

impl Published {
    fn into_result(self) -> Result<(), DiskError> {
        if let Self::Unsynced(error) | Self::Not(error) = self { Err(error) } else { Ok(()) }
    }
}

impl Persistence {
    /// Takes the steps of `preparation`, and then puts `manifest` in force.
    pub(in crate::persistence) fn publish(
        &mut self,
        preparation: Plan,
        manifest: Manifest,
        then: AfterPublish,
        cx: &mut Context,
    ) {
        // The files' names must be durable before a manifest that lists them can be.
        let plan = preparation.then(cx.sync_new_names(cx.aof_dir()));
        let written = then.reaches(CrashPoint::RewriteManifestWritten);
        let plan = replace_manifest(plan, &manifest, written, cx);
        let publication = Publication { manifest: Some(manifest), then };
        self.jobs.add(cx.run(plan), PersistenceJob::Manifest(publication.into()));
    }

    pub(in crate::persistence) fn on_manifest_job(
        &mut self,
        mut it: Publication,
        result: JobResult,
        cx: &mut Context,
    ) -> Option<Persisted> {
        let published = match (it.manifest.take(), result) {
            (Some(manifest), Ok(_)) => {
                self.folder.manifest = manifest;
                let renamed = it.then.reaches(CrashPoint::RewriteManifestRenamed).map(Step::Reach);
                let plan = Plan::of(renamed).then(cx.sync_rename(cx.aof_dir()));
                self.jobs.add(cx.run(plan), PersistenceJob::Manifest(it.into()));
                return None;
            }
            (Some(_), Err(error)) => Published::Not(error),
            (None, Err(error)) => Published::Unsynced(error),
            (None, Ok(_)) => Published::Durably,
        };
        match it.then {
            AfterPublish::Open(increment, adopted) => {
                return self.on_aof_created(increment, adopted, published.into_result(), cx);
            }
            AfterPublish::Upgrade(moving, lens) => {
                self.move_single_file(moving, lens, published.into_result(), cx)
            }
            AfterPublish::Switch(increment) => self.on_increment_listed(increment, published, cx),
            AfterPublish::Install(base_len, old) => {
                self.on_base_listed(base_len, old, published, cx)
            }
        }
        None
    }
}

/// Removes the files that a durable manifest lists as history, and then their lines. Either
/// version of the manifest loads the same data, so this may stop anywhere.
pub(super) fn clear_history(manifest: &Manifest, cx: &mut Context) -> Plan {
    let removals = manifest.history.iter().map(|entry| Step::Remove(AofFolder::path(cx, entry)));
    let plan = Plan::of(removals);
    replace_manifest(plan, &Manifest { history: Vec::new(), ..manifest.clone() }, None, cx)
}
