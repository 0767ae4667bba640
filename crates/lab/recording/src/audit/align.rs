//! Where in a log each write of one term lies.
//!
//! A sample bounds that: a write that was answered before it was taken lies before its offset, and one
//! that was sent after it lies behind. The log's own units narrow it down. A unit that can only be one
//! write's places that write. Any other casts doubt on all its [`owners`], until there have been as many
//! such units as writes in doubt.

mod owners;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use self::owners::Candidate;
use super::effects::Effect;
use super::load::{Write, WriteId, Writes};
use super::units::Unit;
use crate::record::Moment;

const NOWHERE: u64 = u64::MAX;
/// So many of a connection's writes are looked at for a unit. The rest are in doubt unseen.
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
    /// It is sure to have a unit.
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
    /// Each of these may have had a unit, and at least `owed` of them have.
    doubted: BTreeSet<usize>,
    owed: usize,
    /// These scripts have lately been passed over without a unit.
    passed: VecDeque<usize>,
    candidates: Vec<Candidate>,
    digests: HashSet<u64>,
    /// These are the last two ranks, for each digest that an unanswered write has.
    counts: HashMap<u64, [i64; 2]>,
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
        let (admitted, pool, end, horizons, doubted, owed, passed, candidates) = Default::default();
        let spans = ids.iter().map(span).collect();
        let unanswered = ids.iter().map(|id| &writes[*id]).filter(|it| it.reply.is_none());
        let counts = unanswered.map(|it| (it.digest, [-1, 0])).collect();
        Self {
            writes,
            ids,
            spans,
            admitted,
            pool,
            end,
            horizons,
            doubted,
            owed,
            passed,
            candidates,
            digests: ids.iter().map(|id| writes[*id].digest).collect(),
            counts,
        }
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
        if unit.print.digest == 0 {
            return;
        }
        match self.owners(unit) {
            Some(owner) => self.place(owner, unit),
            None if !self.candidates.is_empty() => self.doubt_candidates(unit),
            None if unit.is_deletion => {}
            // Nobody is left for it, so an earlier unit has gone to the wrong write.
            None => self.passed.drain(..).for_each(|index| {
                let span = &mut self.spans[index];
                span.earliest = span.earliest.min(span.after + 1);
            }),
        }
        if self.owed > 0 && self.owed >= self.doubted.len() {
            self.settle_doubts(unit.end);
        }
    }

    pub(super) fn finish(mut self) -> Vec<Span> {
        self.admit(Moment::NEVER, NOWHERE);
        let mut next_of_connection = HashMap::new();
        for index in (0..self.ids.len()).rev() {
            let write = self.write(index);
            let horizon = self.horizons.get(self.horizons.partition_point(|it| it.0 <= write.done));
            let next = next_of_connection.entry(write.connection).or_insert(NOWHERE);
            let span = &mut self.spans[index];
            if !span.is_found || span.earliest < span.by {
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
        let (horizon, mut retired) =
            (self.horizons.last().map_or(Moment(0), |it| it.0), Vec::new());
        self.pool.retain(|_, queue| {
            let is_over = |it: &mut usize| {
                self.spans[*it].by <= offset || self.writes[self.ids[*it]].done < horizon
            };
            retired.extend(std::iter::from_fn(|| queue.pop_front_if(is_over)));
            !queue.is_empty()
        });
        retired.into_iter().for_each(|index| self.pass(index));
    }

    /// The write has left the pool, and may have had one of the units that are owed.
    fn pass(&mut self, index: usize) {
        if self.doubted.remove(&index) {
            self.owed = self.owed.saturating_sub(1);
        } else if self.write(index).is_script {
            self.passed.pop_front_if(|first| *first + DEEPEST < index);
            self.passed.push_back(index);
        }
    }

    fn place(&mut self, owner: Candidate, unit: &Unit) {
        let connection = self.write(owner.index).connection;
        let queue = self.pool.get_mut(&connection).expect("it came from there");
        let earlier = Vec::from_iter(queue.drain(..=owner.depth).take(owner.depth));
        if queue.is_empty() {
            self.pool.remove(&connection);
        }
        self.doubted.remove(&owner.index);
        earlier.into_iter().for_each(|index| self.pass(index));
        self.spans[owner.index] =
            Span { after: unit.start, by: unit.end, earliest: unit.end, is_found: true };
        // Writes that can stand for one another may have run in another order.
        let first = self.candidates.iter().map(|it| it.index).min();
        self.raise_horizon(first.filter(|_| !unit.is_deletion), unit);
    }

    fn doubt_candidates(&mut self, unit: &Unit) {
        let unseen = self
            .pool
            .values()
            .filter(|queue| queue.get(DEEPEST - 1).is_some_and(|it| self.doubted.contains(it)));
        let unseen =
            unseen.flat_map(|queue| queue.iter().rev().take_while(|it| !self.doubted.contains(it)));
        let all = self.candidates.iter().map(|it| &it.index).chain(unseen);
        for index in Vec::from_iter(
            all.copied()
                .filter(|it| unit.end < self.spans[*it].earliest || !self.doubted.contains(it)),
        ) {
            self.spans[index].earliest = self.spans[index].earliest.min(unit.end);
            self.doubted.insert(index);
        }
        // A deletion may be the server's own.
        if !unit.is_deletion {
            self.owed += 1;
            self.raise_horizon(self.doubted.iter().nth(self.owed - 1).copied(), unit);
        }
    }

    /// A write that was sent no sooner than this one has been logged by the end of the unit.
    fn raise_horizon(&mut self, index: Option<usize>, unit: &Unit) {
        let is_later = |sent: &Moment| self.horizons.last().is_none_or(|(last, _)| last < sent);
        let sent = index.map(|it| self.write(it).sent).filter(is_later);
        self.horizons.extend(sent.map(|sent| (sent, unit.start)));
    }

    /// Each write in doubt has had a unit by the offset.
    fn settle_doubts(&mut self, offset: u64) {
        let doubted = std::mem::take(&mut self.doubted);
        for index in &doubted {
            let span = &mut self.spans[*index];
            (span.by, span.is_found) = (span.by.min(offset), true);
        }
        self.pool.retain(|_, queue| {
            queue.retain(|index| !doubted.contains(index));
            !queue.is_empty()
        });
        self.owed = 0;
    }
}
