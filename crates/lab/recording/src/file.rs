//! A recording's folder, which has a file for each run of the supervisor, named `1`, `2` and so on.
//!
//! A file is a line with the version, a [`Header`], and then records with their times. Each of those
//! is its length in four bytes, least first, and its value in postcard's encoding.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use lastwrite_scenario::printable;
use serde::{Deserialize, Serialize};

use crate::record::{Header, Moment, Record};

const VERSION: &[u8] = b"lastwrite recording 1\n";
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {}", shown(.0), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("{} is no recording, or is from a later version of Lastwrite", shown(.0))]
    OtherVersion(PathBuf),
    #[error("{} is damaged at byte {}", shown(.0), .1)]
    Damaged(PathBuf, u64),
    #[error("cannot read the master: {0}")]
    Master(io::Error),
    #[error("cannot write the traffic: {0}")]
    Unwritable(io::Error),
}

/// How far the running supervisor has written its file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cut {
    pub(crate) run: u32,
    pub(crate) len: u64,
    pub(crate) at: Moment,
    /// Why it records nothing any more, not even the nodes' roles.
    pub(crate) failure: Option<String>,
}

/// Where a record is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    run: u32,
    byte: u64,
}

pub(crate) struct Writer {
    file: BufWriter<File>,
    encoded: Vec<u8>,
    pub(crate) run: u32,
    pub(crate) len: u64,
    /// The files of earlier runs take so much.
    pub(crate) earlier_len: u64,
}

/// Reads the file of one run.
pub(crate) struct Reader {
    path: PathBuf,
    file: BufReader<File>,
    pub(crate) header: Header,
    run: u32,
    position: u64,
    len: u64,
    encoded: Vec<u8>,
}

/// Fetches records by their place, which is fastest in the order in which they were written.
pub(crate) struct Fetcher<'a> {
    folder: &'a Path,
    reader: Option<Reader>,
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// Lists the runs in order, each with the length of its file.
pub(crate) fn runs(folder: &Path) -> io::Result<Vec<(u32, u64)>> {
    let mut runs = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(|name| name.parse().ok());
        runs.extend(number.zip(Some(entry.metadata()?.len())));
    }
    runs.sort_unstable();
    Ok(runs)
}

impl Writer {
    pub(crate) fn create(folder: &Path, header: &Header) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let earlier = runs(folder)?;
        let run = earlier.last().map_or(1, |(last, _)| last.saturating_add(1));
        let path = folder.join(run.to_string());
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let mut writer = Self {
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            encoded: Vec::new(),
            run,
            len: VERSION.len() as u64,
            earlier_len: earlier.iter().map(|(_, len)| len).sum(),
        };
        writer.file.write_all(VERSION)?;
        writer.write(header).and_then(|()| writer.flush()).map(|()| writer)
    }

    pub(crate) fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.encoded.clear();
        postcard::to_io(value, &mut self.encoded).map_err(io::Error::other)?;
        let len = u32::try_from(self.encoded.len()).map_err(io::Error::other)?;
        self.file.write_all(&len.to_le_bytes())?;
        self.file.write_all(&self.encoded)?;
        self.len += 4 + u64::from(len);
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.encoded.clear();
        self.encoded.shrink_to(BUFFER_BYTES);
        self.file.flush()
    }
}

impl Reader {
    /// Opens each run up to the cut. One that ended before it had a header has nothing to tell.
    pub(crate) fn all(
        folder: &Path,
        cut: Option<&Cut>,
    ) -> Result<impl Iterator<Item = Result<Self, Error>>, Error> {
        let runs = runs(folder).map_err(|cause| Error::Unreadable(folder.to_owned(), cause))?;
        let open = move |(run, len): (u32, u64)| match cut {
            Some(cut) if cut.run < run => None,
            Some(cut) if cut.run == run => Some(Self::open(folder, run, cut.len.min(len))),
            _ => (len > 0).then(|| Self::open(folder, run, len)),
        };
        Ok(runs.into_iter().filter_map(open))
    }

    /// Reads what has been recorded between two cuts of one run.
    pub(crate) fn between(folder: &Path, from: &Cut, to: &Cut) -> Result<Self, Error> {
        let mut reader = Self::open(folder, from.run, to.len)?;
        reader.go_to(from.len).map(|()| reader)
    }

