//! A stream in an RDB: its nodes, its counters and its groups.
//!
//! Redis 7.0 added the counters that give a group's lag, and 7.2 each consumer's active time.
//! Redis 8.6 added the ids of idempotent producers, and 8.8 the entries that `XNACK` has released.

mod commands;
mod node;

use std::collections::BTreeMap;

use lastwrite_base::UnixMillis;
use lastwrite_store::Stream;
use lastwrite_store::stream::{Delivery, Entries, Group, History, Progress, StreamId};

use super::kind;
use crate::rdb::Cause::Damaged;
use crate::rdb::{Cause, Input, Output};
pub(super) use commands::write_commands;

/// Stands for an unknown count of entries read, and for the active time of an idle consumer.
const NONE: i64 = -1;

pub(super) async fn write(stream: &Stream, out: &mut Output) {
    let entries = &stream.entries;
    let nodes = || entries.nodes().filter(|(_, node)| node.entries().len() > 0);
    out.count(nodes().count());
    for (start, node) in nodes() {
        out.bytes(&packed(start)).await;
        out.bytes(&node::pack(start, node)).await;
    }
    let history = entries.history();
    out.count(entries.len());
    for id in [history.last_id, entries.first_id(), history.max_deleted_id] {
        write_id(id, out);
    }
    out.number(history.added as u64);
    out.count(stream.group_count());
    for (name, group) in stream.groups() {
        out.bytes(name).await;
        write_group(group, out).await;
    }
}

async fn write_group(group: &Group, out: &mut Output) {
    write_id(group.progress.last_id, out);
    out.number(group.progress.entries_read.unwrap_or(NONE) as u64);
    out.count(group.pending_count());
    for (id, pending) in group.pending_from(StreamId::ZERO) {
        out.pause().await;
        out.raw(&packed(id));
        out.raw(&pending.delivery.time.0.to_le_bytes());
        out.number(pending.delivery.count as u64);
    }
    out.count(group.consumer_count());
    for (name, consumer) in group.consumers() {
        out.bytes(name).await;
        out.raw(&consumer.seen.0.to_le_bytes());
        out.raw(&consumer.active.map_or(NONE, |time| time.0).to_le_bytes());
        out.count(consumer.pending_count());
        for (id, _) in group.pending_of(consumer, StreamId::ZERO) {
            out.pause().await;
            out.raw(&packed(id));
        }
    }
}

fn write_id(id: StreamId, out: &mut Output) {
    out.number(id.ms);
    out.number(id.seq);
}

fn packed(id: StreamId) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}

fn unpacked(bytes: [u8; 16]) -> StreamId {
    u128::from_be_bytes(bytes).into()
}

pub(super) async fn read(kind: u8, input: &mut Input) -> Result<Stream, Cause> {
    let mut stream = Stream::default();
    for _ in 0..input.number().await? {
        let start = input.string().await?.try_into();
        let start = start.map_err(|_| Damaged("a stream's node is not named by an id"))?;
        node::unpack(unpacked(start), &input.string().await?, &mut stream.entries)?;
    }
    read_history(kind, input, &mut stream.entries).await?;
    for _ in 0..input.number().await? {
        let name = input.string().await?;
        let group = read_group(kind, input, &stream.entries).await?;
        if !stream.add_group(&name, group) {
            return Err(Damaged("a stream has two groups of one name"));
        }
    }
    if kind >= kind::STREAM_4 {
        let _how_long_and_how_many = (input.number().await?, input.number().await?);
        if input.number().await? > 0 {
            return Err(Cause::Unsupported("the ids of a stream's idempotent producers (IDMP)"));
        }
        let _added_and_refused = (input.number().await?, input.number().await?);
    }
    Ok(stream)
}

async fn read_history(kind: u8, input: &mut Input, entries: &mut Entries) -> Result<(), Cause> {
    let len = read_count(input).await?;
    let mut history = History { last_id: read_id(input).await?, added: len, ..History::default() };
    if kind >= kind::STREAM_2 {
        let _first_id = read_id(input).await?;
        history.max_deleted_id = read_id(input).await?;
        history.added = read_count(input).await?;
    }
    if len != entries.len() as i64 || history.added < len {
        return Err(Damaged("a stream's counts disagree with its entries"));
    }
    if history.last_id < entries.history().last_id.max(history.max_deleted_id) {
        return Err(Damaged("a stream's last id is below that of an entry"));
    }
    entries.set_history(history);
    Ok(())
}

async fn read_group(kind: u8, input: &mut Input, entries: &Entries) -> Result<Group, Cause> {
    let last_id = read_id(input).await?;
    let entries_read = match kind {
        kind::STREAM_1 => entries.added_up_to(last_id),
        _ => match input.number().await? as i64 {
            NONE => None,
            count => Some(checked_count(count as u64)?),
        },
    };
    let mut group = Group::new(Progress { last_id, entries_read });
    let mut unowned = BTreeMap::new();
    for _ in 0..input.number().await? {
        let id = unpacked(input.array().await?);
        let delivery = Delivery { time: read_time(input).await?, count: read_count(input).await? };
        if id == StreamId::ZERO || unowned.insert(id, delivery).is_some() {
            return Err(Damaged("a pending entry's id is zero, or occurs twice"));
        }
    }
    for _ in 0..input.number().await? {
        let name = read_consumer(kind, input, &mut group).await?;
        for _ in 0..input.number().await? {
            let id = unpacked(input.array().await?);
            let foreign = Damaged("a consumer owns an entry that is not pending, or is another's");
            group.assign(id, &name, unowned.remove(&id).ok_or(foreign)?);
        }
    }
    if kind >= kind::STREAM_5 && input.number().await? > 0 {
        return Err(Cause::Unsupported("pending entries that XNACK has released"));
    }
    if unowned.is_empty() { Ok(group) } else { Err(Damaged("a pending entry has no owner")) }
}

/// Adds the consumer, without its pending entries, and gives its name.
async fn read_consumer(kind: u8, input: &mut Input, group: &mut Group) -> Result<Vec<u8>, Cause> {
    let (name, seen) = (input.string().await?, read_time(input).await?);
    let active = if kind >= kind::STREAM_3 { read_time(input).await? } else { seen };
    if group.consumer(&name).is_some() {
        return Err(Damaged("a group has two consumers of one name"));
    }
    group.see(&name, seen).active = Some(active).filter(|time| time.0 != NONE);
    Ok(name)
}

async fn read_id(input: &mut Input) -> Result<StreamId, Cause> {
    Ok(StreamId { ms: input.number().await?, seq: input.number().await? })
}

async fn read_time(input: &mut Input) -> Result<UnixMillis, Cause> {
    Ok(UnixMillis(i64::from_le_bytes(input.array().await?)))
}

async fn read_count(input: &mut Input) -> Result<i64, Cause> {
    checked_count(input.number().await?)
}

fn checked_count(count: u64) -> Result<i64, Cause> {
    count.try_into().map_err(|_| Damaged("one of a stream's counts is out of range"))
}
