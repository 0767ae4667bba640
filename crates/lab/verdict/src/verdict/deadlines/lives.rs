//! Follows each key through the clients' own commands, to see which writes would have expired with it.
//!
//! That alone excuses no write. One that set a deadline may be missed by the very fact that its key
//! is still there, so the final read has the last word.

mod branches;
mod fields;
mod moves;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use lastwrite_base::UnixMillis;
use lastwrite_history::{Operation, OperationId, Stamp};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Aging, Deadline, RecordedWrite};

use self::branches::Break;
use super::{Deadlines, Insight};
use crate::clocks::WallMs;
use crate::verdict::Certainty;
use crate::verdict::ancestry::Ancestry;

/// One command's write to one key.
#[derive(Clone, Copy)]
struct Step<'a> {
    operation: &'a Operation,
    words: &'a [Vec<u8>],
    /// It is `None` if the reply says that the command did nothing.
    aging: Option<Aging>,
}

#[derive(Clone)]
struct Expiry<'a> {
    time: RangeInclusive<WallMs>,
    set_by: &'a Operation,
    /// Nothing can have taken the deadline off the key since.
    is_sure: bool,
}

/// One key, as far as it has been followed.
#[derive(Default)]
struct Life<'a> {
    /// The final read has found it.
    is_there: bool,
    steps: Vec<Step<'a>>,
    expiry: Option<Expiry<'a>>,
    under_way: Vec<&'a Operation>,
    breaks: Vec<Break<'a>>,
    /// Each time that it surely expired: after how many steps, and who had set that deadline.
    expirations: Vec<(usize, &'a Operation)>,
    /// So many of the steps may have expired.
    maybe: usize,
    /// The survivor's key owes nothing to so many of them.
    replaced: usize,
    /// What so many of them wrote has gone to other keys.
    moved: usize,
}

struct Lives<'a> {
    deadlines: &'a Deadlines<'a>,
    ancestry: Ancestry<'a>,
    insight: Insight<'a>,
    /// When each command was sent that can change keys which it does not name.
    sweeps: Vec<Stamp>,
    may_evict: bool,
}

/// Leaves out the writes with a key that never had a deadline.
pub(super) fn expired(deadlines: &Deadlines, insight: Insight) -> BTreeMap<OperationId, Certainty> {
    let Deadlines { scenario, history, read, .. } = *deadlines;
    let sweeps = history.operations().iter().filter(|it| it.effect.words().is_some());
    let lives = Lives {
        deadlines,
        ancestry: Ancestry::new(scenario, history, read),
        insight,
        sweeps: sweeps.map(|it| it.sent).collect(),
        may_evict: scenario.may_have(|config| config.maxmemory > 0),
    };
    let new = |(key, &is_there)| (key, Life { is_there, ..Life::default() });
    let (mut by_key, mut handovers) = (BTreeMap::from_iter(read.dated.iter().map(new)), Vec::new());
    let mut answers = BTreeMap::new();
    for operation in history.operations().iter().filter(|_| !read.dated.is_empty()) {
        let (Some(write), keys) = (operation.effect.recorded(), operation.effect.keys()) else {
            continue;
        };
        let mut moves = write.moves.iter().peekable();
        for (key, &(command, aging)) in keys.iter().zip(&write.aging) {
            let step = Step::new(operation, write, command, aging);
            match moves.next_if(|it| it.command == command) {
                Some(moved) => handovers.extend(lives.carry(&mut by_key, moved, step)),
                None if write.moves.iter().any(|it| it.command == command) => {}
                None => by_key.get_mut(key).into_iter().for_each(|life| lives.add(life, step)),
            }
        }
        if !write.sweeps && !keys.is_empty() && keys.iter().all(|it| read.dated.contains_key(it)) {
            // A script can write keys that it has not declared.
            let has_script = write.commands.iter().any(|it| is_script(it));
            answers
                .insert(operation.id, if has_script { Certainty::Maybe } else { Certainty::Yes });
        }
    }
    let mut fates = BTreeMap::from_iter(by_key.iter().map(|(key, it)| (*key, lives.fates(it))));
    handovers.into_iter().rev().for_each(|it| it.pass_back(&mut fates));
    for (life, fates) in by_key.values().zip(fates.values()) {
        for (step, fate) in life.steps.iter().zip(fates) {
            answers.entry(step.operation.id).and_modify(|answer| *answer = (*fate).min(*answer));
        }
    }
    answers
}

fn is_script(words: &[Vec<u8>]) -> bool {
    words[0].eq_ignore_ascii_case(b"eval")
}

impl<'a> Step<'a> {
    fn new(
        operation: &'a Operation,
        write: &'a RecordedWrite,
        command: usize,
        aging: Aging,
    ) -> Self {
        let is_transaction = write.commands.len() > 1;
        let reply = match operation.reply() {
            Some(Frame::Array(replies)) if is_transaction => replies.get(command),
            reply => reply,
        };
        let is_refused = matches!(reply, Some(Frame::Error(_) | Frame::Null | Frame::Integer(0)));
        let aging = match aging {
            Aging::Replaces(it) | Aging::Dates(it) if reply.is_none() => {
                Some(it.map_or(Aging::MayClear, |_| Aging::MayDate(it)))
            }
            Aging::Replaces(_) | Aging::Dates(_) if is_refused => None,
            _ if is_refused && write.moves.iter().any(|it| it.command == command) => None,
            _ => Some(aging),
        };
        Self { operation, words: &write.commands[command + usize::from(is_transaction)], aging }
    }
}

impl Expiry<'_> {
    /// The key has this deadline or the other.
    fn or(mut self, other: Option<Self>) -> Self {
        if let Some(Self { time, .. }) = other {
            self.time = *time.start().min(self.time.start())..=*time.end().max(self.time.end());
        }
        self
    }
}

