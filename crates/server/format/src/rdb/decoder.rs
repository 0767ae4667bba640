//! Builds a keyspace from an RDB that arrives in pieces.

use lastwrite_base::UnixMillis;
use lastwrite_store::{Bulk, DbIndex, Entry, Keyspace};

use super::metadata::Fields;
use super::{Cause, Error, Input, Metadata, ModuleId, Version, opcode};
use crate::coroutine::Coroutine;
use crate::values::{self, kind};
use crate::{add_library, quote_name};

/// All that an RDB held. Keys whose deadlines have passed are still there.
pub struct Loaded {
    pub keyspace: Keyspace,
    pub metadata: Metadata,
}

#[derive(Clone, Copy)]
pub struct Checks {
    pub checksum: bool,
    /// A later version is refused, as an older server would refuse it.
    pub highest: Version,
}

/// Every known version, with or without its checksum.
impl From<bool> for Checks {
    fn from(checksum: bool) -> Self {
        Self { checksum, highest: Version::HIGHEST }
    }
}

/// What was loaded, and the length of the RDB.
type Decoded = Result<(Loaded, u64), Error>;

pub struct Decoder {
    reader: Coroutine<Vec<u8>, Decoded>,
    outcome: Option<Decoded>,
    /// The buffer is kept between pieces, to save allocating it.
    piece: Vec<u8>,
    fed: u64,
}

impl Decoder {
    /// Keys are added to `keyspace`, which must not hold any of them yet.
    /// Each database is stored at its end, in one long step.
    pub fn new(keyspace: Keyspace, checks: impl Into<Checks>) -> Self {
        Self::start(keyspace, checks.into(), Some(Bulk::default()))
    }

    /// This decoder is slower than that of `new`, but no step is much longer than another.
    pub fn steady(keyspace: Keyspace, checks: impl Into<Checks>) -> Self {
        Self::start(keyspace, checks.into(), None)
    }

    fn start(keyspace: Keyspace, checks: Checks, bulk: Option<Bulk>) -> Self {
        let reader = Coroutine::new(|mailbox| async move {
            let (input, db) = (Input::in_pieces(mailbox, checks.checksum), DbIndex(0));
            let (record, fields, deadline, key, string) = Default::default();
            Reader { input, record, keyspace, fields, db, deadline, key, string, bulk }
                .read(checks.highest)
                .await
        });
        Self { reader, outcome: None, piece: Vec::new(), fed: 0 }
    }

    /// Takes the next bytes, and says how many it used: all, unless the RDB ended among them.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let start = self.fed;
        if self.outcome.is_none() && !bytes.is_empty() {
            bytes.clone_into(&mut self.piece);
            self.fed += bytes.len() as u64;
            self.outcome = self.reader.resume(&mut self.piece);
        }
        match &self.outcome {
            None => Ok(bytes.len()),
            Some(Ok((_, len))) => Ok(len.saturating_sub(start) as usize),
            Some(Err(error)) => Err(error.clone()),
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.outcome, Some(Ok(_)))
    }

    /// Declares that no more bytes will come.
    pub fn finish(mut self) -> Result<Loaded, Error> {
        let outcome = self.outcome.or_else(|| self.reader.resume(&mut Vec::new()));
        outcome.expect("an empty piece ends the input").map(|(loaded, _)| loaded)
    }
}

struct Reader {
    input: Input,
    /// The record being read starts at this offset.
    record: u64,
    keyspace: Keyspace,
    fields: Fields,
    db: DbIndex,
    /// This belongs to the next key.
    deadline: Option<UnixMillis>,
    key: Vec<u8>,
    string: Vec<u8>,
    /// Keys that are read but not yet in `db`, numbered by the starts of their records.
    bulk: Option<Bulk>,
}

impl Reader {
    async fn read(mut self, highest: Version) -> Decoded {
        let read = self.read_file(highest).await;
        self.store_bulk().and(read).map_err(|cause| Error { offset: self.record, cause })?;
        let metadata = self.fields.into_metadata(self.keyspace.databases());
        Ok((Loaded { keyspace: self.keyspace, metadata }, self.input.offset()))
    }

    async fn read_file(&mut self, highest: Version) -> Result<(), Cause> {
        let version = Version::of_header(self.input.array().await?)?;
        if version > highest {
            return Err(Cause::TooLate(version.0));
        }
        loop {
            self.record = self.input.offset();
            match self.input.byte().await? {
                opcode::END if version < Version::FIRST_WITH_CHECKSUM => return Ok(()),
                opcode::END => return self.read_checksum().await,
                kind if version.has_kind(kind) => self.read_key(kind, version).await?,
                opcode => self.read_other(opcode, version).await?,
            }
        }
    }

