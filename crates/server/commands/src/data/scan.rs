//! Finding keys, or the elements of a collection, without knowing their names.

use lastwrite_resp::{Args, Reply, check_glob, glob_matches};
use lastwrite_store::{Entry, Packed, Variant};

use crate::arguments::{Keyword, operand};
use crate::{Call, Error, Expiry, integer};

/// How many hidden keys `RANDOMKEY` draws before it searches in order.
const MAX_HIDDEN_DRAWS: usize = 100;

pub(crate) fn keys(call: &mut Call) -> Result<(), Error> {
    let (pattern, db) = (check_glob(call.args.at(1))?, call.keyspace.db(call.db));
    let found: Vec<_> =
        db.iter().filter(|entry| matches(pattern, entry.key()) && !call.is_gone(entry)).collect();
    reply_keys(&mut call.reply, found.into_iter());
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Keys,
    Fields,
    Elements,
}

struct Options<'a> {
    pattern: &'a [u8],
    count: usize,
    type_name: Option<&'a [u8]>,
    has_values: bool,
}

impl<'a> Options<'a> {
    fn parse(args: Args<'a>, subject: Subject) -> Result<Self, Error> {
        let (mut options, mut rest) =
            (Self { pattern: b"*", count: 10, type_name: None, has_values: true }, args.iter());
        while let Some(option) = rest.next() {
            if subject == Subject::Fields && option.eq_ignore_ascii_case(b"NOVALUES") {
                options.has_values = false;
                continue;
            }
            let operand = operand(&mut rest)?;
            match Keyword::new(option).as_bytes() {
                b"MATCH" => options.pattern = check_glob(operand)?,
                b"TYPE" if subject == Subject::Keys => options.type_name = Some(operand),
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
    let cursor = parse_cursor(&call.args[1])?;
    let options = Options::parse(call.args.skip(2), Subject::Keys)?;
    let mut found = Vec::new();
    let next = call.keyspace.db(call.db).scan(cursor, options.count, |entry| {
        if matches(options.pattern, entry.key()) {
            found.push(entry.clone());
        }
    });
    found.retain(|entry| match options.type_name {
        None => !call.reap(entry),
        Some(wanted) => call
            .peek(entry.key())
            .is_some_and(|entry| wanted.eq_ignore_ascii_case(entry.value().type_name().as_bytes())),
    });
    reply_cursor(&mut call.reply, next);
    reply_keys(&mut call.reply, found.iter());
    Ok(())
}

/// What one call of `HSCAN`, `SSCAN` or `ZSCAN` finds.
pub(crate) struct Page<'a> {
    options: Options<'a>,
    found: Packed,
}

impl Page<'_> {
    /// About how many elements to offer.
    pub(crate) fn count(&self) -> usize {
        self.options.count
    }

    /// Takes an element's name and then, if it has one, its value.
    pub(crate) fn offer(&mut self, element: &[&[u8]]) {
        if matches(self.options.pattern, element[0]) {
            let len = if self.options.has_values { element.len() } else { 1 };
            element[..len].iter().for_each(|part| self.found.push(part));
        }
    }
}

/// Runs a scan of a collection. `fill` goes on from the cursor it is given, and gives the next.
pub(crate) fn scan_within<T: Variant>(
    call: &mut Call,
    fill: impl FnOnce(&T, u64, &mut Page) -> u64,
) -> Result<(), Error> {
    let (args, cursor) = (call.args, parse_cursor(&call.args[2])?);
    let (collection, reply) = call.read_as::<T>(&args[1])?;
    reply_page(reply, collection, Subject::Elements, args, |it, page| fill(it, cursor, page))
}

pub(super) fn reply_page<T>(
    reply: &mut Reply,
    collection: Option<&T>,
    subject: Subject,
    args: Args,
    fill: impl FnOnce(&T, &mut Page) -> u64,
) -> Result<(), Error> {
    let (next, found) = match collection {
        None => (0, Packed::default()),
        Some(collection) => {
            let options = Options::parse(args.skip(3), subject)?;
            let mut page = Page { options, found: Packed::default() };
            (fill(collection, &mut page), page.found)
        }
    };
    reply_cursor(reply, next);
    reply.array(found.len());
    found.iter().for_each(|part| reply.bulk(part));
    Ok(())
}

/// Starts a scan's reply. What it found comes next.
fn reply_cursor(reply: &mut Reply, cursor: u64) {
    reply.array(2);
    reply.bulk(itoa::Buffer::new().format(cursor));
}

/// Redis reads a cursor with `strtoul`, for which nothing is zero and a negative number wraps.
pub(super) fn parse_cursor(text: &[u8]) -> Result<u64, Error> {
    let number = |digits| str::from_utf8(digits).ok()?.parse::<u64>().ok();
    let cursor = match text {
        [] => Some(0),
        [b'-', digits @ ..] if !digits.starts_with(b"+") => number(digits).map(u64::wrapping_neg),
        digits => number(digits),
    };
    cursor.ok_or_else(|| Error::custom("ERR invalid cursor"))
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

/// In Redis, the empty name matches `*` but not `**`.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        (b"*", _) => true,
        (_, b"") => pattern.is_empty(),
        _ => glob_matches(pattern, name, false),
    }
}

fn reply_keys<'a>(reply: &mut Reply, entries: impl ExactSizeIterator<Item = &'a Entry>) {
    reply.array(entries.len());
    entries.for_each(|entry| reply.bulk(entry.key()));
}
