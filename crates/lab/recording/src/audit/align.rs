//! Where in a log each write of one term lies.
//!
//! A sample bounds that: a write that was answered before it was taken lies before its offset, and one
//! that was sent after it lies behind. The log's own units narrow it down. Most have the words of their
//! request. A script, a blocking pop or a relative deadline is logged in other words, and is then
//! recognised by those that it shares. Where that leaves a choice, every candidate keeps the doubt.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};

use super::effects::Effect;
use super::load::{Write, WriteId, Writes};
use super::units::Unit;
use crate::record::Moment;

const NOWHERE: u64 = u64::MAX;
/// So many of a connection's writes in a row may have had no effect, and the next is still found.
const DEEPEST: usize = 256;

pub(super) struct Checkpoint {
    pub(super) asked: Moment,
    pub(super) told: Moment,
    pub(super) offset: u64,
    /// Every write moves the offset.
    pub(super) is_counting: bool,
}

/// What is known of where a write's unit ends, if it has one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    after: u64,
    by: u64,
    /// Nothing that it could be lies before this, neither a unit nor a gap in what was seen.
    earliest: u64,
    pub(super) is_found: bool,
}

pub(super) struct Aligner<'a> {
    writes: &'a Writes,
    /// These are the term's, in order. Each has the span with the same index.
    ids: &'a [WriteId],
    spans: Vec<Span>,
    /// So many could have been logged by now.
    admitted: usize,
    /// Those of them that may yet be, for each connection.
    pool: BTreeMap<usize, VecDeque<usize>>,
    /// The log has been seen up to here.
    end: u64,
    /// Whatever was done before such a time lies before that offset.
    horizons: Vec<(Moment, u64)>,
    /// Each of these has been given a unit that may be another's.
    guessed: Vec<usize>,
    candidates: Vec<Candidate>,
}

#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    /// Its place in its connection's queue.
    depth: usize,
    shared_words: usize,
}

impl Span {
    /// The log has been seen wherever the write could be, and does not have it.
    pub(super) fn is_absent(self) -> bool {
        self.earliest == NOWHERE
    }

    /// Whether a copy of the log up to the offset has the write. Gives `None` if that is not known.
    pub(super) fn is_within(self, offset: u64) -> Option<bool> {
        let is_beyond =
            if self.is_absent() { offset <= self.after } else { offset < self.earliest };
        (self.by <= offset || is_beyond).then_some(self.by <= offset)
    }
}

impl<'a> Aligner<'a> {
    pub(super) fn new(writes: &'a Writes, ids: &'a [WriteId], checkpoints: &[Checkpoint]) -> Self {
        let span = |id: &WriteId| {
            let Write { sent, done, .. } = writes[*id];
            let before = checkpoints[..checkpoints.partition_point(|it| it.told < sent)].last();
            let behind = checkpoints.get(checkpoints.partition_point(|it| it.asked < done));
            let after = before.map_or(0, |it| it.offset);
            let is_counted =
                before.is_some_and(|it| it.is_counting) && behind.is_none_or(|it| it.is_counting);
            let earliest = if is_counted { NOWHERE } else { after };
            Span { after, by: behind.map_or(NOWHERE, |it| it.offset), earliest, is_found: false }
        };
        let (admitted, pool, end, horizons, guessed, candidates) = Default::default();
        let spans = ids.iter().map(span).collect();
        Self { writes, ids, spans, admitted, pool, end, horizons, guessed, candidates }
    }

    /// The unit existed at `seen`.
    pub(super) fn take(&mut self, unit: &mut Unit, seen: Moment) {
        if unit.end <= self.end {
            return;
        }
        self.admit(seen, unit.end);
        if self.end < unit.start {
            self.doubt_up_to(unit.start);
        }
        self.retire(unit.start);
        self.end = unit.end;
        if unit.print.digest == 0 || self.pool.is_empty() {
            return;
        }
        // A write that was taken to be sure of an effect may have had none after all.
        let choice = self.find_twin(unit, false).or_else(|| self.find_alike(unit));
        let Some((chosen, is_sure)) = choice.or_else(|| self.find_twin(unit, true)) else { return };
        if !unit.is_deletion {
            let first_sent = self.candidates.iter().map(|it| self.write(it.index).sent).min();
            let is_later = |sent: &Moment| self.horizons.last().is_none_or(|(last, _)| last < sent);
            self.horizons.extend(first_sent.filter(is_later).map(|sent| (sent, unit.start)));
        }
        self.assign(chosen, is_sure, unit);
    }

    pub(super) fn finish(mut self) -> Vec<Span> {
        self.admit(Moment::NEVER, NOWHERE);
        let mut next_of_connection = HashMap::new();
        for index in (0..self.ids.len()).rev() {
            let write = self.write(index);
            let horizon = self.horizons.get(self.horizons.partition_point(|it| it.0 <= write.done));
            let next = next_of_connection.entry(write.connection).or_insert(NOWHERE);
            let span = &mut self.spans[index];
            if !span.is_found {
                span.by = span.by.min(*next).min(horizon.map_or(NOWHERE, |it| it.1));
            }
            *next = span.by;
        }
        self.doubt_up_to(NOWHERE);
        self.spans
    }

