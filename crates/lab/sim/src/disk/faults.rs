//! What a scenario can do to a disk.

use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lastwrite_disk::DiskFault;
use lastwrite_scenario::{Damage, Filesystem, Unsynced};

use super::directory::{ChangeId, Entry};
use super::{ROOT, SimDisk, empty_volume};

impl SimDisk {
    /// Without a `span` the fault lasts for ever.
    pub(crate) fn impair(&self, fault: DiskFault, span: Option<Duration>) {
        // What was due before the fault began is not held up by it.
        self.catch_up_on_writeback();
        let mut faults = self.faults.get();
        faults.inject(fault, span, self.clock.now());
        self.faults.set(faults);
    }

    /// An fsync that has begun keeps its time.
    pub(crate) fn slow_down(&self, fsync: Option<RangeInclusive<Duration>>) {
        self.slow_fsync.replace(fsync);
    }

    pub(crate) fn lose_power(&self, unsynced: Unsynced) {
        self.catch_up_on_writeback();
        let mut tear = (unsynced == Unsynced::Torn).then(|| self.fault_rng.borrow_mut());
        if let (Some(rng), Filesystem::Ext4) = (&mut tear, self.filesystem) {
            self.commit_all(rng.choice(self.tear_points()).unwrap_or_default());
        }
        self.truncations.take();
        let mut before = self.directories.take();
        let mut reachable = vec![PathBuf::from(ROOT)];
        while let Some(path) = reachable.pop() {
            let mut directory = before.remove(&path).unwrap_or_default();
            if let (Some(rng), Filesystem::Posix) = (&mut tear, self.filesystem) {
                directory.journal.tear(rng);
            }
            directory.undo_pending();
            for (name, entry) in &directory.entries {
                match entry {
                    Entry::Directory => reachable.push(path.join(name)),
                    Entry::File(file) => self.contents(file).lose_power(tear.as_deref_mut()),
                }
            }
            self.directories.borrow_mut().insert(path, directory);
        }
    }

    /// Replaces the volume by an empty one. Files that are open stay usable, without a name.
    pub(crate) fn wipe(&self) {
        self.directories.replace(empty_volume());
    }

    /// Changes stored bytes behind the kernel's back, so whatever was durable stays so.
    pub(crate) fn corrupt(&self, path: &Path, how: Damage) -> io::Result<()> {
        let file = self.file(path)?;
        if how == Damage::Remove {
            let (mut directory, name) = self.parent(path)?;
            directory.force(name, None);
            return Ok(());
        }
        let contents = &mut *self.contents(&file);
        how.apply(&mut contents.cache, &mut self.fault_rng.borrow_mut())?;
        contents.inode.shorten(contents.len());
        Ok(())
    }

    /// A shared journal can end after any of the pending changes, or before them all.
    fn tear_points(&self) -> Vec<ChangeId> {
        let directories = self.directories.borrow();
        let pending = directories.values().flat_map(|directory| directory.journal.pending());
        pending.map(|undo| undo.id).chain([ChangeId::default()]).collect()
    }

    fn catch_up_on_writeback(&self) {
        for directory in self.directories.borrow_mut().values_mut() {
            directory.journal.write_back(&self.writeback, self.faults.get(), self.clock.now());
            directory.possible_files().for_each(|file| drop(self.contents(file)));
        }
    }
}
