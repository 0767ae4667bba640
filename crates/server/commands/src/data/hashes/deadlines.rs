//! The commands of Redis 7.4 and 8.0 that give deadlines to fields.
//!
//! Each is logged as what it did, in absolute times, with the oldest command that can say so.

use std::collections::BTreeSet;

use lastwrite_base::UnixMillis;
use lastwrite_store::{Entry, Hash};

use super::request::{Clock, Lifetime, fields_and_options, only_fields};
use crate::data::deadlines::Conditions;
use crate::data::timing::Timing;
use crate::{Call, Error, Topic};

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const NOT_MET: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;
const BAD_COUNT: &str = "invalid number of fields";

pub(crate) fn hexpire(call: &mut Call) -> Result<(), Error> {
    expire(call, Timing::Ex, "hexpire")
}

pub(crate) fn hpexpire(call: &mut Call) -> Result<(), Error> {
    expire(call, Timing::Px, "hpexpire")
}

pub(crate) fn hexpireat(call: &mut Call) -> Result<(), Error> {
    expire(call, Timing::ExAt, "hexpireat")
}

pub(crate) fn hpexpireat(call: &mut Call) -> Result<(), Error> {
    expire(call, Timing::PxAt, "hpexpireat")
}

fn expire(call: &mut Call, timing: Timing, name: &'static str) -> Result<(), Error> {
    look_up(call)?;
    let deadline = Clock::of(call, name).deadline(timing, &call.args[2])?;
    let mut conditions = Vec::new();
    let bad_count = "Parameter `numFields` should be greater than 0";
    let fields = fields_and_options(call.args.skip(3), 1, bad_count, |name, _| {
        Ok(Conditions::named(name).map(|condition| conditions.push(condition)).is_some())
    })?;
    if conditions.len() > 1 {
        return Err(Error::custom("ERR Multiple condition flags specified"));
    }
    let answers = set_deadlines(call, &fields, deadline, &conditions.pop().unwrap_or_default())?;
    reply_integers(call, &answers);
    Ok(())
}

pub(crate) fn hpersist(call: &mut Call) -> Result<(), Error> {
    look_up(call)?;
    let answers = persist(call, &Vec::from_iter(only_fields(call.args, call.expiry)?.iter()), 1)?;
    reply_integers(call, &answers);
    Ok(())
}

pub(crate) fn httl(call: &mut Call) -> Result<(), Error> {
    read_deadlines(call, Timing::Ex)
}

pub(crate) fn hpttl(call: &mut Call) -> Result<(), Error> {
    read_deadlines(call, Timing::Px)
}

pub(crate) fn hexpiretime(call: &mut Call) -> Result<(), Error> {
    read_deadlines(call, Timing::ExAt)
}

pub(crate) fn hpexpiretime(call: &mut Call) -> Result<(), Error> {
    read_deadlines(call, Timing::PxAt)
}

fn read_deadlines(call: &mut Call, timing: Timing) -> Result<(), Error> {
    let (args, now, expiry) = (call.args, call.now, call.expiry);
    let (hash, reply) = call.read_hash(args.at(1))?;
    let (hash, fields) = (hash.unwrap_or_default(), only_fields(args, expiry)?);
    reply.array(fields.len());
    for field in fields.iter() {
        reply.integer(match hash.deadline(field) {
            Some(deadline) => timing.express_rounded_up(deadline, now),
            None => hash.get(field).map_or(NO_FIELD, |_| NO_DEADLINE),
        });
    }
    Ok(())
}

pub(crate) fn hgetdel(call: &mut Call) -> Result<(), Error> {
    look_up(call)?;
    let (key, fields) =
        (call.args.at(1), Vec::from_iter(only_fields(call.args, call.expiry)?.iter()));
    call.reply.array(fields.len());
    let removed = call.edit_or_create(key, Hash::default, |hash, reply| {
        let take = |field: &&[u8]| {
            reply.bulk_or_null(hash.get(field));
            hash.remove(field)
        };
        fields.iter().copied().filter(take).collect::<Vec<_>>()
    })?;
    note_deletion(call, &removed);
    Ok(())
}

pub(crate) fn hgetex(call: &mut Call) -> Result<(), Error> {
    look_up(call)?;
    let (clock, mut lifetime) = (Clock::of(call, "hgetex"), None);
    let fields = fields_and_options(call.args.skip(2), 1, BAD_COUNT, |name, rest| {
        clock.choose(name, rest, ("PERSIST", Lifetime::Forever), &mut lifetime)
    })?;
    let deletes = matches!(lifetime, Some(Lifetime::Until(at)) if call.has_passed(at));
    let (cell, reply) = call.write_for_reply(call.db, call.args.at(1));
    let (hash, mut deleted) = (cell.get().map(Entry::get::<Hash>).transpose()?, BTreeSet::new());
    reply.array(fields.len());
    for field in fields.iter() {
        let is_left = !deletes || deleted.insert(field);
        reply.bulk_or_null(hash.filter(|_| is_left).and_then(|hash| hash.get(field)));
    }
    match lifetime {
        Some(Lifetime::Until(at)) => {
            set_deadlines(call, &fields, at, &Conditions::default()).map(drop)
        }
        Some(Lifetime::Forever) => persist(call, &fields, usize::MAX).map(drop),
        Some(Lifetime::Keep) | None => Ok(()),
    }
}

