//! The power cut: first the names go back to what was durable, and then the contents.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use lastwrite_disk::Remains;

use super::record::{Backup, UndoRecord};
use super::{Volume, zero};

/// Drops what was never synced from the `dir` of a process that ran with `control-faults`.
///
/// The process must have ended. One that is paused can be killed first, which syncs nothing.
pub fn cut_power(dir: &Path, tear_seed: Option<u64>) -> io::Result<()> {
    if !UndoRecord::exists(dir) {
        return Err(io::Error::new(
            ErrorKind::NotFound,
            format!("The last server in {} did not run with control-faults.", dir.display()),
        ));
    }
    Volume::open(&dir.canonicalize()?)?.cut_power(tear_seed)
}

impl Volume {
    pub(crate) fn cut_power(&mut self, tear_seed: Option<u64>) -> io::Result<()> {
        self.now();
        let mut tear = tear_seed.map(Rng::with_seed);
        if let Some(rng) = &mut tear {
            let journals = self.record.changes.0.values_mut();
            journals.filter(|it| it.pending().next().is_some()).for_each(|it| it.tear(rng));
        }
        self.undo_changes()?;
        for path in self.files_in_reach()? {
            let metadata = path.metadata()?;
            let inode = std::mem::take(self.inode(&metadata));
            if inode.dirty().is_some() || inode.has_holes() {
                self.restore_contents(&path, inode.lose_power(metadata.len(), tear.as_mut()))?;
            }
        }
        self.record.inodes.0.clear();
        self.save()
    }

    fn undo_changes(&mut self) -> io::Result<()> {
        while let Some(change) = self.record.changes.take_newest() {
            for (path, old) in change.names {
                unless_gone(match old {
                    Some(old) => put_back(&old.path(&self.record.dir), &path),
                    None if path.is_dir() => fs::remove_dir_all(path),
                    None => fs::remove_file(path),
                })?;
            }
            // If this process is killed meanwhile, the next cut must not undo a change twice.
            self.save()?;
        }
        Ok(())
    }

    /// Lists them in order of name, so that one seed gives one tear.
    fn files_in_reach(&self) -> io::Result<BTreeSet<PathBuf>> {
        let mut paths = BTreeSet::new();
        for directory in self.record.directories.iter().filter(|directory| directory.is_dir()) {
            for entry in fs::read_dir(directory)? {
                paths.extend(Some(entry?.path()).filter(|path| path.is_file()));
            }
        }
        Ok(paths)
    }

    fn restore_contents(&self, path: &Path, remains: Remains<Backup>) -> io::Result<()> {
        let mut file = File::options().write(true).open(path)?;
        file.set_len(remains.len)?;
        zero(&file, remains.zeros)?;
        let Some(uncut) = remains.uncut else { return Ok(()) };
        let mut uncut = File::open(uncut.path(&self.record.dir))?;
        file.seek(SeekFrom::Start(uncut.seek(SeekFrom::Start(remains.len))?))?;
        io::copy(&mut uncut, &mut file).map(drop)
    }
}

fn put_back(kept: &Path, path: &Path) -> io::Result<()> {
    match fs::rename(kept, path) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => fs::copy(kept, path).map(drop),
        renamed => renamed,
    }
}

/// Someone else may have removed the file, or wiped the volume.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
