//! What the medium lacks, kept in a folder so that it outlasts the process as a page cache does.
//!
//! The record is replaced whole, ahead of each change that it must be able to undo. It needs no
//! fsync: it has only SIGKILL to survive.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::dropped::Dropped;

const FOLDER: &str = "lastwrite-faults";
const NAME: &str = "record.json";
const FORMAT: u32 = 1;
/// Linux's `vm.dirty_expire_centisecs`.
pub(super) const WRITEBACK_AFTER: Duration = Duration::from_secs(30);
/// Linux's `vm.dirty_writeback_centisecs`, in seconds: how often it looks for what has expired.
pub(super) const WRITEBACK_PERIOD: u64 = 5;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    dir: PathBuf,
    serial: u64,

    pub(super) clock_offset_ms: i64,
    pub(super) fsync_delay: Duration,
    pub(super) stalled_until: Option<SystemTime>,
    pub(super) failing_until: Option<SystemTime>,
    pub(super) full_until: Option<SystemTime>,

    /// Where to look for the dirty files.
    pub(super) directories: BTreeSet<PathBuf>,
    pub(super) files: Vec<DirtyFile>,
    #[serde(default)]
    pub(super) dropped: Dropped,
    /// Oldest first.
    pub(super) changes: Vec<Change>,
}

/// Follows a file through renames. The time tells apart two files that had the same inode.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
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

#[derive(Serialize, Deserialize)]
pub(super) struct DirtyFile {
    pub(super) id: FileId,
    pub(super) since: SystemTime,
    /// How much of the file the medium holds.
    pub(super) clean_len: u64,
    /// All that the medium holds, if an unsynced truncation has cut into that.
    pub(super) uncut: Option<Kept>,
}

/// One atomic change to a directory.
#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) serial: Serial,
    pub(super) at: SystemTime,
    pub(super) directory: PathBuf,
    /// What each name led to before. Restoring that is right even if the change was never made.
    pub(super) names: Vec<(PathBuf, Option<Kept>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Serial(u64);

/// A file beside the record, which a power cut would bring back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Kept(Serial);

pub(super) fn folder(dir: &Path) -> PathBuf {
    dir.join(FOLDER)
}

impl Record {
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

    /// Has `make` put a new file beside the record.
    pub(super) fn keep(&mut self, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<Kept> {
        self.made_folder()?;
        let kept = Kept(self.next_serial());
        make(&self.path_of(kept)).map(|()| kept)
    }

    pub(super) fn path_of(&self, Kept(Serial(serial)): Kept) -> PathBuf {
        folder(&self.dir).join(format!("{serial}.kept"))
    }

    pub(super) fn kept(&self) -> BTreeSet<Kept> {
        let replaced = self.changes.iter().flat_map(|change| &change.names).map(|(_, old)| *old);
        replaced.chain(self.files.iter().map(|file| file.uncut)).flatten().collect()
    }

    /// Removes the kept files that no power cut would bring back any more.
    pub(super) fn sweep(&self) -> io::Result<()> {
        let needed: Vec<_> = self.kept().into_iter().map(|kept| self.path_of(kept)).collect();
        for entry in fs::read_dir(folder(&self.dir))? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "kept") && !needed.contains(&path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Forgets what the kernel has written back by `now`. That needs no timer: whoever uses the
    /// record first catches up.
    pub(super) fn write_back(&mut self, now: SystemTime) {
        if self.stalled_until.max(self.failing_until) > Some(now) {
            return;
        }
        let seconds = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let looked = UNIX_EPOCH + Duration::from_secs(seconds - seconds % WRITEBACK_PERIOD);
        let is_due = |since| since + WRITEBACK_AFTER <= looked;
        for file in self.files.extract_if(.., |file| is_due(file.since)) {
            self.dropped.on_success(file.id, Serial(self.serial + 1));
        }
        let due = self.changes.iter().filter(|change| is_due(change.at));
        let directories: BTreeSet<_> = due.map(|change| change.directory.clone()).collect();
        self.changes.retain(|change| !directories.contains(&change.directory));
    }
}
