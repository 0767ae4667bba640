//! The commands on streams.
//!
//! A replica must end with its master's groups, and has another clock. So whatever a consumer does
//! is logged as its outcome: see `member`.

pub(crate) mod claim;
pub(crate) mod groups;
mod ids;
pub(crate) mod info;
mod member;
pub(crate) mod pending;
pub(crate) mod range;
pub(crate) mod read;
pub(crate) mod references;
mod trim;
pub(crate) mod write;

use lastwrite_resp::Reply;
use lastwrite_store::stream::{Entries, Group, StreamEntry, StreamId};
use lastwrite_store::{DbIndex, Keyspace, Stream};

use crate::error::excerpt;
use crate::{Call, Error};

fn reply_entry(reply: &mut Reply, entry: StreamEntry) {
    reply.array(2);
    reply.bulk(entry.id.text());
    let fields = entry.fields();
    reply.array(2 * fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}

fn reply_entries<'a>(reply: &mut Reply, entries: impl Iterator<Item = StreamEntry<'a>>) {
    reply_each(reply, entries, reply_entry);
}

/// An array whose length is known only once its items are.
fn reply_each<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    mut reply_item: impl FnMut(&mut Reply, T),
) {
    let items: Vec<_> = items.collect();
    reply.array(items.len());
    items.into_iter().for_each(|item| reply_item(reply, item));
}

/// The entries with these ids. One that has left the stream has a null for its fields.
fn reply_entries_at(reply: &mut Reply, entries: &Entries, ids: &[StreamId]) {
    reply.array(ids.len());
    for &id in ids {
        if let Some(entry) = entries.get(id) {
            reply_entry(reply, entry);
        } else {
            reply.array(2);
            reply.bulk(id.text());
            reply.null_array();
        }
    }
}

fn reply_ids(reply: &mut Reply, ids: &[StreamId]) {
    reply.array(ids.len());
    ids.iter().for_each(|id| reply.bulk(id.text()));
}

/// A stream that the command has already looked up.
fn found<'k>(keyspace: &'k Keyspace, db: DbIndex, key: &[u8]) -> &'k Stream {
    let stream = keyspace.db(db).get(key).and_then(|entry| entry.get().ok());
    stream.expect("the command has checked its key")
}

/// Changes a group that the command has already looked up.
fn edit_group<R>(
    call: &mut Call,
    key: &[u8],
    name: &[u8],
    edit: impl FnOnce(&mut Group, &Entries) -> R,
) -> R {
    let cell = call.keyspace.db_mut(call.db).cell(key);
    let edited = cell.edit(|stream: &mut Stream| stream.edit_group(name, edit));
    edited.ok().flatten().flatten().expect("the command has checked its group")
}

/// Zero, and anything below, is no limit.
fn limit(count: i64) -> usize {
    if count > 0 { count as usize } else { usize::MAX }
}

fn no_such_key() -> Error {
    Error::custom("ERR no such key")
}

fn no_such_group(key: &[u8], group: &[u8]) -> Error {
    let (key, group) = (excerpt(key, usize::MAX), excerpt(group, usize::MAX));
    Error::custom(format!("NOGROUP No such consumer group '{group}' for key name '{key}'"))
}

fn no_such_key_or_group(key: &[u8], group: &[u8]) -> Error {
    let (key, group) = (excerpt(key, usize::MAX), excerpt(group, usize::MAX));
    Error::custom(format!("NOGROUP No such key '{key}' or consumer group '{group}'"))
}

fn subcommand_syntax(call: &Call) -> Error {
    let (command, name) = (excerpt(&call.args[0], 128).to_uppercase(), excerpt(&call.args[1], 128));
    Error::custom(format!(
        "ERR unknown subcommand or wrong number of arguments for '{name}'. Try {command} HELP."
    ))
}
