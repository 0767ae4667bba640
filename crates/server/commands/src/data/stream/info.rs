//! `XINFO`: a stream, its groups and their consumers, described.

use lastwrite_base::UnixMillis;
use lastwrite_resp::Reply;
use lastwrite_store::Stream;
use lastwrite_store::stream::{Consumer, Entries, Group, Progress, StreamId};

use super::{
    limit, no_such_group, no_such_key, reply_each, reply_entries, reply_entry, subcommand_syntax,
};
use crate::{Call, Error, integer};

/// How many entries, and how many of each pending list, `FULL` shows.
const DEFAULT_COUNT: usize = 10;

fn subject<'c, 'a>(call: &'c mut Call<'a>) -> Result<(&'c Stream, &'c mut Reply<'a>), Error> {
    let (stream, reply) = call.read_as(call.args.at(2))?;
    Ok((stream.ok_or_else(no_such_key)?, reply))
}

pub(crate) fn stream(call: &mut Call) -> Result<(), Error> {
    let full_count = full_count(call);
    let (stream, reply) = subject(call)?;
    let entries = &stream.entries;
    if let Some(count) = full_count? {
        reply.map(9);
        reply_counters(reply, entries);
        reply_entries(field(reply, "entries"), entries.iter().take(count));
        reply_each(field(reply, "groups"), stream.groups(), |reply, (name, group)| {
            reply_full_group(reply, name, group, entries, count);
        });
        return Ok(());
    }
    reply.map(10);
    reply_counters(reply, entries);
    field(reply, "groups").integer(stream.group_count() as i64);
    for (name, entry) in [("first-entry", entries.iter().next()), ("last-entry", entries.last())] {
        match entry {
            Some(entry) => reply_entry(field(reply, name), entry),
            None => field(reply, name).null(),
        }
    }
    Ok(())
}

/// The count that goes with `FULL`, if that was asked for.
fn full_count(call: &Call) -> Result<Option<usize>, Error> {
    let is = |word: &[u8], keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
    match call.args.skip(3).iter().collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [full] if is(full, "FULL") => Ok(Some(DEFAULT_COUNT)),
        [full, option, count] if is(full, "FULL") && is(option, "COUNT") => {
            integer(count).map(|count| Some(if count < 0 { DEFAULT_COUNT } else { limit(count) }))
        }
        _ => Err(subcommand_syntax(call)),
    }
}

fn reply_counters(reply: &mut Reply, entries: &Entries) {
    let history = entries.history();
    field(reply, "length").integer(entries.len() as i64);
    field(reply, "radix-tree-keys").integer(entries.node_count() as i64);
    // There is no radix tree here. This is the least that Redis's could have.
    field(reply, "radix-tree-nodes").integer(entries.node_count() as i64 + 1);
    field(reply, "last-generated-id").bulk(history.last_id.text());
    field(reply, "max-deleted-entry-id").bulk(history.max_deleted_id.text());
    field(reply, "entries-added").integer(history.added);
    field(reply, "recorded-first-entry-id").bulk(entries.first_id().text());
}

fn reply_full_group(
    reply: &mut Reply,
    name: &[u8],
    group: &Group,
    entries: &Entries,
    count: usize,
) {
    reply.map(7);
    field(reply, "name").bulk(name);
    reply_progress(reply, group.progress, entries);
    field(reply, "pel-count").integer(group.pending_count() as i64);
    let pending = group.pending_from(StreamId::ZERO).take(count);
    reply_each(field(reply, "pending"), pending, |reply, (id, pending)| {
        reply.array(4);
        reply.bulk(id.text());
        reply.bulk(pending.owner());
        reply.integer(pending.delivery.time.0);
        reply.integer(pending.delivery.count);
    });
    reply_each(field(reply, "consumers"), group.consumers(), |reply, (name, consumer)| {
        reply_full_consumer(reply, name, consumer, group, count);
    });
}

fn reply_full_consumer(
    reply: &mut Reply,
    name: &[u8],
    consumer: &Consumer,
    group: &Group,
    count: usize,
) {
    reply.map(5);
    field(reply, "name").bulk(name);
    field(reply, "seen-time").integer(consumer.seen.0);
    field(reply, "active-time").integer(consumer.active.map_or(-1, |time| time.0));
    field(reply, "pel-count").integer(consumer.pending_count() as i64);
    let pending = group.pending_of(consumer, StreamId::ZERO).take(count);
    reply_each(field(reply, "pending"), pending, |reply, (id, pending)| {
        reply.array(3);
        reply.bulk(id.text());
        reply.integer(pending.delivery.time.0);
        reply.integer(pending.delivery.count);
    });
}

pub(crate) fn groups(call: &mut Call) -> Result<(), Error> {
    let (stream, reply) = subject(call)?;
    reply_each(reply, stream.groups(), |reply, (name, group)| {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").integer(group.consumer_count() as i64);
        field(reply, "pending").integer(group.pending_count() as i64);
        reply_progress(reply, group.progress, &stream.entries);
    });
    Ok(())
}

fn reply_progress(reply: &mut Reply, progress: Progress, entries: &Entries) {
    field(reply, "last-delivered-id").bulk(progress.last_id.text());
    for (name, count) in [("entries-read", progress.entries_read), ("lag", progress.lag(entries))] {
        match count {
            Some(count) => field(reply, name).integer(count),
            None => field(reply, name).null(),
        }
    }
}

pub(crate) fn consumers(call: &mut Call) -> Result<(), Error> {
    let (key, name, now) = (call.args.at(2), call.args.at(3), call.now);
    let since = |time: UnixMillis| now.0.saturating_sub(time.0).max(0);
    let (stream, reply) = subject(call)?;
    let group = stream.group(name).ok_or_else(|| no_such_group(key, name))?;
    reply_each(reply, group.consumers(), |reply, (name, consumer)| {
        reply.map(4);
        field(reply, "name").bulk(name);
        field(reply, "pending").integer(consumer.pending_count() as i64);
        field(reply, "idle").integer(since(consumer.seen));
        field(reply, "inactive").integer(consumer.active.map_or(-1, since));
    });
    Ok(())
}

/// Starts a pair of a map.
fn field<'r, 'a>(reply: &'r mut Reply<'a>, name: &str) -> &'r mut Reply<'a> {
    reply.bulk(name);
    reply
}
