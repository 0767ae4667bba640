//! Reads the commands of an AOF, and finds where a torn one must be cut.

use std::ops::Range;

use lastwrite_resp::{Args, OwnedArgs, ProtocolError, RequestParser};

use super::Error;
use super::annotation::{self, Annotation};
use crate::checksum::Checksum;
use crate::rdb::Replication;

/// Redis reads no longer annotation.
const MAX_ANNOTATION_LEN: usize = 1024;
static ZEROS: [u8; 4096] = [0; _];

/// What can be wrong with the commands of an AOF. A file that merely stops short is not an error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("there are zero bytes where a command should be")]
    Zeros,
    #[error("this is not a command ({0})")]
    Malformed(ProtocolError),
    #[error("an annotation is not a short line of text")]
    BadAnnotation,
    #[error("MULTI comes inside another transaction, which has lost its EXEC")]
    NestedMulti,
    #[error("EXEC comes without MULTI")]
    StrayExec,
    #[error("wrong checksum for the commands from here to offset {end}")]
    Checksum { end: u64 },
    #[error("a length here is damaged: it reaches past the checksum of its command")]
    Overrun,
    #[error("it ends inside a command, yet it is not the last file")]
    TornTooEarly,
    /// The words are those of whoever was to apply the command.
    #[error("{0}")]
    Refused(String),
}

/// How a file ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    /// The length of the file up to the end of its last whole command or transaction.
    pub valid_len: u64,
    /// This many bytes follow that. None of them was applied.
    pub torn_bytes: u64,
}

/// What a reader does beyond Redis's.
#[derive(Clone, Copy, Default)]
pub struct Checks {
    /// Refuse a batch whose checksum is wrong.
    pub checksums: bool,
    /// Take zeros at the end for a torn tail, as a power cut leaves them.
    pub zero_tail: bool,
}

pub struct Reader {
    parser: RequestParser,
    /// The start of a command whose end has not arrived.
    partial: Vec<u8>,
    /// `partial` starts at this offset in the file.
    offset: u64,
    transaction: Option<Transaction>,
    checks: Checks,
    joins_transactions: bool,
    /// The zeros that the input ends with so far. They follow `partial`.
    zeros: u64,
    /// The bytes since our last line start here, and have this checksum up to `partial`.
    batch: (u64, Checksum),
    place: PositionState,
    placed_len: u64,
    commands: u64,
}

/// What the file says of the data's place in the replication stream.
#[derive(Clone, Copy)]
enum PositionState {
    /// It has had neither a command nor a line of ours.
    Unchanged,
    Recorded(Option<Replication>),
    /// A line failed its checksum, so none of this file's can be trusted.
    Corrupt,
}

impl PositionState {
    fn set(&mut self, place: Option<Replication>) {
        if !matches!(self, Self::Corrupt) {
            *self = Self::Recorded(place);
        }
    }
}

/// The commands since a `MULTI`, each with its offset.
struct Transaction {
    start: u64,
    commands: Vec<(u64, OwnedArgs)>,
}

impl Reader {
    /// `offset` is where in the file the commands start: zero, unless an RDB precedes them.
    pub fn starting_at(offset: u64) -> Self {
        Self {
            parser: RequestParser::default(),
            partial: Vec::new(),
            offset,
            transaction: None,
            checks: Checks::default(),
            joins_transactions: false,
            zeros: 0,
            batch: (offset, Checksum::new()),
            place: PositionState::Unchanged,
            placed_len: offset,
            commands: 0,
        }
    }

    pub fn with(self, checks: Checks) -> Self {
        Self { checks, ..self }
    }

    /// With `joins`, a transaction that has lost its `EXEC` is no error. As in Redis, the next
    /// `EXEC` applies it, and all that lies between.
    pub fn joining_transactions(self, joins: bool) -> Self {
        Self { joins_transactions: joins, ..self }
    }

