//! Reading, counting, storing and removing a run of members.

use std::ops::Range;

use lastwrite_resp::Args;
use lastwrite_store::{End, SortedSet};

use super::bounds::{Bounds, By};
use super::{reply_members, store};
use crate::arguments::{Keyword, operand};
use crate::data::indices::narrow;
use crate::{Call, Error, Topic, integer};

pub(crate) fn zrange(call: &mut Call) -> Result<(), Error> {
    show(call, Syntax::Open)
}

pub(crate) fn zrevrange(call: &mut Call) -> Result<(), Error> {
    show(call, Syntax::Fixed(By::Rank, End::Back))
}

pub(crate) fn zrangebyscore(call: &mut Call) -> Result<(), Error> {
    show(call, Syntax::Fixed(By::Score, End::Front))
}

pub(crate) fn zrevrangebyscore(call: &mut Call) -> Result<(), Error> {
    show(call, Syntax::Fixed(By::Score, End::Back))
}

pub(crate) fn zrangebylex(call: &mut Call) -> Result<(), Error> {
    show(call, Syntax::Fixed(By::Name, End::Front))
}

pub(crate) fn zrevrangebylex(call: &mut Call) -> Result<(), Error> {
    show(call, Syntax::Fixed(By::Name, End::Back))
}

fn show(call: &mut Call, syntax: Syntax) -> Result<(), Error> {
    let query = Query::parse(call.args.skip(2), syntax)?;
    call.view_as(call.args.at(1), |set, reply| {
        let ranks = query.ranks(set);
        reply_members(reply, ranks.len(), query.from.walk(set.range(ranks)), query.with_scores);
    })
}

pub(crate) fn zrangestore(call: &mut Call) -> Result<(), Error> {
    let (query, layout) =
        (Query::parse(call.args.skip(3), Syntax::Storing)?, call.keyspace.layout());
    let (source, _) = call.read_as::<SortedSet>(call.args.at(2))?;
    let result = source.map_or_else(SortedSet::default, |source| {
        let ranks = query.ranks(source);
        let mut result = SortedSet::default();
        // Only ranks tell Redis the size in advance.
        if matches!(query.bounds, Bounds::Ranks(_)) {
            result.expect(ranks.len(), &layout);
        }
        let members = query.from.walk(source.range(ranks));
        members.for_each(|(member, score)| _ = result.insert(member, score, &layout));
        result
    });
    store(call, result, "zrangestore")
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// Options say what the bounds are and which end comes first.
    Open,
    /// The same, without `WITHSCORES`.
    Storing,
    /// The command's name says that.
    Fixed(By, End),
}

struct Query<'a> {
    bounds: Bounds<'a>,
    from: End,
    offset: i64,
    count: i64,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// Reads the two bounds and the options after them.
    fn parse(args: Args<'a>, syntax: Syntax) -> Result<Self, Error> {
        let (mut by, mut from) = match syntax {
            Syntax::Fixed(by, from) => (Some(by), Some(from)),
            Syntax::Open | Syntax::Storing => (None, None),
        };
        let (mut offset, mut count, mut with_scores) = (0, -1, false);
        let mut rest = args.skip(2).iter();
        while let Some(option) = rest.next() {
            match Keyword::new(option).as_bytes() {
                b"WITHSCORES" if syntax != Syntax::Storing => with_scores = true,
                b"LIMIT" => {
                    let (first, second) = (operand(&mut rest)?, operand(&mut rest)?);
                    (offset, count) = (integer(first)?, integer(second)?);
                }
                b"REV" if from.is_none() => from = Some(End::Back),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Name),
                _ => return Err(Error::Syntax),
            }
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(End::Front));
        let bounds = match by {
            By::Rank if count != -1 => Err(Error::custom(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            )),
            By::Name if with_scores => Err(Error::custom(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            )),
            By::Score | By::Name if from == End::Back => Bounds::parse(by, args.at(1), args.at(0)),
            _ => Bounds::parse(by, args.at(0), args.at(1)),
        }?;
        Ok(Self {
            bounds,
            from,
            offset: if by == By::Rank { 0 } else { offset },
            count,
            with_scores,
        })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        let negative_as_all = |number| usize::try_from(number).unwrap_or(usize::MAX);
        let (skipped, count) = (negative_as_all(self.offset), negative_as_all(self.count));
        narrow(self.bounds.ranks(set, self.from), self.from, skipped, count)
    }
}

pub(crate) fn zcount(call: &mut Call) -> Result<(), Error> {
    count(call, By::Score)
}

pub(crate) fn zlexcount(call: &mut Call) -> Result<(), Error> {
    count(call, By::Name)
}

fn count(call: &mut Call, by: By) -> Result<(), Error> {
    let bounds = Bounds::parse(by, call.args.at(2), call.args.at(3))?;
    call.view_as(call.args.at(1), |set, reply| {
        reply.integer(bounds.ranks(set, End::Front).len() as i64)
    })
}

pub(crate) fn zremrangebyrank(call: &mut Call) -> Result<(), Error> {
    remove(call, By::Rank, "zremrangebyrank")
}

pub(crate) fn zremrangebyscore(call: &mut Call) -> Result<(), Error> {
    remove(call, By::Score, "zremrangebyscore")
}

pub(crate) fn zremrangebylex(call: &mut Call) -> Result<(), Error> {
    remove(call, By::Name, "zremrangebylex")
}

fn remove(call: &mut Call, by: By, event: &'static str) -> Result<(), Error> {
    let (key, bounds) = (call.args.at(1), Bounds::parse(by, call.args.at(2), call.args.at(3))?);
    let removed = call.edit(key, |set: &mut SortedSet, _| {
        let ranks = bounds.ranks(set, End::Front);
        set.remove_range(ranks.clone());
        ranks.len()
    })?;
    if let Some(count @ 1..) = removed {
        call.wrote(key, Topic::ZSET, event, count);
        call.log();
    }
    call.reply_count(removed.unwrap_or_default());
    Ok(())
}
