//! Knows what a power cut would leave of the real files, by the rules of the simulator's disk.
//!
//! Every change goes to the real file system at once. Beside the data, a [`Record`] says how to
//! undo those that no fsync has covered: how much of each file is durable, and what each changed
//! name led to before.

mod dropped;
mod power;
mod record;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::io::Errno;

pub use self::power::cut_power;
use self::record::{Change, DirtyFile, FileId, Kept, Record, Serial};
use lastwrite_proto::DiskFault;

/// A full disk still has room in the last block of each file.
const BLOCK_BYTES: u64 = 4096;
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

pub(crate) struct Volume {
    record: Record,
    /// The kept files as of the last sweep.
    kept: BTreeSet<Kept>,
    flushing: BTreeMap<Serial, FileFlush>,
    _lock: Lock,
}

/// An fsync that has begun.
pub(crate) struct Flush {
    serial: Serial,
    /// `None` for a file.
    directory: Option<PathBuf>,
}

/// What an fsync of a file set out to make durable, less what has been truncated since.
struct FileFlush {
    id: FileId,
    began: SystemTime,
    len: u64,
    truncated: bool,
    /// Another fsync of the file, which waited for the same pages, has failed meanwhile.
    failed: bool,
}

struct Lock(File);

impl Lock {
    /// `None` if another process has it.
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
    if Record::exists(dir)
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

impl Volume {
    /// `dir` must be canonical.
    pub(crate) fn open(dir: &Path) -> io::Result<Self> {
        let lock = Lock::take(dir)?.ok_or_else(|| {
            io::Error::other(format!(
                "A process with control-faults is running in {}. End it, or choose another dir.",
                dir.display()
            ))
        })?;
        let record = Record::load(dir)
            .and_then(|record| record.save().and_then(|()| record.sweep()).map(|()| record))
            .map_err(|error| unusable(dir, &error))?;
        Ok(Self { kept: record.kept(), record, flushing: BTreeMap::new(), _lock: lock })
    }

    fn save(&mut self) -> io::Result<()> {
        self.record.save()?;
        let kept = self.record.kept();
        if std::mem::replace(&mut self.kept, kept) == self.kept {
            return Ok(());
        }
        self.record.sweep()
    }

    /// The time, once the record has caught up with it.
    fn now(&mut self) -> SystemTime {
        let now = SystemTime::now();
        self.record.write_back(now);
        now
    }

    // Faults

    pub(crate) fn impair(&mut self, fault: DiskFault, span: Option<Duration>) -> io::Result<()> {
        let end = self.now() + span.unwrap_or(FOR_EVER).min(FOR_EVER);
        let until = self.until(fault);
        *until = (*until).max(Some(end)).filter(|_| span != Some(Duration::ZERO));
        self.save()
    }

    pub(crate) fn time_left(&mut self, fault: DiskFault) -> Option<Duration> {
        self.until(fault).and_then(|until| until.duration_since(SystemTime::now()).ok())
    }

    fn until(&mut self, fault: DiskFault) -> &mut Option<SystemTime> {
        match fault {
            DiskFault::StallFsync => &mut self.record.stalled_until,
            DiskFault::FailFsync => &mut self.record.failing_until,
            DiskFault::Full => &mut self.record.full_until,
            DiskFault::Unspecified => unreachable!("the service refuses it"),
        }
    }

    pub(crate) fn fsync_delay(&self) -> Duration {
        self.record.fsync_delay
    }

    pub(crate) fn set_fsync_delay(&mut self, delay: Duration) -> io::Result<()> {
        self.record.fsync_delay = delay;
        self.save()
    }

    pub(crate) fn clock_offset_ms(&self) -> i64 {
        self.record.clock_offset_ms
    }

    pub(crate) fn set_clock_offset_ms(&mut self, offset_ms: i64) -> io::Result<()> {
        self.record.clock_offset_ms = offset_ms;
        self.save()
    }

    // Contents

    pub(crate) fn will_write(&mut self, path: &Path) {
        self.record.directories.extend(path.parent().map(Path::to_owned));
    }

    pub(crate) fn append(&mut self, mut file: &File, bytes: &[u8]) -> io::Result<()> {
        let metadata = file.metadata()?;
        let room = match self.time_left(DiskFault::Full) {
            Some(_) => (metadata.len().next_multiple_of(BLOCK_BYTES) - metadata.len()) as usize,
            None => usize::MAX,
        };
        let len = bytes.len().min(room);
        self.will_overwrite(&metadata, metadata.len()..metadata.len() + len as u64)?;
        file.write_all(&bytes[..len])?;
        if bytes.len() > room { Err(Errno::NOSPC.into()) } else { Ok(()) }
    }

    pub(crate) fn will_overwrite(&mut self, file: &Metadata, bytes: Range<u64>) -> io::Result<()> {
        self.dirty(file)?;
        let now = self.record.next_serial();
        if self.record.dropped.on_write(FileId::of(file), bytes, now) {
            self.save()
        } else {
            Ok(())
        }
    }