    /// Takes the next bytes, and applies each command that they complete. Those of a transaction
    /// wait for its `EXEC`; neither that nor `MULTI` is passed on.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        mut apply: impl FnMut(Args<'_>) -> Result<(), String>,
    ) -> Result<(), Error> {
        let is_held = |byte: &&u8| self.checks.zero_tail && **byte == 0;
        let (body, zeros) =
            bytes.split_at(bytes.len() - bytes.iter().rev().take_while(is_held).count());
        if !body.is_empty() {
            while self.zeros > 0 {
                let len = self.zeros.min(ZEROS.len() as u64);
                self.zeros -= len;
                self.read(&ZEROS[..len as usize], &mut apply)?;
            }
            self.read(body, &mut apply)?;
        }
        self.zeros += zeros.len() as u64;
        Ok(())
    }

    fn read(
        &mut self,
        bytes: &[u8],
        apply: &mut impl FnMut(Args<'_>) -> Result<(), String>,
    ) -> Result<(), Error> {
        self.partial.extend_from_slice(bytes);
        let mut done = 0;
        while let Some(len) = self.read_one(done, apply)? {
            if self.partial[done..].starts_with(annotation::PREFIX) {
                self.read_annotation(done..done + len)?;
            }
            done += len;
        }
        self.sum_up_to(done);
        self.partial.drain(..done);
        self.offset += done as u64;
        Ok(())
    }

    /// Adds to the batch's checksum its bytes in `partial` before `end`.
    fn sum_up_to(&mut self, end: usize) {
        let (start, checksum) = &mut self.batch;
        checksum.add(&self.partial[start.saturating_sub(self.offset) as usize..end]);
    }

    fn read_annotation(&mut self, span: Range<usize>) -> Result<(), Error> {
        self.sum_up_to(span.start);
        let end = self.offset + span.end as u64;
        let (start, commands) = std::mem::replace(&mut self.batch, (end, Checksum::new()));
        let line = Annotation::parse(&self.partial[span.clone()]);
        let offset = match &line {
            Some(line) if !line.is_batch() => self.offset + span.start as u64,
            _ => start,
        };
        match line.filter(|line| line.is_valid(commands)) {
            Some(line) => self.place.set(line.place().filter(|_| self.transaction.is_none())),
            None if self.checks.checksums => {
                return Err(Error { offset, cause: Cause::Checksum { end } });
            }
            None => self.place = PositionState::Corrupt,
        }
        if self.place(None).is_some() {
            self.placed_len = end;
        }
        Ok(())
    }

    /// Returns the data's position in the replication stream, if it was `before` without this file.
    /// A command that no line follows leaves that unknown.
    pub fn place(&self, before: Option<Replication>) -> Option<Replication> {
        match self.place {
            PositionState::Unchanged => before,
            PositionState::Recorded(place) => place,
            PositionState::Corrupt => None,
        }
    }

    /// Returns where the last line that gave a position ends, or else where the commands begin.
    pub fn placed_len(&self) -> u64 {
        self.placed_len
    }

    /// Counts the commands so far, with each `MULTI` and `EXEC`.
    pub fn commands(&self) -> u64 {
        self.commands
    }

    /// A command that never ends looks torn, but no tear leaves a whole line of ours behind it.
    pub fn check_tail(&self) -> Result<(), Error> {
        let mut lines = self.partial.split_inclusive(|&byte| byte == b'\n');
        let is_batch = |line| Annotation::parse(line).is_some_and(|line| line.is_batch());
        match self.checks.checksums && lines.any(is_batch) {
            true => Err(Error { offset: self.offset, cause: Cause::Overrun }),
            false => Ok(()),
        }
    }

    /// Counts the bytes of whole commands that wait for an `EXEC`, with their `MULTI`.
    pub fn open_transaction_len(&self) -> u64 {
        self.transaction.as_ref().map_or(0, |open| self.offset - open.start)
    }

    /// Declares that no more bytes will come.
    pub fn finish(self) -> End {
        // Were a torn transaction's MULTI left in place, it would swallow every later write.
        let valid_len = self.transaction.map_or(self.offset, |open| open.start);
        let len = self.offset + self.partial.len() as u64 + self.zeros;
        End { valid_len, torn_bytes: len - valid_len }
    }

    /// Reads the command or annotation at `start` in `partial`, and gives its length if it is whole.
    fn read_one(
        &mut self,
        start: usize,
        apply: &mut impl FnMut(Args<'_>) -> Result<(), String>,
    ) -> Result<Option<usize>, Error> {
        let (input, offset) = (&self.partial[start..], self.offset + start as u64);
        let fault = |cause| Error { offset, cause };
        match input.first() {
            None => Ok(None),
            Some(0) => Err(fault(Cause::Zeros)),
            Some(b'#') => annotation_len(input).map_err(fault),
            Some(_) => {
                let parsed = self.parser.parse_strict(input).map_err(Cause::Malformed);
                let Some(command) = parsed.map_err(fault)? else { return Ok(None) };
                take(&mut self.transaction, self.joins_transactions, offset, command.args, apply)?;
                self.commands += 1;
                if self.transaction.is_none() {
                    self.place.set(None);
                }
                Ok(Some(command.len))
            }
        }
    }
}

/// Applies a command, or holds it back until its transaction is whole.
fn take(
    transaction: &mut Option<Transaction>,
    joins: bool,
    offset: u64,
    args: Args<'_>,
    apply: &mut impl FnMut(Args<'_>) -> Result<(), String>,
) -> Result<(), Error> {
    let mut apply_at = |offset, args: Args<'_>| {
        apply(args).map_err(|why| Error { offset, cause: Cause::Refused(why) })
    };
    if args[0].eq_ignore_ascii_case(b"MULTI") {
        match transaction {
            None => *transaction = Some(Transaction { start: offset, commands: Vec::new() }),
            Some(outer) if joins => outer.start = offset,
            Some(_) => return Err(Error { offset, cause: Cause::NestedMulti }),
        }
        Ok(())
    } else if args[0].eq_ignore_ascii_case(b"EXEC") {
        let whole = transaction.take().ok_or(Error { offset, cause: Cause::StrayExec })?;
        whole.commands.iter().try_for_each(|(offset, command)| apply_at(*offset, command.args()))
    } else if let Some(open) = transaction {
        open.commands.push((offset, args.into()));
        Ok(())
    } else {
        apply_at(offset, args)
    }
}

/// The length of the line that `input` starts with, such as `#TS:1700000000`, if it is whole.
fn annotation_len(input: &[u8]) -> Result<Option<usize>, Cause> {
    match input.iter().take(MAX_ANNOTATION_LEN).position(|&byte| matches!(byte, b'\n' | 0)) {
        Some(end) if input[end] == b'\n' => Ok(Some(end + 1)),
        None if input.len() < MAX_ANNOTATION_LEN => Ok(None),
        _ => Err(Cause::BadAnnotation),
    }
}
