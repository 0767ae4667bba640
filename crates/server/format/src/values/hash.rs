//! Hashes: each field and then its value, one by one or packed, and perhaps with a deadline.

use lastwrite_base::UnixMillis;
use lastwrite_store::Str::{Bytes, Integer};
use lastwrite_store::{Hash, Layout};

use super::{is_written_packed, kind, pairs, size_hint, texts, unpack};
use crate::aof::{Batch, Commands};
use crate::packed::listpack;
use crate::rdb::{Cause, Input, Output};

pub(super) fn kind_of(hash: &Hash) -> u8 {
    match hash.earliest_deadline() {
        Some(_) => kind::HASH_WITH_DEADLINES,
        None if is_written_packed(hash) => kind::HASH_LISTPACK,
        None => kind::HASH,
    }
}

pub(super) async fn write(hash: &Hash, out: &mut Output) {
    if is_written_packed(hash) {
        let packed = listpack::build(hash.iter().flat_map(|(field, value)| [field, value]));
        return out.bytes(&packed).await;
    }
    let earliest = hash.earliest_deadline();
    earliest.inspect(|earliest| out.raw(&earliest.0.to_le_bytes()));
    out.count(hash.len());
    for (field, value) in hash.iter() {
        if let Some(earliest) = earliest {
            // Zero stands for no deadline, so the earliest is 1.
            out.number(hash.deadline(field).map_or(0, |it| it.0.abs_diff(earliest.0) + 1));
        }
        out.bytes(field).await;
        out.bytes(value).await;
    }
}

pub(super) async fn write_commands(key: &[u8], hash: &Hash, out: &mut Commands) {
    let batch = Batch { name: "HMSET", key, len: hash.len(), width: 2 };
    for (index, (field, value)) in hash.iter().enumerate() {
        out.before_item(batch, index).await;
        out.argument(Bytes(field)).await;
        out.argument(Bytes(value)).await;
    }
    for (field, deadline) in hash.deadlines() {
        let (name, time) = (Bytes(b"HPEXPIREAT"), Integer(deadline.0));
        out.command(&[name, Bytes(key), time, Bytes(b"FIELDS"), Integer(1), Bytes(field)]).await;
    }
}

pub(super) async fn read(kind: u8, input: &mut Input, layout: &Layout) -> Result<Hash, Cause> {
    let mut hash = Hash::default();
    if kind != kind::HASH {
        let packed = input.string().await?;
        let elements = unpack(kind, &packed)?;
        if let Some(hash) = Hash::packed(&texts(&elements), layout) {
            return Ok(hash);
        }
        for [field, value] in pairs(&elements)? {
            add(&mut hash, &field.to_bytes(), &value.to_bytes(), layout)?;
        }
        return Ok(hash);
    }
    let (count, mut field, mut value) = (input.number().await?, Vec::new(), Vec::new());
    hash.reserve(size_hint(count), layout);
    for _ in 0..count {
        input.string_into(&mut field).await?;
        input.string_into(&mut value).await?;
        add(&mut hash, &field, &value, layout)?;
    }
    Ok(hash)
}

pub(super) async fn read_with_deadlines(
    kind: u8,
    input: &mut Input,
    layout: &Layout,
) -> Result<Hash, Cause> {
    let (mut hash, is_draft) = (Hash::default(), kind < kind::HASH_WITH_DEADLINES);
    // The drafts, of Redis 7.4's release candidates, have times that count from zero.
    let earliest = if is_draft { 1 } else { u64::from_le_bytes(input.array().await?) };
    if matches!(kind, kind::LISTPACK_WITH_DEADLINES | kind::DRAFT_LISTPACK_WITH_DEADLINES) {
        let packed = input.string().await?;
        let elements = listpack::read(&packed)?;
        let (triples, []) = elements.as_chunks() else {
            return Err(Cause::Damaged("its last field lacks a value or a deadline"));
        };
        for [field, value, time] in triples {
            let time = time.to_integer().ok_or(Cause::Damaged("a deadline is not a number"))?;
            let deadline = (time != 0).then_some(time.into());
            add_until(&mut hash, [&field.to_bytes(), &value.to_bytes()], deadline, layout)?;
        }
        return Ok(hash);
    }
    for _ in 0..input.number().await? {
        let after = input.number().await?.checked_sub(1);
        let deadline = after.map(|after| i128::from(earliest) + i128::from(after));
        add_until(&mut hash, [&input.string().await?, &input.string().await?], deadline, layout)?;
    }
    Ok(hash)
}

pub(super) async fn read_valkeys(input: &mut Input, layout: &Layout) -> Result<Hash, Cause> {
    let mut hash = Hash::default();
    for _ in 0..input.number().await? {
        let (field, value) = (input.string().await?, input.string().await?);
        let time = i64::from_le_bytes(input.array().await?);
        add_until(&mut hash, [&field, &value], (time != -1).then_some(time.into()), layout)?;
    }
    Ok(hash)
}

fn add_until(
    hash: &mut Hash,
    [field, value]: [&[u8]; 2],
    deadline: Option<i128>,
    layout: &Layout,
) -> Result<(), Cause> {
    add(hash, field, value, layout)?;
    match deadline {
        Some(..0) => return Err(Cause::Damaged("a field's deadline is negative")),
        Some(time) if time > Hash::LATEST_DEADLINE.0.into() => {
            return Err(Cause::Unsupported("a field's deadline beyond the year 10889"));
        }
        Some(time) => hash.set_deadline(field, UnixMillis(time as i64), layout),
        None => {}
    }
    Ok(())
}

fn add(hash: &mut Hash, field: &[u8], value: &[u8], layout: &Layout) -> Result<(), Cause> {
    hash.insert(field, value, layout).then_some(()).ok_or(Cause::Damaged("a field occurs twice"))
}
