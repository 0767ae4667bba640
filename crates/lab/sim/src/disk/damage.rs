//! Where in a file each kind of damage lands.
//!
//! The place is seeded, but chosen so that the damage is what its name says: a flipped value leaves
//! a log of commands well-formed, and garbage does not hide inside a value.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use lastwrite_config::Config;
use lastwrite_format::aof::Manifest;
use lastwrite_resp::Frame;
use lastwrite_scenario::{Damage, StoredFile};

const GARBAGE: &[u8] = b"\xde\xad\xbe\xef\xde\xad\xbe\xef";
const RDB_MAGIC: &[u8] = b"REDIS";
const RDB_CHECKSUM_BYTES: usize = 8;

/// Where a node with these settings keeps a file. For the AOF, that is its last increment.
pub fn locate(
    file: StoredFile,
    config: &Config,
    read: impl FnOnce(&Path) -> io::Result<Vec<u8>>,
) -> io::Result<PathBuf> {
    let folder = config.dir.join(&config.appenddirname);
    let manifest = folder.join(format!("{}.manifest", config.appendfilename));
    match file {
        StoredFile::Rdb => Ok(config.dir.join(&config.dbfilename)),
        StoredFile::Manifest => Ok(manifest),
        StoredFile::Aof => {
            let listed = Manifest::parse(&read(&manifest)?).map_err(io::Error::other)?;
            Ok(folder.join(&listed.increments.last().ok_or_else(super::not_found)?.name))
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Harm {
    FlipAt(usize),
    GarbageAt(usize),
    ZeroFrom(usize),
    CutAt(usize),
}

impl Harm {
    pub fn choose(bytes: &[u8], how: Damage, rng: &mut Rng) -> io::Result<Self> {
        plan(bytes, how, rng)
            .ok_or_else(|| io::Error::other("it holds nothing that could be damaged in that way"))
    }

    pub fn apply(self, bytes: &mut Vec<u8>) {
        match self {
            // The lowest bit, so that a digit stays a digit.
            Self::FlipAt(at) => bytes[at] ^= 1,
            Self::GarbageAt(at) => bytes[at..].iter_mut().zip(GARBAGE).for_each(|(b, g)| *b = *g),
            Self::ZeroFrom(at) => bytes[at..].fill(0),
            Self::CutAt(len) => bytes.truncate(len),
        }
    }
}

/// `None` if the file has no place for such damage.
fn plan(bytes: &[u8], how: Damage, rng: &mut Rng) -> Option<Harm> {
    let commands = commands(bytes);
    let Some(last) = commands.last() else {
        return plan_for_opaque_file(bytes, how, rng);
    };
    Some(match how {
        Damage::FlipValue => {
            let values: Vec<_> = commands.iter().filter_map(|c| c.value_end).collect();
            Harm::FlipAt(pick(&values, rng)? - 1)
        }
        Damage::Garbage => Harm::GarbageAt(pick(&commands, rng)?.span.start),
        Damage::ZeroTail => Harm::ZeroFrom(last.span.start),
        Damage::Truncate => Harm::CutAt(within(last.span.start + 1..last.span.end, rng)?),
        Damage::Remove => return None,
    })
}

/// An RDB or a manifest. The second half of an RDB is past its header, unless it holds no keys.
fn plan_for_opaque_file(bytes: &[u8], how: Damage, rng: &mut Rng) -> Option<Harm> {
    let trailer = if bytes.starts_with(RDB_MAGIC) { RDB_CHECKSUM_BYTES } else { 1 };
    let second_half = bytes.len() / 2..bytes.len().saturating_sub(trailer);
    Some(match how {
        Damage::FlipValue => {
            let in_text = |at: &usize| bytes[at - 1..=at + 1].iter().all(u8::is_ascii_alphanumeric);
            let places: Vec<_> = second_half.filter(in_text).collect();
            Harm::FlipAt(*pick(&places, rng)?)
        }
        Damage::Garbage => Harm::GarbageAt(within(second_half, rng)?),
        Damage::ZeroTail => Harm::ZeroFrom(within(second_half, rng)?),
        Damage::Truncate => Harm::CutAt(within(second_half, rng)?),
        Damage::Remove => return None,
    })
}

struct Command {
    span: Range<usize>,
    /// Where the argument after its key ends, if there is one.
    value_end: Option<usize>,
}

fn past_annotations(bytes: &[u8], start: usize) -> usize {
    let lines = bytes[start..].split_inclusive(|&byte| byte == b'\n');
    start + lines.take_while(|line| line.starts_with(b"#")).map(<[u8]>::len).sum::<usize>()
}

/// The whole commands that the file starts with.
fn commands(bytes: &[u8]) -> Vec<Command> {
    let mut commands = Vec::new();
    let mut start = past_annotations(bytes, 0);
    while let Ok(Some((Frame::Array(words), len))) = Frame::parse(&bytes[start..]) {
        let encoded_len = |word: &Frame| match word {
            Frame::Bulk(text) => format!("${}\r\n\r\n", text.len()).len() + text.len(),
            _ => 0,
        };
        let end = start + len;
        let has_value = matches!(words.get(2), Some(Frame::Bulk(value)) if !value.is_empty());
        let after_value: usize = words.iter().skip(3).map(encoded_len).sum();
        let value_end = has_value.then(|| end - after_value - "\r\n".len());
        commands.push(Command { span: start..end, value_end });
        start = past_annotations(bytes, end);
    }
    commands
}

/// Draws a `u64`, whose sequence does not depend on the width of `usize`.
fn within(range: Range<usize>, rng: &mut Rng) -> Option<usize> {
    (!range.is_empty()).then(|| rng.u64(range.start as u64..range.end as u64) as usize)
}

fn pick<'a, T>(items: &'a [T], rng: &mut Rng) -> Option<&'a T> {
    Some(&items[within(0..items.len(), rng)?])
}
