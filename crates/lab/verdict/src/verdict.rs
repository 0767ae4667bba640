//! Which acknowledged writes are lost, as seen from outside: from the clients' history, the steps
//! and the final read. It trusts no node, and so it works on real servers too.

mod ancestry;
mod commands;
mod deadlines;
mod traces;

use lastwrite_history::{Effect, FinalRead, History, Key, Operation, Status};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Action, Scenario};

use self::ancestry::Ancestry;
pub use self::commands::{Change, ChangeKind, Commands};
pub use self::deadlines::Deadlines;
use self::traces::Trace;
pub use self::traces::has_effect;

/// What became of an acknowledged write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survival {
    /// The surviving master has it, or lacks it only because of a later command or its deadline.
    Kept,
    Lost,
    Undecided,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    No,
    Maybe,
    Yes,
}

/// One answer for each operation of the history. Those that are no acknowledged write are kept.
pub struct Verdict(pub Vec<Survival>);

impl Verdict {
    pub fn of(scenario: &Scenario, history: &History, read: &FinalRead) -> Self {
        let commands = Commands::of(history);
        let deadlines = Deadlines::new(scenario, history, read, &|_, _| Certainty::Maybe);
        let may_evict = scenario.may_have(|config| config.maxmemory > 0);
        let may_be_damaged = scenario.actions().any(|it| matches!(it, Action::Corrupt { .. }));
        let ancestry = Ancestry::new(scenario, history, read);
        let is_sharded = scenario.cluster.is_some();
        let mut judge =
            Judge { commands, deadlines, ancestry, may_evict, may_be_damaged, is_sharded };

        let by_key = WritesByKey::of(history);
        let is_counter = |writes: &[&Operation]| matches!(writes[0].effect, Effect::Increment(_));
        let mut traces = traces::of_unkeyed_writes(history, read, may_be_damaged);
        for (key, writes) in by_key.iter().filter(|(_, writes)| !is_counter(writes)) {
            traces::of_key(key, writes, read, judge.commands.may_write(key), &mut traces);
        }
        judge.learn(&traces);
        // A counter's value cannot tell on which side of a flush it stands, but other keys can.
        for (key, writes) in by_key.iter().filter(|(_, writes)| is_counter(writes)) {
            judge.trace_counter(history, writes, read.values.get(key), &mut traces);
        }

        let mut answers = vec![Survival::Kept; history.operations().len()];
        for (write, trace) in traces.into_iter().filter(|(write, _)| has_effect(write)) {
            answers[write.id.0] = judge.survival(write, trace);
        }
        Self(answers)
    }

    /// The writes are in the order they were acknowledged.
    pub fn writes<'a>(&self, history: &'a History, answer: Survival) -> Vec<&'a Operation> {
        let all = history.operations().iter();
        let mut writes: Vec<_> = all.filter(|write| self.0[write.id.0] == answer).collect();
        writes.sort_by_key(|write| write.answered());
        writes
    }
}

struct Judge<'a> {
    commands: Commands<'a>,
    deadlines: Deadlines<'a>,
    ancestry: Ancestry<'a>,
    may_evict: bool,
    may_be_damaged: bool,
    is_sharded: bool,
}

