//! Reading entries by their ids.

use lastwrite_resp::Reply;
use lastwrite_store::Stream;
use lastwrite_store::stream::Entries;

use super::{ids, reply_entries};
use crate::arguments::operand;
use crate::{Call, Error, integer};

pub(crate) fn xlen(call: &mut Call) -> Result<(), Error> {
    let len = call.read_as::<Stream>(call.args.at(1))?.0.map_or(0, |stream| stream.entries.len());
    call.reply_count(len);
    Ok(())
}

pub(crate) fn xrange(call: &mut Call) -> Result<(), Error> {
    let ids = ids::interval(&call.args[2], &call.args[3])?;
    range(call, |reply, entries, count| reply_entries(reply, entries.ascending(ids).take(count)))
}

pub(crate) fn xrevrange(call: &mut Call) -> Result<(), Error> {
    let ids = ids::interval(&call.args[3], &call.args[2])?;
    range(call, |reply, entries, count| reply_entries(reply, entries.descending(ids).take(count)))
}

fn range(call: &mut Call, list: impl FnOnce(&mut Reply, &Entries, usize)) -> Result<(), Error> {
    let (mut count, mut rest) = (usize::MAX, call.args.skip(4).iter());
    while let Some(option) = rest.next() {
        if !option.eq_ignore_ascii_case(b"COUNT") {
            return Err(Error::Syntax);
        }
        count = integer(operand(&mut rest)?)?.max(0) as usize;
    }
    match call.read_as::<Stream>(call.args.at(1))? {
        (None, reply) => reply.array(0),
        (Some(_), reply) if count == 0 => reply.null_array(),
        (Some(stream), reply) => list(reply, &stream.entries, count),
    }
    Ok(())
}
