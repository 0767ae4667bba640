//! Which calls on the disk stand for the crash points of a save, a rewrite and a full sync.

use std::path::Path;

use lastwrite_base::CrashPoint;
use lastwrite_foreign::{FileId, Pid};

use super::Watch;
use super::files::Kind;

#[derive(Default)]
pub(super) struct Stages {
    /// This process has renamed an RDB, and is to fsync its directory.
    saver: Option<Pid>,
    /// The last point of the rewrite that is under way.
    rewrite: Option<CrashPoint>,
    is_first_base: bool,
}

impl Watch<'_> {
    pub(super) fn before_creation(&mut self, path: &Path) {
        let kind = self.kind_of(path);
        let stage = self.process.stages.rewrite;
        match kind {
            // A server that has found no AOF makes one from what it has loaded, which is no rewrite.
            Kind::Base if self.process.boot.is_some() => {
                self.end_boot_unless_reading();
                self.process.stages.is_first_base = true;
            }
            _ if self.process.stages.is_first_base => {}
            Kind::Save => self.pass(CrashPoint::SaveStarted),
            Kind::Log => self.pass_in_rewrite(CrashPoint::RewriteStarted),
            Kind::Base if stage == Some(CrashPoint::RewriteIncrOpened) => {}
            Kind::Base if self.file_at(path).is_none() => {
                if stage != Some(CrashPoint::RewriteStarted) {
                    self.pass(CrashPoint::RewriteStarted);
                }
                self.pass_in_rewrite(CrashPoint::RewriteIncrOpened);
            }
            _ => {}
        }
    }

    pub(super) fn pass_first_write(&mut self, kind: Kind) {
        match kind {
            Kind::Save => self.pass(CrashPoint::SaveWriting),
            Kind::Base => {
                self.pass_after(CrashPoint::RewriteIncrOpened, CrashPoint::RewriteWriting)
            }
            _ => {}
        }
    }

    pub(super) fn pass_before_fsync(&mut self, file: FileId) {
        match self.files.get(&file).map(|it| it.kind) {
            Some(Kind::Save) => self.pass(CrashPoint::SaveWritten),
            Some(Kind::Base) => {
                // A base without a preamble is empty if there is no data.
                self.pass_first_write(Kind::Base);
                self.pass_after(CrashPoint::RewriteWriting, CrashPoint::RewriteBaseWritten);
            }
            _ => {}
        }
    }

    pub(super) fn pass_after_fsync(&mut self, file: FileId) {
        match self.files.get(&file).map(|it| it.kind) {
            Some(Kind::Save) => self.pass(CrashPoint::SaveFsynced),
            Some(Kind::Received) => self.pass(CrashPoint::SyncFsynced),
            Some(Kind::Base) => {
                self.pass_after(CrashPoint::RewriteBaseWritten, CrashPoint::RewriteBaseFsynced);
            }
            Some(Kind::Manifest) => {
                self.pass_after(CrashPoint::RewriteBaseRenamed, CrashPoint::RewriteManifestWritten);
            }
            _ => {}
        }
    }

    pub(super) fn pass_rename(&mut self, process: Pid, kind: Kind, to: &Path) {
        let is_temporary =
            to.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"temp-"));
        match kind {
            Kind::Save => {
                self.process.stages.saver = Some(process);
                self.pass(CrashPoint::SaveRenamed);
            }
            Kind::Received if to == self.rdb_path() => self.pass(CrashPoint::SyncRenamed),
            Kind::Base if !is_temporary => {
                self.pass_after(CrashPoint::RewriteBaseFsynced, CrashPoint::RewriteBaseRenamed);
            }
            Kind::Manifest => {
                self.pass_after(
                    CrashPoint::RewriteManifestWritten,
                    CrashPoint::RewriteManifestRenamed,
                );
            }
            _ => {}
        }
    }

    pub(super) fn pass_directory_fsync(&mut self, process: Pid) {
        if self.process.stages.saver.take_if(|saver| *saver == process).is_some() {
            self.pass(CrashPoint::SaveFinished);
        } else if Some(process) == self.process.pid {
            self.pass_after(CrashPoint::RewriteStarted, CrashPoint::RewriteIncrOpened);
            self.pass_after(CrashPoint::RewriteManifestRenamed, CrashPoint::RewriteManifestFsynced);
        }
    }

    /// Redis 6 has no manifest, so its rewrite ends with the renaming of the base.
    pub(super) fn pass_end_of_turn(&mut self) {
        self.process.stages.is_first_base = false;
        self.pass_after(CrashPoint::RewriteManifestFsynced, CrashPoint::RewriteFinished);
        self.pass_after(CrashPoint::RewriteBaseRenamed, CrashPoint::RewriteFinished);
    }

    fn pass_after(&mut self, previous: CrashPoint, point: CrashPoint) {
        if self.process.stages.rewrite == Some(previous) {
            self.pass_in_rewrite(point);
        }
    }

    fn pass_in_rewrite(&mut self, point: CrashPoint) {
        self.process.stages.rewrite = self.process.boot.is_none().then_some(point);
        self.pass(point);
    }
}
