//! Our own lines in an AOF, which Redis skips as it does any that starts with `#`.
//!
//! `#LW:batch id=ID offset=N db=N crc=HEX` follows the commands of one write. Its CRC64 covers all
//! since the last such line, or since the file's commands began, and then the line up to `crc=`.
//! That of `#LW:mark` covers the line alone. The three other fields are optional. They give the
//! place in the replication stream that the data has reached there.

use std::io::Write;

use lastwrite_resp::parse_i64;
use lastwrite_store::DbIndex;

use crate::checksum::Checksum;
use crate::rdb::Replication;

pub(super) const PREFIX: &[u8] = b"#LW:";
const BATCH: &str = "batch";
const MARK: &str = "mark";
const CRC: &[u8] = b" crc=";
const CRC_DIGITS: usize = 16;

/// A line that vouches for no command. It lets a batch follow bytes that no line covers.
pub fn mark(place: Option<Replication>) -> Vec<u8> {
    line(MARK, Checksum::new(), place)
}

/// The line that follows `commands`.
pub fn batch(commands: &[u8], place: Option<Replication>) -> Vec<u8> {
    let mut checksum = Checksum::new();
    checksum.add(commands);
    batch_of(checksum, place)
}

pub(super) fn batch_of(commands: Checksum, place: Option<Replication>) -> Vec<u8> {
    line(BATCH, commands, place)
}

fn line(kind: &str, mut checksum: Checksum, place: Option<Replication>) -> Vec<u8> {
    let mut line = Vec::with_capacity(128);
    line.extend([PREFIX, kind.as_bytes()].concat());
    if let Some(Replication { id, offset, stream_db }) = place {
        line.extend_from_slice(b" id=");
        line.extend_from_slice(&id);
        write!(line, " offset={offset} db={}", stream_db.0).expect("a vector grows");
    }
    line.extend_from_slice(CRC);
    checksum.add(&line);
    write!(line, "{:0CRC_DIGITS$x}\r\n", checksum.value()).expect("a vector grows");
    line
}

/// A whole line that starts with `PREFIX`.
pub(super) struct Annotation<'a> {
    /// This is the line up to the digits of the checksum.
    summed: &'a [u8],
    checksum: u64,
}

impl<'a> Annotation<'a> {
    pub(super) fn parse(line: &'a [u8]) -> Option<Self> {
        let (summed, digits) = line.strip_suffix(b"\r\n")?.split_last_chunk::<CRC_DIGITS>()?;
        let checksum = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        (summed.starts_with(PREFIX) && summed.ends_with(CRC)).then_some(Self { summed, checksum })
    }

    pub(super) fn is_batch(&self) -> bool {
        self.summed[PREFIX.len()..].starts_with(BATCH.as_bytes())
    }

    /// `commands` is the checksum of what came since the last line.
    pub(super) fn is_valid(&self, commands: Checksum) -> bool {
        let mut checksum = if self.is_batch() { commands } else { Checksum::new() };
        checksum.add(self.summed);
        checksum.value() == self.checksum
    }

    /// Fields of other names are skipped, so that a later release can add some.
    pub(super) fn place(&self) -> Option<Replication> {
        let field = |name: &[u8]| {
            self.summed.split(|&byte| byte == b' ').find_map(|word| word.strip_prefix(name))
        };
        Some(Replication {
            id: field(b"id=")?.try_into().ok()?,
            offset: parse_i64(field(b"offset=")?)?.try_into().ok()?,
            stream_db: DbIndex(parse_i64(field(b"db=")?)?.try_into().ok()?),
        })
    }
}
