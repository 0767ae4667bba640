//! The stored forms of each type of value. A type has a module here, and an arm in each `match`.

mod filter;
mod hash;
mod list;
mod series;
mod set;
mod sorted_set;
mod stream;

use std::borrow::Cow;

use lastwrite_store::{
    Bloom, Collection, CountingBloom, Cuckoo, Layout, Object, Str, Value, Variant,
};

use crate::aof::Commands;
use crate::packed::{intset, listpack, ziplist, zipmap};
use crate::rdb::{Cause, Input, ModuleId, Output, Version};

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
    /// From here on, Valkey has only this one.
    pub(crate) const VALKEY_HASH_WITH_DEADLINES: u8 = 22;
    pub(crate) const DRAFT_HASH_WITH_DEADLINES: u8 = 22;
    pub(crate) const DRAFT_LISTPACK_WITH_DEADLINES: u8 = 23;
    pub(crate) const HASH_WITH_DEADLINES: u8 = 24;
    pub(crate) const LISTPACK_WITH_DEADLINES: u8 = 25;
    pub(crate) const STREAM_4: u8 = 26;
    pub(crate) const STREAM_5: u8 = 27;
    pub(crate) const ARRAY: u8 = 28;
}

/// The kind that `write` writes.
pub(crate) fn kind_of(value: Value) -> u8 {
    let Value::Object(object) = value else { return kind::STRING };
    match object {
        Object::Hash(value) => hash::kind_of(value),
        Object::Set(value) => set::kind_of(value),
        Object::Stream(_) => kind::STREAM_3,
        Object::List(value) => list::kind_of(value),
        Object::SortedSet(value) => sorted_set::kind_of(value),
        Object::Bloom(_) | Object::CountingBloom(_) | Object::Cuckoo(_) | Object::Series(_) => {
            kind::MODULE
        }
    }
}

/// Writes what follows the key in an RDB.
pub(crate) async fn write(value: Value<'_>, out: &mut Output) {
    match value {
        Value::String(string) => out.string(string).await,
        Value::Object(object) => match object {
            Object::Hash(value) => hash::write(value, out).await,
            Object::Set(value) => set::write(value, out).await,
            Object::Stream(value) => stream::write(value, out).await,
            Object::List(value) => list::write(value, out).await,
            Object::SortedSet(value) => sorted_set::write(value, out).await,
            Object::Bloom(value) => filter::write(&**value, out).await,
            Object::CountingBloom(value) => filter::write(&**value, out).await,
            Object::Cuckoo(value) => filter::write(&**value, out).await,
            Object::Series(value) => series::write(value, out).await,
        },
    }
}

/// Writes the commands that make the key, its deadline aside.
pub(crate) async fn write_commands(key: &[u8], value: Value<'_>, out: &mut Commands) {
    match value {
        Value::String(string) => out.command(&[Str::Bytes(b"SET"), Str::Bytes(key), string]).await,
        Value::Object(object) => match object {
            Object::Hash(value) => hash::write_commands(key, value, out).await,
            Object::Set(value) => set::write_commands(key, value, out).await,
            Object::Stream(value) => stream::write_commands(key, value, out).await,
            Object::List(value) => list::write_commands(key, value, out).await,
            Object::SortedSet(value) => sorted_set::write_commands(key, value, out).await,
            Object::Bloom(_) | Object::CountingBloom(_) | Object::Cuckoo(_) => {
                out.restore(key, value).await
            }
            Object::Series(value) => series::write_commands(key, value, out).await,
        },
    }
}

/// Reads any kind but a string. A collection with nothing in it is `None`.
pub(crate) async fn read(
    kind: u8,
    version: Version,
    input: &mut Input,
    layout: Layout,
) -> Result<Option<Object>, Cause> {
    match kind {
        kind::HASH | kind::HASH_ZIPMAP | kind::HASH_ZIPLIST | kind::HASH_LISTPACK => {
            hash::read(kind, input, &layout).await.map(unless_empty)
        }
        kind::VALKEY_HASH_WITH_DEADLINES if version.is_valkeys() => {
            hash::read_valkeys(input, &layout).await.map(unless_empty)
        }
        kind::DRAFT_HASH_WITH_DEADLINES..=kind::LISTPACK_WITH_DEADLINES => {
            hash::read_with_deadlines(kind, input, &layout).await.map(unless_empty)
        }
        kind::SET | kind::SET_INTSET | kind::SET_LISTPACK => {
            set::read(kind, input, &layout).await.map(unless_empty)
        }
        kind::LIST | kind::LIST_ZIPLIST | kind::LIST_OF_ZIPLISTS | kind::LIST_OF_LISTPACKS => {
            list::read(kind, input, &layout).await.map(unless_empty)
        }
        kind::ZSET | kind::ZSET_TEXT_SCORES | kind::ZSET_ZIPLIST | kind::ZSET_LISTPACK => {
            sorted_set::read(kind, input, &layout).await.map(unless_empty)
        }
        kind::STREAM_1 | kind::STREAM_2 | kind::STREAM_3 | kind::STREAM_4 | kind::STREAM_5 => {
            stream::read(kind, input).await.map(unless_empty)
        }
        kind::ARRAY => Err(Cause::Unsupported("an array of Redis 8.8")),
        kind::MODULE => read_module(input).await.map(Some),
        kind::DRAFT_MODULE => Err(Cause::Module(ModuleId::read(input).await?)),
        _ => Err(Cause::UnknownRecord(kind)),
    }
}

async fn read_module(input: &mut Input) -> Result<Object, Cause> {
    match ModuleId::read(input).await? {
        filter::BLOOM => filter::read::<Bloom>(input).await.map(Object::from),
        filter::COUNTING_BLOOM => filter::read::<CountingBloom>(input).await.map(Object::from),
        filter::CUCKOO => filter::read::<Cuckoo>(input).await.map(Object::from),
        series::ID => series::read(input).await.map(Object::from),
        id => Err(Cause::Module(id)),
    }
}

fn unless_empty(value: impl Variant) -> Option<Object> {
    (!value.is_vacant()).then(|| value.into())
}

/// Returns whether a value goes into an RDB as one string, in one step. Only a small one may.
fn is_written_packed(value: &impl Collection) -> bool {
    const MAX_FOOTPRINT: usize = 128 * 1024;
    matches!(value.encoding(), "listpack" | "intset") && value.footprint() <= MAX_FOOTPRINT
}

/// The elements of the string, or of one of the strings, in which `kind` packs a value.
fn unpack(kind: u8, packed: &[u8]) -> Result<Vec<Str<'_>>, Cause> {
    match kind {
        kind::HASH_ZIPMAP => zipmap::read(packed),
        kind::SET_INTSET => intset::read(packed),
        kind::LIST_ZIPLIST | kind::LIST_OF_ZIPLISTS | kind::ZSET_ZIPLIST | kind::HASH_ZIPLIST => {
            ziplist::read(packed)
        }
        _ => listpack::read(packed),
    }
}

fn texts<'a>(elements: &[Str<'a>]) -> Vec<Cow<'a, [u8]>> {
    elements.iter().map(|element| element.to_bytes()).collect()
}

fn pairs<'a, 'b>(elements: &'a [Str<'b>]) -> Result<&'a [[Str<'b>; 2]], Cause> {
    match elements.as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Cause::Damaged("the last of its pairs lacks a half")),
    }
}

/// A claimed count may choose a value's form, but no room is reserved by it.
fn size_hint(count: u64) -> usize {
    count.try_into().unwrap_or(usize::MAX)
}
