//! `COMMAND GETKEYS`: which arguments of a request are keys.

use lastwrite_resp::Args;

use super::reply_words;
use crate::command::KeySpec;
use crate::{Call, Error, resolve};

pub(crate) fn getkeys(call: &mut Call) -> Result<(), Error> {
    let keys = keys(call.args.skip(2))?;
    call.reply.array(keys.len());
    keys.iter().for_each(|(key, _)| call.reply.bulk(key));
    Ok(())
}

pub(crate) fn getkeysandflags(call: &mut Call) -> Result<(), Error> {
    let keys = keys(call.args.skip(2))?;
    call.reply.array(keys.len());
    for (key, flags) in keys {
        call.reply.array(2);
        call.reply.bulk(key);
        reply_words(&mut call.reply, flags.split_whitespace());
    }
    Ok(())
}

/// Each key, with what the request does to it.
fn keys(request: Args<'_>) -> Result<Vec<(&[u8], &'static str)>, Error> {
    let command = resolve(request).map_err(|_| Error::custom("ERR Invalid command specified"))?;
    if command.about.keys.is_empty() {
        return Err(Error::custom("ERR The command has no key arguments"));
    }
    if !command.accepts(request.len()) {
        return Err(Error::custom("ERR Invalid number of arguments specified for command"));
    }
    let keys_of = |spec: &KeySpec| {
        let flags = if command.name == "set" { flags_of_set(request) } else { spec.flags };
        let positions = spec.first..=spec.last.unwrap_or(request.len() - 1);
        positions.step_by(spec.step).map(move |position| (request.at(position), flags))
    };
    Ok(command.about.keys.iter().flat_map(keys_of).collect())
}

fn flags_of_set(request: Args) -> &'static str {
    let reads = request.skip(3).iter().any(|option| option.eq_ignore_ascii_case(b"GET"));
    if reads { "RW access update" } else { "OW update" }
}
