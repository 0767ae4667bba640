//! Between Lua's values and replies, by Redis's rules.

use lastwrite_resp::{DoubleText, Frame, Protocol};
use mlua::{IntoLua, Lua, MultiValue, Table, Value};

use crate::fiber::{bad_argument, raise};

const MAX_DEPTH: usize = 1000;
/// A table can hold another many times over, so a small value can stand for a vast reply.
pub(crate) const MAX_OUTPUT_LEN: usize = 512 << 20;
/// Rust can hold only about 8,000 of Lua's strings and tables at once. So whatever may be longer is
/// put into a table item by item, and a function gives no more results than this.
pub(crate) const MAX_RESULTS: usize = 3500;

/// The arguments of a library's function, which are checked as they are taken.
pub(crate) struct Arguments<'a> {
    lua: &'a Lua,
    function: &'static str,
    rest: MultiValue,
    taken: usize,
}

impl<'a> Arguments<'a> {
    pub(crate) fn new(lua: &'a Lua, function: &'static str, rest: MultiValue) -> Self {
        Self { lua, function, rest, taken: 0 }
    }

    pub(crate) fn taken(&self) -> usize {
        self.taken
    }

    pub(crate) fn number(&mut self) -> mlua::Result<f64> {
        self.take("number", Lua::coerce_number)
    }

    pub(crate) fn bytes(&mut self) -> mlua::Result<Vec<u8>> {
        Ok(self.take("string", Lua::coerce_string)?.as_bytes().to_vec())
    }

    fn take<T>(
        &mut self,
        wanted: &str,
        coerce: fn(&Lua, Value) -> mlua::Result<Option<T>>,
    ) -> mlua::Result<T> {
        let value = self.rest.pop_front();
        let found = value.as_ref().map_or("no value", Value::type_name);
        self.taken += 1;
        let refuse = || {
            let why = format!("{wanted} expected, got {found}");
            bad_argument(self.lua, self.function, self.taken, &why)
        };
        coerce(self.lua, value.unwrap_or(Value::Nil))?.map_or_else(refuse, Ok)
    }
}

pub(crate) fn sequence<T: IntoLua>(
    lua: &Lua,
    items: impl Iterator<Item = mlua::Result<T>>,
) -> mlua::Result<Table> {
    let table = lua.create_table_with_capacity(items.size_hint().0, 0)?;
    (1_u32..).zip(items).try_for_each(|(index, item)| table.raw_set(index, item?))?;
    Ok(table)
}

pub(crate) fn to_argument(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::String(text) => Some(text.as_bytes().to_vec()),
        _ => number(value).map(|number| DoubleText::new(number).as_ref().to_vec()),
    }
}

/// Lua has only doubles, though its binding shows some as integers.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_number().or(value.as_integer().map(|integer| integer as f64))
}

pub(crate) fn text_field(table: &Table, name: &str) -> Option<String> {
    Some(table.raw_get::<Value>(name).ok()?.as_string()?.to_string_lossy())
}

