//! The single-file AOF of servers before Redis 7, which becomes the base of a new one.
//!
//! It is loaded where it lies, so a damaged one stays there. Then a manifest lists it, and only then
//! does it move into the folder. After a crash between those two, the next boot starts over.

use lastwrite_format::aof::{Entry, Manifest};

use super::{RecoveryJob, refuse_to_boot};
use crate::context::Context;
use crate::job::{DiskError, Plan, Step};
use crate::persistence::Persistence;
use crate::persistence::aof::{AfterPublish, AofFolder, create_folder};

fn single_file_entry(cx: &Context) -> Entry {
    Entry { name: cx.config.appendfilename.clone(), sequence: 1 }
}

impl Persistence {
    /// Returns false if the manifest already shows that no single file has yet to move.
    pub(super) fn find_single_file(&mut self, cx: &mut Context) -> bool {
        let Manifest { base, increments, .. } = &self.folder.manifest;
        let may_exist =
            increments.is_empty() && base.as_ref().is_none_or(|it| *it == single_file_entry(cx));
        if may_exist {
            self.look_for_single_file(base.is_some(), cx);
        }
        may_exist
    }

    pub(super) fn look_for_single_file(&mut self, in_folder: bool, cx: &mut Context) {
        let path = match in_folder {
            true => AofFolder::path(cx, &single_file_entry(cx)),
            false => AofFolder::single_file_path(cx),
        };
        let file = cx.new_file();
        let plan = Plan::of([Step::OpenToRead(file, path), Step::Close(file)]);
        self.run_step(plan, RecoveryJob::FindSingleFile { in_folder }, cx);
    }

    /// Lists the single file, which has been loaded, in a manifest.
    pub(super) fn upgrade_single_file(&mut self, lens: Vec<u64>, cx: &mut Context) {
        self.keep_unlisted_files(single_file_entry(cx), cx);
        let (entry, old, file) =
            (single_file_entry(cx), AofFolder::single_file_path(cx), cx.new_file());
        let preparation = create_folder(cx).then([
            Step::OpenToAppend(file, old.clone()),
            Step::Sync(file),
            Step::Close(file),
        ]);
        // The new name must be durable before the old one's removal is.
        let moving = Plan::of([
            Step::Rename(old, AofFolder::path(cx, &entry)),
            Step::SyncDir(cx.aof_dir()),
            Step::SyncDir(cx.config.dir.clone()),
        ]);
        let manifest = Manifest { base: Some(entry), ..Manifest::default() };
        self.publish(preparation, manifest, AfterPublish::Upgrade(moving, lens), cx);
    }

    pub(in crate::persistence) fn move_single_file(
        &mut self,
        moving: Plan,
        lens: Vec<u64>,
        listed: Result<(), DiskError>,
        cx: &mut Context,
    ) {
        if let Err(error) = listed {
            return refuse_to_boot(&error.to_string(), cx);
        }
        self.folder.is_single_file = false;
        self.run_step(moving, RecoveryJob::MoveSingleFile { lens }, cx);
    }
}
