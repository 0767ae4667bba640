//! A file system that knows what a power cut would leave of it.
//!
//! It promises what POSIX promises and no more: contents are durable after an fsync of the file,
//! names after an fsync of their directory, and both once the kernel has written them back. Only
//! an fsync takes time.

pub(crate) mod damage;
mod directory;
mod dropped;
mod faults;
mod inode;
#[cfg(test)]
mod tests;
mod writeback;

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use lastwrite_ledger::DiskView;
use lastwrite_runtime::Disk;
use lastwrite_scenario::{DiskSpec, Seed};

use self::directory::{Change, Directory, Entry};
use self::inode::Inode;
use self::writeback::Writeback;
use crate::timeline::{Moment, Timeline};

/// The directory at which the volume is mounted.
pub(crate) const ROOT: &str = "/data";
/// A full disk still has room in the last block of each file.
const BLOCK_BYTES: usize = 4096;

/// An open file. The inode lives for as long as a handle or a name leads to it.
#[derive(Clone, Default)]
pub(crate) struct File(Rc<RefCell<Inode>>);

pub(crate) struct SimDisk {
    timeline: Rc<Timeline>,
    fsync_latency: RangeInclusive<Duration>,
    writeback: Writeback,
    latency_rng: RefCell<Rng>,
    fault_rng: RefCell<Rng>,
    directories: RefCell<BTreeMap<PathBuf, Directory>>,
    stalled_until: Cell<Moment>,
    failing_until: Cell<Moment>,
    full_until: Cell<Moment>,
}

impl SimDisk {
    pub(crate) fn new(timeline: Rc<Timeline>, spec: &DiskSpec, seed: Seed, name: &str) -> Self {
        Self {
            timeline,
            fsync_latency: spec.fsync.clone(),
            writeback: Writeback::new(&spec.writeback, seed.stream(&format!("writeback {name}"))),
            latency_rng: seed.stream(&format!("disk latency {name}")).into(),
            fault_rng: seed.stream(&format!("disk faults {name}")).into(),
            directories: RefCell::new(empty_volume()),
            stalled_until: Cell::default(),
            failing_until: Cell::default(),
            full_until: Cell::default(),
        }
    }

    /// Puts a file on the medium, as if it had always been there.
    pub(crate) fn install(&self, path: &Path, bytes: Vec<u8>) -> io::Result<()> {
        let (mut directory, name) = self.parent(path)?;
        directory.force(name, Some(Entry::File(File(Rc::new(Inode::durable(bytes).into())))));
        Ok(())
    }

    /// Whether the kernel has by now written back what has been dirty `since`.
    ///
    /// Writeback needs no timer: whoever touches a file or a directory first catches up on it.
    fn is_written_back(&self, since: Option<Moment>) -> bool {
        let working_from = self.stalled_until.get().max(self.failing_until.get());
        since.is_some_and(|since| {
            self.writeback.time_for(since).max(working_from) <= self.timeline.now()
        })
    }

    fn inode<'a>(&self, file: &'a File) -> RefMut<'a, Inode> {
        let mut inode = file.0.borrow_mut();
        if self.is_written_back(inode.dirty_since()) {
            inode.write_back();
        }
        inode
    }

    fn write_back_directory(&self, directory: &mut Directory) {
        if self.is_written_back(directory.dirty_since()) {
            directory.commit(directory.changes_made());
        }
    }

    fn directory(&self, path: &Path) -> io::Result<RefMut<'_, Directory>> {
        let found = RefMut::filter_map(self.directories.borrow_mut(), |all| all.get_mut(path));
        let mut directory = found.map_err(|_| not_found())?;
        self.write_back_directory(&mut directory);
        Ok(directory)
    }

    fn parent<'a>(&self, path: &'a Path) -> io::Result<(RefMut<'_, Directory>, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or_else(not_found)?;
        Ok((self.directory(parent)?, name))
    }

    fn entry(&self, path: &Path) -> io::Result<Option<Entry>> {
        let (directory, name) = self.parent(path)?;
        Ok(directory.get(name).cloned())
    }

    /// The file at `path`, or `None` if the name is free.
    fn file_if_any(&self, path: &Path) -> io::Result<Option<File>> {
        match self.entry(path)? {
            None => Ok(None),
            Some(Entry::File(file)) => Ok(Some(file)),
            Some(Entry::Directory) => {
                Err(io::Error::new(ErrorKind::IsADirectory, "Is a directory"))
            }
        }
    }

    fn file(&self, path: &Path) -> io::Result<File> {
        self.file_if_any(path)?.ok_or_else(not_found)
    }

    fn link(&self, path: &Path, entry: Entry, replacing: Option<&OsStr>) -> io::Result<()> {
        let (mut directory, name) = self.parent(path)?;
        let change =
            Change { unlink: replacing.map(OsStr::to_owned), link: Some((name.to_owned(), entry)) };
        directory.change(change, self.timeline.now());
        Ok(())
    }

    /// Waits as long as an fsync takes, and says whether it worked.
    async fn flush_medium(&self) -> io::Result<()> {
        let (fastest, slowest) = (self.fsync_latency.start(), self.fsync_latency.end());
        let nanos = self.latency_rng.borrow_mut().u128(fastest.as_nanos()..=slowest.as_nanos());
        self.timeline.sleep(Duration::from_nanos_u128(nanos)).await;
        while self.timeline.now() < self.stalled_until.get() {
            self.timeline.sleep_until(self.stalled_until.get()).await;
        }
        if self.timeline.now() < self.failing_until.get() {
            return Err(io_error());
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.timeline.now() < self.full_until.get()
    }
}

