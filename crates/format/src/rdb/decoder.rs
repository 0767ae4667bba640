//! Builds a keyspace from an RDB that arrives in pieces.

use crc64::crc64;
use lastwrite_store::{DbIndex, Keyspace, UnixMillis};

use super::cause::unsupported_kind;
use super::metadata::Fields;
use super::read::{Cursor, Encoded, Stop};
use super::{Cause, Error, MAGIC, Metadata, TYPE_STRING, VERSION, opcode};
use crate::shown;

const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

/// All that an RDB held. Keys whose deadlines have passed are still there.
pub struct Loaded {
    pub keyspace: Keyspace,
    pub metadata: Metadata,
}

pub struct Decoder {
    contents: Contents,
    phase: Phase,
    /// How many bytes lie before the next record.
    offset: u64,
    /// Of those bytes, unless it goes unverified.
    checksum: Option<u64>,
    /// The start of a record whose end has not arrived.
    partial: Vec<u8>,
    /// How long `partial` must be before it is worth reading again. This never reaches past the
    /// record's end, and nothing is allocated on the strength of it.
    needed: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Header,
    Records { version: u16 },
    Checksum,
    Finished,
}

impl Decoder {
    /// Keys are added to `keyspace`, which must not hold any of them yet.
    pub fn new(keyspace: Keyspace, verify_checksum: bool) -> Self {
        let fields = Fields::default();
        Self {
            contents: Contents { keyspace, fields, db: DbIndex(0), deadline: None },
            phase: Phase::Header,
            offset: 0,
            checksum: verify_checksum.then_some(0),
            partial: Vec::new(),
            needed: 0,
        }
    }

    /// Takes the next bytes, and says how many it used: all, unless the RDB ended among them.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let mut rest = bytes;
        while !rest.is_empty() && !self.is_finished() {
            let missing = self.needed - self.partial.len();
            let used = if missing == 0 {
                self.read(rest)?
            } else {
                self.extend_partial(&rest[..missing.min(rest.len())])?
            };
            rest = &rest[used..];
        }
        Ok(bytes.len() - rest.len())
    }

    pub fn is_finished(&self) -> bool {
        self.phase == Phase::Finished
    }

    /// Declares that no more bytes will come.
    pub fn finish(self) -> Result<Loaded, Error> {
        if !self.is_finished() {
            let cause = Cause::Truncated { end: self.offset + self.partial.len() as u64 };
            return Err(Error { offset: self.offset, cause });
        }
        let Contents { keyspace, fields, .. } = self.contents;
        Ok(Loaded { metadata: fields.into_metadata(keyspace.databases()), keyspace })
    }

    fn extend_partial(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        self.partial.extend_from_slice(bytes);
        if self.partial.len() == self.needed {
            let partial = std::mem::take(&mut self.partial);
            self.needed = 0;
            self.read(&partial)?;
        }
        Ok(bytes.len())
    }

    /// Reads records in place until the phase or the input ends, and says how many bytes it used.
    fn read(&mut self, input: &[u8]) -> Result<usize, Error> {
        let (phase, mut done) = (self.phase, 0);
        while self.phase == phase && done < input.len() {
            let mut cursor = Cursor::new(&input[done..]);
            match self.read_one(&mut cursor) {
                Ok(()) => done += cursor.position(),
                Err(Stop::Needs(len)) => {
                    self.needed = len;
                    break;
                }
                Err(Stop::Fault(cause)) => {
                    return Err(Error { offset: self.offset + done as u64, cause });
                }
            }
        }
        self.offset += done as u64;
        self.checksum = self.checksum.map(|so_far| crc64(so_far, &input[..done]));
        if self.needed == 0 {
            return Ok(done);
        }
        self.partial.extend_from_slice(&input[done..]);
        Ok(input.len())
    }

    /// Reads one record, and changes nothing unless all of it is there.
    #[inline]
    fn read_one(&mut self, cursor: &mut Cursor) -> Result<(), Stop> {
        match self.phase {
            Phase::Header => self.phase = Phase::Records { version: read_header(cursor)? },
            Phase::Records { version } => match cursor.byte()? {
                opcode::END if version < FIRST_VERSION_WITH_CHECKSUM => {
                    self.phase = Phase::Finished;
                }
                opcode::END => self.phase = Phase::Checksum,
                kind => self.contents.read_record(kind, cursor)?,
            },
            Phase::Checksum => {
                // A file saved with checksums off has zero in their place.
                let stored = u64::from_le_bytes(cursor.array()?);
                if let Some(computed) = self.checksum.filter(|&sum| stored != sum && stored != 0) {
                    return Err(Cause::Checksum { stored, computed }.into());
                }
                self.phase = Phase::Finished;
            }
            Phase::Finished => {}
        }
        Ok(())
    }
}

