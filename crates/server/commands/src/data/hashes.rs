//! The commands on hashes.

pub(crate) mod deadlines;
pub(crate) mod due;
mod request;

use lastwrite_resp::{Protocol, Reply, parse_i64};
use lastwrite_store::Hash;

use self::request::Lifetime;
use super::draws::Count;
use super::scan::{Subject, parse_cursor, reply_page};
use crate::long_double::LongDouble;
use crate::{Call, Error, Topic, integer};

pub(crate) fn hset(call: &mut Call) -> Result<(), Error> {
    let added = set_pairs(call, "hset")?;
    call.reply_count(added);
    Ok(())
}

pub(crate) fn hmset(call: &mut Call) -> Result<(), Error> {
    set_pairs(call, "hmset")?;
    call.reply.ok();
    Ok(())
}

/// Gives the number of new fields.
fn set_pairs(call: &mut Call, name: &'static str) -> Result<usize, Error> {
    let (key, pairs, layout) = (call.args.at(1), call.args.skip(2), call.keyspace.layout());
    if !pairs.len().is_multiple_of(2) {
        return Err(Error::Arity(name));
    }
    let count = pairs.len() / 2;
    call.reap_fields(key);
    let insert = |hash: &mut Hash| {
        hash.reserve(count, &layout);
        (0..count)
            .filter(|pair| hash.insert(&pairs[2 * pair], &pairs[2 * pair + 1], &layout))
            .count()
    };
    let added = match call.create_packed(key, pairs, |words| Hash::packed(words, &layout)) {
        true => count,
        false => call.edit_or_create(key, Hash::default, |hash, _| insert(hash))?,
    };
    call.wrote(key, Topic::HASH, "hset", count);
    call.log();
    Ok(added)
}

pub(crate) fn hsetnx(call: &mut Call) -> Result<(), Error> {
    let (args, layout) = (call.args, call.keyspace.layout());
    call.reap_fields(&args[1]);
    let added = call.edit_or_create(&args[1], Hash::default, |hash, _| {
        hash.get(&args[2]).is_none() && hash.insert(&args[2], &args[3], &layout)
    })?;
    if added {
        call.wrote(&args[1], Topic::HASH, "hset", 1);
        call.log();
    }
    call.reply.integer(added.into());
    Ok(())
}

pub(crate) fn hdel(call: &mut Call) -> Result<(), Error> {
    call.reap_fields(call.args.at(1));
    call.remove_each(Hash::remove, Topic::HASH, "hdel")
}

pub(crate) fn hincrby(call: &mut Call) -> Result<(), Error> {
    let (amount, mut sum) = (integer(&call.args[3])?, 0);
    update(call, "hincrby", |old| {
        let old = parse_i64(old).ok_or("ERR hash value is not an integer")?;
        sum = old.checked_add(amount).ok_or("ERR increment or decrement would overflow")?;
        Ok(sum.to_string())
    })?;
    call.log();
    call.reply.integer(sum);
    Ok(())
}

pub(crate) fn hincrbyfloat(call: &mut Call) -> Result<(), Error> {
    let amount = LongDouble::parse(&call.args[3]).ok_or(Error::NotFloat)?;
    if !amount.is_finite() {
        return Err(Error::custom("ERR value is NaN or Infinity"));
    }
    let (sum, lifetime) = update(call, "hincrbyfloat", |old| {
        let old = LongDouble::parse(old).ok_or("ERR hash value is not a float")?;
        old.plus(amount).to_decimal().ok_or("ERR increment would produce NaN or Infinity")
    })?;
    // A replica on another processor might round the sum differently.
    deadlines::log_pairs(call, lifetime, &[call.args.at(2), sum.as_bytes()]);
    call.reply.bulk(sum);
    Ok(())
}

/// Replaces a number, which starts from zero, and gives the new one. A deadline stays.
fn update(
    call: &mut Call,
    event: &'static str,
    change: impl FnOnce(&[u8]) -> Result<String, &'static str>,
) -> Result<(String, Lifetime), Error> {
    let (key, field, layout) = (call.args.at(1), call.args.at(2), call.keyspace.layout());
    call.reap_fields(key);
    let changed = call.edit_or_create(key, Hash::default, |hash, _| {
        let new = change(hash.get(field).unwrap_or(b"0"));
        let lifetime = hash.deadline(field).map_or(Lifetime::Forever, |_| Lifetime::Keep);
        new.inspect(|new| _ = hash.update(field, new.as_bytes(), &layout))
            .map(|new| (new, lifetime))
    });
    let new = changed?.map_err(Error::custom)?;
    call.wrote(key, Topic::HASH, event, 1);
    Ok(new)
}

