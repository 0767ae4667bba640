//! `COMMAND GETKEYS`: which arguments of a request are keys.

use std::ops::Range;

use lastwrite_resp::{Args, parse_i64};

use super::reply_words;
use crate::command::{Extent, KeySpec};
use crate::data::sort;
use crate::{Call, Error, Flags, resolve};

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

/// The keys that a request declares, without those that it only reads.
pub fn written_keys(request: Args<'_>) -> Vec<&[u8]> {
    let keys = keys(request).unwrap_or_default().into_iter();
    keys.filter(|(_, flags)| !flags.starts_with("RO")).map(|(key, _)| key).collect()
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
    let mut keys = Vec::new();
    for spec in command.about.keys {
        let flags = if command.name == "set" { flags_of_set(request) } else { spec.flags };
        let Some(positions) = positions(spec, request) else {
            keys.clear();
            break;
        };
        keys.extend(positions.step_by(spec.step).map(|position| (request.at(position), flags)));
    }
    if command.name == "sort" {
        keys.extend(sort::destination(request).map(|key| (key, "OW update")));
    }
    if keys.is_empty() && !command.flags.contains(Flags::NO_MANDATORY_KEYS) {
        return Err(Error::custom("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}

/// `None` if the request promises keys that it does not have.
fn positions(spec: &KeySpec, request: Args) -> Option<Range<usize>> {
    let len = request.len();
    let is_keyword = |word: &str, at| request.at(at).eq_ignore_ascii_case(word.as_bytes());
    let first =
        match spec.keyword.map(|word| (spec.first..len - 1).find(|&at| is_keyword(word, at))) {
            None => spec.first,
            Some(Some(found)) => found + 1,
            Some(None) => return Some(0..0),
        };
    let positions = match spec.extent {
        Extent::Fixed(count) => first..first + count,
        Extent::AllBut(spared) => first..len - spared,
        Extent::Half => first..first + (len - first) / 2,
        Extent::Counted => {
            let count = usize::try_from(parse_i64(request.get(first)?)?).ok()?;
            (count > 0)
                .then_some(first + 1..(first + 1).checked_add(count.checked_mul(spec.step)?)?)?
        }
        Extent::Unknown => 0..0,
    };
    (positions.end <= len).then_some(positions)
}

fn flags_of_set(request: Args) -> &'static str {
    let reads = request.skip(3).iter().any(|option| option.eq_ignore_ascii_case(b"GET"));
    if reads { "RW access update" } else { "OW update" }
}
