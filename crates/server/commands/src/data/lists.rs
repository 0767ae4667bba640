//! Reading and changing a list at any position.

use lastwrite_store::{End, List};

use super::indices::{Span, index};
use crate::arguments::{Keyword, negatable, operand, size};
use crate::{Call, Error, Topic, integer};

pub(crate) fn llen(call: &mut Call) -> Result<(), Error> {
    call.view_as(call.args.at(1), |list: &List, reply| reply.integer(list.len() as i64))
}

pub(crate) fn lrange(call: &mut Call) -> Result<(), Error> {
    let span = Span::parse(&call.args[2], &call.args[3])?;
    call.view_as(call.args.at(1), |list: &List, reply| {
        let range = span.within(list.len());
        reply.array(range.len());
        list.range(range).for_each(|item| reply.bulk(item));
    })
}

pub(crate) fn lindex(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    match call.read_as::<List>(&args[1])? {
        (None, reply) => reply.null(),
        (Some(list), reply) => {
            let index = index(integer(&args[2])?, list.len());
            reply.bulk_or_null(index.and_then(|index| list.range(index..index + 1).next()));
        }
    }
    Ok(())
}

pub(crate) fn lset(call: &mut Call) -> Result<(), Error> {
    let (args, packing) = (call.args, call.keyspace.layout().packing);
    let replaced = call.edit(&args[1], |list: &mut List, _| {
        let index = index(integer(&args[2])?, list.len());
        list.reserve(&args[3], &packing);
        let index = index.ok_or_else(|| Error::custom("ERR index out of range"));
        index.map(|index| list.replace(index, &args[3], &packing))
    });
    replaced?.ok_or_else(|| Error::custom("ERR no such key"))??;
    call.wrote(&args[1], Topic::LIST, "lset", 1);
    call.log();
    call.reply.ok();
    Ok(())
}

pub(crate) fn linsert(call: &mut Call) -> Result<(), Error> {
    let (args, packing) = (call.args, call.keyspace.layout().packing);
    let offset = match Keyword::new(&args[2]).as_bytes() {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(Error::Syntax),
    };
    let new_len = call.edit(&args[1], |list: &mut List, _| {
        // Redis unpacks before it knows whether it will insert.
        list.reserve(&args[4], &packing);
        let pivot = list.iter().position(|item| item == &args[3])?;
        list.insert(pivot + offset, &args[4], &packing);
        Some(list.len())
    })?;
    match new_len {
        None => call.reply.integer(0),
        Some(None) => call.reply.integer(-1),
        Some(Some(len)) => {
            call.wrote(&args[1], Topic::LIST, "linsert", 1);
            call.log();
            call.reply_count(len);
        }
    }
    Ok(())
}

pub(crate) fn ltrim(call: &mut Call) -> Result<(), Error> {
    let (key, packing) = (call.args.at(1), call.keyspace.layout().packing);
    let span = Span::parse(&call.args[2], &call.args[3])?;
    let removed = call.edit(key, |list: &mut List, _| {
        let (len, kept) = (list.len(), span.within(list.len()));
        list.remove(kept.end..len, &packing);
        list.remove(0..kept.start, &packing);
        len - kept.len()
    })?;
    // Redis tells watchers and subscribers even of a trim that removes nothing.
    if let Some(removed) = removed {
        call.wrote(key, Topic::LIST, "ltrim", removed);
        if removed > 0 {
            call.log();
        }
    }
    call.reply.ok();
    Ok(())
}

pub(crate) fn lrem(call: &mut Call) -> Result<(), Error> {
    let (args, packing) = (call.args, call.keyspace.layout().packing);
    let (end, most) = from_an_end(integer(&args[2])?);
    let remove = |list: &mut List| list.remove_equal(&args[3], zero_as_all(most), end, &packing);
    let removed = call.edit(&args[1], |list, _| remove(list))?.unwrap_or_default();
    if removed > 0 {
        call.wrote(&args[1], Topic::LIST, "lrem", removed);
        call.log();
    }
    call.reply_count(removed);
    Ok(())
}

pub(crate) fn lpos(call: &mut Call) -> Result<(), Error> {
    let (wanted, mut options) = (call.args.at(2), call.args.skip(3).iter());
    let (mut end, mut rank, mut count, mut reach) = (End::Front, 1, None, 0);
    while let Some(option) = options.next() {
        let operand = operand(&mut options)?;
        match Keyword::new(option).as_bytes() {
            b"RANK" => (end, rank) = from_an_end(negatable(operand)?),
            b"COUNT" => count = Some(size(operand, 0, "COUNT can't be negative")?),
            b"MAXLEN" => reach = size(operand, 0, "MAXLEN can't be negative")?,
            _ => return Err(Error::Syntax),
        }
        if rank == 0 {
            return Err(Error::custom(
                "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second \
                 ... or use negative to start from the end of the list",
            ));
        }
    }
    call.view_as(call.args.at(1), |list: &List, reply| {
        let searched = end.walk(list.iter()).zip(end.walk(0..list.len())).take(zero_as_all(reach));
        let matches = searched.filter(|&(item, _)| item == wanted).skip(rank - 1);
        let found = matches.take(count.map_or(1, zero_as_all)).map(|(_, index)| index as i64);
        let found: Vec<_> = found.collect();
        match count {
            Some(_) => reply.array(found.len()),
            None if found.is_empty() => reply.null(),
            None => {}
        }
        found.into_iter().for_each(|index| reply.integer(index));
    })
}

/// A number whose sign says which end to start from.
fn from_an_end(number: i64) -> (End, usize) {
    let size = number.unsigned_abs().try_into().unwrap_or(usize::MAX);
    (if number < 0 { End::Back } else { End::Front }, size)
}

fn zero_as_all(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}
