//! `BITFIELD`: integers of any width, at any bit of a string.

use std::ops::{Range, RangeInclusive};

use lastwrite_base::Quirk;
use lastwrite_resp::{Reply, parse_i64};
use lastwrite_store::Str;

use super::bits::position;
use super::string;
use crate::arguments::{Keyword, operand};
use crate::{Call, Error, Topic, integer};

pub(crate) fn bitfield(call: &mut Call) -> Result<(), Error> {
    let steps = parse(call)?;
    let writes = steps.iter().filter(|step| step.change.is_some());
    match writes.map(|step| step.field.bytes().end).max() {
        Some(len) => write(call, &steps, len),
        None => read(call, &steps),
    }
}

pub(crate) fn bitfield_ro(call: &mut Call) -> Result<(), Error> {
    let steps = parse(call)?;
    if steps.iter().any(|step| step.change.is_some()) {
        return Err(Error::custom("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    read(call, &steps)
}

fn read(call: &mut Call, steps: &[Step]) -> Result<(), Error> {
    let (entry, reply) = call.read_for_reply(call.args.at(1));
    let string = string(entry)?.unwrap_or(Str::Bytes(&[]));
    reply.array(steps.len());
    steps.iter().for_each(|step| reply.integer(step.field.value(step.field.window(string))));
    Ok(())
}

/// The string first grows to `len`, even if every write then fails.
fn write(call: &mut Call, steps: &[Step], len: usize) -> Result<(), Error> {
    let (key, now) = (call.args.at(1), call.now);
    let cell = call.write(key);
    let grows = string(cell.get())?.is_none_or(|string| string.len() < len);
    cell.write_at(len, &[]).touch(now);
    call.reply.array(steps.len());
    let mut changes = 0;
    for step in steps {
        let cell = call.keyspace.db_mut(call.db).cell(key);
        let old = step.field.window(string(cell.get())?.expect("the string was just made"));
        let Some(new) = step.run(old, &mut call.reply) else { continue };
        let bytes = step.field.bytes();
        cell.write_at(bytes.start, &new.to_be_bytes()[..bytes.len()]);
        changes += usize::from(grows || new != old);
    }
    if changes > 0 {
        call.wrote(key, Topic::STRING, "setbit", changes);
        call.log();
    } else if grows && call.settings.profile.has(Quirk::BitfieldGrowthNotLogged) {
        call.effects.note_fault(Quirk::BitfieldGrowthNotLogged);
    } else if grows {
        call.effects.note_key(call.db, key);
        call.log();
    }
    Ok(())
}

struct Step {
    field: Field,
    change: Option<Change>,
    overflow: Overflow,
}

#[derive(Clone, Copy)]
enum Change {
    Set(i64),
    Add(i64),
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

fn parse(call: &Call) -> Result<Vec<Step>, Error> {
    let (mut steps, mut overflow) = (Vec::new(), Overflow::Wrap);
    let mut rest = call.args.skip(2).iter();
    while let Some(name) = rest.next() {
        let change: Option<fn(i64) -> Change> = match Keyword::new(name).as_bytes() {
            b"GET" if rest.len() >= 2 => None,
            b"SET" if rest.len() >= 3 => Some(Change::Set),
            b"INCRBY" if rest.len() >= 3 => Some(Change::Add),
            b"OVERFLOW" => {
                overflow = Overflow::parse(operand(&mut rest)?)?;
                continue;
            }
            _ => return Err(Error::Syntax),
        };
        let field = Field::parse(call, operand(&mut rest)?, operand(&mut rest)?)?;
        let change = change.map(|change| integer(operand(&mut rest)?).map(change)).transpose()?;
        steps.push(Step { field, change, overflow });
    }
    Ok(steps)
}

impl Overflow {
    fn parse(name: &[u8]) -> Result<Self, Error> {
        match Keyword::new(name).as_bytes() {
            b"WRAP" => Ok(Self::Wrap),
            b"SAT" => Ok(Self::Saturate),
            b"FAIL" => Ok(Self::Fail),
            _ => Err(Error::custom("ERR Invalid OVERFLOW type specified")),
        }
    }
}

impl Step {
    /// Replies, and gives the field's new window if it is to be written.
    fn run(&self, window: u128, reply: &mut Reply) -> Option<u128> {
        let old = self.field.value(window);
        let Some(change) = self.change else {
            reply.integer(old);
            return None;
        };
        let range = self.field.range();
        let wanted = match change {
            Change::Add(increment) => i128::from(old) + i128::from(increment),
            Change::Set(value) => self.field.as_redis_reads(value),
        };
        let fitted = match self.overflow {
            Overflow::Saturate => wanted.clamp(*range.start(), *range.end()),
            Overflow::Fail if !range.contains(&wanted) => {
                reply.null();
                return None;
            }
            _ => wanted,
        };
        let window = self.field.with_value(window, fitted);
        reply.integer(if let Change::Set(_) = change { old } else { self.field.value(window) });
        Some(window)
    }
}

/// Where an integer lies. Its *window* is the sixteen bytes from its first, read big-endian.
#[derive(Clone, Copy)]
struct Field {
    position: u64,
    width: u32,
    signed: bool,
}

impl Field {
    fn parse(call: &Call, kind: &[u8], offset: &[u8]) -> Result<Self, Error> {
        let (signed, width) = match kind.split_first().map(|(sign, rest)| (sign, parse_i64(rest))) {
            Some((b'i', Some(width @ 1..=64))) => (true, width),
            Some((b'u', Some(width @ 1..=63))) => (false, width),
            _ => {
                return Err(Error::custom(
                    "ERR Invalid bitfield type. Use something like i16 u8. \
                     Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let number = match offset.strip_prefix(b"#") {
            Some(index) => parse_i64(index).and_then(|index| index.checked_mul(width)),
            None => parse_i64(offset),
        };
        Ok(Self { position: position(call, number)?, width: width as u32, signed })
    }

    fn bytes(self) -> Range<usize> {
        (self.position / 8) as usize..(self.position + u64::from(self.width)).div_ceil(8) as usize
    }

    fn range(self) -> RangeInclusive<i128> {
        let min = if self.signed { -1 << (self.width - 1) } else { 0 };
        min..=min + (1 << self.width) - 1
    }

    /// Redis takes a number to be too high, not too low, when its distance from the top of the
    /// range overflows, and any negative number to be too high for an unsigned field.
    fn as_redis_reads(self, value: i64) -> i128 {
        let is_far = self.width < 64 && (*self.range().end() as i64).checked_sub(value).is_none();
        if is_far || !self.signed { value.cast_unsigned().into() } else { value.into() }
    }

    fn window(self, string: Str) -> u128 {
        let mut bytes = [0; 16];
        string.read_at(self.bytes().start, &mut bytes);
        u128::from_be_bytes(bytes)
    }

    fn value(self, window: u128) -> i64 {
        let (top, spare) = (window << (self.position % 8), u128::BITS - self.width);
        if self.signed { (top.cast_signed() >> spare) as i64 } else { (top >> spare) as i64 }
    }

    /// Keeps as many of the value's low bits as fit.
    fn with_value(self, window: u128, value: i128) -> u128 {
        let place = |bits: u128| bits << (u128::BITS - self.width) >> (self.position % 8);
        window & !place(u128::MAX) | place(value.cast_unsigned())
    }
}