impl<'a> Lives<'a> {
    fn add(&self, life: &mut Life<'a>, step: Step<'a>) {
        let (index, Step { operation, aging, .. }) = (life.steps.len(), step);
        life.steps.push(step);
        self.age(life, index, operation, aging.is_some());
        life.under_way.retain(|it| it.answered().is_some_and(|at| operation.sent < at));
        let is_ordered = life.under_way.iter().all(|it| it.connection == operation.connection);
        life.under_way.retain(|it| it.connection != operation.connection);
        life.under_way.push(operation);
        if matches!(aging, Some(Aging::Replaces(_)))
            && is_ordered
            && self.ancestry.includes(operation) == Certainty::Yes
        {
            life.replaced = index;
        }
        // A key that is there shows that a script's deadline has not come, or has been renewed.
        let aging = aging.map(|it| match it {
            Aging::MayDate(None) | Aging::MayDateFields(None) if life.is_there => Aging::MayClear,
            other => other,
        });
        if let Some(aging) = aging {
            self.note_break(life, index);
            life.expiry = self.after(life.expiry.take(), operation, aging, is_ordered);
        }
    }

    /// Notes whether the first `count` steps had expired when the operation came.
    fn age(&self, life: &mut Life<'a>, count: usize, operation: &Operation, writes: bool) {
        let Some(Expiry { time, set_by, is_sure }) = &mut life.expiry else { return };
        if operation.id == set_by.id {
            return;
        }
        let now = self.readings(set_by, operation);
        if time.start() < now.end() {
            life.maybe = count;
        }
        if time.end() < now.start() {
            life.expirations.extend(is_sure.then_some((count, *set_by)));
            life.expiry = None;
        } else if time.start() < now.end() && writes {
            *is_sure = false;
        }
    }

    /// Says for each step whether its write has expired.
    fn fates(&self, life: &Life<'a>) -> Vec<Certainty> {
        let (mut expirations, mut maybe, count) =
            (life.expirations.clone(), life.maybe, life.steps.len());
        if let Some(expiry) = life.expiry.as_ref().filter(|_| !life.is_there) {
            match self.has_come(expiry) {
                Certainty::Yes => expirations.push((count, expiry.set_by)),
                Certainty::Maybe => maybe = count,
                Certainty::No => {}
            }
        }
        let replaced = if life.is_there { life.replaced } else { count };
        let fate = |(index, has_lost_field)| {
            let next = expirations.get(expirations.partition_point(|it| it.0 <= index));
            let fate = match next {
                Some((_, set_by)) if index < replaced => self.fate_under(life, index, set_by),
                Some(_) => Certainty::Maybe,
                None if index < maybe => Certainty::Maybe,
                None => Certainty::No,
            };
            if has_lost_field { fate.max(Certainty::Maybe) } else { fate }
        };
        self.with_expired_fields(&life.steps).into_iter().enumerate().map(fate).collect()
    }

    /// Whether the deadline takes the key by the final read, if nothing else does.
    fn has_come(&self, expiry: &Expiry) -> Certainty {
        let is_past = self.deadlines.is_past(*expiry.time.start(), expiry.set_by);
        if expiry.is_sure { is_past } else { is_past.min(Certainty::Maybe) }
    }

    /// `is_ordered` says that no other client's write to the key was under way.
    fn after(
        &self,
        before: Option<Expiry<'a>>,
        operation: &'a Operation,
        aging: Aging,
        is_ordered: bool,
    ) -> Option<Expiry<'a>> {
        let new = |deadline, is_sure| Expiry {
            time: self.time_of(deadline, operation),
            set_by: operation,
            is_sure,
        };
        match aging {
            Aging::Replaces(it) | Aging::Dates(it) if is_ordered => it.map(|_| new(it, true)),
            Aging::Replaces(it @ Some(_))
            | Aging::Dates(it @ Some(_))
            | Aging::MayDate(it)
            | Aging::MayDateFields(it) => Some(new(it, false).or(before)),
            Aging::Grows => before.map(|it| {
                let is_sure = it.is_sure && is_ordered && self.outlasts(it.set_by, operation);
                Expiry { is_sure, ..it }
            }),
            _ => before.map(|it| Expiry { is_sure: false, ..it }),
        }
    }

    /// Whether the later write has found the key as the earlier one left it.
    fn outlasts(&self, earlier: &Operation, later: &Operation) -> bool {
        let next_sweep = self.sweeps.get(self.sweeps.partition_point(|it| *it < earlier.sent));
        !self.may_evict
            && self.ancestry.are_chained(earlier, later)
            && next_sweep.is_none_or(|sweep| later.answered() < Some(*sweep))
    }

    fn time_of(&self, deadline: Option<Deadline>, write: &Operation) -> RangeInclusive<WallMs> {
        let (earliest, latest) = self.readings(write, write).into_inner();
        let known = deadline.and_then(|deadline| match deadline {
            Deadline::AfterMs(ms) => Some(earliest + WallMs::from(ms)..=latest + WallMs::from(ms)),
            Deadline::AtUnixMs(ms) => {
                self.deadlines.since_zero(UnixMillis(ms)).map(|it| it..=it + 1)
            }
        });
        known.unwrap_or(earliest..=WallMs::MAX)
    }

    /// What the clock of one operation's node read during another.
    fn readings(&self, of: &Operation, during: &Operation) -> RangeInclusive<WallMs> {
        let Deadlines { history, read, clocks, .. } = self.deadlines;
        let closed = history.connection(during.connection).closed;
        let end = during.answered().map(|it| it.at).or(closed).unwrap_or(read.at);
        clocks.readings(history.node_of(of), during.sent.at, end)
    }
}
