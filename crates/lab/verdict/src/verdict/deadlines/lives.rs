//! Follows each key through the clients' own commands, to see which writes would have expired with it.
//!
//! That alone excuses no write. One that set a deadline may be missed by the very fact that its key
//! is still there, so the final read has the last word.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use lastwrite_base::UnixMillis;
use lastwrite_history::{Key, Operation, OperationId, Stamp};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Aging, Deadline};

use super::Deadlines;
use crate::clocks::WallMs;
use crate::verdict::Certainty;
use crate::verdict::ancestry::Ancestry;

/// One command's write to one key.
#[derive(Clone, Copy)]
struct Step<'a> {
    operation: &'a Operation,
    /// It is `None` if the reply says that the command did nothing.
    aging: Option<Aging>,
}

struct Expiry<'a> {
    time: RangeInclusive<WallMs>,
    set_by: &'a Operation,
    /// Nothing can have taken the deadline off the key since.
    is_sure: bool,
}

struct Lives<'a> {
    deadlines: &'a Deadlines<'a>,
    ancestry: Ancestry<'a>,
    /// When each command was sent that can change keys which it does not name.
    sweeps: Vec<Stamp>,
    may_evict: bool,
}

/// Leaves out the writes with a key that never had a deadline.
pub(super) fn expired(deadlines: &Deadlines) -> BTreeMap<OperationId, Certainty> {
    let Deadlines { scenario, history, read, .. } = *deadlines;
    let (mut steps, mut answers) = (BTreeMap::<&Key, Vec<Step>>::new(), BTreeMap::new());
    for operation in history.operations().iter().filter(|_| !read.dated.is_empty()) {
        let (Some(write), keys) = (operation.effect.recorded(), operation.effect.keys()) else {
            continue;
        };
        for (key, &(command, aging)) in keys.iter().zip(&write.aging) {
            if read.dated.contains_key(key) {
                steps.entry(key).or_default().push(Step::new(operation, command, aging));
            }
        }
        if !write.sweeps && !keys.is_empty() && keys.iter().all(|it| read.dated.contains_key(it)) {
            // A script can write keys that it has not declared.
            let has_script = write.commands.iter().any(|it| it[0].eq_ignore_ascii_case(b"eval"));
            answers
                .insert(operation.id, if has_script { Certainty::Maybe } else { Certainty::Yes });
        }
    }
    let sweeps = history.operations().iter().filter(|it| it.effect.words().is_some());
    let lives = Lives {
        deadlines,
        ancestry: Ancestry::new(scenario, history, read),
        sweeps: sweeps.map(|it| it.sent).collect(),
        may_evict: scenario.may_have(|config| config.maxmemory > 0),
    };
    for (key, steps) in steps {
        for (step, fate) in steps.iter().zip(lives.follow(&steps, read.dated[key])) {
            answers.entry(step.operation.id).and_modify(|answer| *answer = fate.min(*answer));
        }
    }
    answers
}

impl<'a> Step<'a> {
    fn new(operation: &'a Operation, command: usize, aging: Aging) -> Self {
        let is_transaction = operation.effect.recorded().is_some_and(|it| it.commands.len() > 1);
        let reply = match operation.reply() {
            Some(Frame::Array(replies)) if is_transaction => replies.get(command),
            reply => reply,
        };
        let aging = match (aging, reply) {
            (Aging::Replaces(it) | Aging::Dates(it), None) => {
                Some(it.map_or(Aging::MayClear, |_| Aging::MayDate(it)))
            }
            (
                Aging::Replaces(_) | Aging::Dates(_),
                Some(Frame::Error(_) | Frame::Null | Frame::Integer(0)),
            ) => None,
            _ => Some(aging),
        };
        Self { operation, aging }
    }
}

impl<'a> Lives<'a> {
    /// Says for each step whether its write has expired. `is_there` is what the final read found.
    fn follow(&self, steps: &[Step<'a>], is_there: bool) -> Vec<Certainty> {
        let (mut expiry, mut under_way) = (None::<Expiry>, Vec::<&Operation>::new());
        // So many of the steps have surely expired, and so many may have.
        let (mut surely, mut maybe) = (0, 0);
        // The survivor's key owes nothing to so many of them.
        let mut replaced = if is_there { 0 } else { steps.len() };
        for (index, &Step { operation, aging }) in steps.iter().enumerate() {
            if let Some(Expiry { time, set_by, is_sure }) = &mut expiry
                && operation.id != set_by.id
            {
                let now = self.readings(set_by, operation);
                if time.start() < now.end() {
                    maybe = index;
                }
                if time.end() < now.start() {
                    surely = if *is_sure { index } else { surely };
                    expiry = None;
                } else if time.start() < now.end() && aging.is_some() {
                    *is_sure = false;
                }
            }
            under_way.retain(|it| it.answered().is_some_and(|at| operation.sent < at));
            let is_ordered = under_way.iter().all(|it| it.connection == operation.connection);
            under_way.retain(|it| it.connection != operation.connection);
            under_way.push(operation);
            if matches!(aging, Some(Aging::Replaces(_)))
                && is_ordered
                && self.ancestry.includes(operation) == Certainty::Yes
            {
                replaced = replaced.max(index);
            }
            // A key that is there shows that a script's deadline has not come, or has been renewed.
            let aging = aging.map(|it| match it {
                Aging::MayDate(None) if is_there => Aging::MayClear,
                other => other,
            });
            if let Some(aging) = aging {
                expiry = self.after(expiry, operation, aging, is_ordered);
            }
        }
        if let Some(Expiry { time, set_by, is_sure }) = expiry.filter(|_| !is_there) {
            if is_sure && self.deadlines.is_past(*time.start(), set_by) == Certainty::Yes {
                surely = steps.len();
            } else if self.deadlines.is_past(*time.start(), set_by) != Certainty::No {
                maybe = steps.len();
            }
        }
        let fate = |index| match index < surely.min(replaced) {
            true => Certainty::Yes,
            false if index < surely.max(maybe) => Certainty::Maybe,
            false => Certainty::No,
        };
        (0..steps.len()).map(fate).collect()
    }

    /// `is_ordered` says that no other client's write to the key was under way.
    fn after(
        &self,
        before: Option<Expiry<'a>>,
        operation: &'a Operation,
        aging: Aging,
        is_ordered: bool,
    ) -> Option<Expiry<'a>> {
        let new = |deadline, is_sure| {
            Some(Expiry { time: self.time_of(deadline, operation), set_by: operation, is_sure })
        };
        let either = |before: Option<Expiry>, new: Option<Expiry<'a>>| {
            let mut new = new?;
            if let Some(Expiry { time, .. }) = before {
                new.time = *time.start().min(new.time.start())..=*time.end().max(new.time.end());
            }
            Some(new)
        };
        match aging {
            Aging::Replaces(it) | Aging::Dates(it) if is_ordered => it.and_then(|_| new(it, true)),
            Aging::Replaces(it @ Some(_)) | Aging::Dates(it @ Some(_)) | Aging::MayDate(it) => {
                either(before, new(it, false))
            }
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
