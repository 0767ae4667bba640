//! The stored forms of each type of value. A type has a module here, and an arm in each `match`.

use lastwrite_store::{Layout, Object, Str, Value, Variant};

use crate::aof::Commands;
use crate::rdb::{Cause, Input, ModuleId, Output};

/// The byte that says what a key holds, and in which encoding.
pub(crate) mod kind {
    pub(crate) const STRING: u8 = 0;
    pub(crate) const LIST: u8 = 1;
    pub(crate) const SET: u8 = 2;
    pub(crate) const ZSET_TEXT_SCORES: u8 = 3;
    pub(crate) const HASH: u8 = 4;
    pub(crate) const ZSET: u8 = 5;
    pub(crate) const DRAFT_MODULE: u8 = 6;
    pub(crate) const MODULE: u8 = 7;
    pub(crate) const HASH_ZIPMAP: u8 = 9;
    pub(crate) const LIST_ZIPLIST: u8 = 10;
    pub(crate) const SET_INTSET: u8 = 11;
    pub(crate) const ZSET_ZIPLIST: u8 = 12;
    pub(crate) const HASH_ZIPLIST: u8 = 13;
    pub(crate) const LIST_OF_ZIPLISTS: u8 = 14;
    pub(crate) const STREAM_1: u8 = 15;
    pub(crate) const HASH_LISTPACK: u8 = 16;
    pub(crate) const ZSET_LISTPACK: u8 = 17;
    pub(crate) const LIST_OF_LISTPACKS: u8 = 18;
    pub(crate) const STREAM_2: u8 = 19;
    pub(crate) const SET_LISTPACK: u8 = 20;
    pub(crate) const STREAM_3: u8 = 21;

    pub(crate) fn is_known(kind: u8) -> bool {
        matches!(kind, STRING..=MODULE | HASH_ZIPMAP..=STREAM_3)
    }
}

/// The kind that `write` writes.
pub(crate) fn kind_of(value: Value) -> u8 {
    let Value::Object(object) = value else { return kind::STRING };
    match *object {
        _ => unreachable!(),
    }
}

/// Writes what follows the key in an RDB.
pub(crate) async fn write(value: Value<'_>, out: &mut Output) {
    match value {
        Value::String(string) => out.string(string).await,
        Value::Object(object) => match *object {
            _ => unreachable!(),
        },
    }
}

/// Writes the commands that make the key, its deadline aside.
pub(crate) async fn write_commands(key: &[u8], value: Value<'_>, out: &mut Commands) {
    match value {
        Value::String(string) => out.command(&[Str::Bytes(b"SET"), Str::Bytes(key), string]).await,
        Value::Object(object) => match *object {
            _ => unreachable!(),
        },
    }
}

/// Reads any kind but a string. A collection with nothing in it is `None`.
pub(crate) async fn read(
    kind: u8,
    input: &mut Input,
    layout: Layout,
) -> Result<Option<Object>, Cause> {
    match kind {
        kind::MODULE => read_module(ModuleId::read(input).await?, input, layout).await,
        kind::DRAFT_MODULE => Err(Cause::Module(ModuleId::read(input).await?)),
        _ => Err(Cause::UnknownRecord(kind)),
    }
}

async fn read_module(
    id: ModuleId,
    input: &mut Input,
    layout: Layout,
) -> Result<Option<Object>, Cause> {
    match id {
        _ => Err(Cause::Module(id)),
    }
}

fn unless_vacant(value: impl Variant) -> Option<Object> {
    (!value.is_vacant()).then(|| value.into())
}
