//! The faults that strike a member's files while its process is down.

use std::cell::RefCell;
use std::path::PathBuf;
use std::{fs, io};

use fastrand::Rng;
use lastwrite_config::Config;
use lastwrite_scenario::{Damage, StoredFile, Unsynced};

pub(crate) struct Disk {
    folder: PathBuf,
    /// The last process to start has named its files by this.
    config: RefCell<Config>,
    rng: RefCell<Rng>,
}

impl Disk {
    pub(crate) fn new(folder: PathBuf, rng: Rng) -> Self {
        Self { folder, config: RefCell::default(), rng: rng.into() }
    }

    pub(crate) fn set_config(&self, mut config: Config) {
        config.dir = self.folder.clone();
        self.config.replace(config);
    }

    /// Only our own server records what it has not synced.
    pub(crate) fn lose_unsynced(&self, unsynced: Unsynced) -> io::Result<()> {
        let tear = (unsynced == Unsynced::Torn).then(|| self.rng.borrow_mut().u64(..));
        lastwrite_control::cut_power(&self.folder, tear)
    }

    pub(crate) fn corrupt(&self, file: StoredFile, how: Damage) -> Result<(), String> {
        let path = file.locate(&self.config.borrow(), |manifest| fs::read(manifest));
        let path = path.map_err(|error| format!("its manifest names no increment: {error}"))?;
        let damage = || {
            if how == Damage::Remove {
                return fs::remove_file(&path);
            }
            let mut bytes = fs::read(&path)?;
            how.apply(&mut bytes, &mut self.rng.borrow_mut())?;
            fs::write(&path, bytes)
        };
        damage().map_err(|error| format!("{}: {error}", path.display()))
    }

    /// The folder itself stays, since a process may be running in it.
    pub(crate) fn wipe(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            match entry.file_type()?.is_dir() {
                true if entry.file_name() == "lastwrite-faults" => {}
                true => fs::remove_dir_all(entry.path())?,
                false => fs::remove_file(entry.path())?,
            }
        }
        Ok(())
    }
}
