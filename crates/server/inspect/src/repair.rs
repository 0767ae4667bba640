//! Writes what is sound to a new file or folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::source::Listing;
use crate::{Error, Inspection, Part};

impl Inspection {
    /// An empty copy would let a server start as if all were well, and then overwrite its backups.
    pub fn is_repairable(&self) -> bool {
        self.census.keys > 0 || self.has_functions
    }

    /// The copy appears whole, or not at all.
    pub fn repair(&self, target: &Path) -> Result<(), Error> {
        let kept: Vec<_> = self.files.iter().filter(|part| part.is_kept()).collect();
        let Some(first) = kept.first().filter(|_| self.is_repairable()) else {
            return Err(Error::NothingToKeep);
        };
        if target.symlink_metadata().is_ok() {
            return Err(Error::Exists(target.to_owned()));
        }
        let failed = |cause| Error::Write(target.to_owned(), cause);
        let beside = std::path::absolute(target).map_err(failed)?.with_file_name("");
        let workshop = tempfile::tempdir_in(&beside).map_err(failed)?;
        let draft = workshop.path().join("draft");
        match &self.listing {
            None => copy(first, &draft)?.map_err(failed)?,
            Some(listing) => {
                fs::create_dir(&draft).map_err(failed)?;
                for part in &kept {
                    copy(part, &draft.join(&part.name))?.map_err(failed)?;
                }
                write_manifest(listing, &kept, &draft).map_err(failed)?;
            }
        }
        let publish = || {
            File::open(&draft)?.sync_all()?;
            // The data must be no easier to read than it was.
            fs::set_permissions(&draft, fs::metadata(&self.place)?.permissions())?;
            fs::rename(&draft, target)?;
            File::open(&beside)?.sync_all()
        };
        publish().map_err(failed)
    }
}

fn copy(part: &Part, target: &Path) -> Result<io::Result<()>, Error> {
    let mut file = match File::create_new(target) {
        Ok(file) => file,
        Err(error) => return Ok(Err(error)),
    };
    Ok(part.stream(|block| file.write_all(block))?.and_then(|()| {
        file.set_permissions(fs::metadata(&part.path)?.permissions())?;
        file.sync_all()
    }))
}

fn write_manifest(listing: &Listing, kept: &[&Part], folder: &Path) -> io::Result<()> {
    let mut manifest = listing.manifest.clone();
    manifest.history.clear();
    manifest.increments.retain(|entry| kept.iter().any(|part| part.name == entry.name));
    let mut file = File::create_new(folder.join(&listing.name))?;
    file.write_all(&manifest.to_bytes())?;
    file.sync_all()
}
