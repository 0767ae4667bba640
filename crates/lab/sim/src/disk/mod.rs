//! A file system in memory, which follows the rules of `lastwrite-disk`. Only an fsync takes time.

mod contents;
mod directory;
mod faults;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use lastwrite_disk::{DiskFault, Faults, Time, Writeback};
use lastwrite_ledger::{DiskView, FileLen, InodeId};
use lastwrite_runtime::Disk;
use lastwrite_scenario::{DiskSpec, Filesystem, Seed};

use self::contents::Contents;
use self::directory::{ChangeId, Directory, Entry};
use crate::clock::{SimTime, VirtualClock};

/// The directory at which the volume is mounted.
pub(crate) const ROOT: &str = "/data";

/// An open file. The contents live for as long as a handle or a name leads to them.
#[derive(Clone)]
pub(crate) struct File {
    pub(crate) id: InodeId,
    contents: Rc<RefCell<Contents>>,
}

pub(crate) struct SimDisk {
    clock: Rc<VirtualClock>,
    fsync_latency: RangeInclusive<Duration>,
    /// A `slow-disk` step puts this in its place.
    slow_fsync: RefCell<Option<RangeInclusive<Duration>>>,
    writeback: Writeback,
    filesystem: Filesystem,
    latency_rng: RefCell<Rng>,
    fault_rng: RefCell<Rng>,
    directories: RefCell<BTreeMap<PathBuf, Directory>>,
    faults: Cell<Faults<SimTime>>,
    files_made: Cell<u64>,
    /// It orders the changes of names across the directories.
    changes_made: Cell<u64>,
    /// The journal has yet to commit these.
    truncations: RefCell<Vec<(ChangeId, File)>>,
}

impl Time for SimTime {
    fn since_origin(self) -> Duration {
        self.0
    }
}

impl SimDisk {
    pub(crate) fn new(clock: Rc<VirtualClock>, spec: &DiskSpec, seed: Seed, name: &str) -> Self {
        Self {
            clock,
            fsync_latency: spec.fsync.clone(),
            slow_fsync: RefCell::default(),
            writeback: Writeback::new(&spec.writeback, seed.stream(&format!("writeback {name}"))),
            filesystem: spec.filesystem,
            latency_rng: seed.stream(&format!("disk latency {name}")).into(),
            fault_rng: seed.stream(&format!("disk faults {name}")).into(),
            directories: RefCell::new(empty_volume()),
            faults: Cell::default(),
            files_made: Cell::new(0),
            changes_made: Cell::new(0),
            truncations: RefCell::default(),
        }
    }

    /// Puts a file on the medium, as if it had always been there.
    pub(crate) fn install(&self, path: &Path, bytes: Vec<u8>) -> io::Result<()> {
        let (mut directory, name) = self.parent(path)?;
        directory.force(name, Some(Entry::File(self.new_file(bytes))));
        Ok(())
    }

    pub(crate) fn read_all(&self, path: &Path) -> io::Result<Vec<u8>> {
        Ok(self.contents(&self.file(path)?).cache.clone())
    }

    pub(crate) fn is_directory(&self, path: &Path) -> bool {
        self.directories.borrow().contains_key(path)
    }