/// Replies from the hash. A key that is absent is an empty one.
#[inline]
fn view(call: &mut Call, answer: impl FnOnce(&Hash, &mut Reply)) -> Result<(), Error> {
    let (hash, reply) = call.read_hash(call.args.at(1))?;
    answer(&hash.unwrap_or_default(), reply);
    Ok(())
}

pub(crate) fn hget(call: &mut Call) -> Result<(), Error> {
    let field = call.args.at(2);
    view(call, |hash, reply| reply.bulk_or_null(hash.get(field)))
}

pub(crate) fn hmget(call: &mut Call) -> Result<(), Error> {
    let fields = call.args.skip(2);
    view(call, |hash, reply| {
        reply.array(fields.len());
        fields.iter().for_each(|field| reply.bulk_or_null(hash.get(field)));
    })
}

pub(crate) fn hexists(call: &mut Call) -> Result<(), Error> {
    let field = call.args.at(2);
    view(call, |hash, reply| reply.integer(hash.get(field).is_some().into()))
}

pub(crate) fn hstrlen(call: &mut Call) -> Result<(), Error> {
    let field = call.args.at(2);
    view(call, |hash, reply| reply.integer(hash.get(field).unwrap_or_default().len() as i64))
}

pub(crate) fn hlen(call: &mut Call) -> Result<(), Error> {
    view(call, |hash, reply| reply.integer(hash.len() as i64))
}

pub(crate) fn hgetall(call: &mut Call) -> Result<(), Error> {
    view(call, |hash, reply| {
        reply.map(hash.len());
        hash.iter().for_each(|(field, value)| {
            reply.bulk(field);
            reply.bulk(value);
        });
    })
}

pub(crate) fn hkeys(call: &mut Call) -> Result<(), Error> {
    view(call, |hash, reply| {
        reply.array(hash.len());
        hash.iter().for_each(|(field, _)| reply.bulk(field));
    })
}

pub(crate) fn hvals(call: &mut Call) -> Result<(), Error> {
    view(call, |hash, reply| {
        reply.array(hash.len());
        hash.iter().for_each(|(_, value)| reply.bulk(value));
    })
}

pub(crate) fn hscan(call: &mut Call) -> Result<(), Error> {
    let (args, cursor) = (call.args, parse_cursor(&call.args[2])?);
    let (hash, reply) = call.read_hash(&args[1])?;
    reply_page(reply, hash.as_deref(), Subject::Fields, args, |hash, page| {
        hash.scan(cursor, page.count(), |(field, value)| page.offer(&[field, value]))
    })
}

pub(crate) fn hrandfield(call: &mut Call) -> Result<(), Error> {
    let (mut rng, settings) = (call.rng.fork(), call.settings);
    if call.args.len() == 2 {
        return view(call, |hash, reply| {
            reply.bulk_or_null(hash.draws(rng).next().map(|(field, _)| field));
        });
    }
    let (count, with_values) = Count::parse_with(call.args.skip(2), "WITHVALUES")?;
    let (hash, reply) = call.read_hash(call.args.at(1))?;
    let hash = hash.as_deref();
    match (hash, count.check(hash, &settings)?) {
        (None, _) => reply.array(0),
        (Some(hash), Count::Distinct(count)) => {
            let sample = hash.sample(count, &mut rng);
            reply_drawn(reply, sample.len(), sample.into_iter(), with_values);
        }
        (Some(hash), Count::Repeating(count)) => {
            reply_drawn(reply, count, hash.draws(rng), with_values)
        }
    }
    Ok(())
}

fn reply_drawn<'a>(
    reply: &mut Reply,
    count: usize,
    pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    with_values: bool,
) {
    let nests = reply.protocol() == Protocol::Resp3;
    reply.array(if with_values && !nests { 2 * count } else { count });
    for (field, value) in pairs.take(count) {
        if with_values && nests {
            reply.array(2);
        }
        reply.bulk(field);
        if with_values {
            reply.bulk(value);
        }
    }
}
