//! Reading and writing parts of strings.

use std::ops::Range;

use lastwrite_store::Str;

use super::string;
use crate::{Call, Error, Expiry, Topic, integer};

pub(crate) fn strlen(call: &mut Call) -> Result<(), Error> {
    let len = string(call.read(call.args.at(1)))?.map_or(0, Str::len);
    call.reply_count(len);
    Ok(())
}

pub(crate) fn getrange(call: &mut Call) -> Result<(), Error> {
    let (start, end) = (integer(&call.args[2])?, integer(&call.args[3])?);
    let (entry, reply) = call.read_for_reply(call.args.at(1));
    match string(entry)?.and_then(|value| Some((value, clip(start, end, value.len())?))) {
        Some((value, range)) => reply.bulk_with(range.len(), |out| value.copy_range(range, out)),
        None => reply.bulk(""),
    }
    Ok(())
}

/// The bytes from `start` to `end` inclusive, where negative positions count from the back.
fn clip(start: i64, end: i64, len: usize) -> Option<Range<usize>> {
    if end < start && start < 0 {
        return None;
    }
    let range = clamp(start, end, len as u64);
    (!range.is_empty()).then_some(range.start as usize..range.end as usize)
}

/// Like `clip`, but two positions before the front both stand for the first, in either order.
pub(super) fn clamp(start: i64, end: i64, len: u64) -> Range<u64> {
    let len = len as i64;
    let from_front = |position: i64| if position < 0 { (position + len).max(0) } else { position };
    let (first, last) = (from_front(start), from_front(end).min(len - 1));
    if first <= last { first as u64..last as u64 + 1 } else { 0..0 }
}

pub(crate) fn append(call: &mut Call) -> Result<(), Error> {
    let (key, bytes, now, limit) = (call.args.at(1), call.args.at(2), call.now, max_len(call));
    let cell = call.write(key);
    let entry = match string(cell.get())?.map(Str::len) {
        None => cell.set(bytes.into(), None),
        Some(len) => cell.write_at(within(limit, len as u64, bytes)?, bytes),
    };
    entry.touch(now);
    let len = entry.string()?.len();
    finish_write(call, key, "append", len);
    Ok(())
}

pub(crate) fn setrange(call: &mut Call) -> Result<(), Error> {
    let (key, bytes, now, limit) = (call.args.at(1), call.args.at(3), call.now, max_len(call));
    let offset = u64::try_from(integer(&call.args[2])?);
    let offset = offset.map_err(|_| Error::custom("ERR offset is out of range"))?;
    let cell = call.write(key);
    let old_len = string(cell.get())?.map_or(0, Str::len);
    if bytes.is_empty() {
        call.reply_count(old_len);
        return Ok(());
    }
    let entry = cell.write_at(within(limit, offset, bytes)?, bytes);
    entry.touch(now);
    let len = entry.string()?.len();
    finish_write(call, key, "setrange", len);
    Ok(())
}

fn finish_write(call: &mut Call, key: &[u8], event: &'static str, len: usize) {
    call.wrote(key, Topic::STRING, event, 1);
    call.log();
    call.reply_count(len);
}

/// A replayed write was within its master's limit, which may be higher than ours. It still has
/// a bound, or one damaged digit in an AOF could ask for more memory than any machine has.
pub(super) fn max_len(call: &Call) -> usize {
    const MAX_REPLAYED_LEN: usize = u32::MAX as usize;
    match call.expiry {
        Expiry::Ignore => call.settings.max_bulk_len.max(MAX_REPLAYED_LEN),
        _ => call.settings.max_bulk_len,
    }
}

/// The offset, if writing `bytes` there ends within `limit`.
fn within(limit: usize, offset: u64, bytes: &[u8]) -> Result<usize, Error> {
    if offset + bytes.len() as u64 > limit as u64 {
        return Err(Error::custom("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    Ok(offset as usize)
}