    pub(crate) fn will_truncate(&mut self, mut file: &File, len: u64) -> io::Result<()> {
        let index = self.dirty(&file.metadata()?)?;
        let DirtyFile { id, clean_len, uncut, .. } = self.record.files[index];
        for flush in self.flushing.values_mut().filter(|flush| flush.id == id) {
            (flush.len, flush.truncated) = (flush.len.min(len), true);
        }
        if len < clean_len && uncut.is_none() {
            file.rewind()?;
            let copy = |to: &Path| io::copy(&mut file.take(clean_len), &mut File::create(to)?);
            self.record.files[index].uncut = Some(self.record.keep(|to| copy(to).map(drop))?);
        }
        self.record.files[index].clean_len = clean_len.min(len);
        self.record.dropped.on_truncate(id, len);
        self.save()
    }

    /// Notes that a file is about to change, and returns its place in the record.
    fn dirty(&mut self, file: &Metadata) -> io::Result<usize> {
        let (id, since) = (FileId::of(file), self.now());
        let files = &mut self.record.files;
        let known = |dirty: &DirtyFile| dirty.id == id && dirty.clean_len <= file.len();
        if let Some(index) = files.iter().position(known) {
            return Ok(index);
        }
        // Someone else may have cut the file short.
        files.retain(|dirty| dirty.id != id);
        files.push(DirtyFile { id, since, clean_len: file.len(), uncut: None });
        self.save().map(|()| self.record.files.len() - 1)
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
            // A link cannot cross file systems, and the configuration file may be on another.
            let link =
                |to: &Path| fs::hard_link(path, to).or_else(|_| fs::copy(path, to).map(drop));
            let old = path.symlink_metadata().is_ok().then(|| self.record.keep(link));
            names.push((path.to_owned(), old.transpose()?));
        }
        let directory = paths[0].parent().unwrap_or(paths[0]).to_owned();
        let serial = self.record.next_serial();
        self.record.changes.push(Change { serial, at, directory, names });
        self.save()
    }

    // Fsyncs

    pub(crate) fn begin_flush(&mut self, file: &File) -> io::Result<Flush> {
        let (metadata, serial) = (file.metadata()?, self.record.next_serial());
        let (id, began) = (FileId::of(&metadata), self.now());
        self.flushing.insert(
            serial,
            FileFlush { id, began, len: metadata.len(), truncated: false, failed: false },
        );
        Ok(Flush { serial, directory: None })
    }

    pub(crate) fn begin_directory_flush(&mut self, path: &Path) -> Flush {
        Flush { serial: self.record.next_serial(), directory: Some(path.to_owned()) }
    }

    /// A failed fsync of a file drops its dirty pages. One of a directory leaves its changes pending.
    pub(crate) fn end_flush(
        &mut self,
        Flush { serial, directory }: Flush,
        file: &File,
        synced: io::Result<()>,
    ) -> io::Result<()> {
        let flush = self.flushing.remove(&serial);
        let len = file.metadata()?.len();
        if let (Some(flush), Err(_)) = (&flush, &synced) {
            self.drop_pages(flush, serial, len)?;
        }
        synced?;
        if let Some(flush) = flush {
            if flush.failed {
                return Err(Errno::IO.into());
            }
            self.record.dropped.on_success(flush.id, serial);
            let is_clean = |dirty: &mut DirtyFile| dirty.id == flush.id && flush.clean(dirty, len);
            self.record.files.retain_mut(|dirty| !is_clean(dirty));
        }
        let is_flushed = |change: &Change| {
            Some(&change.directory) == directory.as_ref() && change.serial < serial
        };
        self.record.changes.retain(|change| !is_flushed(change));
        self.save()
    }

    /// The file has `len` bytes by now.
    fn drop_pages(&mut self, flush: &FileFlush, began: Serial, len: u64) -> io::Result<()> {
        let others = self.flushing.values_mut().filter(|other| other.id == flush.id);
        others.for_each(|other| other.failed = true);
        let dirty = self.record.files.iter().find(|dirty| dirty.id == flush.id);
        let clean_len = dirty.map_or(flush.len, |dirty| dirty.clean_len);
        self.record.dropped.on_failure(flush.id, began, clean_len..flush.len);
        // What was appended meanwhile has made the last of those pages dirty again.
        let now = self.record.next_serial();
        self.record.dropped.on_write(flush.id, flush.len..len, now);
        self.save()
    }
}

impl FileFlush {
    /// Returns whether the medium now holds all `len` bytes of the file, and no others.
    fn clean(&self, file: &mut DirtyFile, len: u64) -> bool {
        if self.len > file.clean_len || !self.truncated {
            file.uncut = None;
        }
        file.clean_len = file.clean_len.max(self.len);
        file.since = file.since.max(self.began);
        file.clean_len == len && file.uncut.is_none()
    }
}
