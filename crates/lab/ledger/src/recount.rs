//! The second witness: which acknowledged writes are lost, as seen from inside.
//!
//! It never looks at the final read's values. It asks the ledger whether each write is on the
//! surviving master's path through the tree of all writes, and what came after it there.

use std::collections::{BTreeMap, BTreeSet};

use lastwrite_history::{Effect, FinalRead, History, Key, Operation, Part};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Move, NodeId, RecordedWrite, Scenario};
use lastwrite_verdict::{
    Certainty, Change, ChangeKind, Commands, Deadlines, WritesByKey, has_effect,
};

use crate::ledger::{KeyId, Ledger, Lineage, Taint, WriteId};

/// What the ledger says of an acknowledged write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    Kept,
    Lost,
    /// It is lost, though a user's command has changed its key, and so can have hidden that.
    LostButHidden,
    /// It changed nothing on the node that acknowledged it.
    NoEffect,
    /// The ledger cannot follow the data, as after a boot from a damaged file.
    Unknown,
    /// Nor does it help that later writes have survived, since this one may have been skipped.
    MayBeSkipped,
}

/// One finding for each operation of the history.
pub(crate) fn findings(
    scenario: &Scenario,
    history: &History,
    ledger: &Ledger,
    read: &FinalRead,
) -> Vec<Finding> {
    let mut all = vec![Finding::Unknown; history.operations().len()];
    let moves = ledger.moves();
    for &master in &read.masters {
        let findings = findings_on(master, scenario, history, ledger, read);
        // A key that has changed shards lies on two paths, so only the final read can tell.
        // The same goes for one that no client can reach.
        let is_its_own = |it: &&Operation| {
            read.holder_of(it) == master && moves.last_of(it).is_none() && !read.is_disowned(it)
        };
        for write in history.operations().iter().filter(is_its_own) {
            all[write.id.0] = findings[write.id.0];
        }
    }
    all
}

fn findings_on(
    master: NodeId,
    scenario: &Scenario,
    history: &History,
    ledger: &Ledger,
    read: &FinalRead,
) -> Vec<Finding> {
    let (operations, state) = (history.operations(), ledger.nodes[master.0].state());
    let may_hide_writes = |write: &Operation| {
        write.effect.recorded().is_some_and(|it| it.may_hide_writes) && scenario.has_binaries()
    };
    if state.taint > Some(Taint::Local) {
        let finding = |write: &Operation| match write.effect {
            _ if is_idle_call(history, ledger, write) && !may_hide_writes(write) => {
                Finding::NoEffect
            }
            Effect::Call(_) if !has_run_since_load(master, history, ledger, write) => {
                Finding::MayBeSkipped
            }
            _ => Finding::Unknown,
        };
        return operations.iter().map(finding).collect();
    }
    let recount = Recount::new(scenario, history, ledger, read, state.lineage);
    let mut findings = vec![Finding::Kept; operations.len()];
    for write in operations.iter().filter(|write| has_effect(write)) {
        let is_hidden =
            may_hide_writes(write) && !has_run_since_load(master, history, ledger, write);
        findings[write.id.0] = if is_hidden { Finding::Unknown } else { recount.finding(write) };
    }
    for (key, writes) in WritesByKey::of(history).iter() {
        if matches!(writes[0].effect, Effect::Set { .. } | Effect::Delete(_)) {
            let covered = &writes[..recount.covered(key, writes)];
            covered.iter().for_each(|write| findings[write.id.0] = Finding::Kept);
            // A binary's `SWAPDB` may have brought back a key that a lost deletion would have taken.
            if scenario.has_binaries() && recount.is_swept(writes[0]) {
                let off_path = covered.iter().rev().take_while(|it| recount.on_path(it).is_none());
                off_path.for_each(|write| findings[write.id.0] = Finding::Unknown);
            }
        }
        // The read can have seen the key before this eviction, or after it.
        if ledger.may_evict_unseen || recount.is_evicted_during_read(KeyId::of(key)) {
            writes.iter().for_each(|write| findings[write.id.0] = Finding::Unknown);
        }
    }
    findings
}

