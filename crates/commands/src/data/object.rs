//! `OBJECT`: answers as Redis would give them, for the tools and tests that ask.

use lastwrite_store::{Entry, Str};

use super::string;
use crate::{Call, Error};

pub(crate) fn encoding(call: &mut Call) -> Result<(), Error> {
    if let Some(entry) = subject(call) {
        call.reply.bulk(entry.encoding());
    }
    Ok(())
}

pub(crate) fn refcount(call: &mut Call) -> Result<(), Error> {
    if let Some(entry) = subject(call) {
        // Redis keeps one immortal copy of each small integer.
        let shared = matches!(string(&entry), Str::Integer(0..10_000));
        call.reply.integer(if shared { i32::MAX.into() } else { 1 });
    }
    Ok(())
}

pub(crate) fn idletime(call: &mut Call) -> Result<(), Error> {
    if let Some(entry) = subject(call) {
        let idle_ms = entry.last_access().map_or(0, |then| call.now.0 - then.0);
        call.reply.integer(idle_ms.max(0) / 1000);
    }
    Ok(())
}

pub(crate) fn freq(call: &mut Call) -> Result<(), Error> {
    match subject(call) {
        None => Ok(()),
        Some(_) => Err(Error::custom(
            "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please \
             note that when switching between policies at runtime LRU and LFU data will take \
             some time to adjust.",
        )),
    }
}

/// The key's entry. If there is none, the reply is null.
fn subject(call: &mut Call) -> Option<Entry> {
    let entry = call.inspect(call.args.at(2)).cloned();
    if entry.is_none() {
        call.reply.null();
    }
    entry
}
