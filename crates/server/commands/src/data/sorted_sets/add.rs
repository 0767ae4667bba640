//! `ZADD` and `ZINCRBY`.

use lastwrite_resp::Args;
use lastwrite_store::{Layout, SortedSet};

use crate::arguments::Keyword;
use crate::{Call, Error, Topic, double};

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub(crate) struct Options: u8 {
        /// Only adds.
        const NX = 1 << 0;
        /// Only updates.
        const XX = 1 << 1;
        /// Only raises a score.
        const GT = 1 << 2;
        /// Only lowers a score.
        const LT = 1 << 3;
        /// Counts updates as well as additions.
        const CH = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl Options {
    /// Reads the options that come first, as far as they are `allowed`, and gives what follows.
    #[inline]
    pub(crate) fn parse(mut args: Args, allowed: Self) -> (Self, Args) {
        let mut options = Self::empty();
        while let Some(option) =
            args.get(0).and_then(Self::named).filter(|&one| allowed.contains(one))
        {
            (options, args) = (options | option, args.skip(1));
        }
        (options, args)
    }

    #[inline]
    fn named(argument: &[u8]) -> Option<Self> {
        argument.first().filter(|first| first.is_ascii_alphabetic())?;
        Self::from_name(str::from_utf8(Keyword::new(argument).as_bytes()).ok()?)
    }

    fn check(self, pairs: usize) -> Result<(), Error> {
        Err(Error::custom(if self.contains(Self::NX | Self::XX) {
            "ERR XX and NX options at the same time are not compatible"
        } else if (self & (Self::NX | Self::GT | Self::LT)).bits().count_ones() > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.contains(Self::INCR) && pairs > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        }))
    }

    /// The score that a member ends with, unless the options pass it over.
    #[inline]
    fn new_score(self, old: Option<f64>, given: f64) -> Result<Option<f64>, Error> {
        let Some(old) = old else { return Ok((!self.contains(Self::XX)).then_some(given)) };
        let new = if self.contains(Self::INCR) { old + given } else { given };
        let is_barred = self.contains(Self::NX)
            || (self.contains(Self::GT) && new <= old)
            || (self.contains(Self::LT) && new >= old);
        if new.is_nan() && !is_barred {
            return Err(Error::custom("ERR resulting score is not a number (NaN)"));
        }
        Ok((!is_barred).then_some(new))
    }
}

pub(crate) fn zadd(call: &mut Call) -> Result<(), Error> {
    add_as_sent(call, Options::empty())
}

pub(crate) fn zincrby(call: &mut Call) -> Result<(), Error> {
    add_as_sent(call, Options::INCR)
}

#[inline]
fn add_as_sent(call: &mut Call, implied: Options) -> Result<(), Error> {
    let (options, pairs) = Options::parse(call.args.skip(2), Options::all());
    if add(call, options | implied, pairs)? {
        call.log();
    }
    Ok(())
}

/// Gives the first argument's set these scores and members, and replies. Says whether it changed.
#[inline]
pub(crate) fn add(call: &mut Call, options: Options, pairs: Args) -> Result<bool, Error> {
    if pairs.is_empty() || !pairs.len().is_multiple_of(2) {
        return Err(Error::Syntax);
    }
    options.check(pairs.len() / 2)?;
    pairs.iter().step_by(2).try_for_each(|score| parse_score(score).map(drop))?;
    let (key, layout) = (call.args.at(1), call.keyspace.layout());
    let apply = |set: &mut SortedSet| apply(set, options, pairs, &layout);
    let outcome = match options.is_empty() && call.create_packed(key, pairs, |it| pack(it, &layout))
    {
        true => Outcome { added: pairs.len() / 2, ..Outcome::default() },
        false => call.edit_or_create(key, SortedSet::default, |set, _| apply(set))??,
    };
    let changes = outcome.added + outcome.updated;
    let is_increment = options.contains(Options::INCR);
    match outcome.last_score {
        Some(score) if is_increment => call.reply.double(score),
        None if is_increment => call.reply.null(),
        _ => call.reply_count(if options.contains(Options::CH) { changes } else { outcome.added }),
    }
    if changes > 0 {
        call.wrote(key, Topic::ZSET, if is_increment { "zincr" } else { "zadd" }, changes);
    }
    Ok(changes > 0)
}

fn pack(pairs: &[&[u8]], layout: &Layout) -> Option<SortedSet> {
    let scored = pairs.chunks(2).map(|pair| Some((pair[1], double::parse(pair[0])?)));
    let mut members: Vec<_> = scored.collect::<Option<_>>()?;
    members.sort_unstable_by(|a, b| double::compare(a.1, b.1).then_with(|| a.0.cmp(b.0)));
    SortedSet::packed(&members, layout)
}

#[derive(Default)]
struct Outcome {
    added: usize,
    updated: usize,
    last_score: Option<f64>,
}

/// Only an increment can fail, and that comes alone.
#[inline]
fn apply(
    set: &mut SortedSet,
    options: Options,
    pairs: Args,
    layout: &Layout,
) -> Result<Outcome, Error> {
    set.expect(pairs.len() / 2, layout);
    let (mut outcome, mut rest) = (Outcome::default(), pairs.iter());
    while let Some((score, member)) = rest.next().zip(rest.next()) {
        let old = set.score(member);
        outcome.last_score = options.new_score(old, parse_score(score)?)?;
        if let Some(new) = outcome.last_score.filter(|&new| Some(new) != old) {
            match set.insert(member, new, layout) {
                None => outcome.added += 1,
                Some(_) => outcome.updated += 1,
            }
        }
    }
    Ok(outcome)
}

#[inline]
fn parse_score(argument: &[u8]) -> Result<f64, Error> {
    match double::parse(argument) {
        Some(score) => Ok(score),
        None => Err(Error::NotFloat),
    }
}