/// A workload's write is never idle: it changes something, unless its node is at fault.
fn is_idle_call(history: &History, ledger: &Ledger, write: &Operation) -> bool {
    matches!(write.effect, Effect::Call(_))
        && (ledger.unit_of(history, write).is_none()
            || ledger.applied(history, write).is_some_and(|it| it.is_idle))
}

/// Whether the node has run the write itself, on the data that it still has.
fn has_run_since_load(node: NodeId, history: &History, ledger: &Ledger, write: &Operation) -> bool {
    let loaded = ledger.nodes[node.0].incarnations.last();
    history.node_of(write) == node && loaded.is_some_and(|it| it.began < write.sent.at)
}

/// Whether the later operation ran on data that still had the earlier one's write.
fn has_seen(
    history: &History,
    ledger: &Ledger,
    earlier: &Operation,
    later: &Operation,
) -> Certainty {
    let [Some(first), Some(second)] = [earlier, later].map(|it| ledger.applied(history, it)) else {
        return Certainty::Maybe;
    };
    let lineage = ledger.origin(second.write);
    let is_evicted = |key: &KeyId| {
        let evictions = ledger.evictions_after(first.write, *key).iter();
        evictions.take_while(|it| **it < second.write).any(|it| ledger.holds(lineage, *it))
    };
    if first.rival.or(second.rival).is_some() {
        Certainty::Maybe
    } else if !ledger.holds(lineage, first.write)
        || KeyId::all_of(&earlier.effect).iter().any(is_evicted)
    {
        Certainty::No
    } else if ledger.may_evict_unseen {
        Certainty::Maybe
    } else {
        Certainty::Yes
    }
}

struct Recount<'a> {
    history: &'a History,
    ledger: &'a Ledger,
    lineage: Lineage,
    commands: Commands<'a>,
    deadlines: Deadlines<'a>,
    /// For each key, the last of the users' commands on the path that changed it.
    last_commands: BTreeMap<KeyId, WriteId>,
    /// The keys that those commands did something else to than to erase them.
    modified: BTreeSet<KeyId>,
    /// For each key that was ever evicted, the clients' writes on the path that removed it.
    removals: BTreeMap<KeyId, Vec<WriteId>>,
    /// For each key, the last write on the path that moved its value to where it was evicted.
    moves_into_eviction: BTreeMap<KeyId, WriteId>,
    /// An eviction after this `SWAPDB` may have taken any earlier write.
    swap_before_eviction: Option<WriteId>,
    first_eviction_in_read: Option<WriteId>,
}

impl<'a> Recount<'a> {
    fn new(
        scenario: &'a Scenario,
        history: &'a History,
        ledger: &'a Ledger,
        read: &'a FinalRead,
        lineage: Lineage,
    ) -> Self {
        let mut recount = Self {
            history,
            ledger,
            lineage,
            commands: Commands::of(history),
            deadlines: Deadlines::new(scenario, history, read, &|earlier, later| {
                has_seen(history, ledger, earlier, later)
            }),
            last_commands: BTreeMap::new(),
            modified: BTreeSet::new(),
            removals: BTreeMap::new(),
            moves_into_eviction: BTreeMap::new(),
            swap_before_eviction: None,
            first_eviction_in_read: ledger.first_eviction_since(read.began),
        };
        let on_path =
            |it: &Change| Some((recount.on_path(it.operation)?, it.kind != ChangeKind::Erases));
        let units: BTreeSet<_> = recount.commands.all().filter_map(on_path).collect();
        for (unit, modifies) in units {
            for touch in ledger.touches_of(unit) {
                recount.last_commands.insert(touch.key, unit);
                recount.modified.extend(modifies.then_some(touch.key));
            }
        }
        for touch in ledger.removals_of_evicted_keys() {
            if ledger.holds(lineage, touch.write) {
                recount.removals.entry(touch.key).or_default().push(touch.write);
            }
        }
        if ledger.has_evictions() {
            recount.follow_moves();
        }
        recount
    }

