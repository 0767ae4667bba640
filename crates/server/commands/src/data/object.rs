//! `OBJECT` and `MEMORY`: answers as Redis would give them, for the tools and tests that ask.

use lastwrite_store::{Entry, Str};

use crate::arguments::operand;
use crate::{Call, Error, integer};

pub(crate) fn encoding(call: &mut Call) -> Result<(), Error> {
    if let Some(entry) = subject(call) {
        call.reply.bulk(entry.encoding());
    }
    Ok(())
}

pub(crate) fn refcount(call: &mut Call) -> Result<(), Error> {
    if let Some(entry) = subject(call) {
        // Redis keeps one immortal copy of each small integer.
        let shared = matches!(entry.string(), Ok(Str::Integer(0..10_000)));
        call.reply.integer(if shared { i32::MAX.into() } else { 1 });
    }
    Ok(())
}

pub(crate) fn idletime(call: &mut Call) -> Result<(), Error> {
    let Some(entry) = subject(call) else { return Ok(()) };
    if call.settings.lfu.is_some() {
        return Err(not_tracked("is selected, idle time"));
    }
    call.reply.integer(entry.usage().idle(call.now).unwrap_or_default().as_secs() as i64);
    Ok(())
}

pub(crate) fn freq(call: &mut Call) -> Result<(), Error> {
    let Some(entry) = subject(call) else { return Ok(()) };
    let lfu = call.settings.lfu.ok_or_else(|| not_tracked("is not selected, access frequency"))?;
    call.reply.integer(entry.usage().frequency(call.now, lfu).into());
    Ok(())
}

/// The size is known without a walk, so `SAMPLES` is only checked.
pub(crate) fn memory_usage(call: &mut Call) -> Result<(), Error> {
    let mut options = call.args.skip(3).iter();
    while let Some(option) = options.next() {
        if !option.eq_ignore_ascii_case(b"SAMPLES") || integer(operand(&mut options)?)? < 0 {
            return Err(Error::Syntax);
        }
    }
    // A key that is due takes its memory all the same.
    match call.keyspace.db(call.db).memory_of(&call.args[2]) {
        Some(bytes) => call.reply_count(bytes),
        None => call.reply.null(),
    }
    Ok(())
}

fn not_tracked(what: &str) -> Error {
    Error::custom(format!(
        "ERR An LFU maxmemory policy {what} not tracked. Please note that when switching between \
         policies at runtime LRU and LFU data will take some time to adjust."
    ))
}

/// The key's entry. If there is none, the reply is null.
fn subject(call: &mut Call) -> Option<Entry> {
    let entry = call.peek(call.args.at(2)).cloned();
    if entry.is_none() {
        call.reply.null();
    }
    entry
}