pub(crate) fn hsetex(call: &mut Call) -> Result<(), Error> {
    let (clock, mut lifetime, mut must_exist) = (Clock::of(call, "hsetex"), None, None);
    let words = fields_and_options(call.args.skip(2), 2, BAD_COUNT, |name, rest| match name {
        b"FNX" | b"FXX" if must_exist.replace(name == b"FXX").is_some() => {
            Err(Error::custom("ERR Only one of FXX or FNX arguments can be specified"))
        }
        b"FNX" | b"FXX" => Ok(true),
        _ => clock.choose(name, rest, ("KEEPTTL", Lifetime::Keep), &mut lifetime),
    })?;
    look_up(call)?;
    let (key, (pairs, _), layout) = (call.args.at(1), words.as_chunks(), call.keyspace.layout());
    let lifetime = lifetime.unwrap_or(Lifetime::Forever);
    let has_passed = matches!(lifetime, Lifetime::Until(deadline) if call.has_passed(deadline));
    let stores = call.edit_or_create(key, Hash::default, |hash, _| {
        if pairs.iter().any(|[field, _]| must_exist == Some(hash.get(field).is_none())) {
            return false;
        }
        hash.reserve(pairs.len(), &layout);
        for &[field, value] in pairs {
            hash.update(field, value, &layout);
            match lifetime {
                Lifetime::Until(_) if has_passed => _ = hash.remove(field),
                Lifetime::Until(deadline) => hash.set_deadline(field, deadline, &layout),
                Lifetime::Forever => _ = hash.persist(field),
                Lifetime::Keep => {}
            }
        }
        true
    })?;
    if stores && has_passed {
        call.notify(key, Topic::HASH, "hset");
        note_deletion(call, &Vec::from_iter(words.iter().copied().step_by(2)));
    } else if stores {
        call.wrote(key, Topic::HASH, "hset", pairs.len());
        log_pairs(call, lifetime, &words);
        if matches!(lifetime, Lifetime::Until(_)) {
            call.notify(key, Topic::HASH, "hexpire");
        }
    }
    call.reply.integer(stores.into());
    Ok(())
}

/// Logs fields and values that the command has stored.
pub(super) fn log_pairs(call: &mut Call, lifetime: Lifetime, words: &[&[u8]]) {
    let key = call.args.at(1);
    match lifetime {
        Lifetime::Forever => call.log_as(&[&[b"HSET", key], words].concat()),
        Lifetime::Keep => log_fields(call, &[b"HSETEX", key, b"KEEPTTL"], words, 2),
        Lifetime::Until(at) => {
            log_fields(call, &[b"HSETEX", key, b"PXAT", at.0.to_string().as_bytes()], words, 2);
        }
    }
}

/// Deletes what is due, and checks the key's type.
fn look_up(call: &mut Call) -> Result<(), Error> {
    let key = call.args.at(1);
    call.reap_fields(key);
    call.write(key).get().map(Entry::get::<Hash>).transpose()?;
    Ok(())
}

fn set_deadlines(
    call: &mut Call,
    fields: &[&[u8]],
    deadline: UnixMillis,
    conditions: &Conditions,
) -> Result<Vec<i64>, Error> {
    let (key, layout, deletes) =
        (call.args.at(1), call.keyspace.layout(), call.has_passed(deadline));
    let (answers, changed) = change_each(call, fields, |hash, field| {
        if !conditions.allow(hash.deadline(field), deadline) {
            NOT_MET
        } else if deletes {
            hash.remove(field);
            DELETED
        } else {
            hash.set_deadline(field, deadline, &layout);
            CHANGED
        }
    })?;
    if deletes {
        note_deletion(call, &changed);
    } else if !changed.is_empty() {
        call.wrote(key, Topic::HASH, "hexpire", changed.len());
        log_fields(call, &[b"HPEXPIREAT", key, deadline.0.to_string().as_bytes()], &changed, 1);
    }
    Ok(answers)
}

/// At most `most_changes` count towards a save point, which in Redis depends on the command.
fn persist(call: &mut Call, fields: &[&[u8]], most_changes: usize) -> Result<Vec<i64>, Error> {
    let persist =
        |hash: &mut Hash, field: &[u8]| if hash.persist(field) { CHANGED } else { NO_DEADLINE };
    let (key, (answers, changed)) = (call.args.at(1), change_each(call, fields, persist)?);
    if !changed.is_empty() {
        call.wrote(key, Topic::HASH, "hpersist", changed.len().min(most_changes));
        log_fields(call, &[b"HPERSIST", key], &changed, 1);
    }
    Ok(answers)
}

/// Gives the answer for each field, and the fields that have changed.
fn change_each<'f>(
    call: &mut Call,
    fields: &[&'f [u8]],
    change: impl Fn(&mut Hash, &[u8]) -> i64,
) -> Result<(Vec<i64>, Vec<&'f [u8]>), Error> {
    let answers: Vec<_> = call.edit_or_create(call.args.at(1), Hash::default, |hash, _| {
        let answer = |it: &&[u8]| if hash.get(it).is_some() { change(hash, it) } else { NO_FIELD };
        fields.iter().map(answer).collect()
    })?;
    let changed = fields.iter().zip(&answers).filter(|(_, answer)| **answer >= CHANGED);
    let changed = changed.map(|(field, _)| *field).collect();
    Ok((answers, changed))
}

fn note_deletion(call: &mut Call, fields: &[&[u8]]) {
    if !fields.is_empty() {
        let key = call.args.at(1);
        call.wrote(key, Topic::HASH, "hdel", fields.len());
        call.log_as(&[&[b"HDEL", key], fields].concat());
    }
}

fn log_fields(call: &mut Call, head: &[&[u8]], words: &[&[u8]], width: usize) {
    let count = (words.len() / width).to_string();
    call.log_as(&[head, &[b"FIELDS", count.as_bytes()], words].concat());
}

fn reply_integers(call: &mut Call, answers: &[i64]) {
    call.reply.array(answers.len());
    answers.iter().for_each(|&answer| call.reply.integer(answer));
}
