//! `FUNCTION`. Libraries never run here, but those that files and masters bring are kept.

use lastwrite_format::{add_library, libraries_in};
use lastwrite_store::Libraries;

use crate::arguments::Keyword;
use crate::{Call, Error, Expiry};

pub(crate) fn load(call: &mut Call) -> Result<(), Error> {
    let code = call.args.at(call.args.len() - 1);
    keep(call, call.keyspace.libraries().clone(), &[code])
}

pub(crate) fn restore(call: &mut Call) -> Result<(), Error> {
    let codes = libraries_in(call.args.at(2)).map_err(|error| Error::custom(error.to_string()))?;
    let flushes = call.args.get(3).is_some_and(|policy| policy.eq_ignore_ascii_case(b"FLUSH"));
    let kept = if flushes { Libraries::default() } else { call.keyspace.libraries().clone() };
    keep(call, kept, &codes)
}

pub(crate) fn delete(call: &mut Call) -> Result<(), Error> {
    let mut libraries = call.keyspace.libraries().clone();
    if !libraries.remove(call.args.at(2)) {
        return Err(Error::custom("ERR Library not found"));
    }
    replace(call, libraries)
}

pub(crate) fn flush(call: &mut Call) -> Result<(), Error> {
    let is_mode = |option| matches!(Keyword::new(option).as_bytes(), b"SYNC" | b"ASYNC");
    if call.args.len() > 3 || !call.args.get(2).is_none_or(is_mode) {
        return Err(Error::custom("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    replace(call, Libraries::default())
}

fn keep(
    call: &mut Call,
    mut libraries: Libraries,
    codes: &[impl AsRef<[u8]>],
) -> Result<(), Error> {
    // Only a master's stream and the AOF ignore deadlines. A client would expect its code to run.
    if call.expiry != Expiry::Ignore {
        return Err(Error::custom("ERR functions do not run on this server; use EVAL"));
    }
    for code in codes {
        add_library(&mut libraries, code.as_ref())
            .map_err(|cause| Error::custom(format!("ERR {cause}")))?;
    }
    replace(call, libraries)
}

fn replace(call: &mut Call, libraries: Libraries) -> Result<(), Error> {
    *call.keyspace.libraries_mut() = libraries;
    call.effects.note_changes(1);
    call.log();
    call.reply.ok();
    Ok(())
}