    fn open(folder: &Path, run: u32, len: u64) -> Result<Self, Error> {
        let path = folder.join(run.to_string());
        let file = File::open(&path).map_err(|cause| Error::Unreadable(path.clone(), cause))?;
        let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
        if !file.fill_buf().is_ok_and(|start| start.starts_with(VERSION)) {
            return Err(Error::OtherVersion(path));
        }
        let (header, encoded) = Default::default();
        let mut reader = Self { path, file, header, run, position: 0, len, encoded };
        reader.go_to(VERSION.len() as u64)?;
        let header = reader.load()?.then(|| postcard::from_bytes::<Header>(&reader.encoded).ok());
        let fits = |it: &Header| it.nodes <= it.members.len() && it.nodes_per_shard > 0;
        reader.header = header.flatten().filter(fits).ok_or_else(|| reader.damage())?;
        Ok(reader)
    }

    /// Gives `None` at the end, and at a record that a crash has cut short.
    pub(crate) fn next(&mut self) -> Result<Option<(Place, Moment, Record<'_>)>, Error> {
        let place = Place { run: self.run, byte: self.position };
        if !self.load()? {
            return Ok(None);
        }
        match postcard::from_bytes::<(Moment, Record)>(&self.encoded) {
            Ok((at, record)) if record.fits(&self.header) => Ok(Some((place, at, record))),
            _ => Err(Error::Damaged(self.path.clone(), place.byte)),
        }
    }

    pub(crate) fn damage(&self) -> Error {
        Error::Damaged(self.path.clone(), self.position)
    }

    fn load(&mut self) -> Result<bool, Error> {
        let Some(left) = self.len.checked_sub(self.position + 4) else { return Ok(false) };
        let mut load = || {
            let mut prefix = [0; 4];
            self.file.read_exact(&mut prefix)?;
            let len = u32::from_le_bytes(prefix);
            self.position += 4;
            // A power cut may leave zeros at the end.
            if len == 0 || left < len.into() {
                self.len = 0;
                return Ok(false);
            }
            self.position += u64::from(len);
            self.encoded.resize(len as usize, 0);
            self.file.read_exact(&mut self.encoded).map(|()| true)
        };
        load().map_err(|cause| Error::Unreadable(self.path.clone(), cause))
    }

    fn go_to(&mut self, byte: u64) -> Result<(), Error> {
        let by = byte as i64 - std::mem::replace(&mut self.position, byte) as i64;
        self.file.seek_relative(by).map_err(|cause| Error::Unreadable(self.path.clone(), cause))
    }
}

impl<'a> Fetcher<'a> {
    pub(crate) fn new(folder: &'a Path) -> Self {
        Self { folder, reader: None }
    }

    pub(crate) fn fetch(&mut self, place: Place) -> Result<Record<'_>, Error> {
        let reader = match self.reader.take().filter(|it| it.run == place.run) {
            Some(reader) => reader,
            None => Reader::open(self.folder, place.run, u64::MAX)?,
        };
        let reader = self.reader.insert(reader);
        reader.go_to(place.byte)?;
        let found = reader.next()?.map(|(.., record)| record);
        found.ok_or_else(|| Error::Damaged(self.folder.join(place.run.to_string()), place.byte))
    }
}

impl Record<'_> {
    /// Whether it names only members that there are, and offsets that can be counted on from.
    fn fits(&self, header: &Header) -> bool {
        let is_node = |node: &crate::MemberId| node.0 < header.nodes;
        match self {
            Self::Connected { node, .. } | Self::Unreachable(node) => is_node(node),
            Self::Sample(sample) => is_node(&sample.node),
            Self::Resync { master, replica, .. } => is_node(master) && is_node(replica),
            Self::Stream { offset, .. } => i64::try_from(*offset).is_ok(),
            Self::Started { member, .. } | Self::Stopped { member, .. } => {
                member.0 < header.members.len()
            }
            Self::Step { members, .. } => members.iter().all(|it| it.0 < header.members.len()),
            _ => true,
        }
    }
}
