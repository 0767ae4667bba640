//! `cjson.encode`.

use mlua::{Lua, LuaString, Table, Value};

use super::{MAX_DEPTH, Settings, Switch};
use crate::convert::{MAX_OUTPUT_LEN, number};
use crate::fiber::fail;

pub(super) fn encode(lua: &Lua, value: &Value, settings: Settings) -> mlua::Result<LuaString> {
    let mut encoder = Encoder { lua, settings, out: Vec::new() };
    encoder.value(value, 0)?;
    lua.create_string(encoder.out)
}

/// Written by hand because Lua's strings are bytes, and because scripts store and compare cjson's
/// exact spelling.
struct Encoder<'a> {
    lua: &'a Lua,
    settings: Settings,
    out: Vec<u8>,
}

impl Encoder<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> mlua::Result<()> {
        match value {
            _ if self.out.len() > MAX_OUTPUT_LEN => {
                return fail(self.lua, "Cannot serialise, the text is larger than 512 MB");
            }
            _ if value.is_nil() || value.is_null() => self.out.extend(b"null"),
            Value::Boolean(truth) => self.out.extend(truth.to_string().bytes()),
            Value::String(text) => self.string(&text.as_bytes()),
            Value::Number(number) if !number.is_finite() => {
                match self.settings.encodes_invalid_numbers {
                    Switch::On => self.out.extend(number.to_string().to_lowercase().bytes()),
                    Switch::Null => self.out.extend(b"null"),
                    Switch::Off => {
                        return fail(self.lua, "Cannot serialise number: must not be NaN or Inf");
                    }
                }
            }
            Value::Integer(_) | Value::Number(_) => self.out.extend(self.text_of(value)?),
            Value::Table(_) if depth == self.settings.encode_max_depth.min(MAX_DEPTH) => {
                return fail(
                    self.lua,
                    format_args!("Cannot serialise, excessive nesting ({})", depth + 1),
                );
            }
            Value::Table(table) => self.table(table, depth + 1)?,
            _ => {
                return fail(
                    self.lua,
                    format_args!("Cannot serialise {}: type not supported", value.type_name()),
                );
            }
        }
        Ok(())
    }

    fn text_of(&self, value: &Value) -> mlua::Result<Vec<u8>> {
        // Lua's own text has 14 digits.
        if let Some(number) = number(value).filter(|_| self.settings.precision < 14) {
            let format: mlua::Function =
                self.lua.globals().get::<Table>("string")?.get("format")?;
            let text: LuaString =
                format.call((format!("%.{}g", self.settings.precision), number))?;
            return Ok(text.as_bytes().to_vec());
        }
        match self.lua.coerce_string(value.clone())? {
            Some(text) => Ok(text.as_bytes().to_vec()),
            None => fail(
                self.lua,
                format_args!(
                    "Cannot serialise {}: table key must be a number or string",
                    value.type_name()
                ),
            ),
        }
    }

    fn table(&mut self, table: &Table, depth: usize) -> mlua::Result<()> {
        let closer = if let Some(len) = self.array_len(table)? {
            for index in 1..=len {
                self.out.push(if index == 1 { b'[' } else { b',' });
                self.value(&table.raw_get(index)?, depth)?;
            }
            b']'
        } else {
            self.out.push(b'{');
            for (index, pair) in table.pairs().enumerate() {
                let (key, value) = pair?;
                self.out.extend((index > 0).then_some(b','));
                self.string(&self.text_of(&key)?);
                self.out.push(b':');
                self.value(&value, depth)?;
            }
            b'}'
        };
        self.out.push(closer);
        Ok(())
    }

    /// The highest key, if there are keys and all are positive integers.
    fn array_len(&self, table: &Table) -> mlua::Result<Option<usize>> {
        let (mut len, mut count) = (0, 0);
        for pair in table.pairs::<Value, Value>() {
            match number(&pair?.0) {
                Some(key) if key >= 1.0 && key.fract() == 0.0 => {
                    (len, count) = (len.max(key as usize), count + 1)
                }
                _ => return Ok(None),
            }
        }
        let Settings { sparse_ratio, sparse_safe, converts_sparse, .. } = self.settings;
        let is_sparse = sparse_ratio > 0 && len > sparse_safe.max(sparse_ratio * count);
        if is_sparse && converts_sparse == Switch::Off {
            return fail(self.lua, "Cannot serialise table: excessively sparse array");
        }
        Ok((len > 0 && !is_sparse).then_some(len))
    }

    fn string(&mut self, bytes: &[u8]) {
        const ESCAPED: &[u8] = b"\"\\/\x08\x0c\n\r\t";
        self.out.push(b'"');
        for &byte in bytes {
            match ESCAPED.iter().position(|&each| each == byte) {
                Some(index) => self.out.extend([b'\\', b"\"\\/bfnrt"[index]]),
                None if byte.is_ascii_control() => {
                    self.out.extend(format!("\\u{byte:04x}").bytes())
                }
                None => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }
}
