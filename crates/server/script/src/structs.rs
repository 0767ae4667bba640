//! `struct`: numbers and strings in the layout of a C struct on x86-64.

use mlua::{BString, IntoLua, Lua, LuaString, MultiValue, Table, Value};

use crate::convert::{Arguments, MAX_OUTPUT_LEN, MAX_RESULTS, number};
use crate::fiber::{bad_argument, fail};

const MAX_INTEGER_LEN: usize = 32;

pub(crate) fn module(lua: &Lua) -> mlua::Result<Table> {
    lua.create_table_from([
        ("pack", lua.create_function(pack)?),
        ("unpack", lua.create_function(unpack)?),
        ("size", lua.create_function(size)?),
    ])
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// With a length of 0, a whole string is packed, and the number before it gives its length.
    Bytes,
    ZeroTerminated,
}

struct Item {
    kind: Kind,
    len: usize,
    /// The bytes before it that align it.
    gap: usize,
}

/// A format, as far as it has not been read.
struct Format<'a> {
    lua: &'a Lua,
    function: &'static str,
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(lua: &'a Lua, function: &'static str, rest: &'a [u8]) -> Self {
        Self { lua, function, rest, is_big_endian: false, alignment: 1 }
    }

    /// The next item, which would start at `offset` if it were not aligned.
    fn next_item(&mut self, offset: usize) -> mlua::Result<Option<Item>> {
        while let Some(&letter) = self.rest.split_off_first() {
            let integer = if letter.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, len) = match letter {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.count(4)? {
                    len @ ..=MAX_INTEGER_LEN => (integer, len),
                    len => {
                        let why = format!("integral size {len} is larger than limit of 32");
                        return fail(self.lua, why);
                    }
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Bytes, self.count(1)?),
                b's' => (Kind::ZeroTerminated, 0),
                other => {
                    self.set(other)?;
                    continue;
                }
            };
            let alignment = if kind == Kind::Bytes { 1 } else { len.clamp(1, self.alignment) };
            let gap = (alignment - (offset & (alignment - 1))) & (alignment - 1);
            return Ok(Some(Item { kind, len, gap }));
        }
        Ok(None)
    }

    fn set(&mut self, letter: u8) -> mlua::Result<()> {
        match letter {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = letter == b'>',
            b'!' => match self.count(8)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                other => return fail(self.lua, format!("alignment {other} is not a power of 2")),
            },
            _ => {
                let why = format!("invalid format option '{}'", letter.escape_ascii());
                return bad_argument(self.lua, self.function, 1, &why);
            }
        }
        Ok(())
    }

    fn count(&mut self, default: usize) -> mlua::Result<usize> {
        let len = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits = String::from_utf8_lossy(self.rest.split_off(..len).unwrap_or_default());
        match digits.parse::<i32>() {
            Ok(count) => Ok(count as usize),
            Err(_) if digits.is_empty() => Ok(default),
            Err(_) => fail(self.lua, "integral size overflow"),
        }
    }

    /// Turns the format's order of bytes into little-endian, or back.
    fn reorder(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }
}

fn pack(lua: &Lua, args: MultiValue) -> mlua::Result<LuaString> {
    let mut args = Arguments::new(lua, "pack", args);
    let (text, mut out) = (args.bytes()?, Vec::new());
    let mut format = Format::new(lua, "pack", &text);
    while let Some(Item { kind, len, gap }) = format.next_item(out.len())? {
        let start = out.len() + gap;
        if start > MAX_OUTPUT_LEN {
            return fail(lua, "Cannot pack, the result is larger than 512 MB");
        }
        out.resize(start, 0);
        match kind {
            Kind::Padding => out.push(0),
            Kind::ZeroTerminated => out.extend(args.bytes()?.iter().chain(&[0])),
            Kind::Bytes if len == 0 => out.extend(args.bytes()?),
            Kind::Bytes => match args.bytes()?.get(..len) {
                Some(bytes) => out.extend(bytes),
                None => return bad_argument(lua, "pack", args.taken() + 1, "string too short"),
            },
            Kind::Signed | Kind::Unsigned | Kind::Float => {
                let bits = match args.number()? {
                    number if kind == Kind::Float && len == 4 => (number as f32).to_bits().into(),
                    number if kind == Kind::Float => number.to_bits(),
                    number if number < 0.0 => number as i64 as u64,
                    number => number as u64,
                };
                out.extend(bits.to_le_bytes());
                out.resize(start + len, 0);
                format.reorder(&mut out[start..]);
            }
        }
    }
    lua.create_string(out)
}

/// The last result is where the next item would start.
fn unpack(
    lua: &Lua,
    (text, data, start): (BString, BString, Option<i64>),
) -> mlua::Result<MultiValue> {
    let Ok(mut offset) = usize::try_from(start.unwrap_or(1).saturating_sub(1)) else {
        return bad_argument(lua, "unpack", 3, "offset must be 1 or greater");
    };
    let (mut format, mut values) = (Format::new(lua, "unpack", &text), MultiValue::new());
    while let Some(Item { kind, mut len, gap }) = format.next_item(offset)? {
        offset += gap;
        let rest = data.get(offset..);
        if kind == Kind::Bytes && len == 0 {
            let Some(given) = values.pop_back().as_ref().and_then(number) else {
                return fail(lua, "format 'c0' needs a previous size");
            };
            len = if given < 0.0 { usize::MAX } else { given as usize };
        } else if let (Kind::ZeroTerminated, Some(rest)) = (kind, rest) {
            let Some(end) = rest.iter().position(|&byte| byte == 0) else {
                return fail(lua, "unfinished string in data");
            };
            len = end + 1;
        }
        let Some(bytes) = rest.and_then(|rest| rest.get(..len)) else {
            return bad_argument(lua, "unpack", 2, "data string too short");
        };
        offset += len;
        let value = match kind {
            Kind::Padding => None,
            _ if values.len() == MAX_RESULTS => return fail(lua, "too many results"),
            Kind::Bytes => Some(Value::String(lua.create_string(bytes)?)),
            Kind::ZeroTerminated => Some(Value::String(lua.create_string(&bytes[..len - 1])?)),
            _ => Some(Value::Number(read_number(kind, bytes, &format))),
        };
        values.extend(value);
    }
    values.push_back((offset + 1).into_lua(lua)?);
    Ok(values)
}

fn read_number(kind: Kind, bytes: &[u8], format: &Format) -> f64 {
    let mut bytes = bytes.to_vec();
    format.reorder(&mut bytes);
    let bits = bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let spare_bits = 64 - 8 * bytes.len().clamp(1, 8);
    match kind {
        Kind::Float if bytes.len() == 4 => f32::from_bits(bits as u32).into(),
        Kind::Float => f64::from_bits(bits),
        Kind::Signed => ((bits << spare_bits) as i64 >> spare_bits) as f64,
        _ => bits as f64,
    }
}

fn size(lua: &Lua, text: BString) -> mlua::Result<usize> {
    let (mut format, mut size) = (Format::new(lua, "size", &text), 0);
    while let Some(Item { kind, len, gap }) = format.next_item(size)? {
        let option = match kind {
            Kind::ZeroTerminated => "s",
            Kind::Bytes if len == 0 => "c0",
            _ => {
                size += gap + len;
                continue;
            }
        };
        return bad_argument(lua, "size", 1, &format!("option '{option}' has no fixed size"));
    }
    Ok(size)
}