/// Gives the version of the format.
fn read_header(cursor: &mut Cursor) -> Result<u16, Stop> {
    let header: [u8; 9] = cursor.array()?;
    if header.starts_with(b"VALKEY") {
        return Err(Cause::Valkey.into());
    }
    let digits = header.strip_prefix(MAGIC).filter(|rest| rest.iter().all(u8::is_ascii_digit));
    match digits.ok_or(Cause::NotRdb)?.iter().fold(0, |n, digit| n * 10 + u16::from(digit - b'0')) {
        version @ 1..=VERSION => Ok(version),
        version => Err(Cause::Version(version).into()),
    }
}

/// What the records have said so far.
struct Contents {
    keyspace: Keyspace,
    fields: Fields,
    db: DbIndex,
    /// Of the next key.
    deadline: Option<UnixMillis>,
}

impl Contents {
    #[inline]
    fn read_record(&mut self, kind: u8, cursor: &mut Cursor) -> Result<(), Stop> {
        match kind {
            TYPE_STRING => self.add(cursor.string()?, cursor.string()?)?,
            opcode::DEADLINE_MS => {
                // To Redis, a deadline of -1 is none.
                let millis = i64::from_le_bytes(cursor.array()?);
                self.deadline = (millis != -1).then_some(UnixMillis(millis));
            }
            opcode::DEADLINE_SECONDS => {
                let seconds = i32::from_le_bytes(cursor.array()?);
                self.deadline = Some(UnixMillis(i64::from(seconds) * 1000));
            }
            opcode::SELECT_DB => self.select(cursor.length()?)?,
            opcode::AUX => {
                let (name, value) = (cursor.string()?, cursor.string()?);
                self.fields.note(&name.decode()?, &value.decode()?);
            }
            // Hints for sizing tables and for eviction, which the keyspace does without.
            opcode::RESIZE_DB => _ = (cursor.length()?, cursor.length()?),
            opcode::IDLE => _ = cursor.length()?,
            opcode::FREQUENCY => _ = cursor.byte()?,
            opcode::MODULE_AUX => return Err(Cause::Module.into()),
            opcode::FUNCTION | opcode::DRAFT_FUNCTION => return Err(Cause::FunctionLibrary.into()),
            other => {
                let kind = unsupported_kind(other).ok_or(Cause::UnknownRecord(other))?;
                let key = shown(&cursor.string()?.decode()?);
                return Err(Cause::UnsupportedValue { key, kind }.into());
            }
        }
        Ok(())
    }

    fn select(&mut self, index: usize) -> Result<(), Cause> {
        let databases = self.keyspace.databases();
        let known = u32::try_from(index).ok().filter(|&index| index < databases);
        self.db = DbIndex(known.ok_or(Cause::DbOutOfRange { index: index as u64, databases })?);
        Ok(())
    }

    #[inline]
    fn add(&mut self, key: Encoded, value: Encoded) -> Result<(), Cause> {
        let (key, deadline) = (key.decode()?, self.deadline.take());
        let db = self.keyspace.db_mut(self.db);
        let len_before = db.len();
        match value {
            Encoded::Integer(integer) => db.set(&key, i64::from(integer), deadline),
            _ => db.set(&key, &*value.decode()?, deadline),
        };
        if db.len() == len_before { Err(Cause::DuplicateKey(shown(&key))) } else { Ok(()) }
    }
}
