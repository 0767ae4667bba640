//! Unions, intersections and differences. A plain set takes part with a score of 1 throughout.

use either::Either;
use lastwrite_resp::{Args, DoubleText};
use lastwrite_store::{Element, Entry, Layout, Map, Set, SortedSet};

use super::{gather, reply_members, store};
use crate::arguments::{Keyword, operand, size};
use crate::{Call, Error, Topic, double, integer};

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Reply,
    Key,
    Count,
}

pub(crate) fn zunion(call: &mut Call) -> Result<(), Error> {
    run(call, "zunion", Operation::Union, Output::Reply)
}

pub(crate) fn zinter(call: &mut Call) -> Result<(), Error> {
    run(call, "zinter", Operation::Intersection, Output::Reply)
}

pub(crate) fn zdiff(call: &mut Call) -> Result<(), Error> {
    run(call, "zdiff", Operation::Difference, Output::Reply)
}

pub(crate) fn zunionstore(call: &mut Call) -> Result<(), Error> {
    run(call, "zunionstore", Operation::Union, Output::Key)
}

pub(crate) fn zinterstore(call: &mut Call) -> Result<(), Error> {
    run(call, "zinterstore", Operation::Intersection, Output::Key)
}

pub(crate) fn zdiffstore(call: &mut Call) -> Result<(), Error> {
    run(call, "zdiffstore", Operation::Difference, Output::Key)
}

pub(crate) fn zintercard(call: &mut Call) -> Result<(), Error> {
    run(call, "zintercard", Operation::Intersection, Output::Count)
}

fn run(
    call: &mut Call,
    name: &'static str,
    operation: Operation,
    output: Output,
) -> Result<(), Error> {
    let (args, layout) =
        (call.args.skip(1 + usize::from(output == Output::Key)), call.keyspace.layout());
    let (entries, empty) = (read_keys(call, name, args)?, SortedSet::default());
    let inputs = entries.iter().map(|entry| Input::of(entry.as_ref(), &empty));
    let mut inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let options = Options::parse(args.skip(1 + inputs.len()), &mut inputs, operation, output)?;
    if operation != Operation::Difference {
        // Redis's order, which decides how a sum is rounded.
        inputs.sort_by_key(Input::len);
    }
    let common = || intersection(&inputs, options.aggregate);
    let mut result: Vec<_> = match operation {
        _ if output == Output::Count => {
            call.reply_count(common().take(options.limit).count());
            return Ok(());
        }
        Operation::Intersection => common().collect(),
        Operation::Union => union(&inputs, options.aggregate, &layout),
        Operation::Difference => difference(&inputs, &layout),
    };
    result.sort_unstable_by(|(a, a_score), (b, b_score)| {
        double::compare(*a_score, *b_score).then_with(|| a[..].cmp(b))
    });
    let members = result.iter().map(|(member, score)| (&**member, *score));
    if output == Output::Key && inputs.iter().any(|input| input.is_counted) {
        return store_as_members(call, gather(members, &layout), name);
    } else if output == Output::Key {
        return store(call, gather(members, &layout), name);
    }
    reply_members(&mut call.reply, result.len(), members, options.with_scores);
    Ok(())
}

/// A replica of Redis 7.2 or Valkey would skip `AGGREGATE COUNT`, and so gets the result.
fn store_as_members(call: &mut Call, result: SortedSet, event: &'static str) -> Result<(), Error> {
    let key = call.args.at(1);
    call.reply_count(result.len());
    if call.store(key, result.clone(), Topic::ZSET, event) {
        call.log_as(&[b"DEL", key]);
    }
    let scores: Vec<_> = result.iter().map(|(_, score)| DoubleText::new(score)).collect();
    let pairs = scores.iter().zip(result.iter()).flat_map(|(score, it)| [score.as_ref(), it.0]);
    if !result.is_empty() {
        call.log_as(&Vec::from_iter([b"ZADD", key].into_iter().chain(pairs)));
    }
    Ok(())
}

/// Reads `numkeys key...`, and stops at a key of the wrong type.
fn read_keys(call: &mut Call, name: &str, args: Args) -> Result<Vec<Option<Entry>>, Error> {
    let count = match integer(&args[0])? {
        ..1 => {
            Err(Error::custom(format!("ERR at least 1 input key is needed for '{name}' command")))
        }
        count => {
            usize::try_from(count).ok().filter(|&count| count < args.len()).ok_or(Error::Syntax)
        }
    }?;
    let read = |key| {
        let entry = call.read(key);
        Input::of(entry, &SortedSet::default()).map(|_| entry.cloned())
    };
    args.skip(1).iter().take(count).map(read).collect()
}

