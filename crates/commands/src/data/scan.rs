//! Finding keys without knowing their names.

use lastwrite_resp::{Args, Reply, glob_matches};
use lastwrite_store::Entry;

use crate::arguments::{Keyword, operand};
use crate::{Call, Error, Expiry, integer};

/// How many hidden keys `RANDOMKEY` draws before it searches in order.
const MAX_HIDDEN_DRAWS: usize = 100;

pub(crate) fn keys(call: &mut Call) -> Result<(), Error> {
    let (pattern, db) = (call.args.at(1), call.keyspace.db(call.db));
    let found: Vec<_> =
        db.iter().filter(|entry| matches(pattern, entry) && !call.is_gone(entry)).collect();
    reply_keys(&mut call.reply, found.into_iter());
    Ok(())
}

struct Options<'a> {
    pattern: &'a [u8],
    count: usize,
    type_name: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        let (mut options, mut rest) =
            (Self { pattern: b"*", count: 10, type_name: None }, args.iter());
        while let Some(option) = rest.next() {
            let operand = operand(&mut rest)?;
            match Keyword::new(option).as_bytes() {
                b"MATCH" => options.pattern = operand,
                b"TYPE" => options.type_name = Some(operand),
                b"COUNT" => match integer(operand)? {
                    ..1 => return Err(Error::Syntax),
                    count => options.count = count.try_into().unwrap_or(usize::MAX),
                },
                _ => return Err(Error::Syntax),
            }
        }
        Ok(options)
    }
}

pub(crate) fn scan(call: &mut Call) -> Result<(), Error> {
    let cursor = parse_cursor(&call.args[1]).ok_or_else(|| Error::custom("ERR invalid cursor"))?;
    let options = Options::parse(call.args.skip(2))?;
    let mut found = Vec::new();
    let next = call.keyspace.db(call.db).scan(cursor, options.count, |entry| {
        if matches(options.pattern, entry) {
            found.push(entry.clone());
        }
    });
    found.retain(|entry| match options.type_name {
        None => !call.reap(entry),
        Some(wanted) => call
            .inspect(entry.key())
            .is_some_and(|entry| wanted.eq_ignore_ascii_case(entry.value().type_name().as_bytes())),
    });
    call.reply.array(2);
    call.reply.bulk(itoa::Buffer::new().format(next));
    reply_keys(&mut call.reply, found.iter());
    Ok(())
}

/// Redis reads a cursor with `strtoul`, for which nothing is zero and a negative number wraps.
fn parse_cursor(text: &[u8]) -> Option<u64> {
    let number = |digits| str::from_utf8(digits).ok()?.parse::<u64>().ok();
    match text {
        [] => Some(0),
        [b'-', digits @ ..] if !digits.starts_with(b"+") => number(digits).map(u64::wrapping_neg),
        digits => number(digits),
    }
}

pub(crate) fn randomkey(call: &mut Call) -> Result<(), Error> {
    match draw(call) {
        Some(entry) => call.reply.bulk(entry.key()),
        None => call.reply.null(),
    }
    Ok(())
}

fn draw(call: &mut Call) -> Option<Entry> {
    let mut hidden_draws = 0;
    loop {
        let entry = call.keyspace.db(call.db).random(call.rng)?.clone();
        if !call.reap(&entry) {
            return Some(entry);
        }
        hidden_draws += usize::from(call.expiry != Expiry::Delete);
        if hidden_draws == MAX_HIDDEN_DRAWS {
            // If all keys are hidden, Redis gives one of them.
            let live = call.keyspace.db(call.db).iter().find(|entry| !call.is_gone(entry));
            return Some(live.cloned().unwrap_or(entry));
        }
    }
}

/// In Redis, the empty key matches `*` but not `**`.
fn matches(pattern: &[u8], entry: &Entry) -> bool {
    match (pattern, entry.key()) {
        (b"*", _) => true,
        (_, b"") => pattern.is_empty(),
        (_, key) => glob_matches(pattern, key, false),
    }
}

fn reply_keys<'a>(reply: &mut Reply, entries: impl ExactSizeIterator<Item = &'a Entry>) {
    reply.array(entries.len());
    entries.for_each(|entry| reply.bulk(entry.key()));
}