    /// Goes backwards, so that it follows a value through several moves.
    fn follow_moves(&mut self) {
        for operation in self.history.operations().iter().rev() {
            let (write, words) = (operation.effect.recorded(), operation.effect.words());
            let swaps = write.is_some_and(RecordedWrite::may_swap_databases)
                || words.is_some_and(|it| it[0].eq_ignore_ascii_case(b"swapdb"));
            let moves = write.map_or(&[][..], |it| &it.moves);
            let Some(unit) = self.on_path(operation) else { continue };
            if swaps && self.ledger.last_eviction() > Some(unit) {
                self.swap_before_eviction.get_or_insert(unit);
            }
            for Move { from, to, .. } in moves.iter().rev().filter(|it| !it.is_copy) {
                let [from, to] = [from, to].map(|(db, name)| KeyId::of(&Key::named(*db, name)));
                if self.eviction_after(unit, to).is_some()
                    || self.moves_into_eviction.contains_key(&to)
                {
                    self.moves_into_eviction.entry(from).or_insert(unit);
                }
            }
        }
    }

    fn finding(&self, write: &Operation) -> Finding {
        if is_idle_call(self.history, self.ledger, write) {
            return Finding::NoEffect;
        }
        let Some(unit) = self.ledger.unit_of(self.history, write) else { return Finding::Lost };
        let keys = self.ledger.keys_of(write, unit);
        let is_gone = !self.ledger.holds(self.lineage, unit) || self.is_evicted(write, unit, &keys);
        if !is_gone && (self.ledger.may_evict_unseen || self.may_be_evicted(write, unit, &keys)) {
            Finding::Unknown
        } else if !is_gone
            || self.deadlines.has_come(write) == Certainty::Yes
            || self.is_replaced(write, unit)
        {
            Finding::Kept
        } else if keys.iter().any(|key| self.is_evicted_during_read(*key))
            || self.may_be_idle(write)
            || self.may_be_misplaced(write)
            || (matches!(write.effect, Effect::Call(_))
                && self.deadlines.has_come(write) == Certainty::Maybe)
        {
            Finding::Unknown
        } else if keys.iter().any(|key| self.modified.contains(key)) || self.is_swept(write) {
            Finding::LostButHidden
        } else {
            Finding::Lost
        }
    }

    /// From outside, `SWAPDB` and a script do not show which keys they have touched.
    fn is_swept(&self, write: &Operation) -> bool {
        let may_hide = |change: &Change| {
            let operation = change.operation;
            // A script that flushes shows only the keys that it has declared.
            let sweeps_unseen = operation.effect.recorded().is_some_and(|it| it.sweeps)
                && self.ledger.nodes[self.history.node_of(operation).0].is_opaque;
            let is_blind = |unit| sweeps_unseen || self.ledger.touches_of(unit).next().is_none();
            change.kind == ChangeKind::Modifies && self.on_path(operation).is_some_and(is_blind)
        };
        write.effect.keys().iter().any(|key| self.commands.covering(key).any(may_hide))
    }

    /// A real binary's reply leaves open whether the call changed anything, and no log has shown it.
    fn may_be_idle(&self, write: &Operation) -> bool {
        fn is_open(reply: &Frame) -> bool {
            match reply {
                Frame::Array(items) => items.is_empty() || items.iter().any(is_open),
                other => *other == Frame::Integer(0),
            }
        }
        matches!(write.effect, Effect::Call(_))
            && (write.reply().is_some_and(is_open)
                || write.effect.recorded().is_some_and(|it| it.may_be_idle))
            && self.ledger.surely_applied(self.history, write).is_none()
    }

    /// A real binary has logged something that may have been this write, and was taken for another.
    fn may_be_misplaced(&self, write: &Operation) -> bool {
        self.ledger.applied(self.history, write).is_some_and(|applied| {
            applied.rival.is_some_and(|it| !applied.is_sure || self.ledger.holds(self.lineage, it))
        })
    }

