//! Knows what a power cut would leave of the real files, by the rules of `lastwrite-disk`.
//!
//! Every change goes to the real file system at once. Beside the data, a [`UndoRecord`] says how to
//! undo those that no fsync has covered: how much of each file is durable, and what each changed
//! name led to before.

mod power;
mod record;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use lastwrite_disk::{DiskFault, FsyncId, JournalPosition};
use rustix::io::Errno;

pub use self::power::cut_power;
use self::record::{Backup, Change, FileId, Inode, UndoRecord};

pub(crate) struct Volume {
    pub(crate) record: UndoRecord,
    /// These backups were in use at the last save.
    kept: BTreeSet<Backup>,
    _lock: Lock,
}

/// An fsync that has begun.
pub(crate) enum Fsync {
    File(FsyncId),
    Directory(PathBuf, JournalPosition),
}

struct Lock(File);

impl Lock {
    /// Returns `None` if another process has it.
    fn take(dir: &Path) -> io::Result<Option<Self>> {
        let dir = File::open(dir)?;
        match dir.try_lock() {
            Ok(()) => Ok(Some(Self(dir))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    /// Closing is not enough while a child that another thread is starting shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Drops the record in `dir`, which a process that does not keep it would make untrue.
pub(crate) fn forget(dir: &Path) -> io::Result<()> {
    if UndoRecord::exists(dir)
        && let Some(_lock) = Lock::take(dir)?
    {
        fs::remove_dir_all(record::folder(dir)).map_err(|error| unusable(dir, &error))?;
    }
    Ok(())
}

fn unusable(dir: &Path, error: &io::Error) -> io::Error {
    let text = format!(
        "Cannot use {}: {error}. Remove that folder to start afresh; the data needs none of it.",
        record::folder(dir).display()
    );
    io::Error::new(error.kind(), text)
}

/// Sets the delay that the next process with `control-faults` in `dir` starts with.
pub fn delay_fsync(dir: &Path, delay: Duration) -> io::Result<()> {
    let mut volume = Volume::open(&dir.canonicalize()?)?;
    volume.record.fsync_delay = delay;
    volume.save()
}

impl Volume {
    /// `dir` must be canonical.
    pub(crate) fn open(dir: &Path) -> io::Result<Self> {
        let lock = Lock::take(dir)?.ok_or_else(|| {
            io::Error::other(format!(
                "A process with control-faults is running in {}. End it, or choose another dir.",
                dir.display()
            ))
        })?;
        let record = UndoRecord::load(dir)
            .and_then(|record| {
                record.save().and_then(|()| record.remove_unused_backups()).map(|()| record)
            })
            .map_err(|error| unusable(dir, &error))?;
        Ok(Self { kept: record.kept(), record, _lock: lock })
    }

    pub(crate) fn save(&mut self) -> io::Result<()> {
        self.record.inodes.0.retain(|_, inode| !inode.is_idle());
        self.record.save()?;
        let kept = self.record.kept();
        if std::mem::replace(&mut self.kept, kept) == self.kept {
            return Ok(());
        }
        self.record.remove_unused_backups()
    }

    /// Returns the time, once the record has caught up with it.
    fn now(&mut self) -> SystemTime {
        let now = SystemTime::now();
        self.record.write_back(now);
        now
    }

    /// A `span` of zero lifts the fault.
    pub(crate) fn impair(&mut self, fault: DiskFault, span: Option<Duration>) -> io::Result<()> {
        let now = self.now();
        match span {
            Some(Duration::ZERO) => self.record.faults.lift(fault),
            _ => self.record.faults.inject(fault, span, now),
        }
        self.save()
    }

    pub(crate) fn time_left(&self, fault: DiskFault) -> Option<Duration> {
        let now = SystemTime::now();
        self.record.faults.until(fault, now)?.duration_since(now).ok()
    }

    // Contents

    pub(crate) fn will_write(&mut self, path: &Path) {
        self.record.directories.extend(path.parent().map(Path::to_owned));
    }

    pub(crate) fn append(&mut self, mut file: &File, bytes: &[u8]) -> io::Result<()> {
        let metadata = file.metadata()?;
        let room = self.record.faults.room(metadata.len(), bytes.len(), SystemTime::now());
        self.note_write(&metadata, |inode, now| inode.append(metadata.len(), room as u64, now))?;
        file.write_all(&bytes[..room])?;
        if room < bytes.len() { Err(Errno::NOSPC.into()) } else { Ok(()) }
    }

    pub(crate) fn will_overwrite(&mut self, file: &Metadata, bytes: Range<u64>) -> io::Result<()> {
        self.note_write(file, |inode, now| inode.write_again(file.len(), bytes, now))
    }

    fn note_write(
        &mut self,
        file: &Metadata,
        write: impl FnOnce(&mut Inode, SystemTime),
    ) -> io::Result<()> {
        let (now, inode) = (self.now(), self.inode(file));
        let was_dirty = inode.dirty().is_some();
        write(inode, now);
        // A further write to a dirty file changes nothing that is stored, unless it fills a hole.
        if inode.dirty().is_some() != was_dirty || inode.has_holes() { self.save() } else { Ok(()) }
    }

    pub(crate) fn will_truncate(&mut self, mut file: &File, len: u64) -> io::Result<()> {
        let (metadata, now, dir) = (file.metadata()?, self.now(), self.record.dir.clone());
        let spare = self.record.next_backup()?;
        self.inode(&metadata).truncate(metadata.len(), len, now, |uncut, cut, holes| {
            // The first copy is of the whole clean prefix, so it serves for later cuts too.
            if uncut.is_none() {
                file.rewind()?;
                io::copy(&mut file.take(cut.end), &mut File::create(spare.path(&dir))?)?;
            }
            zero(&File::options().write(true).open(uncut.get_or_insert(spare).path(&dir))?, holes)
        })?;
        self.save()
    }

    /// Someone else may have cut the file short, which must not trip the inode's assertions.
    fn inode(&mut self, file: &Metadata) -> &mut Inode {
        let inode = self.record.inodes.0.entry(FileId::of(file)).or_default();
        inode.shorten(file.len());
        inode
    }

    // Names

    pub(crate) fn will_create(&mut self, path: &Path) -> io::Result<()> {
        self.will_write(path);
        match File::open(path) {
            Ok(file) => self.will_truncate(&file, 0),
            Err(error) if error.kind() == ErrorKind::NotFound => self.will_change(&[path]),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn will_create_dir(&mut self, path: &Path) -> io::Result<()> {
        match path.ancestors().take_while(|path| !path.exists()).last() {
            None => Ok(()),
            Some(_) if self.time_left(DiskFault::Full).is_some() => Err(Errno::NOSPC.into()),
            Some(outermost) => self.will_change(&[outermost]),
        }
    }

    pub(crate) fn will_rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        from.symlink_metadata()?;
        self.will_write(to);
        if from.parent() == to.parent() {
            return self.will_change(&[from, to]);
        }
        self.will_change(&[to]).and_then(|()| self.will_change(&[from]))
    }

    pub(crate) fn will_remove(&mut self, path: &Path) -> io::Result<()> {
        path.symlink_metadata().and_then(|_| self.will_change(&[path]))
    }

    /// `paths` lie in one directory.
    fn will_change(&mut self, paths: &[&Path]) -> io::Result<()> {
        let (at, mut names) = (self.now(), Vec::new());
        for &path in paths {
            let old = path.symlink_metadata().is_ok().then(|| self.back_up(path));
            names.push((path.to_owned(), old.transpose()?));
        }
        let directory = paths[0].parent().unwrap_or(paths[0]).to_owned();
        let serial = self.record.next_serial();
        self.record.changes.record(Change { serial, at, directory, names });
        self.save()
    }

    fn back_up(&mut self, path: &Path) -> io::Result<Backup> {
        let kept = self.record.next_backup()?;
        let to = kept.path(&self.record.dir);
        // A link cannot cross file systems, and the configuration file may be on another.
        fs::hard_link(path, &to).or_else(|_| fs::copy(path, &to).map(drop)).map(|()| kept)
    }

    // Fsyncs

    pub(crate) fn begin_fsync(&mut self, file: &File) -> io::Result<Fsync> {
        let (metadata, now) = (file.metadata()?, self.now());
        Ok(Fsync::File(self.inode(&metadata).begin_fsync(metadata.len(), now)))
    }

    pub(crate) fn begin_directory_fsync(&mut self, path: &Path) -> Fsync {
        Fsync::Directory(path.to_owned(), self.record.changes.journal(path).end())
    }

    /// A failed fsync of a file drops its dirty pages. One of a directory leaves its changes pending.
    pub(crate) fn end_fsync(
        &mut self,
        fsync: Fsync,
        file: &File,
        mut synced: io::Result<()>,
    ) -> io::Result<()> {
        match fsync {
            Fsync::File(id) => {
                let metadata = file.metadata()?;
                if !self.inode(&metadata).end_fsync(id, metadata.len(), synced.is_ok()) {
                    synced = synced.and(Err(Errno::IO.into()));
                }
            }
            Fsync::Directory(path, end) if synced.is_ok() => {
                self.record.changes.journal(&path).commit(end);
            }
            Fsync::Directory(..) => return synced,
        }
        self.save().and(synced)
    }
}

fn zero(file: &File, ranges: Vec<Range<u64>>) -> io::Result<()> {
    let zero = |it: Range<u64>| file.write_all_at(&vec![0; (it.end - it.start) as usize], it.start);
    ranges.into_iter().try_for_each(zero)
}
