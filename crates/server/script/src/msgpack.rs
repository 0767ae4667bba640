//! `cmsgpack`. Like Redis's, it knows neither the binary nor the extension types.

use mlua::{BString, IntoLua, Lua, LuaString, MultiValue, Table, Value};

use crate::convert::{MAX_OUTPUT_LEN, MAX_RESULTS, number};
use crate::fiber::{bad_argument, fail};

/// A table that lies deeper is packed as nil.
const MAX_PACKED_DEPTH: usize = 16;
const MAX_UNPACKED_DEPTH: usize = 2000;

const NIL: u8 = 0xc0;
const FALSE: u8 = 0xc2;
const TRUE: u8 = 0xc3;
const FLOAT: u8 = 0xca;
const DOUBLE: u8 = 0xcb;
/// Each of these is followed by the markers of the same type with twice the width.
const UINT_8: u8 = 0xcc;
const INT_8: u8 = 0xd0;
const STRING_8: u8 = 0xd9;
const ARRAY_16: u8 = 0xdc;
const MAP_16: u8 = 0xde;
/// These have their length in their low bits.
const SHORT_MAP: u8 = 0x80;
const SHORT_ARRAY: u8 = 0x90;
const SHORT_STRING: u8 = 0xa0;

pub(crate) fn module(lua: &Lua) -> mlua::Result<Table> {
    let one = |lua: &Lua, (bytes, offset): (BString, Option<i64>)| {
        unpack(lua, &bytes, 1, offset.unwrap_or(0))
    };
    let some = |lua: &Lua, (bytes, limit, offset): (BString, i64, Option<i64>)| {
        unpack(lua, &bytes, limit, offset.unwrap_or(0))
    };
    lua.create_table_from([
        ("pack", lua.create_function(pack)?),
        ("unpack", lua.create_function(|lua, bytes: BString| unpack(lua, &bytes, 0, 0))?),
        ("unpack_one", lua.create_function(one)?),
        ("unpack_limit", lua.create_function(some)?),
    ])
}

fn pack(lua: &Lua, values: MultiValue) -> mlua::Result<LuaString> {
    if values.is_empty() {
        return bad_argument(lua, "pack", 0, "MessagePack pack needs input.");
    }
    let mut packer = Packer { lua, out: Vec::new() };
    values.iter().try_for_each(|value| packer.value(value, 0))?;
    lua.create_string(packer.out)
}

struct Packer<'a> {
    lua: &'a Lua,
    out: Vec<u8>,
}

impl Packer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> mlua::Result<()> {
        match value {
            _ if self.out.len() > MAX_OUTPUT_LEN => {
                return fail(self.lua, "Cannot pack, the result is larger than 512 MB");
            }
            Value::Boolean(truth) => self.out.push(if *truth { TRUE } else { FALSE }),
            Value::String(text) => {
                let text = text.as_bytes();
                match text.len() {
                    len @ ..32 => self.out.push(SHORT_STRING | len as u8),
                    len => self.widened(STRING_8, 1, len as u64, len as u64),
                }
                self.out.extend_from_slice(&text);
            }
            Value::Table(table) if depth < MAX_PACKED_DEPTH => self.table(table, depth + 1)?,
            _ if let Some(number) = number(value) => self.number(number),
            _ => self.out.push(NIL),
        }
        Ok(())
    }

    fn number(&mut self, number: f64) {
        let integer = number as i64;
        match integer {
            _ if integer as f64 != number || integer == i64::MAX => {
                match f64::from(number as f32) == number {
                    true => self.widened(FLOAT, 4, 0, (number as f32).to_bits().into()),
                    false => self.widened(DOUBLE, 8, 0, number.to_bits()),
                }
            }
            -32..128 => self.out.push(integer as u8),
            128.. => self.widened(UINT_8, 1, integer as u64, integer as u64),
            // The sign takes one bit.
            ..-32 => self.widened(INT_8, 1, (!integer as u64) << 1, integer as u64),
        }
    }

    /// Writes `bits` in the first width from `width` on that can hold `size`, behind its marker.
    fn widened(&mut self, mut marker: u8, mut width: usize, size: u64, bits: u64) {
        while width < 8 && size >> (8 * width) > 0 {
            (marker, width) = (marker + 1, 2 * width);
        }
        self.out.push(marker);
        self.out.extend_from_slice(&bits.to_be_bytes()[8 - width..]);
    }

    fn table(&mut self, table: &Table, depth: usize) -> mlua::Result<()> {
        let (mut count, mut highest) = (0, 0.0_f64);
        for pair in table.pairs::<Value, Value>() {
            let index = number(&pair?.0).filter(|key| *key >= 1.0 && key.fract() == 0.0);
            (count, highest) = (count + 1, highest.max(index.unwrap_or(f64::INFINITY)));
        }
        let is_array = highest == count as f64;
        let (short, long) = if is_array { (SHORT_ARRAY, ARRAY_16) } else { (SHORT_MAP, MAP_16) };
        match count {
            ..16 => self.out.push(short | count as u8),
            _ => self.widened(long, 2, count, count),
        }
        if is_array {
            return table.sequence_values().try_for_each(|item| self.value(&item?, depth));
        }
        table
            .for_each(|key, value| self.value(&key, depth).and_then(|()| self.value(&value, depth)))
    }
}

