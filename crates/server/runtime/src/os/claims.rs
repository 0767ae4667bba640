//! Keeps two servers from writing one file.
//!
//! A data file is replaced by a rename, so a lock on it would not last. The lock is on its folder
//! instead, at an offset that stands for its name. That needs no lock file, and so works on a disk
//! that is full or read-only, and it ends with the process.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use lastwrite_config::Config;

/// For each file that is ours, an open folder holds the lock.
#[derive(Default)]
pub(super) struct Claims(Mutex<BTreeMap<PathBuf, File>>);

impl Claims {
    /// Claims the files that the server will write of its own accord. It claims any other when
    /// it is told to write it, so servers that keep nothing can share a folder.
    pub(super) fn claim_at_start(&self, config: &Config) -> io::Result<()> {
        let (aof, rdb) = (config.aof_manifest_path(), config.rdb_path());
        let paths = match config.sentinel {
            Some(_) => [config.file.clone(), None],
            None => [config.appendonly.then_some(aof), (!config.save.is_empty()).then_some(rdb)],
        };
        for path in paths.into_iter().flatten() {
            // The node meets any other error again, and says what it means there.
            if self.claim(&path).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
                return Err(io::Error::other(format!(
                    "Another server is using {}. Give each one its own files, or its own dir. \
                     Exiting.",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    pub(super) fn claim(&self, path: &Path) -> io::Result<()> {
        let folder = path.with_file_name("").canonicalize()?;
        let name = path.file_name().unwrap_or_default();
        let mut held = self.0.lock().expect("nothing panics with the claims locked");
        if let Entry::Vacant(entry) = held.entry(folder.join(name)) {
            let lock = File::open(&folder)?;
            if is_contested(&lock, name.as_encoded_bytes()) {
                return Err(io::Error::new(ErrorKind::ResourceBusy, "another server is using it"));
            }
            entry.insert(lock);
        }
        Ok(())
    }
}

/// A folder takes only shared locks. So each server takes one, and then looks for another's.
/// A file system without locks is no reason not to serve.
#[cfg(target_os = "linux")]
fn is_contested(folder: &File, name: &[u8]) -> bool {
    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc::{F_RDLCK, F_UNLCK, F_WRLCK, SEEK_SET, flock};

    let offset = crc64::crc64(0, name) >> 33;
    let range = |kind: i32| flock {
        l_type: kind as _,
        l_whence: SEEK_SET as _,
        l_start: offset as _,
        l_len: 1,
        l_pid: 0,
    };
    let mut other = range(F_WRLCK);
    fcntl(folder, FcntlArg::F_OFD_SETLK(&range(F_RDLCK))).is_ok()
        && fcntl(folder, FcntlArg::F_OFD_GETLK(&mut other)).is_ok()
        && i32::from(other.l_type) != F_UNLCK
}

/// Elsewhere, a lock on a part of a file ends when the process closes any descriptor of it.
#[cfg(not(target_os = "linux"))]
fn is_contested(_folder: &File, _name: &[u8]) -> bool {
    false
}
