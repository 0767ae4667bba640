//! Which acknowledged writes are lost, from the clients' history and the final read alone.

mod commands;

use std::collections::{BTreeMap, BTreeSet};

use lastwrite_resp::{Frame, parse_i64};
use lastwrite_scenario::{
    Action, Effect, FinalRead, History, Key, NodeId, Operation, Part, Scenario, Status,
};

use crate::clocks::Clocks;

pub(crate) use self::commands::Commands;

/// What the final read shows of a write. One that a later write has covered has no trace.
enum Trace {
    Present,
    Missing,
}

type Traces<'a> = Vec<(&'a Operation, Trace)>;

/// The lost writes, in the order they were acknowledged.
pub(crate) fn lost_writes<'a>(
    scenario: &Scenario,
    history: &'a History,
    read: &FinalRead,
) -> Vec<&'a Operation> {
    let (keys, mut commands) = (writes_by_key(history), Commands::of(history));
    let first_look = trace(&keys, read, None);
    let present = first_look.iter().filter(|(_, trace)| matches!(trace, Trace::Present));
    let outlived = commands.take_outlived(history, present.map(|pair| pair.0));
    // A counter's value cannot tell on which side of a flush it stands, but another key can.
    let is_settled = keys.values().all(|writes| outlived.restart_of(writes).is_none());
    let traces = if is_settled { first_look } else { trace(&keys, read, Some(&outlived)) };

    let deadlines = Deadlines::new(scenario, history, read);
    let mut lost: Vec<_> = traces
        .into_iter()
        .filter_map(|(write, trace)| matches!(trace, Trace::Missing).then_some(write))
        .filter(|write| !commands.account_for(write) && !deadlines.account_for(write))
        .collect();
    lost.sort_by_key(|write| write.answered());
    lost
}

fn trace<'a>(
    keys: &BTreeMap<&Key, Vec<&'a Operation>>,
    read: &FinalRead,
    outlived: Option<&Commands>,
) -> Traces<'a> {
    let mut traces = Traces::new();
    for (key, writes) in keys {
        let value = read.values.get(key).map(Vec::as_slice);
        match writes[0].effect {
            Effect::Increment(_) => {
                let restart = outlived.and_then(|flushes| flushes.restart_of(writes));
                let (before, after) = writes.split_at(restart.unwrap_or(writes.len()));
                trace_counter(before, value, &mut traces);
                traces.extend(after.iter().map(|write| (*write, Trace::Missing)));
            }
            Effect::SetExpiring { .. } | Effect::Persist(_) => {
                trace_expiring(writes, value, read.expiring.contains(key), &mut traces);
            }
            _ => trace_register(writes, value, &mut traces),
        }
    }
    traces.retain(|(write, _)| has_effect(write));
    traces
}

/// The writes that may have happened, for each key in the order they were sent.
pub(crate) fn writes_by_key(history: &History) -> BTreeMap<&Key, Vec<&Operation>> {
    let mut keys: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for operation in history.operations() {
        if let Some(key) = operation.effect.key().filter(|_| operation.effect.is_write())
            && operation.status() != Status::Rejected
        {
            keys.entry(key).or_default().push(operation);
        }
    }
    keys
}

/// A deletion, a `PERSIST` or an `SADD` that was answered with 0 did nothing, and so has nothing to lose.
fn has_effect(write: &Operation) -> bool {
    let is_conditional = matches!(
        write.effect,
        Effect::Delete(_)
            | Effect::Persist(_)
            | Effect::Set { key: Key { part: Part::Member(_), .. }, .. }
    );
    write.status() == Status::Acknowledged
        && !(is_conditional && write.reply() == Some(&Frame::Integer(0)))
}