    /// Every read and every write goes through here.
    fn contents<'a>(&self, file: &'a File) -> RefMut<'a, Contents> {
        let mut contents = file.contents.borrow_mut();
        contents.inode.write_back(&self.writeback, self.faults.get(), self.clock.now());
        contents.inode.assert_fits(contents.len());
        contents
    }

    fn directory(&self, path: &Path) -> io::Result<RefMut<'_, Directory>> {
        let found = RefMut::filter_map(self.directories.borrow_mut(), |all| all.get_mut(path));
        let mut directory = found.map_err(|_| not_found())?;
        directory.journal.write_back(&self.writeback, self.faults.get(), self.clock.now());
        Ok(directory)
    }

    fn parent<'a>(&self, path: &'a Path) -> io::Result<(RefMut<'_, Directory>, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or_else(not_found)?;
        Ok((self.directory(parent)?, name))
    }

    fn entry(&self, path: &Path) -> io::Result<Option<Entry>> {
        let (directory, name) = self.parent(path)?;
        Ok(directory.entries.get(name).cloned())
    }

    /// Returns the file at `path`, or `None` if the name is free.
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

    /// Searches the files that have a name.
    fn find(&self, is_wanted: impl FnMut(&&File) -> bool) -> Option<File> {
        let directories = self.directories.borrow();
        let entries = directories.values().flat_map(|directory| directory.entries.values());
        entries.filter_map(Entry::file).find(is_wanted).cloned()
    }

    fn new_file(&self, cache: Vec<u8>) -> File {
        self.files_made.update(|count| count + 1);
        let contents = Contents { cache, ..Contents::default() };
        File { id: InodeId(self.files_made.get()), contents: Rc::new(contents.into()) }
    }

    fn link(&self, path: &Path, entry: Option<Entry>) -> io::Result<()> {
        let (mut directory, name) = self.parent(path)?;
        directory.change(self.new_change(), vec![(name, entry)], self.clock.now());
        Ok(())
    }

    fn new_change(&self) -> ChangeId {
        self.changes_made.update(|count| count + 1);
        ChangeId(self.changes_made.get())
    }

    /// On ext4, all directories share one journal, which has the truncations too.
    fn commit_all(&self, last: ChangeId) {
        for (_, file) in self.truncations.borrow_mut().extract_if(.., |(id, _)| *id <= last) {
            self.contents(&file).inode.commit_truncation();
        }
        self.directories.borrow_mut().values_mut().for_each(|directory| directory.commit(last));
    }

    /// Waits as long as an fsync takes, and says whether it worked.
    async fn flush_medium(&self) -> bool {
        let last_change = ChangeId(self.changes_made.get());
        let latency = self.slow_fsync.borrow().clone().unwrap_or(self.fsync_latency.clone());
        let (fastest, slowest) = latency.into_inner();
        let nanos = self.latency_rng.borrow_mut().u128(fastest.as_nanos()..=slowest.as_nanos());
        self.clock.sleep(Duration::from_nanos_u128(nanos)).await;
        while let Some(end) = self.until(DiskFault::StallFsync) {
            self.clock.sleep_until(end).await;
        }
        let worked = self.until(DiskFault::FailFsync).is_none();
        if worked && self.filesystem == Filesystem::Ext4 {
            self.commit_all(last_change);
        }
        worked
    }

    fn until(&self, fault: DiskFault) -> Option<SimTime> {
        self.faults.get().until(fault, self.clock.now())
    }
}

impl Disk for SimDisk {
    type File = File;

    async fn create(&self, path: &Path) -> io::Result<File> {
        if let Some(file) = self.file_if_any(path)? {
            self.truncate(&file, 0).await?;
            return Ok(file);
        }
        let file = self.new_file(Vec::new());
        self.link(path, Some(Entry::File(file.clone())))?;
        Ok(file)
    }

    async fn open(&self, path: &Path, _writable: bool) -> io::Result<File> {
        self.file(path)
    }

    async fn read(&self, file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let contents = self.contents(file);
        io::Read::read(&mut contents.cache.get(offset as usize..).unwrap_or_default(), buffer)
    }

    async fn append(&self, file: &File, bytes: &[u8]) -> io::Result<()> {
        let (contents, now) = (&mut *self.contents(file), self.clock.now());
        let room = self.faults.get().room(contents.len(), bytes.len(), now);
        contents.inode.append(contents.len(), room as u64, now);
        contents.cache.extend_from_slice(&bytes[..room]);
        if room < bytes.len() { Err(no_space()) } else { Ok(()) }
    }

    async fn overwrite(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (contents, range) = (&mut *self.contents(file), offset..offset + bytes.len() as u64);
        contents.inode.write_again(contents.len(), range, self.clock.now());
        Ok(())
    }

