//! Storing whole strings.

use lastwrite_base::{Bug, UnixMillis};
use lastwrite_resp::Args;
use lastwrite_store::Entry;

use super::get::reply_with_value;
use super::string;
use super::timing::{Lifetime, Timing};
use crate::arguments::{Keyword, operand, size};
use crate::{Call, Error, Expiry, Topic};

#[derive(Default)]
struct Options<'a> {
    condition: Option<Condition>,
    /// `IFEQ` or `IFNE`: a value, and whether the key must hold it.
    comparison: Option<(&'a [u8], bool)>,
    lifetime: Option<Lifetime<'a>>,
    replies_with_old: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Absent,
    Present,
}

impl<'a> Options<'a> {
    fn parse(args: Args<'a>, expiry: Expiry) -> Result<Self, Error> {
        let (mut options, mut rest) = (Self::default(), args.iter());
        while let Some(option) = rest.next() {
            match (Keyword::new(option).as_bytes(), options.condition) {
                (b"NX", None | Some(Condition::Absent)) => {
                    options.condition = Some(Condition::Absent)
                }
                (b"XX", None | Some(Condition::Present)) => {
                    options.condition = Some(Condition::Present)
                }
                (name @ (b"IFEQ" | b"IFNE"), None) if options.comparison.is_none() => {
                    options.comparison = Some((operand(&mut rest)?, name == b"IFEQ"));
                }
                // These compare a hash of the value. A log has them only if they were met.
                (b"IFDEQ" | b"IFDNE", _) if expiry == Expiry::Ignore => _ = operand(&mut rest)?,
                (b"GET", _) => options.replies_with_old = true,
                (b"KEEPTTL", _) => Lifetime::Keep.choose(&mut options.lifetime)?,
                (name, _) => {
                    let timing = Timing::named(name).ok_or(Error::Syntax)?;
                    Lifetime::Until(timing, operand(&mut rest)?).choose(&mut options.lifetime)?;
                }
            }
        }
        Ok(options)
    }

    fn allow(&self, old: Option<&Entry>) -> Result<bool, Error> {
        let is_alike = match self.comparison {
            Some((value, wanted)) => {
                string(old)?.is_some_and(|old| old.to_bytes() == value) == wanted
            }
            None => true,
        };
        Ok(is_alike && self.condition.is_none_or(|it| (it == Condition::Present) == old.is_some()))
    }

    fn deadline(
        &self,
        now: UnixMillis,
        command: &'static str,
    ) -> Result<Option<UnixMillis>, Error> {
        match self.lifetime {
            Some(Lifetime::Until(timing, amount)) => timing.parse(amount, now, command).map(Some),
            _ => Ok(None),
        }
    }
}

pub(crate) fn set(call: &mut Call) -> Result<(), Error> {
    if call.args.len() > 3 {
        return set_with_options(call);
    }
    store(call, call.args.at(1), call.args.at(2), None);
    call.log();
    call.reply.ok();
    Ok(())
}

fn set_with_options(call: &mut Call) -> Result<(), Error> {
    let (key, value, now) = (call.args.at(1), call.args.at(2), call.now);
    let options = Options::parse(call.args.skip(3), call.expiry)?;
    let deadline = options.deadline(now, "set")?;
    if options.replies_with_old {
        reply_with_value(call, key)?;
    }
    let cell = call.write(key);
    let stores = options.allow(cell.get())?;
    if stores {
        let keeps = matches!(options.lifetime, Some(Lifetime::Keep));
        let kept = cell.get().filter(|_| keeps).and_then(Entry::deadline);
        cell.set(value.into(), deadline.or(kept)).touch(now);
        note_set(call, key, deadline);
        match (options.lifetime, deadline) {
            // Redis 7.2 knows no comparison.
            (_, None) if options.comparison.is_some() => log_plainly(call, key, value, kept),
            (Some(Lifetime::Until(Timing::PxAt, _)), _) if options.comparison.is_none() => {
                call.log()
            }
            (_, Some(deadline)) => log_with_deadline(call, key, value, deadline),
            (_, None) => log_without_get(call),
        }
    }
    match (options.replies_with_old, stores) {
        (true, _) => {}
        (false, true) => call.reply.ok(),
        (false, false) => call.reply.null(),
    }
    Ok(())
}

fn log_with_deadline(call: &mut Call, key: &[u8], value: &[u8], deadline: UnixMillis) {
    if call.settings.bugs.has(Bug::RelativeTtl) {
        return call.log();
    }
    call.log_as(&[b"SET", key, value, b"PXAT", itoa::Buffer::new().format(deadline.0).as_bytes()]);
}