/// The final value names the last write that survived. Those after it are missing.
fn trace_register<'a>(writes: &[&'a Operation], value: Option<&[u8]>, traces: &mut Traces<'a>) {
    let leaves_value = |write: &&Operation| match (&write.effect, value) {
        (Effect::Set { value: ours, .. } | Effect::Transfer { value: ours, .. }, Some(value)) => {
            ours.is(value)
        }
        (effect, value) => matches!(effect, Effect::Delete(_)) && value.is_none(),
    };
    let first_missing = match (writes.iter().rposition(leaves_value), value) {
        (Some(last), Some(_)) => {
            // Any `SADD` of the member leaves the same trace, so this need not be the one.
            let is_telling =
                !matches!(writes[last].effect.key().map(|key| key.part), Some(Part::Member(_)));
            traces.extend(is_telling.then_some((writes[last], Trace::Present)));
            last + 1
        }
        (Some(last), None) => last + 1,
        (None, None) => 0,
        // Nobody wrote this value, so it stands where the last write's should.
        (None, Some(_)) => writes.iter().rposition(|write| has_effect(write)).unwrap_or(0),
    };
    traces.extend(writes[first_missing..].iter().map(|write| (*write, Trace::Missing)));
}

/// Each reply is the count so far, so the survivors are those that count down from the final value.
fn trace_counter<'a>(writes: &[&'a Operation], value: Option<&[u8]>, traces: &mut Traces<'a>) {
    let replies = writes.iter().filter_map(|write| match write.reply() {
        Some(Frame::Integer(count)) => Some((*write, *count)),
        _ => None,
    });
    let value = value.and_then(parse_i64).unwrap_or(0);
    let unknown = writes.iter().filter(|write| write.status() == Status::Unknown).count() as i64;
    let mut wanted = match replies.clone().next_back() {
        Some((_, last)) if (last..=last.saturating_add(unknown)).contains(&value) => last,
        _ => value.min(replies.clone().map(|(_, count)| count).max().unwrap_or(0)),
    };
    // Unanswered writes may make up these counts, but so may those from before it started again.
    let (in_doubt, mut spared) = (wanted.saturating_add(1)..=value, BTreeSet::new());
    for (write, count) in replies.rev() {
        if count == wanted {
            // The unanswered ones may have counted it up again after a flush.
            traces.extend((unknown == 0).then_some((write, Trace::Present)));
            wanted = wanted.saturating_sub(1);
        } else if !(in_doubt.contains(&count) && spared.insert(count)) {
            traces.push((write, Trace::Missing));
        }
    }
}

fn trace_expiring<'a>(
    writes: &[&'a Operation],
    value: Option<&[u8]>,
    has_deadline: bool,
    traces: &mut Traces<'a>,
) {
    for write in writes {
        let is_present = value.is_some_and(|value| match write.effect {
            Effect::SetExpiring { value: ours, .. } => ours.is(value),
            _ => !has_deadline,
        });
        traces.push((write, if is_present { Trace::Present } else { Trace::Missing }));
    }
}

/// Tells whether a key's deadline came, by the clock of a node that can have deleted it.
struct Deadlines<'a> {
    history: &'a History,
    read: &'a FinalRead,
    clocks: Clocks,
    promoted: Vec<NodeId>,
}

impl<'a> Deadlines<'a> {
    fn new(scenario: &Scenario, history: &'a History, read: &'a FinalRead) -> Self {
        let actions = history.steps().iter().map(|step| &scenario.steps[step.index].action);
        let promoted = actions.filter_map(|action| match action {
            Action::Promote(node) => Some(*node),
            _ => None,
        });
        Self { history, read, clocks: Clocks::of(scenario, history), promoted: promoted.collect() }
    }

    fn account_for(&self, write: &Operation) -> bool {
        let Some(deadline) = self.clocks.deadline(self.history, write) else { return false };
        let from = write.sent.at;
        let masters = [self.history.node_of(write), self.read.node];
        masters
            .iter()
            .chain(&self.promoted)
            .any(|node| deadline.start() < self.clocks.readings(*node, from, self.read.at).end())
    }
}
