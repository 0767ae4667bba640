//! Disk work, as data. The node decides every step and its order; the runtime carries them out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use lastwrite_base::CrashPoint;
use lastwrite_format::Checksum;

use crate::files::{Blocks, LoadError, Loaded, Loader};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(pub(crate) u64);

/// Names an open file. Only a foreground job that succeeds can leave one open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(pub(crate) u64);

/// Steps to take in order, up to the first that fails.
pub struct Job {
    pub id: JobId,
    pub steps: Vec<Step>,
    /// Taken after a failure or a cancellation, whatever errors they meet themselves.
    pub undo: Vec<Step>,
}

pub enum Step {
    /// Fails if another server has claimed this name. It is then ours until the process ends.
    Claim(PathBuf),
    /// A new file, in place of any that has the name.
    Create(FileId, PathBuf),
    OpenToAppend(FileId, PathBuf),
    OpenToRead(FileId, PathBuf),
    OpenToOverwrite(FileId, PathBuf),
    Append(FileId, Bytes),
    /// Appends what `from` holds after its first `skip` bytes.
    AppendFile {
        to: FileId,
        from: FileId,
        skip: u64,
    },
    /// Appends a whole snapshot, passing `midway` after the first block. Yields `Written`.
    AppendSnapshot {
        to: FileId,
        blocks: Box<Blocks>,
        sync_as_it_goes: bool,
        midway: CrashPoint,
    },
    /// Writes what the file holds after `after` over itself, so that the next fsync covers it
    /// whatever an earlier one dropped. It ends at `expected`, and fails with `InvalidData` if the
    /// file is not that; or else at the end of the file. Yields `Prefix`.
    WriteAgain {
        file: FileId,
        after: Prefix,
        expected: Option<Prefix>,
    },
    Truncate(FileId, u64),
    Sync(FileId),
    Close(FileId),
    /// A cancelled job never takes this step, so it cannot replace a newer file.
    Rename(PathBuf, PathBuf),
    /// Succeeds if there is no such file.
    Remove(PathBuf),
    CreateDir(PathBuf),
    SyncDir(PathBuf),
    /// Yields `Bytes`: at most `len`, or all the rest.
    Read {
        file: FileId,
        offset: u64,
        len: Option<usize>,
    },
    /// Yields `Block`.
    Encode(Box<Blocks>),
    /// Yields `Loaded`.
    Load(Box<Loader>),
    /// Frees something too large to free on the main loop.
    Free(Box<dyn Send>),
    /// Accounts for time that the main loop has spent, in units of about a Lua instruction.
    Work(usize),
    /// The same, for these bytes of a snapshot, which were loaded straight from a socket.
    Decoded(Bytes),
    Sleep(Duration),
    Reach(CrashPoint),
}

impl Step {
    /// The files that must be open before this step.
    pub fn files(&self) -> impl Iterator<Item = FileId> {
        let (first, second) = match *self {
            Self::AppendFile { to, from, .. } => (Some(to), Some(from)),
            Self::Append(file, _)
            | Self::AppendSnapshot { to: file, .. }
            | Self::WriteAgain { file, .. }
            | Self::Truncate(file, _)
            | Self::Sync(file)
            | Self::Close(file)
            | Self::Read { file, .. } => (Some(file), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }
}

/// The first bytes of a file, known by their number and their checksum.
#[derive(Clone, Default)]
pub struct Prefix {
    pub len: u64,
    checksum: Checksum,
}

impl Prefix {
    /// This matches no file, unless it is empty.
    pub(crate) fn unchecked(len: u64) -> Self {
        Self { len, ..Self::default() }
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.checksum.add(bytes);
    }
}

impl PartialEq for Prefix {
    fn eq(&self, other: &Self) -> bool {
        (self.len, self.checksum.value()) == (other.len, other.checksum.value())
    }
}

/// What the last step that yields something yielded.
#[derive(Default)]
pub enum Output {
    #[default]
    Nothing,
    Written(u64),
    Bytes(Vec<u8>),
    Prefix(Prefix),
    /// `rest` is `None` after the last block.
    Block {
        bytes: Vec<u8>,
        rest: Option<Box<Blocks>>,
    },
    Loaded(Box<Result<Loaded, LoadError>>),
}

impl Output {
    pub(crate) fn written(&self) -> u64 {
        if let Self::Written(bytes) = self { *bytes } else { 0 }
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        if let Self::Bytes(bytes) = self { bytes } else { Vec::new() }
    }
}

pub type JobResult = Result<Output, DiskError>;

/// The result of a job whose last step is `Load`.
pub(crate) fn loaded(result: JobResult) -> Result<Loaded, String> {
    match result {
        Ok(Output::Loaded(loaded)) => loaded.map_err(|error| error.to_string()),
        Ok(_) => unreachable!("a load yields what it loaded"),
        Err(error) => Err(error.to_string()),
    }
}

#[derive(Debug)]
pub struct DiskError {
    pub verb: &'static str,
    pub path: PathBuf,
    pub cause: io::Error,
}

impl DiskError {
    pub(crate) fn is_missing_file(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }

    /// The cause as `strerror` gives it, which is how Redis's replies quote it.
    pub(crate) fn reason(&self) -> String {
        let text = self.cause.to_string();
        text.split(" (os error").next().unwrap_or_default().to_owned()
    }
}

impl fmt::Display for DiskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {} {}: {}", self.verb, self.path.display(), self.reason())
    }
}

/// The jobs whose results one part of the node waits for, and what each job is for.
pub(crate) struct PendingJobs<J>(BTreeMap<JobId, J>);

impl<J> Default for PendingJobs<J> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<J> PendingJobs<J> {
    pub(crate) fn add(&mut self, id: JobId, job: J) -> JobId {
        self.0.insert(id, job);
        id
    }

    pub(crate) fn has(&self, id: JobId) -> bool {
        self.0.contains_key(&id)
    }

    pub(crate) fn get(&self, id: JobId) -> Option<&J> {
        self.0.get(&id)
    }

    pub(crate) fn take(&mut self, id: JobId) -> Option<J> {
        self.0.remove(&id)
    }
}

/// A job before it has an id.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) undo: Vec<Step>,
}

impl Plan {
    pub(crate) fn of(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), undo: Vec::new() }
    }

    /// Yields `Bytes`.
    pub(crate) fn read_file(file: FileId, path: &Path) -> Self {
        let read = Step::Read { file, offset: 0, len: None };
        Self::of([Step::OpenToRead(file, path.to_owned()), read, Step::Close(file)])
    }

    pub(crate) fn then(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.steps.extend(steps);
        self
    }

    pub(crate) fn or_undo(mut self, step: Step) -> Self {
        self.undo.push(step);
        self
    }
}

/// The steps that make a new, durable file out of `bytes`. Its name is not durable yet.
pub(crate) fn write_file(file: FileId, path: &Path, bytes: Vec<u8>) -> [Step; 4] {
    [
        Step::Create(file, path.to_owned()),
        Step::Append(file, bytes.into()),
        Step::Sync(file),
        Step::Close(file),
    ]
}
