//! Unions, intersections and differences of sets. A key that is absent is an empty set.

use lastwrite_resp::Args;
use lastwrite_store::{Entry, Layout, Member, Set};

use super::sets::reply_members;
use crate::arguments::{operand, size};
use crate::{Call, Error, Topic};

type Operation = fn(&[&Set], &Layout) -> Set;

pub(crate) fn sunion(call: &mut Call) -> Result<(), Error> {
    show(call, union)
}

pub(crate) fn sdiff(call: &mut Call) -> Result<(), Error> {
    show(call, difference)
}

pub(crate) fn sunionstore(call: &mut Call) -> Result<(), Error> {
    store(call, union, "sunionstore")
}

pub(crate) fn sdiffstore(call: &mut Call) -> Result<(), Error> {
    store(call, difference, "sdiffstore")
}

pub(crate) fn sinterstore(call: &mut Call) -> Result<(), Error> {
    store(call, |sets, layout| gather(common(sets), layout), "sinterstore")
}

pub(crate) fn sinter(call: &mut Call) -> Result<(), Error> {
    with_sets(call, call.args.skip(1).iter(), |call, sets| {
        let members: Vec<_> = common(sets).collect();
        call.reply.set(members.len());
        members.into_iter().for_each(|member| call.reply.bulk(member));
    })
}

pub(crate) fn sintercard(call: &mut Call) -> Result<(), Error> {
    let count = size(&call.args[1], 1, "numkeys should be greater than 0")?;
    let rest = call.args.skip(2);
    if count > rest.len() {
        return Err(Error::custom("ERR Number of keys can't be greater than number of args"));
    }
    let (mut options, mut limit) = (rest.skip(count).iter(), 0);
    while let Some(option) = options.next() {
        if !option.eq_ignore_ascii_case(b"LIMIT") {
            return Err(Error::Syntax);
        }
        limit = size(operand(&mut options)?, 0, "LIMIT can't be negative")?;
    }
    let limit = if limit == 0 { usize::MAX } else { limit };
    with_sets(call, rest.iter().take(count), |call, sets| {
        call.reply_count(common(sets).take(limit).count());
    })
}

fn show(call: &mut Call, operation: Operation) -> Result<(), Error> {
    let result = evaluate(call, call.args.skip(1), operation)?;
    reply_members(&result, &mut call.reply);
    Ok(())
}

fn store(call: &mut Call, operation: Operation, event: &'static str) -> Result<(), Error> {
    let result = evaluate(call, call.args.skip(2), operation)?;
    call.reply_count(result.len());
    if call.store(call.args.at(1), result, Topic::SET, event) {
        call.log();
    }
    Ok(())
}

fn evaluate(call: &mut Call, keys: Args, operation: Operation) -> Result<Set, Error> {
    with_sets(call, keys.iter(), |call, sets| operation(sets, &call.keyspace.layout()))
}

fn with_sets<'k, R>(
    call: &mut Call,
    keys: impl Iterator<Item = &'k [u8]>,
    use_sets: impl FnOnce(&mut Call, &[&Set]) -> R,
) -> Result<R, Error> {
    let (mut entries, empty) = (Vec::new(), Set::default());
    for key in keys {
        let entry = call.read(key).cloned();
        entry.as_ref().map(Entry::get::<Set>).transpose()?;
        entries.push(entry);
    }
    let sets = entries.iter().map(|entry| entry.as_ref().map_or(Ok(&empty), Entry::get));
    Ok(use_sets(call, &sets.collect::<Result<Vec<_>, _>>()?))
}

fn gather<'a>(members: impl Iterator<Item = Member<'a>>, layout: &Layout) -> Set {
    let mut set = Set::default();
    members.for_each(|member| _ = set.insert(&member, layout));
    set
}

fn union(sets: &[&Set], layout: &Layout) -> Set {
    gather(sets.iter().flat_map(|set| set.iter()), layout)
}

fn common<'a>(sets: &[&'a Set]) -> impl Iterator<Item = Member<'a>> + use<'a> {
    let mut others = sets.to_vec();
    // The smaller a set, the more candidates it rules out.
    others.sort_by_key(|set| set.len());
    let smallest = others.remove(0);
    smallest.iter().filter(move |member| others.iter().all(|set| set.contains(member)))
}

fn difference(sets: &[&Set], layout: &Layout) -> Set {
    let (first, others) = (sets[0], sets[1..].iter().filter(|set| !set.is_empty()));
    // A member is ruled out, on average, halfway through the sets.
    let lookups = first.len() * (1 + others.clone().count()) / 2;
    if lookups <= sets.iter().map(|set| set.len()).sum() {
        let others: Vec<_> = others.collect();
        let stays = |member: &Member| !others.iter().any(|set| set.contains(member));
        return gather(first.iter().filter(stays), layout);
    }
    let mut rest = gather(first.iter(), layout);
    others.flat_map(|set| set.iter()).for_each(|member| _ = rest.remove(&member));
    rest
}
