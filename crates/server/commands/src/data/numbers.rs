//! Arithmetic on strings that spell numbers.

use lastwrite_store::{Entry, Str, Value};

use super::string;
use crate::long_double::LongDouble;
use crate::{Call, Error, Topic, integer};

pub(crate) fn incr(call: &mut Call) -> Result<(), Error> {
    add(call, 1)
}

pub(crate) fn decr(call: &mut Call) -> Result<(), Error> {
    add(call, -1)
}

pub(crate) fn incrby(call: &mut Call) -> Result<(), Error> {
    add(call, integer(&call.args[2])?)
}

pub(crate) fn decrby(call: &mut Call) -> Result<(), Error> {
    let amount = integer(&call.args[2])?.checked_neg();
    add(call, amount.ok_or_else(|| Error::custom("ERR decrement would overflow"))?)
}

fn add(call: &mut Call, amount: i64) -> Result<(), Error> {
    let (key, now) = (call.args.at(1), call.now);
    let cell = call.write(key);
    let old = string(cell.get())?.map_or(Some(0), Str::to_integer);
    let sum = old.ok_or(Error::NotInteger)?.checked_add(amount);
    let sum = sum.ok_or_else(|| Error::custom("ERR increment or decrement would overflow"))?;
    let deadline = cell.get().and_then(Entry::deadline);
    cell.set(sum.into(), deadline).touch(now);
    call.wrote(key, Topic::STRING, "incrby", 1);
    call.log();
    call.reply.integer(sum);
    Ok(())
}

pub(crate) fn incrbyfloat(call: &mut Call) -> Result<(), Error> {
    let (key, amount, now) = (call.args.at(1), call.args.at(2), call.now);
    let cell = call.write(key);
    let old = match string(cell.get())? {
        None => LongDouble::parse(b"0"),
        Some(Str::Long(_)) => None,
        Some(short) => LongDouble::parse(&short.to_bytes()),
    };
    let (old, amount) = old.zip(LongDouble::parse(amount)).ok_or(Error::NotFloat)?;
    let sum = old.plus(amount).to_decimal();
    let sum = sum.ok_or_else(|| Error::custom("ERR increment would produce NaN or Infinity"))?;
    let deadline = cell.get().and_then(Entry::deadline);
    cell.set(Value::String(Str::Bytes(sum.as_bytes())), deadline).touch(now);
    call.wrote(key, Topic::STRING, "incrbyfloat", 1);
    // A replica on another processor might round the sum differently.
    call.log_as(&[b"SET", key, sum.as_bytes(), b"KEEPTTL"]);
    call.reply.bulk(sum);
    Ok(())
}
