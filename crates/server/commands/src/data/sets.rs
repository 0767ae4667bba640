//! The commands on the members of a set.

use lastwrite_resp::Reply;
use lastwrite_resp::parse_i64;
use lastwrite_store::{Entry, Packed, Set};

use super::draws::Count;
use super::scan::scan_within;
use crate::arguments::size;
use crate::{Call, Error, Topic};

/// Keeps each command that `SPOP` logs of a size that a replica applies without a pause.
const MEMBERS_PER_SREM: usize = 1024;

pub(crate) fn sadd(call: &mut Call) -> Result<(), Error> {
    let (key, members) = (call.args.at(1), call.args.skip(2));
    let layout = call.keyspace.layout();
    let pack =
        |words: &mut [&[u8]]| Set::packed(words, &layout).filter(|_| parse_i64(words[0]).is_none());
    let added = if call.create_packed(key, members, pack) {
        call.wrote(key, Topic::SET, "sadd", members.len());
        members.len()
    } else {
        add(call, key, members.iter())?
    };
    if added > 0 {
        call.log();
    }
    call.reply_count(added);
    Ok(())
}

/// Gives the number of new members.
#[inline]
fn add<'m>(
    call: &mut Call,
    key: &[u8],
    members: impl ExactSizeIterator<Item = &'m [u8]> + Clone,
) -> Result<usize, Error> {
    let (count, layout) = (members.len(), call.keyspace.layout());
    let first = members.clone().next().unwrap_or_default();
    let create = || Set::suited_to(first, count, &layout);
    let added = call.edit_or_create(key, create, |set, _| {
        set.reserve(count, &layout);
        members.filter(|member| set.insert(member, &layout)).count()
    })?;
    if added > 0 {
        call.wrote(key, Topic::SET, "sadd", added);
    }
    Ok(added)
}

pub(crate) fn srem(call: &mut Call) -> Result<(), Error> {
    call.remove_each(Set::remove, Topic::SET, "srem")
}

pub(crate) fn smove(call: &mut Call) -> Result<(), Error> {
    let (source, destination, member) = (call.args.at(1), call.args.at(2), call.args.at(3));
    let mut holds_member = |key| {
        let set = call.write(key).into_entry().map(Entry::get::<Set>);
        set.map(|set| set.map(|set| set.contains(member)))
    };
    let moves = match (holds_member(source), holds_member(destination)) {
        (None, _) => false,
        (Some(in_source), in_destination) => in_destination.transpose().and(in_source)?,
    };
    if moves && source != destination {
        call.edit(source, |set: &mut Set, _| set.remove(member))?;
        call.wrote(source, Topic::SET, "srem", 1);
        add(call, destination, [member].into_iter())?;
        call.log();
    }
    call.reply.integer(moves.into());
    Ok(())
}

pub(crate) fn spop(call: &mut Call) -> Result<(), Error> {
    match call.args.len() {
        2 => pop_one(call),
        3 => pop_several(call),
        _ => Err(Error::Syntax),
    }
}

fn pop_one(call: &mut Call) -> Result<(), Error> {
    let (key, mut rng) = (call.args.at(1), call.rng.fork());
    let popped = call.edit(key, |set: &mut Set, _| {
        set.random(&mut rng).map(|member| member.to_vec()).filter(|member| set.remove(member))
    });
    let popped = popped?.flatten();
    if let Some(member) = &popped {
        call.wrote(key, Topic::SET, "spop", 1);
        call.log_as(&[b"SREM", key, member]);
    }
    call.reply.bulk_or_null(popped);
    Ok(())
}

fn pop_several(call: &mut Call) -> Result<(), Error> {
    let (key, mut rng) = (call.args.at(1), call.rng.fork());
    let count = size(&call.args[2], 0, "value is out of range, must be positive")?;
    let popped = call.edit(key, |set: &mut Set, _| {
        let popped: Packed = set.sample(count, &mut rng).into_iter().collect();
        let emptied = popped.len() == set.len();
        if emptied {
            *set = Set::default();
        } else {
            popped.iter().for_each(|member| _ = set.remove(member));
        }
        (popped, emptied)
    });
    let (popped, emptied) = popped?.unwrap_or_default();
    if !popped.is_empty() {
        call.wrote(key, Topic::SET, "spop", popped.len());
    }
    if emptied {
        call.log_as(&[b"DEL", key]);
    } else {
        for batch in Vec::from_iter(popped.iter()).chunks(MEMBERS_PER_SREM) {
            call.log_as(&[&[b"SREM", key], batch].concat());
        }
    }
    call.reply.set(popped.len());
    popped.iter().for_each(|member| call.reply.bulk(member));
    Ok(())
}

/// Replies from the set. A key that is absent is an empty one.
#[inline]
fn view(call: &mut Call, answer: impl FnOnce(&Set, &mut Reply)) -> Result<(), Error> {
    call.view_as(call.args.at(1), answer)
}

pub(crate) fn scard(call: &mut Call) -> Result<(), Error> {
    view(call, |set, reply| reply.integer(set.len() as i64))
}

pub(crate) fn sismember(call: &mut Call) -> Result<(), Error> {
    let member = call.args.at(2);
    view(call, |set, reply| reply.integer(set.contains(member).into()))
}

pub(crate) fn smismember(call: &mut Call) -> Result<(), Error> {
    let members = call.args.skip(2);
    view(call, |set, reply| {
        reply.array(members.len());
        members.iter().for_each(|member| reply.integer(set.contains(member).into()));
    })
}

pub(crate) fn smembers(call: &mut Call) -> Result<(), Error> {
    view(call, reply_members)
}

pub(super) fn reply_members(set: &Set, reply: &mut Reply) {
    reply.set(set.len());
    set.iter().for_each(|member| reply.bulk(member));
}

pub(crate) fn sscan(call: &mut Call) -> Result<(), Error> {
    scan_within(call, |set: &Set, cursor, page| {
        set.scan(cursor, page.count(), |member| page.offer(&[&member]))
    })
}

pub(crate) fn srandmember(call: &mut Call) -> Result<(), Error> {
    let (mut rng, settings) = (call.rng.fork(), call.settings);
    let count = match call.args.len() {
        2 => return view(call, |set, reply| reply.bulk_or_null(set.random(&mut rng))),
        3 => Count::parse(&call.args[2])?,
        _ => return Err(Error::Syntax),
    };
    let (set, reply) = call.read_as::<Set>(call.args.at(1))?;
    match (set, count.check(set, &settings)?) {
        (None, _) => reply.array(0),
        (Some(set), Count::Distinct(count)) => {
            reply.array(count.min(set.len()));
            set.sample(count, &mut rng).into_iter().for_each(|member| reply.bulk(member));
        }
        (Some(set), Count::Repeating(count)) => {
            reply.array(count);
            set.draws(rng).take(count).for_each(|member| reply.bulk(member));
        }
    }
    Ok(())
}
