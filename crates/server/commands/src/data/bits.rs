//! Strings as bitmaps.

use std::ops::Range;

use lastwrite_resp::parse_i64;
use lastwrite_store::{Entry, Str};

use super::ranges::max_len;
use super::string;
use crate::arguments::Keyword;
use crate::{Call, Error, Topic, integer};

pub(crate) fn getbit(call: &mut Call) -> Result<(), Error> {
    let position = position(call, parse_i64(&call.args[2]))?;
    let bit = string(call.read(call.args.at(1)))?.is_some_and(|string| string.bit(position));
    call.reply.integer(bit.into());
    Ok(())
}

pub(crate) fn setbit(call: &mut Call) -> Result<(), Error> {
    let (key, position, now) =
        (call.args.at(1), position(call, parse_i64(&call.args[2]))?, call.now);
    let bit = flag(&call.args[3]);
    let bit = bit.ok_or_else(|| Error::custom("ERR bit is not an integer or out of range"))?;
    let (offset, mask) = ((position / 8) as usize, 0x80 >> (position % 8));
    let cell = call.write(key);
    let old = string(cell.get())?.unwrap_or(Str::Bytes(&[]));
    let mut byte = [0];
    old.read_at(offset, &mut byte);
    let was = byte[0] & mask != 0;
    let changes = was != bit || offset >= old.len();
    // Written even if it is the same, which makes the encoding `raw` as it does in Redis.
    cell.write_at(offset, &[if bit { byte[0] | mask } else { byte[0] & !mask }]).touch(now);
    if changes {
        call.wrote(key, Topic::STRING, "setbit", 1);
        call.log();
    }
    call.reply.integer(was.into());
    Ok(())
}

/// The number of a bit, if a string may be long enough to hold it.
pub(super) fn position(call: &Call, number: Option<i64>) -> Result<u64, Error> {
    let position = number.and_then(|number| u64::try_from(number).ok());
    position
        .filter(|position| position / 8 < max_len(call) as u64)
        .ok_or_else(|| Error::custom("ERR bit offset is not an integer or out of range"))
}

fn flag(argument: &[u8]) -> Option<bool> {
    matches!(argument, b"0" | b"1").then_some(argument == b"1")
}

pub(crate) fn bitcount(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    let count = match (string(call.read(args.at(1)))?, args.len()) {
        (None, _) => 0,
        (Some(string), 2) => string.count_ones(0..string.len() as u64 * 8),
        (Some(string), 4 | 5) => match (integer(&args[2])?, integer(&args[3])?) {
            (start, end) if end < start && start < 0 => 0,
            (start, end) => string.count_ones(clip(start, end, unit(args.get(4))?, string)),
        },
        _ => return Err(Error::Syntax),
    };
    call.reply.integer(count as i64);
    Ok(())
}

pub(crate) fn bitpos(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    integer(&args[2])?;
    let bit =
        flag(&args[2]).ok_or_else(|| Error::custom("ERR The bit argument must be 1 or 0."))?;
    let found = match string(call.read(args.at(1)))? {
        None => (!bit).then_some(0),
        Some(_) if args.len() > 6 => return Err(Error::Syntax),
        Some(string) => {
            let (start, unit) = (args.get(3).map_or(Ok(0), integer)?, unit(args.get(5))?);
            let end = args.get(4).map(integer).transpose()?;
            let bits = clip(start, end.unwrap_or(-1), unit, string);
            // With no end given, the string is taken to go on with zeros.
            let past_the_end = (!bit && end.is_none() && !bits.is_empty()).then_some(bits.end);
            string.find_bit(bit, bits).or(past_the_end)
        }
    };
    call.reply.integer(found.map_or(-1, |position| position as i64));
    Ok(())
}

/// How many bits each position of a range stands for.
fn unit(argument: Option<&[u8]>) -> Result<u64, Error> {
    match Keyword::new(argument.unwrap_or(b"BYTE")).as_bytes() {
        b"BYTE" => Ok(8),
        b"BIT" => Ok(1),
        _ => Err(Error::Syntax),
    }
}

/// The bits from `start` to `end` inclusive, where negative positions count from the back.
fn clip(start: i64, end: i64, unit: u64, string: Str) -> Range<u64> {
    let units = super::ranges::clamp(start, end, string.len() as u64 * 8 / unit);
    units.start * unit..units.end * unit
}

