//! What a scenario can do to a disk.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lastwrite_config::Config;
use lastwrite_scenario::{Damage, DiskFault, StoredFile, Unsynced};

use super::damage::{self, Harm};
use super::directory::Entry;
use super::{ROOT, SimDisk, empty_volume};

impl SimDisk {
    /// Without a `span` the fault lasts for ever.
    pub(crate) fn impair(&self, fault: DiskFault, span: Option<Duration>) {
        // What was due before the fault began is not held up by it.
        self.catch_up_on_writeback();
        let until = match fault {
            DiskFault::StallFsync => &self.stalled_until,
            DiskFault::FailFsync => &self.failing_until,
            DiskFault::Full => &self.full_until,
        };
        until.update(|until| until.max(self.timeline.now() + span.unwrap_or(FOR_EVER)));
    }

    pub(crate) fn lose_power(&self, unsynced: Unsynced) {
        self.catch_up_on_writeback();
        let mut rng = self.fault_rng.borrow_mut();
        let mut before = self.directories.take();
        let mut reachable = vec![PathBuf::from(ROOT)];
        while let Some(path) = reachable.pop() {
            let mut directory = before.remove(&path).unwrap_or_default();
            if unsynced == Unsynced::Torn {
                directory.commit(rng.u64(directory.changes_committed()..=directory.changes_made()));
            }
            directory.lose_power();
            for (name, entry) in directory.entries() {
                match (entry, unsynced) {
                    (Entry::Directory, _) => reachable.push(path.join(name)),
                    (Entry::File(file), Unsynced::Dropped) => self.inode(file).lose_power(),
                    (Entry::File(file), Unsynced::Torn) => self.inode(file).tear(&mut rng),
                }
            }
            self.directories.borrow_mut().insert(path, directory);
        }
    }

    /// Replaces the volume by an empty one. Files that are open stay usable, without a name.
    pub(crate) fn wipe(&self) {
        self.directories.replace(empty_volume());
    }

    pub(crate) fn locate(&self, file: StoredFile, config: &Config) -> io::Result<PathBuf> {
        damage::locate(file, config, |manifest| self.contents(manifest))
    }

    pub(crate) fn contents(&self, path: &Path) -> io::Result<Vec<u8>> {
        Ok(self.inode(&self.file(path)?).bytes().to_vec())
    }

    pub(crate) fn corrupt(&self, path: &Path, how: Damage) -> io::Result<()> {
        let file = self.file(path)?;
        if how == Damage::Remove {
            let (mut directory, name) = self.parent(path)?;
            directory.force(name, None);
            return Ok(());
        }
        let mut inode = self.inode(&file);
        let harm = Harm::choose(inode.bytes(), how, &mut self.fault_rng.borrow_mut())?;
        inode.damage(|bytes| harm.apply(bytes));
        Ok(())
    }

    fn catch_up_on_writeback(&self) {
        for directory in self.directories.borrow_mut().values_mut() {
            self.write_back_directory(directory);
            directory.possible_files().for_each(|file| drop(self.inode(file)));
        }
    }
}

/// Longer than any run, and short enough to count in ticks.
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);