impl<'a> Judge<'a> {
    /// Works out, from the writes that are there and those that are not, which operations the
    /// surviving data went through.
    fn learn(&mut self, traces: &[(&'a Operation, Trace)]) {
        for &(write, trace) in traces.iter().filter(|(write, _)| has_effect(write)) {
            let changes = || write.effect.keys().iter().flat_map(|key| self.commands.covering(key));
            let may_be_moved = changes().any(|change| change.kind != ChangeKind::Erases);
            match trace {
                Trace::Present if !may_be_moved => {
                    self.ancestry.note_included(write);
                    // In a Cluster, a flush spares the keys of all other shards.
                    let outlived =
                        changes().filter(|it| it.surely_follows(write) && !self.is_sharded);
                    outlived.for_each(|change| self.ancestry.note_excluded(change.operation));
                }
                Trace::Missing
                    if !self.may_vanish()
                        && changes().next().is_none()
                        && self.deadlines.has_come(write) == Certainty::No =>
                {
                    self.ancestry.note_excluded(write);
                }
                _ => {}
            }
        }
    }

    fn trace_counter(
        &self,
        history: &History,
        writes: &[&'a Operation],
        value: Option<&Vec<u8>>,
        traces: &mut Vec<(&'a Operation, Trace)>,
    ) {
        let (changed, later): (Vec<_>, Vec<_>) =
            writes.iter().copied().partition(|write| self.changes_to(write).next().is_some());
        // Unless the changes are in the history, the value may be from before them.
        let is_blurred = changed.iter().any(|write| {
            self.changes_to(write).any(|it| self.ancestry.includes(it.operation) != Certainty::Yes)
        });
        // What a writable replica has done to the counter does not show in the master's replies.
        let is_shifted = changed.iter().any(|write| {
            self.changes_to(write).any(|it| history.node_of(it.operation) != history.node_of(write))
        });
        traces.extend(changed.into_iter().map(|write| (write, Trace::Missing)));
        if is_shifted {
            traces.extend(later.into_iter().map(|write| (write, Trace::Unclear)));
        } else {
            traces::of_counter(&later, value, self.may_evict, is_blurred, traces);
        }
    }

    fn survival(&self, write: &Operation, trace: Trace) -> Survival {
        if trace == Trace::Present {
            return Survival::Kept;
        }
        let (in_history, deadline) =
            (self.ancestry.includes(write), self.deadlines.has_come(write));
        let recorded = write.effect.recorded();
        let is_intact = in_history == Certainty::Yes
            && !self.may_vanish()
            && !recorded.is_some_and(|it| it.may_hide_writes);
        let may_be_idle =
            write.reply() == Some(&Frame::Integer(0)) || recorded.is_some_and(|it| it.may_be_idle);
        let is_missing = trace == Trace::Missing
            || (in_history == Certainty::No
                && !may_be_idle
                && matches!(write.effect, Effect::Call(_)));
        if (is_intact && !is_missing) || deadline == Certainty::Yes || self.is_replaced(write) {
            Survival::Kept
        } else if deadline == Certainty::Maybe || self.changes_to(write).next().is_some() {
            if is_intact { Survival::Kept } else { Survival::Undecided }
        } else if is_missing {
            Survival::Lost
        } else {
            Survival::Undecided
        }
    }

    /// Whether a write can be missing from data that went through it.
    fn may_vanish(&self) -> bool {
        self.may_evict || self.may_be_damaged
    }

    fn is_replaced(&self, write: &Operation) -> bool {
        let is_replaced = |key| {
            self.commands.covering(key).any(|change| {
                change.replaces(write)
                    && change.surely_follows(write)
                    && self.ancestry.includes(change.operation) == Certainty::Yes
            })
        };
        let keys = write.effect.keys();
        !keys.is_empty() && keys.iter().all(is_replaced)
    }

    /// The commands that may be why the write cannot be seen.
    fn changes_to(&self, write: &Operation) -> impl Iterator<Item = &Change<'a>> {
        let changes = write.effect.keys().iter().flat_map(|key| self.commands.covering(key));
        changes.filter(|change| {
            change.may_affect(write) && self.ancestry.includes(change.operation) != Certainty::No
        })
    }
}

/// The workloads' writes that may have happened, for each key in the order they were sent.
pub struct WritesByKey<'a>(Vec<&'a Operation>);

impl<'a> WritesByKey<'a> {
    pub fn of(history: &'a History) -> Self {
        let has_own_key = |it: &&Operation| {
            it.is_write()
                && !matches!(it.effect, Effect::Call(_) | Effect::Preloaded(..))
                && it.status() != Status::Rejected
        };
        let mut writes = Vec::from_iter(history.operations().iter().filter(has_own_key));
        writes.sort_by_key(|write| write.effect.key());
        Self(writes)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a Key, &[&'a Operation])> {
        let chunks = self.0.chunk_by(|one, next| one.effect.key() == next.effect.key());
        chunks.filter_map(|writes| Some((writes[0].effect.key()?, writes)))
    }

    pub fn get(&self, key: &Key) -> &[&'a Operation] {
        let rest = &self.0[self.0.partition_point(|write| write.effect.key() < Some(key))..];
        &rest[..rest.partition_point(|write| write.effect.key() == Some(key))]
    }
}