pub(crate) fn bitop(call: &mut Call) -> Result<(), Error> {
    let operation = Operation::parse(&call.args[1], call.args.len() - 3)?;
    let mut entries = Vec::new();
    for key in call.args.skip(3).iter() {
        let entry = call.read(key);
        string(entry)?;
        entries.push(entry.cloned());
    }
    let or_empty = |entry| string(entry).map(|string| string.unwrap_or(Str::Bytes(&[])));
    let sources = entries.iter().map(Option::<Entry>::as_ref).map(or_empty);
    let sources = sources.collect::<Result<Vec<_>, _>>()?;
    let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let (key, now) = (call.args.at(2), call.now);
    let mut cell = call.write(key);
    if len > 0 {
        cell.set(b"".as_slice().into(), None).touch(now);
        let db = call.keyspace.db_mut(call.db);
        operation.apply(&sources, len, |offset, block| _ = db.cell(key).write_at(offset, block));
        call.wrote(key, Topic::STRING, "set", 1);
        operation.log(call, key);
    } else if cell.remove().is_some() {
        call.wrote(key, Topic::GENERIC, "del", 1);
        operation.log(call, key);
    }
    call.reply_count(len);
    Ok(())
}

#[derive(Clone, Copy)]
enum Operation {
    And,
    Or,
    Xor,
    Not,
    /// The bits that only the first source has.
    Diff,
    /// The bits that only the others have.
    Diff1,
    /// The bits that the first shares with any other.
    AndOr,
    /// The bits that exactly one source has.
    One,
}

impl Operation {
    /// The result is made a block at a time, so that no source is ever copied whole.
    const BLOCK_LEN: usize = 16 * 1024;

    fn parse(name: &[u8], sources: usize) -> Result<Self, Error> {
        match Keyword::new(name).as_bytes() {
            b"AND" => Ok(Self::And),
            b"OR" => Ok(Self::Or),
            b"XOR" => Ok(Self::Xor),
            b"NOT" if sources == 1 => Ok(Self::Not),
            b"NOT" => Err(Error::custom("ERR BITOP NOT must be called with a single source key.")),
            name @ (b"DIFF" | b"DIFF1" | b"ANDOR") if sources < 2 => Err(Error::custom(format!(
                "ERR BITOP {} must be called with at least two source keys.",
                name.escape_ascii()
            ))),
            b"DIFF" => Ok(Self::Diff),
            b"DIFF1" => Ok(Self::Diff1),
            b"ANDOR" => Ok(Self::AndOr),
            b"ONE" => Ok(Self::One),
            _ => Err(Error::Syntax),
        }
    }

    /// A replica of Redis 7.2 or Valkey would skip the later operations, and so gets their result.
    fn log(self, call: &mut Call, key: &[u8]) {
        if matches!(self, Self::And | Self::Or | Self::Xor | Self::Not) {
            return call.log();
        }
        let result = call.keyspace.db(call.db).get(key).cloned();
        call.log_as(&[b"DEL", key]);
        if let Some(Ok(string)) = result.as_ref().map(Entry::string) {
            call.log_as(&[b"SETRANGE", key, b"0", &string.to_bytes()]);
        }
    }

    fn apply(self, sources: &[Str], len: usize, mut write: impl FnMut(usize, &[u8])) {
        let (mut block, mut operand) = (Vec::new(), Vec::new());
        for offset in (0..len).step_by(Self::BLOCK_LEN) {
            block.clear();
            let neutral = if matches!(self, Self::And | Self::Not) { u8::MAX } else { 0 };
            block.resize(Self::BLOCK_LEN.min(len - offset), neutral);
            operand.resize(block.len(), 0);
            let mut twice = vec![0; if matches!(self, Self::One) { block.len() } else { 0 }];
            // The first comes last, when the others have been combined.
            for (index, source) in sources.iter().enumerate().rev() {
                source.read_at(offset, &mut operand);
                for ((twice, once), other) in twice.iter_mut().zip(&block).zip(&operand) {
                    *twice |= once & other;
                }
                let pairs = block.iter_mut().zip(&operand);
                match self {
                    Self::Diff if index == 0 => {
                        pairs.for_each(|(byte, first)| *byte = first & !*byte)
                    }
                    Self::Diff1 if index == 0 => pairs.for_each(|(byte, first)| *byte &= !first),
                    Self::AndOr if index == 0 => pairs.for_each(|(byte, first)| *byte &= first),
                    Self::And => pairs.for_each(|(byte, other)| *byte &= other),
                    Self::Xor | Self::Not => pairs.for_each(|(byte, other)| *byte ^= other),
                    _ => pairs.for_each(|(byte, other)| *byte |= other),
                }
            }
            block.iter_mut().zip(twice).for_each(|(byte, twice)| *byte &= !twice);
            write(offset, &block);
        }
    }
}
