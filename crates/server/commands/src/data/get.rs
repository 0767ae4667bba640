//! Reading whole strings.

use super::timing::{Lifetime, Timing};
use super::{deadlines, reply_string, string};
use crate::arguments::{Keyword, operand};
use crate::{Call, Error};

pub(crate) fn get(call: &mut Call) -> Result<(), Error> {
    reply_with_value(call, call.args.at(1))
}

pub(crate) fn mget(call: &mut Call) -> Result<(), Error> {
    let keys = call.args.skip(1);
    call.reply.array(keys.len());
    for key in keys.iter() {
        let (entry, reply) = call.read_for_reply(key);
        reply_string(reply, entry.and_then(|entry| entry.string().ok()));
    }
    Ok(())
}

pub(crate) fn getdel(call: &mut Call) -> Result<(), Error> {
    let key = call.args.at(1);
    reply_with_value(call, key)?;
    // On a writable replica, this also deletes a key that the read found due and hid.
    if call.keyspace.db(call.db).get(key).is_some() {
        call.delete(key);
    }
    Ok(())
}

pub(crate) fn getex(call: &mut Call) -> Result<(), Error> {
    let (key, now) = (call.args.at(1), call.now);
    let (mut options, mut lifetime) = (call.args.skip(2).iter(), None);
    while let Some(option) = options.next() {
        match Keyword::new(option).as_bytes() {
            b"PERSIST" => Lifetime::Forever,
            name => {
                Lifetime::Until(Timing::named(name).ok_or(Error::Syntax)?, operand(&mut options)?)
            }
        }
        .choose(&mut lifetime)?;
    }
    let (entry, reply) = call.read_for_reply(key);
    let Some(entry) = entry else {
        reply.null();
        return Ok(());
    };
    let value = entry.string()?;
    let had_deadline = entry.deadline().is_some();
    let deadline = match lifetime {
        Some(Lifetime::Until(timing, amount)) => Some(timing.parse(amount, now, "getex")?),
        _ => None,
    };
    reply_string(reply, Some(value));
    match (deadline, lifetime) {
        (Some(deadline), _) if call.has_passed(deadline) => call.delete(key),
        (Some(deadline), _) => {
            deadlines::change(call, key, Some(deadline));
            call.log_as(&[b"PEXPIREAT", key, itoa::Buffer::new().format(deadline.0).as_bytes()]);
        }
        (None, Some(Lifetime::Forever)) if had_deadline => {
            deadlines::change(call, key, None);
            call.log_as(&[b"PERSIST", key]);
        }
        _ => {}
    }
    Ok(())
}

#[inline]
pub(super) fn reply_with_value(call: &mut Call, key: &[u8]) -> Result<(), Error> {
    let (entry, reply) = call.read_for_reply(key);
    reply_string(reply, string(entry)?);
    Ok(())
}