/// With a limit or an offset, the first result is where to go on, or -1 at the end.
fn unpack(lua: &Lua, bytes: &[u8], limit: i64, offset: i64) -> mlua::Result<MultiValue> {
    let len = bytes.len();
    if offset < 0 || limit < 0 {
        let why = format!("Invalid request to unpack with offset of {offset} and limit of {len}.");
        return fail(lua, why);
    }
    let Some(rest) = bytes.get(offset as usize..) else {
        return fail(lua, format_args!("Start offset {offset} greater than input length {len}."));
    };
    let (mut unpacker, mut values) = (Unpacker { lua, rest }, MultiValue::new());
    let takes_all = limit == 0 && offset == 0;
    while !unpacker.rest.is_empty() && (takes_all || (values.len() as i64) < limit) {
        if values.len() == MAX_RESULTS {
            return fail(lua, "too many return values at once; use unpack_one or unpack_limit");
        }
        values.push_back(unpacker.value(0)?);
    }
    if !takes_all {
        let next = if unpacker.rest.is_empty() { -1 } else { (len - unpacker.rest.len()) as i64 };
        values.push_front(next.into_lua(lua)?);
    }
    Ok(values)
}

struct Unpacker<'a> {
    lua: &'a Lua,
    rest: &'a [u8],
}

impl<'a> Unpacker<'a> {
    fn value(&mut self, depth: usize) -> mlua::Result<Value> {
        let marker = self.take(1)?[0];
        let number = match marker {
            ..SHORT_MAP | 0xe0.. => (marker as i8).into(),
            FLOAT => f32::from_bits(self.unsigned(4)? as u32).into(),
            DOUBLE => f64::from_bits(self.unsigned(8)?),
            // As in Redis, the highest numbers come out negative.
            UINT_8..INT_8 => self.unsigned(1 << (marker - UINT_8))? as i64 as f64,
            INT_8..=0xd3 => {
                let spare_bits = 64 - (8 << (marker - INT_8));
                ((self.unsigned(1 << (marker - INT_8))? << spare_bits) as i64 >> spare_bits) as f64
            }
            NIL => return Ok(Value::Nil),
            FALSE | TRUE => return Ok(Value::Boolean(marker == TRUE)),
            _ => return self.container(marker, depth),
        };
        Ok(Value::Number(number))
    }

    fn container(&mut self, marker: u8, depth: usize) -> mlua::Result<Value> {
        let (kind, len) = match marker {
            SHORT_MAP..SHORT_STRING => (marker & 0xf0, (marker & 0x0f).into()),
            SHORT_STRING..NIL => (SHORT_STRING, (marker - SHORT_STRING).into()),
            STRING_8..ARRAY_16 => (SHORT_STRING, self.unsigned(1 << (marker - STRING_8))?),
            ARRAY_16..MAP_16 => (SHORT_ARRAY, self.unsigned(2 << (marker - ARRAY_16))?),
            MAP_16..=0xdf => (SHORT_MAP, self.unsigned(2 << (marker - MAP_16))?),
            _ => return fail(self.lua, "Bad data format in input."),
        };
        if kind == SHORT_STRING {
            return self.lua.create_string(self.take(len as usize)?).map(Value::String);
        }
        if depth == MAX_UNPACKED_DEPTH {
            return fail(self.lua, "Cannot unpack, excessive nesting");
        }
        let table = self.lua.create_table()?;
        for index in 1..=len {
            let key = match kind {
                SHORT_MAP => self.value(depth + 1)?,
                _ => Value::Number(index as f64),
            };
            if key.is_nil() || key.as_number().is_some_and(f64::is_nan) {
                return fail(self.lua, "table index is nil or NaN");
            }
            table.raw_set(key, self.value(depth + 1)?)?;
        }
        Ok(Value::Table(table))
    }

    fn unsigned(&mut self, width: usize) -> mlua::Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    fn take(&mut self, len: usize) -> mlua::Result<&'a [u8]> {
        self.rest.split_off(..len).map_or_else(|| fail(self.lua, "Missing bytes in input."), Ok)
    }
}