impl Disk for SimDisk {
    type File = File;

    async fn create(&self, path: &Path) -> io::Result<File> {
        if let Some(file) = self.file_if_any(path)? {
            self.truncate(&file, 0).await?;
            return Ok(file);
        }
        let file = File::default();
        self.link(path, Entry::File(file.clone()), None)?;
        Ok(file)
    }

    async fn open(&self, path: &Path, _writable: bool) -> io::Result<File> {
        self.file(path)
    }

    async fn read(&self, file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let inode = self.inode(file);
        io::Read::read(&mut inode.bytes().get(offset as usize..).unwrap_or_default(), buffer)
    }

    async fn append(&self, file: &File, bytes: &[u8]) -> io::Result<()> {
        let mut inode = self.inode(file);
        let len = inode.bytes().len();
        let room =
            if self.is_full() { len.next_multiple_of(BLOCK_BYTES) - len } else { usize::MAX };
        inode.append(&bytes[..bytes.len().min(room)], self.timeline.now());
        if bytes.len() > room { Err(no_space()) } else { Ok(()) }
    }

    async fn overwrite(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.inode(file).write_again(offset as usize, bytes.len(), self.timeline.now());
        Ok(())
    }

    async fn truncate(&self, file: &File, len: u64) -> io::Result<()> {
        self.inode(file).truncate(len as usize, self.timeline.now());
        Ok(())
    }

    async fn len(&self, file: &File) -> io::Result<u64> {
        Ok(self.inode(file).bytes().len() as u64)
    }

    async fn sync(&self, file: &File) -> io::Result<()> {
        let flush = self.inode(file).begin_flush(self.timeline.now());
        let result = self.flush_medium().await;
        let mut inode = self.inode(file);
        match result {
            Ok(()) if inode.has_failed_since(flush) => return Err(io_error()),
            Ok(()) => inode.finish_flush(flush),
            Err(_) => inode.fail_flush(flush),
        }
        result
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let entry = Entry::File(self.file(from)?);
        self.file_if_any(to)?;
        if from.parent() == to.parent() {
            return self.link(to, entry, from.file_name());
        }
        self.link(to, entry, None)?;
        self.remove(from).await
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.file(path)?;
        let (mut directory, name) = self.parent(path)?;
        directory.change(Change { unlink: Some(name.to_owned()), link: None }, self.timeline.now());
        Ok(())
    }

    async fn create_dir(&self, path: &Path) -> io::Result<()> {
        if self.directory(path).is_ok() {
            return Ok(());
        }
        if self.entry(path)?.is_some() {
            return Err(io::Error::new(ErrorKind::AlreadyExists, "File exists"));
        }
        if self.is_full() {
            return Err(no_space());
        }
        self.link(path, Entry::Directory, None)?;
        self.directories.borrow_mut().insert(path.to_owned(), Directory::default());
        Ok(())
    }

    async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let changes = self.directory(path)?.changes_made();
        self.flush_medium().await?;
        self.directory(path)?.commit(changes);
        Ok(())
    }
}

impl DiskView for SimDisk {
    fn durable_len(&self, path: &Path) -> Option<u64> {
        Some(self.inode(&self.file(path).ok()?).durable_len() as u64)
    }

    fn has_dropped_pages(&self) -> bool {
        let directories = self.directories.borrow();
        let mut entries = directories.values().flat_map(Directory::entries);
        entries
            .any(|(_, it)| matches!(it, Entry::File(file) if self.inode(file).has_dropped_pages()))
    }
}

fn empty_volume() -> BTreeMap<PathBuf, Directory> {
    BTreeMap::from([(ROOT.into(), Directory::default())])
}

fn not_found() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "No such file or directory")
}

fn io_error() -> io::Error {
    io::Error::other("Input/output error")
}

fn no_space() -> io::Error {
    io::Error::new(ErrorKind::StorageFull, "No space left on device")
}
