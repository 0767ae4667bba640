//! Setting and reading deadlines. They are logged as absolute times, which no lag can stretch.

use lastwrite_base::UnixMillis;
use lastwrite_resp::Args;
use lastwrite_store::Entry;

use super::timing::Timing;
use crate::arguments::Keyword;
use crate::error::excerpt;
use crate::{Call, Error, Topic, integer};

/// When a new deadline is to be set: `NX`, `XX`, `GT` and `LT`.
#[derive(Default)]
pub(super) struct Conditions {
    if_none: bool,
    if_any: bool,
    if_later: bool,
    if_earlier: bool,
}

impl Conditions {
    /// One of them alone, by its name in upper case.
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        let flags @ [if_none, if_any, if_later, if_earlier] =
            [b"NX", b"XX", b"GT", b"LT"].map(|it| it == name);
        flags.contains(&true).then_some(Self { if_none, if_any, if_later, if_earlier })
    }

    fn parse(args: Args) -> Result<Self, Error> {
        let mut conditions = Self::default();
        for option in args.iter() {
            match Keyword::new(option).as_bytes() {
                b"NX" => conditions.if_none = true,
                b"XX" => conditions.if_any = true,
                b"GT" => conditions.if_later = true,
                b"LT" => conditions.if_earlier = true,
                _ => {
                    let option = excerpt(option, option.len());
                    return Err(Error::custom(format!("ERR Unsupported option {option}")));
                }
            }
        }
        let Self { if_none, if_any, if_later, if_earlier } = conditions;
        let clash = if if_none && (if_any || if_later || if_earlier) {
            "NX and XX, GT or LT"
        } else if if_later && if_earlier {
            "GT and LT"
        } else {
            return Ok(conditions);
        };
        Err(Error::custom(format!("ERR {clash} options at the same time are not compatible")))
    }

    /// Having no deadline counts as having the latest.
    pub(super) fn allow(&self, old: Option<UnixMillis>, new: UnixMillis) -> bool {
        match old {
            None => !self.if_any && !self.if_later,
            Some(old) => {
                !self.if_none && (!self.if_later || new > old) && (!self.if_earlier || new < old)
            }
        }
    }
}

pub(crate) fn expire(call: &mut Call) -> Result<(), Error> {
    set_deadline(call, Timing::Ex, "expire")
}

pub(crate) fn pexpire(call: &mut Call) -> Result<(), Error> {
    set_deadline(call, Timing::Px, "pexpire")
}

pub(crate) fn expireat(call: &mut Call) -> Result<(), Error> {
    set_deadline(call, Timing::ExAt, "expireat")
}

pub(crate) fn pexpireat(call: &mut Call) -> Result<(), Error> {
    set_deadline(call, Timing::PxAt, "pexpireat")
}

fn set_deadline(call: &mut Call, timing: Timing, name: &'static str) -> Result<(), Error> {
    let (key, options) = (call.args.at(1), call.args.skip(3));
    let conditions = Conditions::parse(options)?;
    let deadline =
        timing.deadline(integer(&call.args[2])?, call.now).ok_or(Error::ExpireTime(name))?;
    let allowed =
        call.write(key).get().is_some_and(|entry| conditions.allow(entry.deadline(), deadline));
    if allowed && call.has_passed(deadline) {
        call.delete(key);
    } else if allowed {
        change(call, key, Some(deadline));
        let name = if timing == Timing::PxAt { call.args.at(0) } else { b"PEXPIREAT" };
        let mut digits = itoa::Buffer::new();
        let head = [name, key, digits.format(deadline.0).as_bytes()];
        call.effects.log(call.db, head.into_iter().chain(options.iter()));
    }
    call.reply.integer(allowed.into());
    Ok(())
}

pub(crate) fn persist(call: &mut Call) -> Result<(), Error> {
    let key = call.args.at(1);
    let had_deadline = call.write(key).get().and_then(Entry::deadline).is_some();
    if had_deadline {
        change(call, key, None);
        call.log();
    }
    call.reply.integer(had_deadline.into());
    Ok(())
}

/// Changes the deadline of a key that exists.
pub(super) fn change(call: &mut Call, key: &[u8], deadline: Option<UnixMillis>) {
    call.write(key).set_deadline(deadline);
    call.wrote(key, Topic::GENERIC, if deadline.is_some() { "expire" } else { "persist" }, 1);
}

pub(crate) fn ttl(call: &mut Call) -> Result<(), Error> {
    read_deadline(call, Timing::Ex)
}

pub(crate) fn pttl(call: &mut Call) -> Result<(), Error> {
    read_deadline(call, Timing::Px)
}

pub(crate) fn expiretime(call: &mut Call) -> Result<(), Error> {
    read_deadline(call, Timing::ExAt)
}

pub(crate) fn pexpiretime(call: &mut Call) -> Result<(), Error> {
    read_deadline(call, Timing::PxAt)
}

fn read_deadline(call: &mut Call, timing: Timing) -> Result<(), Error> {
    const NO_KEY: i64 = -2;
    const NO_DEADLINE: i64 = -1;
    let answer = match call.inspect(call.args.at(1)).map(Entry::deadline) {
        None => NO_KEY,
        Some(None) => NO_DEADLINE,
        Some(Some(deadline)) => timing.express(deadline, call.now),
    };
    call.reply.integer(answer);
    Ok(())
}
