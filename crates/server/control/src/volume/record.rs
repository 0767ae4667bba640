//! What the medium lacks, kept in a folder so that it outlasts the process as a page cache does.
//!
//! The record is replaced whole, ahead of each change that it must be able to undo. It needs no
//! fsync: it has only SIGKILL to survive.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use lastwrite_disk::{Dirty, Faults, Journal, Writeback};
use serde::{Deserialize, Serialize};

const FOLDER: &str = "lastwrite-faults";
const NAME: &str = "record.json";
const FORMAT: u32 = 1;
/// No page cache holds more, so a record that claims more is damaged.
const MAX_DROPPED_BYTES: u64 = 64 << 30;

pub(super) type Inode = lastwrite_disk::Inode<SystemTime, Backup>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct UndoRecord {
    format: u32,
    pub(super) dir: PathBuf,
    serial: u64,

    pub(crate) clock_offset_ms: i64,
    pub(crate) fsync_delay: Duration,
    #[serde(flatten)]
    pub(super) faults: Faults<SystemTime>,

    /// A power cut looks for the dirty files in these.
    pub(super) directories: BTreeSet<PathBuf>,
    #[serde(flatten)]
    pub(super) inodes: Inodes,
    pub(super) changes: Journals,
}

/// Follows a file through renames. The time tells apart two files that had the same inode.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct FileId {
    device: u64,
    inode: u64,
    created: Option<SystemTime>,
}

impl FileId {
    pub(super) fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), created: file.created().ok() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "StoredInodes", into = "StoredInodes")]
pub(super) struct Inodes(pub(super) BTreeMap<FileId, Inode>);

#[derive(Default, Serialize, Deserialize)]
struct StoredInodes {
    files: Vec<DirtyFile>,
    #[serde(default)]
    dropped: Vec<Hole>,
}

#[derive(Serialize, Deserialize)]
struct DirtyFile {
    id: FileId,
    #[serde(flatten)]
    dirty: Dirty<SystemTime, Backup>,
}

#[derive(Serialize, Deserialize)]
struct Hole {
    file: FileId,
    bytes: Range<u64>,
    /// Only its presence counts, since no fsync outlasts its process.
    dirtied: Option<Serial>,
}

impl From<Inodes> for StoredInodes {
    fn from(inodes: Inodes) -> Self {
        let mut stored = Self::default();
        for (id, inode) in inodes.0 {
            stored.files.extend(inode.dirty().cloned().map(|dirty| DirtyFile { id, dirty }));
            for (bytes, is_dirty) in inode.holes() {
                stored.dropped.push(Hole {
                    file: id,
                    bytes,
                    dirtied: is_dirty.then_some(Serial(0)),
                });
            }
        }
        stored
    }
}

impl TryFrom<StoredInodes> for Inodes {
    type Error = &'static str;

    fn try_from(stored: StoredInodes) -> Result<Self, Self::Error> {
        let (mut inodes, mut room) = (BTreeMap::<_, Inode>::new(), MAX_DROPPED_BYTES);
        for DirtyFile { id, dirty } in stored.files {
            inodes.entry(id).or_default().restore_dirty(dirty);
        }
        for Hole { file, bytes, dirtied } in stored.dropped {
            let len = bytes.end.saturating_sub(bytes.start);
            room = room.checked_sub(len).ok_or("it lists too many dropped pages")?;
            inodes.entry(file).or_default().restore_hole(bytes, dirtied.is_some());
        }
        Ok(Self(inodes))
    }
}

/// Each directory has a journal. They are stored as one list, with the oldest change first.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Change>", into = "Vec<Change>")]
pub(super) struct Journals(pub(super) BTreeMap<PathBuf, Journal<SystemTime, Change>>);

impl Journals {
    pub(super) fn journal(&mut self, directory: &Path) -> &mut Journal<SystemTime, Change> {
        self.0.entry(directory.to_owned()).or_default()
    }

    pub(super) fn record(&mut self, change: Change) {
        let at = change.at;
        self.journal(&change.directory).record(change, at);
    }