    /// Whether an eviction on the path took the write's data, before anyone removed it on purpose.
    fn is_evicted(&self, write: &Operation, unit: WriteId, keys: &[KeyId]) -> bool {
        let takes_data = |key: &KeyId| {
            let Some(eviction) = self.eviction_after(unit, *key) else { return false };
            let Effect::Call(call) = &write.effect else {
                // A command that moved the key away has left something else to be evicted.
                return self.last_commands.get(key).is_none_or(|command| *command < unit);
            };
            let removals = self.removals.get(key).map_or(&[][..], Vec::as_slice);
            let next = removals.get(removals.partition_point(|removal| *removal < unit));
            call.adds_data && next.is_none_or(|removal| eviction < *removal)
        };
        keys.iter().any(takes_data)
    }

    /// Whether the key was evicted after a command that may have left the write's data in it.
    fn may_be_evicted(&self, write: &Operation, unit: WriteId, keys: &[KeyId]) -> bool {
        let stayed_until_evicted = |key: &KeyId| {
            let mut removals = self.removals.get(key).into_iter().flatten();
            self.eviction_after(unit, *key)
                .is_some_and(|eviction| !removals.any(|it| (unit..eviction).contains(it)))
        };
        if let Effect::Call(call) = &write.effect {
            let moves = keys.iter().filter_map(|key| self.moves_into_eviction.get(key).copied());
            return call.adds_data && moves.max().max(self.swap_before_eviction) > Some(unit);
        }
        !matches!(write.effect, Effect::Delete(_))
            && keys.iter().any(stayed_until_evicted)
            && self.deadlines.has_come(write) != Certainty::Yes
            && !self.is_replaced(write, unit)
    }

    fn is_replaced(&self, write: &Operation, unit: WriteId) -> bool {
        let is_replaced = |key| {
            let mut changes = self.commands.covering(key).filter(|change| change.replaces(write));
            changes.any(|change| self.on_path(change.operation) > Some(unit))
        };
        let keys = write.effect.keys();
        !keys.is_empty() && keys.iter().all(is_replaced)
    }

    /// How many of the writes to one string, member or end make no difference to its final state.
    fn covered(&self, key: &Key, writes: &[&Operation]) -> usize {
        let mut latest_first = writes.iter().enumerate().rev();
        let last = latest_first.find_map(|(index, write)| Some((index, self.on_path(write)?)));
        let (id, unit) = (KeyId::of(key), last.map(|(_, unit)| unit));
        let erasures = self.commands.covering(key).filter(|it| it.kind == ChangeKind::Erases);
        let erased = erasures.filter_map(|change| self.on_path(change.operation)).max();
        let changed =
            self.last_commands.get(&id).copied().max(erased).filter(|it| Some(*it) > unit);
        let is_evicted = unit.is_some_and(|unit| self.eviction_after(unit, id).is_some());

        let is_deletion = |write: &&Operation| matches!(write.effect, Effect::Delete(_));
        let is_absent = is_evicted || last.is_none_or(|(index, _)| is_deletion(&writes[index]));
        // A write that is not on the path can leave the same state as the last one that is.
        let last_alike = match changed {
            Some(command) if Some(command) != erased => None,
            _ if is_absent || changed.is_some() => writes.iter().rposition(is_deletion),
            _ if matches!(key.part, Part::Member(_)) => {
                writes.iter().rposition(|it| !is_deletion(it))
            }
            _ => None,
        };
        let last_effective = last.map(|(index, _)| index).filter(|_| !is_evicted);
        last_alike.max(last_effective).map_or(0, |index| index + 1)
    }

    fn eviction_after(&self, unit: WriteId, key: KeyId) -> Option<WriteId> {
        let mut evictions = self.ledger.evictions_after(unit, key).iter().copied();
        evictions.find(|eviction| self.ledger.holds(self.lineage, *eviction))
    }

    fn is_evicted_during_read(&self, key: KeyId) -> bool {
        let first = self.first_eviction_in_read;
        first.is_some_and(|first| self.eviction_after(first, key).is_some())
    }

    /// The operation's place in the tree, if the surviving master's path goes through it.
    fn on_path(&self, operation: &Operation) -> Option<WriteId> {
        let unit = self.ledger.unit_of(self.history, operation);
        unit.filter(|unit| self.ledger.holds(self.lineage, *unit))
    }
}