fn log_plainly(call: &mut Call, key: &[u8], value: &[u8], deadline: Option<UnixMillis>) {
    match deadline {
        Some(deadline) => log_with_deadline(call, key, value, deadline),
        None => call.log_as(&[b"SET", key, value]),
    }
}

fn log_without_get(call: &mut Call) {
    let options = call.args.skip(3).iter().filter(|option| !option.eq_ignore_ascii_case(b"GET"));
    call.effects.log(call.db, call.args.iter().take(3).chain(options));
}

pub(crate) fn setex(call: &mut Call) -> Result<(), Error> {
    set_for(call, Timing::Ex, "setex")
}

pub(crate) fn psetex(call: &mut Call) -> Result<(), Error> {
    set_for(call, Timing::Px, "psetex")
}

fn set_for(call: &mut Call, timing: Timing, name: &'static str) -> Result<(), Error> {
    let (key, value) = (call.args.at(1), call.args.at(3));
    let deadline = timing.parse(call.args.at(2), call.now, name)?;
    store(call, key, value, Some(deadline));
    log_with_deadline(call, key, value, deadline);
    call.reply.ok();
    Ok(())
}

pub(crate) fn getset(call: &mut Call) -> Result<(), Error> {
    let (key, value) = (call.args.at(1), call.args.at(2));
    reply_with_value(call, key)?;
    store(call, key, value, None);
    call.log_as(&[b"SET", key, value]);
    Ok(())
}

pub(crate) fn mset(call: &mut Call) -> Result<(), Error> {
    require_pairs(call, "mset")?;
    store_pairs(call);
    call.reply.ok();
    Ok(())
}

/// Also serves `SETNX`, which is this with one pair.
pub(crate) fn msetnx(call: &mut Call) -> Result<(), Error> {
    require_pairs(call, "msetnx")?;
    let all_absent = call.args.skip(1).iter().step_by(2).all(|key| call.write(key).get().is_none());
    if all_absent {
        store_pairs(call);
    }
    call.reply.integer(all_absent.into());
    Ok(())
}

pub(crate) fn msetex(call: &mut Call) -> Result<(), Error> {
    let (count, rest) = (size(&call.args[1], 1, "invalid numkeys value")?, call.args.skip(2));
    if count > rest.len() / 2 {
        return Err(Error::custom("ERR wrong number of key-value pairs"));
    }
    let options = Options::parse(rest.skip(2 * count), call.expiry)?;
    if options.replies_with_old || options.comparison.is_some() {
        return Err(Error::Syntax);
    }
    let deadline = options.deadline(call.now, "msetex")?;
    let pairs = || (0..count).map(|pair| (rest.at(2 * pair), rest.at(2 * pair + 1)));
    let stores = pairs().all(|(key, _)| options.allow(call.write(key).get()) == Ok(true));
    for (key, value) in pairs().filter(|_| stores) {
        let keeps = matches!(options.lifetime, Some(Lifetime::Keep));
        let (now, cell) = (call.now, call.write(key));
        let kept = cell.get().filter(|_| keeps).and_then(Entry::deadline);
        cell.set(value.into(), deadline.or(kept)).touch(now);
        call.effects.note_key(call.db, key);
        // Here Redis tells of the deadline first.
        if deadline.is_some() {
            call.notify(key, Topic::GENERIC, "expire");
        }
        call.notify(key, Topic::STRING, "set");
        call.effects.note_changes(1);
        log_plainly(call, key, value, deadline.or(kept));
    }
    call.reply.integer(stores.into());
    Ok(())
}

fn require_pairs(call: &Call, name: &'static str) -> Result<(), Error> {
    if call.args.skip(1).len().is_multiple_of(2) { Ok(()) } else { Err(Error::Arity(name)) }
}

fn store_pairs(call: &mut Call) {
    for position in (1..call.args.len()).step_by(2) {
        store(call, call.args.at(position), call.args.at(position + 1), None);
    }
    call.log();
}

#[inline]
fn store(call: &mut Call, key: &[u8], value: &[u8], deadline: Option<UnixMillis>) {
    let now = call.now;
    call.write(key).set(value.into(), deadline).touch(now);
    note_set(call, key, deadline);
}

#[inline]
fn note_set(call: &mut Call, key: &[u8], deadline: Option<UnixMillis>) {
    call.wrote(key, Topic::STRING, "set", 1);
    if deadline.is_some() {
        call.notify(key, Topic::GENERIC, "expire");
    }
}