    pub(super) fn take_newest(&mut self) -> Option<Change> {
        let journals = self.0.values_mut();
        journals.max_by_key(|it| it.pending().next_back().map(|last| last.serial))?.take_newest()
    }
}

impl From<Journals> for Vec<Change> {
    fn from(mut journals: Journals) -> Self {
        let newest_first: Self = std::iter::from_fn(|| journals.take_newest()).collect();
        newest_first.into_iter().rev().collect()
    }
}

impl From<Vec<Change>> for Journals {
    fn from(changes: Vec<Change>) -> Self {
        let mut journals = Self::default();
        changes.into_iter().for_each(|change| journals.record(change));
        journals
    }
}

/// One atomic change to a directory.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) serial: Serial,
    pub(super) at: SystemTime,
    pub(super) directory: PathBuf,
    /// Each name led to this before. Restoring that is right even if the change was never made.
    pub(super) names: Vec<(PathBuf, Option<Backup>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Serial(u64);

/// A file beside the record, which a power cut would bring back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Backup(Serial);

impl Backup {
    pub(super) fn path(self, dir: &Path) -> PathBuf {
        folder(dir).join(format!("{}.kept", self.0.0))
    }
}

pub(super) fn folder(dir: &Path) -> PathBuf {
    dir.join(FOLDER)
}

impl UndoRecord {
    pub(super) fn exists(dir: &Path) -> bool {
        folder(dir).join(NAME).exists()
    }

    pub(super) fn load(dir: &Path) -> io::Result<Self> {
        let stored: Option<Self> = match fs::read(folder(dir).join(NAME)) {
            Ok(bytes) => Some(serde_json::from_slice(&bytes)?),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        match stored {
            Some(Self { format, .. }) if format != FORMAT => {
                Err(io::Error::other(format!("it has format {format}, not {FORMAT}")))
            }
            // The record in a copy of a data folder speaks of the original's files.
            Some(record) if record.dir == dir => Ok(record),
            _ => Ok(Self { format: FORMAT, dir: dir.to_owned(), ..Self::default() }),
        }
    }

    pub(super) fn save(&self) -> io::Result<()> {
        let temp = self.made_folder()?.join("record.new");
        fs::write(&temp, serde_json::to_vec(self)?)?;
        fs::rename(&temp, temp.with_file_name(NAME))
    }

    /// A wipe of the volume may have taken it.
    fn made_folder(&self) -> io::Result<PathBuf> {
        let folder = folder(&self.dir);
        fs::create_dir_all(&folder).map(|()| folder)
    }

    pub(super) fn next_serial(&mut self) -> Serial {
        self.serial += 1;
        Serial(self.serial)
    }

    /// Names a new file beside the record.
    pub(super) fn next_backup(&mut self) -> io::Result<Backup> {
        self.made_folder().map(|_| Backup(self.next_serial()))
    }

    pub(super) fn kept(&self) -> BTreeSet<Backup> {
        let changes = self.changes.0.values().flat_map(Journal::pending);
        let replaced = changes.flat_map(|change| &change.names).filter_map(|(_, old)| *old);
        replaced.chain(self.inodes.0.values().filter_map(|inode| inode.dirty()?.uncut)).collect()
    }

    /// Removes the backups that no power cut would bring back any more.
    pub(super) fn remove_unused_backups(&self) -> io::Result<()> {
        let needed: Vec<_> = self.kept().into_iter().map(|kept| kept.path(&self.dir)).collect();
        for entry in fs::read_dir(folder(&self.dir))? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "kept") && !needed.contains(&path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Forgets what the kernel has written back by `now`.
    pub(super) fn write_back(&mut self, now: SystemTime) {
        let (writeback, faults) = (&Writeback::LINUX, self.faults);
        self.inodes.0.values_mut().for_each(|inode| inode.write_back(writeback, faults, now));
        self.changes.0.values_mut().for_each(|journal| journal.write_back(writeback, faults, now));
    }
}
