//! The manifest: one line for each file of an AOF, such as `file a.1.base.rdb seq 1 type b`.

use std::collections::BTreeSet;

use lastwrite_resp::{parse_i64, quote, split_args};

use crate::quote_name;

pub type ManifestError = crate::Error<ManifestCause>;

/// What can be wrong with a line of a manifest.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ManifestCause {
    #[error("the manifest lists no base and no increment")]
    Empty,
    #[error("the line is not of the form 'file NAME seq NUMBER type b|h|i'")]
    Malformed,
    #[error("{0} is not the name of a file in the manifest's own folder")]
    NotAFileName(String),
    #[error("{0} is listed twice")]
    Repeated(String),
    #[error("the manifest lists a second base")]
    SecondBase,
    #[error("increment {0} comes after one with the same or a higher number")]
    OutOfOrder(u64),
}

/// The files of an AOF. Loading the base and then each increment gives the dataset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<Entry>,
    /// The oldest comes first.
    pub increments: Vec<Entry>,
    /// Files that a rewrite has replaced, and that may be deleted.
    pub history: Vec<Entry>,
}

/// One file, in the same folder as the manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// Bases and increments are each numbered from one.
    pub sequence: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum FileType {
    Base,
    History,
    Increment,
}

impl FileType {
    const ALL: [Self; 3] = [Self::Base, Self::History, Self::Increment];

    fn letter(self) -> &'static str {
        match self {
            Self::Base => "b",
            Self::History => "h",
            Self::Increment => "i",
        }
    }
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self, ManifestError> {
        let (mut manifest, mut in_use) = (Self::default(), BTreeSet::new());
        let body = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let mut offset = (text.len() - body.len()) as u64;
        for line in body.split_inclusive(|&byte| byte == b'\n') {
            if !matches!(line.trim_ascii(), [] | [b'#', ..]) {
                manifest.add(line, &mut in_use).map_err(|cause| ManifestError { offset, cause })?;
            }
            offset += line.len() as u64;
        }
        if in_use.is_empty() {
            return Err(ManifestError { offset, cause: ManifestCause::Empty });
        }
        // History gets deleted, so it must never name a file that is still needed.
        manifest.history.retain(|entry| !in_use.contains(&entry.name));
        Ok(manifest)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let line = |(file_type, Entry { name, sequence }): (FileType, &Entry)| {
            let is_plain = name.bytes().all(|b| b.is_ascii_graphic() && !b"\"'\\".contains(&b));
            let name = if is_plain { name.clone() } else { quote(name.as_bytes()) };
            format!("file {name} seq {sequence} type {}\n", file_type.letter())
        };
        self.entries().map(line).collect::<String>().into_bytes()
    }

    /// Returns the entry for the next base, which the caller is left to add. `prefix` is
    /// `appendfilename`, and `rdb` says whether the base is an RDB.
    pub fn next_base(&self, prefix: &str, rdb: bool) -> Entry {
        self.unlisted_after(self.base.as_ref(), prefix, if rdb { "base.rdb" } else { "base.aof" })
    }

    /// Returns the entry for the next increment, which the caller is left to add.
    pub fn next_increment(&self, prefix: &str) -> Entry {
        self.unlisted_after(self.increments.last(), prefix, "incr.aof")
    }

    fn unlisted_after(&self, last: Option<&Entry>, prefix: &str, suffix: &str) -> Entry {
        (last.map_or(0, |entry| entry.sequence) + 1..)
            .map(|sequence| Entry { name: format!("{prefix}.{sequence}.{suffix}"), sequence })
            .find(|new| self.entries().all(|(_, old)| old.name != new.name))
            .expect("a manifest lists only so many names")
    }

    /// Lists them in the order that Redis writes them.
    fn entries(&self) -> impl Iterator<Item = (FileType, &Entry)> {
        let lists = [self.base.as_slice(), &self.history, &self.increments];
        FileType::ALL
            .into_iter()
            .zip(lists)
            .flat_map(|(file_type, list)| list.iter().map(move |e| (file_type, e)))
    }

    fn add(&mut self, line: &[u8], in_use: &mut BTreeSet<String>) -> Result<(), ManifestCause> {
        let (file_type, name, sequence) = fields(line).ok_or(ManifestCause::Malformed)?;
        let entry = Entry { name: file_name(&name)?, sequence };
        if file_type != FileType::History && !in_use.insert(entry.name.clone()) {
            return Err(ManifestCause::Repeated(quote_name(&name)));
        }
        match file_type {
            FileType::Base if self.base.is_some() => return Err(ManifestCause::SecondBase),
            FileType::Base => self.base = Some(entry),
            FileType::History => self.history.push(entry),
            FileType::Increment
                if self.increments.last().is_some_and(|e| e.sequence >= sequence) =>
            {
                return Err(ManifestCause::OutOfOrder(sequence));
            }
            FileType::Increment => self.increments.push(entry),
        }
        Ok(())
    }
}

/// A line is pairs of words in any order. Later versions of Redis add pairs of their own.
fn fields(line: &[u8]) -> Option<(FileType, Vec<u8>, u64)> {
    let words = split_args(line).ok()?;
    let (pairs, []) = words.as_chunks() else { return None };
    let field = |wanted: &str| {
        let mut values =
            pairs.iter().filter(|[key, _]| key.eq_ignore_ascii_case(wanted.as_bytes()));
        // A repeated key means that two lines have run together, and one file would be lost.
        values.next().filter(|_| values.next().is_none()).map(|[_, value]| value.as_slice())
    };
    let file_type = FileType::ALL
        .into_iter()
        .find(|file_type| field("type") == Some(file_type.letter().as_bytes()))?;
    let sequence = parse_i64(field("seq")?).filter(|&sequence| sequence > 0)?;
    Some((file_type, field("file")?.to_vec(), sequence.unsigned_abs()))
}

fn file_name(name: &[u8]) -> Result<String, ManifestCause> {
    match str::from_utf8(name) {
        Ok(name) if !name.contains(['/', '\\', '\0']) && !matches!(name, "" | "." | "..") => {
            Ok(name.to_owned())
        }
        _ => Err(ManifestCause::NotAFileName(quote_name(name))),
    }
}