    async fn read_checksum(&mut self) -> Result<(), Cause> {
        self.record = self.input.offset();
        let computed = self.input.checksum();
        // A file saved with checksums off has zero in their place.
        let stored = u64::from_le_bytes(self.input.array().await?);
        let mismatch = computed.filter(|&computed| stored != computed && stored != 0);
        mismatch.map_or(Ok(()), |computed| Err(Cause::Checksum { stored, computed }))
    }

    async fn read_key(&mut self, kind: u8, version: Version) -> Result<(), Cause> {
        self.input.string_into(&mut self.key).await?;
        let deadline = self.deadline.take();
        let in_value = |cause| match cause {
            Cause::Truncated { .. } => cause,
            _ => Cause::InValue { key: quote_name(&self.key), cause: Box::new(cause) },
        };
        let entry = if kind == kind::STRING {
            match self.input.plain_string() {
                Some(string) => Entry::new(&self.key, string.into(), deadline),
                None => {
                    self.input.string_into(&mut self.string).await.map_err(in_value)?;
                    Entry::new(&self.key, self.string.as_slice().into(), deadline)
                }
            }
        } else {
            let layout = self.keyspace.layout();
            let object =
                values::read(kind, version, &mut self.input, layout).await.map_err(in_value)?;
            // Bugs in old releases of Redis left empty collections behind, so it skips them.
            let Some(object) = object else { return Ok(()) };
            Entry::holding(&self.key, object, deadline)
        };
        let db = self.keyspace.db_mut(self.db);
        match &mut self.bulk {
            Some(bulk) => bulk.push(db, self.record, entry),
            None => {
                _ = db
                    .insert(entry)
                    .map_err(|entry| Cause::DuplicateKey(quote_name(entry.key())))?
            }
        }
        Ok(())
    }

    fn store_bulk(&mut self) -> Result<(), Cause> {
        let Some(bulk) = self.bulk.as_mut().map(std::mem::take) else { return Ok(()) };
        bulk.store(self.keyspace.db_mut(self.db)).map_err(|(record, entry)| {
            self.record = record;
            Cause::DuplicateKey(quote_name(entry.key()))
        })
    }

    async fn read_other(&mut self, opcode: u8, version: Version) -> Result<(), Cause> {
        let input = &mut self.input;
        match opcode {
            opcode::DEADLINE_MS => {
                // To Redis, a deadline of -1 is none.
                let millis = i64::from_le_bytes(input.array().await?);
                self.deadline = (millis != -1).then_some(UnixMillis(millis));
            }
            opcode::DEADLINE_SECONDS => {
                let seconds = i32::from_le_bytes(input.array().await?);
                self.deadline = Some(UnixMillis(i64::from(seconds) * 1000));
            }
            opcode::SELECT_DB => {
                let (index, databases) = (input.number().await?, self.keyspace.databases());
                let known = u32::try_from(index).ok().filter(|&index| index < databases);
                self.store_bulk()?;
                self.db = DbIndex(known.ok_or(Cause::DbOutOfRange { index, databases })?);
            }
            opcode::AUX => self.fields.note(&input.string().await?, &input.string().await?),
            opcode::FUNCTION => {
                add_library(self.keyspace.libraries_mut(), &input.string().await?)?;
            }
            // Hints for sizing tables and for eviction, which the keyspace does without.
            opcode::RESIZE_DB => _ = (input.number().await?, input.number().await?),
            opcode::SLOT_SIZES if version > Version::REDIS_7_2 => {
                _ = (input.number().await?, input.number().await?, input.number().await?);
            }
            opcode::IDLE => _ = input.number().await?,
            opcode::FREQUENCY => _ = input.byte().await?,
            opcode::MODULE_AUX => return Err(Cause::Module(ModuleId::read(input).await?)),
            opcode::FOREIGN_STATE if version > Version::REDIS_7_2 => {
                return Err(Cause::Unsupported(match version.is_valkeys() {
                    true => "a slot that was being imported",
                    false => "a module's metadata on a key",
                }));
            }
            opcode::DRAFT_FUNCTION => return Err(Cause::DraftFunction),
            other => return Err(Cause::UnknownRecord(other)),
        }
        Ok(())
    }
}
