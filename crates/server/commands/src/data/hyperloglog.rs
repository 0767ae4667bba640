//! Counting distinct elements in a string of bounded size.

use lastwrite_base::Quirk;
use lastwrite_store::{Entry, HyperLogLog, NotHyperLogLog, Union};

use crate::{Call, Error, Expiry, Topic};

pub(crate) fn pfadd(call: &mut Call) -> Result<(), Error> {
    let (key, elements, now) = (call.args.at(1), call.args.skip(2), call.now);
    let limit = call.keyspace.layout().packing.hll_sparse_max_bytes;
    let cell = call.write(key);
    let mut sketch = parse(cell.get())?.unwrap_or_default();
    let raised = elements.iter().filter(|element| sketch.add(element, limit)).count();
    let changes = raised + usize::from(cell.get().is_none());
    if changes > 0 {
        let bytes = sketch.into_bytes();
        cell.rewrite(&bytes).touch(now);
        call.wrote(key, Topic::STRING, "pfadd", changes);
        call.log();
    }
    call.reply.integer((changes > 0).into());
    Ok(())
}

pub(crate) fn pfcount(call: &mut Call) -> Result<(), Error> {
    let count = if call.args.len() == 2 { count_one(call)? } else { union(call)?.count() };
    call.reply.integer(count);
    Ok(())
}

/// Keeping the count changes the string, so that is logged. A replica waits for its master's word.
fn count_one(call: &mut Call) -> Result<i64, Error> {
    let (key, may_change) =
        (call.args.at(1), matches!(call.expiry, Expiry::Delete | Expiry::Ignore));
    let stores = may_change || call.settings.profile.has(Quirk::ReplicaStoresPfcount);
    let Some(mut sketch) = parse(call.read(key))? else { return Ok(0) };
    if let Some(count) = sketch.remembered_count() {
        return Ok(count);
    }
    let count = sketch.recount()?;
    if !stores {
        return Ok(count);
    }
    let bytes = sketch.into_bytes();
    call.keyspace.db_mut(call.db).cell(key).rewrite(&bytes);
    call.effects.note_changes(1);
    if may_change {
        call.effects.note_key(call.db, key);
        call.log();
    } else {
        call.effects.note_fault(Quirk::ReplicaStoresPfcount);
    }
    Ok(count)
}

pub(crate) fn pfmerge(call: &mut Call) -> Result<(), Error> {
    let (key, union, now) = (call.args.at(1), union(call)?, call.now);
    let limit = call.keyspace.layout().packing.hll_sparse_max_bytes;
    let cell = call.write(key);
    let mut sketch = parse(cell.get())?.unwrap_or_default();
    sketch.absorb(&union, limit);
    let bytes = sketch.into_bytes();
    cell.rewrite(&bytes).touch(now);
    call.wrote(key, Topic::STRING, "pfadd", 1);
    call.log();
    call.reply.ok();
    Ok(())
}

/// Of every key that the command names.
fn union(call: &mut Call) -> Result<Union, Error> {
    let mut union = Union::default();
    for key in call.args.skip(1).iter() {
        if let Some(part) = parse(call.read(key))? {
            union.include(&part)?;
        }
    }
    Ok(union)
}

fn parse(entry: Option<&Entry>) -> Result<Option<HyperLogLog<'_>>, Error> {
    Ok(super::string(entry)?.map(HyperLogLog::parse).transpose()?)
}

impl From<NotHyperLogLog> for Error {
    fn from(cause: NotHyperLogLog) -> Self {
        Self::custom(match cause {
            NotHyperLogLog::Foreign => "WRONGTYPE Key is not a valid HyperLogLog string value.",
            NotHyperLogLog::Damaged => "INVALIDOBJ Corrupted HLL object detected",
        })
    }
}