    async fn truncate(&self, file: &File, len: u64) -> io::Result<()> {
        if self.filesystem == Filesystem::Ext4 {
            let mut truncations = self.truncations.borrow_mut();
            truncations.retain(|(_, earlier)| earlier.id != file.id);
            truncations.push((self.new_change(), file.clone()));
        }
        self.contents(file).truncate(len, self.clock.now())
    }

    async fn len(&self, file: &File) -> io::Result<u64> {
        Ok(self.contents(file).len())
    }

    async fn sync(&self, file: &File) -> io::Result<()> {
        let len = self.contents(file).len();
        let fsync = self.contents(file).inode.begin_fsync(len, self.clock.now());
        let worked = self.flush_medium().await;
        let contents = &mut *self.contents(file);
        contents.inode.end_fsync(fsync, contents.len(), worked).then_some(()).ok_or_else(io_error)
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let file = self.file(from)?;
        // With `auto_da_alloc`, ext4 writes a file out before it lets it replace another.
        if self.file_if_any(to)?.is_some() && self.filesystem == Filesystem::Ext4 {
            let contents = &mut *self.contents(&file);
            let fsync = contents.inode.begin_fsync(contents.len(), self.clock.now());
            contents.inode.end_fsync(fsync, contents.len(), true);
        }
        let entry = Some(Entry::File(file));
        if from.parent() != to.parent() {
            return self.link(to, entry).and_then(|()| self.link(from, None));
        }
        let old_name = self.parent(from)?.1;
        let (mut directory, name) = self.parent(to)?;
        let names = vec![(old_name, None), (name, entry)];
        directory.change(self.new_change(), names, self.clock.now());
        Ok(())
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.file(path).and_then(|_| self.link(path, None))
    }

    async fn create_dir(&self, path: &Path) -> io::Result<()> {
        if self.directory(path).is_ok() {
            return Ok(());
        }
        if self.entry(path)?.is_some() {
            return Err(io::Error::new(ErrorKind::AlreadyExists, "File exists"));
        }
        if self.until(DiskFault::Full).is_some() {
            return Err(no_space());
        }
        self.link(path, Some(Entry::Directory))?;
        self.directories.borrow_mut().insert(path.to_owned(), Directory::default());
        Ok(())
    }

    async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let end = self.directory(path)?.journal.end();
        self.flush_medium().await.then_some(()).ok_or_else(io_error)?;
        self.directory(path)?.journal.commit(end);
        Ok(())
    }
}

impl DiskView for SimDisk {
    fn inode(&self, path: &Path) -> Option<InodeId> {
        Some(self.file(path).ok()?.id)
    }

    fn durable_inode(&self, path: &Path) -> Option<InodeId> {
        let durable_entry = |path| {
            let (directory, name) = self.parent(path).ok()?;
            directory.durable_entry(name).cloned()
        };
        let mut folders = path.ancestors().skip(1).take_while(|it| *it != Path::new(ROOT));
        folders.try_for_each(|folder| durable_entry(folder).map(drop))?;
        Some(durable_entry(path)?.file()?.id)
    }

    fn len_of(&self, inode: InodeId) -> Option<FileLen> {
        let file = self.find(|file| file.id == inode)?;
        let contents = self.contents(&file);
        Some(FileLen {
            written: contents.len(),
            durable: contents.inode.durable_len(contents.len()),
        })
    }

    fn bytes_used(&self) -> u64 {
        let directories = self.directories.borrow();
        let entries = directories.values().flat_map(|directory| directory.entries.values());
        entries.filter_map(Entry::file).map(|file| file.contents.borrow().len()).sum()
    }

    fn trailing_zeros(&self, inode: InodeId) -> usize {
        let count = |bytes: &[u8]| bytes.iter().rev().take_while(|byte| **byte == 0).count();
        self.find(|file| file.id == inode).map_or(0, |file| count(&self.contents(&file).cache))
    }

    fn has_dropped_pages(&self) -> bool {
        self.find(|file| self.contents(file).inode.has_holes()).is_some()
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
