//! The power cut: first the names go back to what was durable, and then the contents.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::Volume;
use super::record::{DirtyFile, FileId, Record};

/// Drops what was never synced from the `dir` of a process that ran with `control-faults`.
///
/// The process must have ended. One that is paused can be killed first, which syncs nothing.
pub fn cut_power(dir: &Path, tear_seed: Option<u64>) -> io::Result<()> {
    if !Record::exists(dir) {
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
            self.commit_some_changes(rng);
        }
        self.undo_changes()?;
        for path in self.files_in_reach()? {
            let id = FileId::of(&path.metadata()?);
            if let Some(index) = self.record.files.iter().position(|file| file.id == id) {
                let file = self.record.files.swap_remove(index);
                self.restore_contents(&path, &file, tear.as_mut())?;
            }
            if self.record.dropped.has_any(id) {
                self.record.dropped.reveal(&File::options().write(true).open(&path)?)?;
            }
        }
        self.record.files.clear();
        self.record.dropped = Default::default();
        self.save()
    }

    /// Each directory's changes reach the medium in order.
    fn commit_some_changes(&mut self, rng: &mut Rng) {
        let changes = &mut self.record.changes;
        let directories: BTreeSet<_> = changes.iter().map(|it| it.directory.clone()).collect();
        for directory in directories {
            let made = changes.iter().filter(|change| change.directory == directory).count();
            let mut committed = 0..rng.u64(..=made as u64);
            changes.retain(|change| change.directory != directory || committed.next().is_none());
        }
    }

    fn undo_changes(&mut self) -> io::Result<()> {
        while let Some(change) = self.record.changes.pop() {
            for (path, old) in change.names {
                unless_gone(match old {
                    Some(old) => put_back(&self.record.path_of(old), &path),
                    None if path.is_dir() => fs::remove_dir_all(path),
                    None => fs::remove_file(path),
                })?;
            }
            // If this process is killed meanwhile, the next cut must not undo a change twice.
            self.save()?;
        }
        Ok(())
    }

    /// In order of name, so that one seed gives one tear.
    fn files_in_reach(&self) -> io::Result<BTreeSet<PathBuf>> {
        let mut paths = BTreeSet::new();
        for directory in self.record.directories.iter().filter(|directory| directory.is_dir()) {
            for entry in fs::read_dir(directory)? {
                paths.extend(Some(entry?.path()).filter(|path| path.is_file()));
            }
        }
        Ok(paths)
    }

    fn restore_contents(
        &self,
        path: &Path,
        dirty: &DirtyFile,
        mut tear: Option<&mut Rng>,
    ) -> io::Result<()> {
        let mut file = File::options().write(true).open(path)?;
        if let Some(uncut) = dirty.uncut
            && tear.as_mut().is_none_or(|rng| rng.bool())
        {
            let len = io::copy(&mut File::open(self.record.path_of(uncut))?, &mut file)?;
            return file.set_len(len);
        }
        let len = file.metadata()?.len();
        let clean_len = dirty.clean_len.min(len);
        let Some(rng) = tear else { return file.set_len(clean_len) };
        file.set_len(rng.u64(clean_len..=len))?;
        // The file's new length may have reached the medium ahead of its bytes.
        if rng.bool() { file.set_len(len) } else { Ok(()) }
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
