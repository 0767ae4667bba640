//! The three ways to name a run of members: by rank, by score and by name.

use std::ops::Range;

use lastwrite_store::{End, SortedSet};

use crate::data::indices::{Span, narrow};
use crate::{Error, double};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum By {
    Rank,
    Score,
    Name,
}

#[derive(Clone, Copy)]
pub(super) enum Bounds<'a> {
    Ranks(Span),
    Scores(Cut<f64>, Cut<f64>),
    Names(Cut<&'a [u8]>, Cut<&'a [u8]>),
}

/// A place between values.
#[derive(Clone, Copy)]
pub(super) enum Cut<T> {
    BeforeAll,
    Before(T),
    After(T),
    AfterAll,
}

impl<'a> Bounds<'a> {
    pub(super) fn parse(by: By, low: &'a [u8], high: &'a [u8]) -> Result<Self, Error> {
        match by {
            By::Rank => Span::parse(low, high).map(Self::Ranks),
            By::Score => score_cut(low, End::Front)
                .zip(score_cut(high, End::Back))
                .map(|(low, high)| Self::Scores(low, high))
                .ok_or_else(|| Error::custom("ERR min or max is not a float")),
            By::Name => name_cut(low, End::Front)
                .zip(name_cut(high, End::Back))
                .map(|(low, high)| Self::Names(low, high))
                .ok_or_else(|| Error::custom("ERR min or max not valid string range item")),
        }
    }

    /// The ranks of the members within, for a command that goes through them `from` one end.
    pub(super) fn ranks(self, set: &SortedSet, from: End) -> Range<usize> {
        let (start, end) = match self {
            Self::Ranks(span) => {
                let Range { start, end } = span.within(set.len());
                if from == End::Front { (start, end) } else { (set.len() - end, set.len() - start) }
            }
            Self::Scores(low, high) => {
                let rank = |cut: Cut<f64>| set.count_while(|(_, score)| cut.follows(score));
                (rank(low), rank(high))
            }
            Self::Names(low, high) if is_ordered_by_name(set) => {
                let rank = |cut: Cut<&[u8]>| set.count_while(|(member, _)| cut.follows(member));
                (rank(low), rank(high))
            }
            Self::Names(low, high) => return first_run_of_names(set, low, high, from),
        };
        start..end.max(start)
    }
}

impl<T: PartialOrd> Cut<T> {
    fn follows(self, value: T) -> bool {
        match self {
            Self::BeforeAll => false,
            Self::Before(bound) => value < bound,
            Self::After(bound) => value <= bound,
            Self::AfterAll => true,
        }
    }
}

/// The cut at one `end` of a run.
fn cut<T>(bound: T, end: End, is_included: bool) -> Cut<T> {
    if is_included == (end == End::Front) { Cut::Before(bound) } else { Cut::After(bound) }
}

fn score_cut(argument: &[u8], end: End) -> Option<Cut<f64>> {
    let excluded = argument.strip_prefix(b"(");
    Some(cut(double::parse_loosely(excluded.unwrap_or(argument))?, end, excluded.is_none()))
}

fn name_cut(argument: &[u8], end: End) -> Option<Cut<&[u8]>> {
    match argument {
        [b'-'] | [b'-', 0, ..] => Some(Cut::BeforeAll),
        [b'+'] | [b'+', 0, ..] => Some(Cut::AfterAll),
        [b'[', name @ ..] => Some(cut(name, end, true)),
        [b'(', name @ ..] => Some(cut(name, end, false)),
        _ => None,
    }
}

fn is_ordered_by_name(set: &SortedSet) -> bool {
    let score = |end: End| end.walk(set.iter()).next().map(|(_, score)| score);
    score(End::Front) == score(End::Back)
}

/// Among unequal scores, Redis leaves a range of names unspecified. A replica must still find the
/// same one, so this takes what a walk of a listpack finds, whatever the encoding.
fn first_run_of_names(
    set: &SortedSet,
    low: Cut<&[u8]>,
    high: Cut<&[u8]>,
    from: End,
) -> Range<usize> {
    let is_inside = |edge: End, member| match edge {
        End::Front => !low.follows(member),
        End::Back => high.follows(member),
    };
    let names = |end: End| end.walk(set.iter()).map(|(member, _)| member);
    let to = if from == End::Front { End::Back } else { End::Front };
    let starts_within = |start, edge| names(start).next().is_some_and(|name| is_inside(edge, name));
    if !starts_within(from, to) || !starts_within(to, from) {
        return 0..0;
    }
    let skipped = names(from).take_while(|name| !is_inside(from, name)).count();
    let count = names(from).skip(skipped).take_while(|name| is_inside(to, name)).count();
    narrow(0..set.len(), from, skipped, count)
}