    fn write(&self, index: usize) -> &'a Write {
        &self.writes[self.ids[index]]
    }

    fn admit(&mut self, seen: Moment, end: u64) {
        while self.admitted < self.ids.len() {
            let (write, span) = (self.write(self.admitted), &mut self.spans[self.admitted]);
            if seen <= write.sent || end <= span.after {
                return;
            }
            if span.after < self.end {
                (span.after, span.earliest) = (self.end, NOWHERE);
            }
            if write.effect > Effect::None {
                self.pool.entry(write.connection).or_default().push_back(self.admitted);
            }
            self.admitted += 1;
        }
    }

    /// Nothing has been seen from the end so far up to the offset.
    fn doubt_up_to(&mut self, offset: u64) {
        for index in self.pool.values().flatten() {
            let span = &mut self.spans[*index];
            let from = span.after.max(self.end);
            if from < span.by.min(offset) {
                span.earliest = span.earliest.min(from + 1);
            }
        }
    }

    /// Drops the writes that lie before the offset, if anywhere.
    fn retire(&mut self, offset: u64) {
        let Self { writes, ids, spans, pool, horizons, guessed, .. } = self;
        let horizon = horizons.last().map_or(Moment(0), |(moment, _)| *moment);
        pool.retain(|_, queue| {
            let is_over =
                |it: &mut usize| spans[*it].by <= offset || writes[ids[*it]].done < horizon;
            while let Some(index) = queue.pop_front_if(is_over) {
                // A unit that was given to another may have been this one's.
                if !spans[index].is_absent() {
                    guessed.clear();
                }
            }
            !queue.is_empty()
        });
    }

    /// Lists the writes that could be next in the log and that `rate`, which may be 0, does not refuse.
    fn collect(&mut self, is_deep: bool, rate: impl Fn(&Write) -> Option<usize>) {
        self.candidates.clear();
        for queue in self.pool.values() {
            for (depth, &index) in queue.iter().enumerate().take(DEEPEST) {
                let write = &self.writes[self.ids[index]];
                let found =
                    rate(write).map(|shared_words| Candidate { index, depth, shared_words });
                self.candidates.extend(found);
                if write.effect == Effect::Sure && !is_deep {
                    break;
                }
            }
        }
    }

    /// Requests with the same words can stand for one another, so any choice among them is sure.
    fn find_twin(&mut self, unit: &Unit, is_deep: bool) -> Option<(Candidate, bool)> {
        self.collect(is_deep, |write| (write.digest == unit.print.digest).then_some(0));
        let first = *self.candidates.iter().min_by_key(|it| it.index)?;
        let Write { done, rank, .. } = *self.write(first.index);
        let ranked = self.candidates.iter().filter_map(|it| {
            let write = self.write(it.index);
            Some((write.rank.filter(|_| rank.is_some() && write.sent < done)?, *it))
        });
        Some((ranked.min_by_key(|(rank, _)| *rank).map_or(first, |(_, it)| it), true))
    }

    fn find_alike(&mut self, unit: &mut Unit) -> Option<(Candidate, bool)> {
        unit.print.words.sort_unstable();
        let (writes, has) =
            (self.writes, |word: &u32| unit.print.words.binary_search(word).is_ok());
        self.collect(false, |write| {
            let has_key = || writes.targets(write).iter().any(|it| has(&(it.key as u32)));
            // A script can write keys that it has not declared.
            let fits = match unit.is_deletion {
                true => write.may_delete && has_key(),
                false => write.is_script || has_key(),
            };
            fits.then(|| writes.words(write).iter().filter(|word| has(word)).count())
        });
        let best = *self
            .candidates
            .iter()
            .min_by_key(|it| (Reverse(it.shared_words), self.write(it.index).done, it.index))?;
        let chosen = self.write(best.index);
        let is_outdone = |rival: &Candidate| {
            let write = self.write(rival.index);
            let mut shared = writes.words(write).iter().filter(|word| has(word));
            // Of commands that are each sure to be logged, the one that was answered first is.
            let is_later = chosen.effect == Effect::Sure && !write.is_script;
            rival.index == best.index
                || (rival.shared_words <= best.shared_words && is_later)
                || (rival.shared_words < best.shared_words
                    && shared.all(|it| writes.words(chosen).contains(it)))
        };
        let may_be_the_servers = unit.is_deletion && chosen.effect < Effect::Sure;
        Some((best, self.candidates.iter().all(is_outdone) && !may_be_the_servers))
    }

    fn assign(&mut self, chosen: Candidate, is_sure: bool, unit: &Unit) {
        let connection = self.write(chosen.index).connection;
        let queue = self.pool.get_mut(&connection).expect("it came from there");
        if is_sure {
            let passed = Vec::from_iter(queue.drain(..=chosen.depth).take(chosen.depth));
            if passed.iter().any(|index| !self.spans[*index].is_absent()) {
                self.guessed.clear();
            }
            self.spans[chosen.index] =
                Span { after: unit.start, by: unit.end, earliest: unit.end, is_found: true };
        } else {
            queue.remove(chosen.depth);
            self.guessed.push(chosen.index);
            for Candidate { index, .. } in &self.candidates {
                self.spans[*index].earliest = self.spans[*index].earliest.min(unit.end);
            }
        }
        if queue.is_empty() {
            self.pool.remove(&connection);
        }
        // There have been as many units as candidates, so each has had one.
        if !self.guessed.is_empty()
            && self.pool.values().flatten().all(|it| self.spans[*it].is_absent())
        {
            for index in self.guessed.drain(..) {
                self.spans[index].by = self.spans[index].by.min(unit.end);
            }
        }
    }
}