/// `protocol` is the one that the script chose for the commands it calls.
pub(crate) fn to_lua(lua: &Lua, frame: Frame, protocol: Protocol) -> mlua::Result<Value> {
    let tagged = |tag: &str, value: Value| lua.create_table_from([(tag, value)]).map(Value::Table);
    let inner = |frame| to_lua(lua, frame, protocol);
    let table_of = |pairs: Vec<(Frame, Frame)>| {
        let table = lua.create_table()?;
        pairs.into_iter().try_for_each(|(key, value)| table.raw_set(inner(key)?, inner(value)?))?;
        mlua::Result::Ok(Value::Table(table))
    };
    match frame {
        Frame::Integer(integer) => Ok(Value::Number(integer as f64)),
        Frame::Bulk(bytes) => lua.create_string(bytes).map(Value::String),
        Frame::Null if protocol == Protocol::Resp2 => Ok(Value::Boolean(false)),
        Frame::Null => Ok(Value::Nil),
        Frame::Boolean(truth) => Ok(Value::Boolean(truth)),
        Frame::Array(items) | Frame::Push(items) => {
            sequence(lua, items.into_iter().map(inner)).map(Value::Table)
        }
        Frame::Simple(text) => tagged("ok", text.into_lua(lua)?),
        Frame::Error(text) => tagged("err", text.into_lua(lua)?),
        Frame::Double(number) => tagged("double", Value::Number(number)),
        Frame::BigNumber(digits) => tagged("big_number", digits.into_lua(lua)?),
        Frame::Map(pairs) => tagged("map", table_of(pairs)?),
        Frame::Set(items) => tagged(
            "set",
            table_of(items.into_iter().map(|item| (item, Frame::Boolean(true))).collect())?,
        ),
        Frame::Verbatim(text) => {
            let parts = lua.create_table_from([("format", "txt"), ("string", &text)])?;
            tagged("verbatim_string", Value::Table(parts))
        }
    }
}

pub(crate) fn to_reply(value: &Value, protocol: Protocol) -> mlua::Result<Frame> {
    Conversion { protocol, len: 0 }.frame(value, 0)
}

struct Conversion {
    protocol: Protocol,
    len: usize,
}

impl Conversion {
    fn frame(&mut self, value: &Value, depth: usize) -> mlua::Result<Frame> {
        let frame = match value {
            Value::String(text) => Frame::Bulk(text.as_bytes().to_vec()),
            Value::Boolean(truth) if self.protocol == Protocol::Resp3 => Frame::Boolean(*truth),
            Value::Boolean(true) => Frame::Integer(1),
            Value::Table(_) if depth == MAX_DEPTH => return raise("ERR reached lua stack limit"),
            Value::Table(table) => self.table(table, depth + 1)?,
            _ => number(value).map_or(Frame::Null, |number| Frame::Integer(number as i64)),
        };
        self.len += size_of::<Frame>() + text_len(&frame);
        if self.len > MAX_OUTPUT_LEN {
            raise("ERR the script's reply is larger than 512 MB")
        } else {
            Ok(frame)
        }
    }

    fn table(&mut self, table: &Table, depth: usize) -> mlua::Result<Frame> {
        let inner = |name| table.raw_get::<Value>(name).map(|value| value.as_table().cloned());
        Ok(if let Some(text) = text_field(table, "err") {
            Frame::Error(text)
        } else if let Some(text) = text_field(table, "ok") {
            Frame::Simple(text)
        } else if let Some(number) = number(&table.raw_get("double")?) {
            Frame::Double(number)
        } else if let Some(digits) = text_field(table, "big_number") {
            Frame::BigNumber(digits)
        } else if let Some(text) =
            inner("verbatim_string")?.and_then(|parts| text_field(&parts, "string"))
        {
            Frame::Verbatim(text)
        } else if let Some(map) = inner("map")? {
            let pairs = map.pairs().map(|pair| {
                let (key, value) = pair?;
                Ok((self.frame(&key, depth)?, self.frame(&value, depth)?))
            });
            Frame::Map(pairs.collect::<mlua::Result<_>>()?)
        } else if let Some(set) = inner("set")? {
            Frame::Set(
                set.pairs::<Value, Value>()
                    .map(|pair| self.frame(&pair?.0, depth))
                    .collect::<Result<_, _>>()?,
            )
        } else {
            Frame::Array(
                table
                    .sequence_values()
                    .map(|item| self.frame(&item?, depth))
                    .collect::<Result<_, _>>()?,
            )
        })
    }
}

fn text_len(frame: &Frame) -> usize {
    match frame {
        Frame::Bulk(bytes) => bytes.len(),
        Frame::Simple(text)
        | Frame::Error(text)
        | Frame::BigNumber(text)
        | Frame::Verbatim(text) => text.len(),
        _ => 0,
    }
}
