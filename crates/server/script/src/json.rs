//! `cjson.encode` and `cjson.decode`.

use std::fmt::Display;

use mlua::{IntoLua, Lua, LuaString, Table, Value};

use crate::convert::{MAX_OUTPUT_LEN, number};
use crate::fiber::{current_line, raise};

const MAX_DEPTH: usize = 1000;
/// An array longer than this may not be more than half holes.
const SHORT_ARRAY: usize = 10;

fn fail<T>(lua: &Lua, why: impl Display) -> mlua::Result<T> {
    raise(format!("ERR user_script:{}: {why}", current_line(lua).unwrap_or_default()))
}

pub(crate) fn decode(lua: &Lua, text: &[u8]) -> mlua::Result<Value> {
    serde_json::from_slice(text).map_or_else(|error| fail(lua, error), |json| to_lua(lua, json))
}

fn to_lua(lua: &Lua, json: serde_json::Value) -> mlua::Result<Value> {
    use serde_json::Value as Json;
    match json {
        Json::Null => Ok(Value::NULL),
        Json::Bool(truth) => Ok(Value::Boolean(truth)),
        Json::Number(number) => number.as_f64().into_lua(lua),
        Json::String(text) => text.into_lua(lua),
        Json::Array(items) => {
            let table = lua.create_table()?;
            items.into_iter().try_for_each(|item| table.raw_push(to_lua(lua, item)?))?;
            Ok(Value::Table(table))
        }
        Json::Object(fields) => {
            let table = lua.create_table()?;
            fields
                .into_iter()
                .try_for_each(|(name, value)| table.raw_set(name, to_lua(lua, value)?))?;
            Ok(Value::Table(table))
        }
    }
}

pub(crate) fn encode(lua: &Lua, value: &Value) -> mlua::Result<LuaString> {
    let mut encoder = Encoder { lua, out: Vec::new() };
    encoder.value(value, 0)?;
    lua.create_string(encoder.out)
}

/// Written by hand because Lua's strings are bytes, and because scripts store and compare cjson's
/// exact spelling.
struct Encoder<'a> {
    lua: &'a Lua,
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
                return fail(self.lua, "Cannot serialise number: must not be NaN or Inf");
            }
            Value::Integer(_) | Value::Number(_) => self.out.extend(self.text_of(value)?),
            Value::Table(_) if depth == MAX_DEPTH => {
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
        if len > SHORT_ARRAY.max(2 * count) {
            return fail(self.lua, "Cannot serialise table: excessively sparse array");
        }
        Ok((len > 0).then_some(len))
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