struct Options {
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl Options {
    fn parse(
        args: Args,
        inputs: &mut [Input],
        operation: Operation,
        output: Output,
    ) -> Result<Self, Error> {
        let mut options = Self { aggregate: sum, with_scores: false, limit: usize::MAX };
        let combines = operation != Operation::Difference && output != Output::Count;
        let mut rest = args.iter();
        while let Some(option) = rest.next() {
            match Keyword::new(option).as_bytes() {
                b"WEIGHTS" if combines && rest.len() >= inputs.len() => {
                    for (input, weight) in inputs.iter_mut().zip(&mut rest) {
                        input.weight = double::parse(weight)
                            .ok_or_else(|| Error::custom("ERR weight value is not a float"))?;
                    }
                }
                b"AGGREGATE" if combines => {
                    let name = operand(&mut rest)?;
                    options.aggregate = aggregate(name)?;
                    let counts = name.eq_ignore_ascii_case(b"COUNT");
                    inputs.iter_mut().for_each(|input| input.is_counted = counts);
                }
                b"WITHSCORES" if output == Output::Reply => options.with_scores = true,
                b"LIMIT" if output == Output::Count => {
                    let limit = size(operand(&mut rest)?, 0, "LIMIT can't be negative")?;
                    options.limit = if limit == 0 { usize::MAX } else { limit };
                }
                _ => return Err(Error::Syntax),
            }
        }
        Ok(options)
    }
}

/// Combines the score so far, which is never NaN, with another.
type Aggregate = fn(f64, f64) -> f64;

fn aggregate(name: &[u8]) -> Result<Aggregate, Error> {
    match Keyword::new(name).as_bytes() {
        b"SUM" | b"COUNT" => Ok(sum),
        b"MIN" => Ok(|least, score| if score < least { score } else { least }),
        b"MAX" => Ok(|most, score| if score > most { score } else { most }),
        _ => Err(Error::Syntax),
    }
}

fn sum(total: f64, score: f64) -> f64 {
    nan_as_zero(total + score)
}

fn nan_as_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// One key's members. Its scores are given already multiplied by its weight.
struct Input<'a> {
    members: Either<&'a SortedSet, &'a Set>,
    weight: f64,
    /// Every score is taken to be 1.
    is_counted: bool,
}

impl<'a> Input<'a> {
    fn of(entry: Option<&'a Entry>, empty: &'a SortedSet) -> Result<Self, Error> {
        let members = match entry.map(|entry| (entry.get::<SortedSet>(), entry.get::<Set>())) {
            None => Either::Left(empty),
            Some((Ok(sorted), _)) => Either::Left(sorted),
            Some((_, plain)) => Either::Right(plain?),
        };
        Ok(Self { members, weight: 1.0, is_counted: false })
    }

    fn len(&self) -> usize {
        self.members.either(SortedSet::len, Set::len)
    }

    fn weigh(&self, score: f64) -> f64 {
        if self.is_counted { self.weight } else { score * self.weight }
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        match self.members {
            Either::Left(sorted) => sorted.score(member).map(|score| self.weigh(score)),
            Either::Right(plain) => plain.contains(member).then_some(self.weight),
        }
    }

    fn iter(&self) -> impl Iterator<Item = (Element, f64)> {
        let weighed = |member: &[u8], score: f64| (member.into(), nan_as_zero(self.weigh(score)));
        self.members.map_either(
            move |sorted| sorted.iter().map(move |(member, score)| weighed(member, score)),
            move |plain| plain.iter().map(move |member| weighed(&member, 1.0)),
        )
    }
}

fn union(inputs: &[Input], aggregate: Aggregate, layout: &Layout) -> Vec<(Element, f64)> {
    let mut scores = Map::new(layout.hasher);
    for (member, score) in inputs.iter().flat_map(Input::iter) {
        let score = scores.get(&member).map_or(score, |&so_far| aggregate(so_far, score));
        scores.insert_shared(&member, score);
    }
    scores.iter().map(|(member, &score)| (member.into(), score)).collect()
}

fn intersection(inputs: &[Input], aggregate: Aggregate) -> impl Iterator<Item = (Element, f64)> {
    inputs[0].iter().filter_map(move |(member, score)| {
        let combine = |so_far, input: &Input| Some(aggregate(so_far, input.score(&member)?));
        inputs[1..].iter().try_fold(score, combine).map(|score| (member, score))
    })
}

fn difference(inputs: &[Input], layout: &Layout) -> Vec<(Element, f64)> {
    let (first, others) = (&inputs[0], &inputs[1..]);
    // Looking each member up in many small sets would take longer than pooling them.
    if first.len() * others.len() / 2 > inputs.iter().map(Input::len).sum() {
        let mut pooled = Map::new(layout.hasher);
        others
            .iter()
            .flat_map(Input::iter)
            .for_each(|(member, _)| _ = pooled.insert_shared(&member, ()));
        return first.iter().filter(|(member, _)| pooled.get(member).is_none()).collect();
    }
    first
        .iter()
        .filter(|(member, _)| others.iter().all(|other| other.score(member).is_none()))
        .collect()
}
