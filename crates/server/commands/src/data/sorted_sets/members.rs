//! Single members: by name, at random, and in a scan.

use lastwrite_resp::{DoubleText, Reply};
use lastwrite_store::{End, SortedSet};

use super::reply_members;
use crate::data::draws::Count;
use crate::data::scan::scan_within;
use crate::{Call, Error, Topic, double};

pub(crate) fn zcard(call: &mut Call) -> Result<(), Error> {
    call.view_as(call.args.at(1), |set: &SortedSet, reply| reply.integer(set.len() as i64))
}

pub(crate) fn zscore(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    call.view_as(&args[1], |set, reply| reply_score(set, &args[2], reply))
}

pub(crate) fn zmscore(call: &mut Call) -> Result<(), Error> {
    let members = call.args.skip(2);
    call.view_as(call.args.at(1), |set, reply| {
        reply.array(members.len());
        members.iter().for_each(|member| reply_score(set, member, reply));
    })
}

fn reply_score(set: &SortedSet, member: &[u8], reply: &mut Reply) {
    match set.score(member) {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

pub(crate) fn zrank(call: &mut Call) -> Result<(), Error> {
    rank(call, End::Front, "zrank")
}

pub(crate) fn zrevrank(call: &mut Call) -> Result<(), Error> {
    rank(call, End::Back, "zrevrank")
}

fn rank(call: &mut Call, from: End, name: &'static str) -> Result<(), Error> {
    let args = call.args;
    let with_score = match args.len() {
        3 => false,
        4 if args[3].eq_ignore_ascii_case(b"WITHSCORE") => true,
        4 => return Err(Error::Syntax),
        _ => return Err(Error::Arity(name)),
    };
    call.view_as(&args[1], |set: &SortedSet, reply| {
        let counted = |rank| (if from == End::Front { rank } else { set.len() - 1 - rank }) as i64;
        match (set.rank(&args[2]), with_score) {
            (None, false) => reply.null(),
            (None, true) => reply.null_array(),
            (Some((rank, _)), false) => reply.integer(counted(rank)),
            (Some((rank, score)), true) => {
                reply.array(2);
                reply.integer(counted(rank));
                reply.double(score);
            }
        }
    })
}

pub(crate) fn zrem(call: &mut Call) -> Result<(), Error> {
    call.remove_each(
        |set: &mut SortedSet, member| set.remove(member).is_some(),
        Topic::ZSET,
        "zrem",
    )
}

pub(crate) fn zrandmember(call: &mut Call) -> Result<(), Error> {
    let (key, mut rng, settings) = (call.args.at(1), call.rng.fork(), call.settings);
    if call.args.len() == 2 {
        return call.view_as(key, |set: &SortedSet, reply| {
            reply.bulk_or_null(set.draws(rng).next().map(|(member, _)| member));
        });
    }
    let (count, with_scores) = Count::parse_with(call.args.skip(2), "WITHSCORES")?;
    let (set, reply) = call.read_as::<SortedSet>(key)?;
    match (set, count.check(set, &settings)?) {
        (None, _) => reply.array(0),
        (Some(set), Count::Distinct(count)) => {
            let sample = set.sample(count, &mut rng);
            reply_members(reply, sample.len(), sample.into_iter(), with_scores);
        }
        (Some(set), Count::Repeating(count)) => {
            reply_members(reply, count, set.draws(rng), with_scores)
        }
    }
    Ok(())
}

pub(crate) fn zscan(call: &mut Call) -> Result<(), Error> {
    scan_within(call, |set: &SortedSet, cursor, page| {
        set.scan(cursor, page.count(), |member, score| {
            // Redis spells a score one way in each encoding.
            if set.is_packed() {
                page.offer(&[member, DoubleText::new(score).as_ref()]);
            } else {
                page.offer(&[member, double::with_all_digits(score).as_bytes()]);
            }
        })
    })
}
