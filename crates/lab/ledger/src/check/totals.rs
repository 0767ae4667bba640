//! What the final read must add up to, whichever writes were lost.

use std::collections::BTreeMap;

use lastwrite_history::{Effect, FinalRead, Key};
use lastwrite_resp::parse_i64;
use lastwrite_scenario::ViolationKind;
use lastwrite_verdict::words::count;
use lastwrite_verdict::{Check, Commands, Excuse, WritesByKey};

use super::{CheckedRun, until_violated};
use crate::ledger::Taint;

/// No counter is higher than the number of `INCR`s that were sent to it.
pub(super) fn counters(run: &CheckedRun) -> Vec<Check> {
    let (writes, commands) = (WritesByKey::of(run.history), Commands::of(run.history));
    let counters = writes.iter().filter(|(_, it)| matches!(it[0].effect, Effect::Increment(_)));
    until_violated(counters.map(|(key, writes)| {
        let Some(read) = run.read else { return Check::Excused(Excuse::NoFinalRead) };
        let sent = writes.len() as u64;
        let Some(value) = number(read, key).filter(|value| *value > sent.cast_signed()) else {
            return Check::Held;
        };
        let by_user = commands.may_single_out(key).then_some(Excuse::UserCommand);
        if let Some(excuse) = unsound(run, read).or(by_user) {
            return Check::Excused(excuse);
        }
        let (name, sent) = (run.name(read.node), count(sent, "INCR"));
        let detail = format!("{key} is {value} on {name} after {sent}: one was applied twice");
        Check::violated(ViolationKind::Divergence, read.node, read.at, detail)
    }))
}

/// Each balance is the sum of the transfers whose receipts survived.
pub(super) fn balances(run: &CheckedRun) -> Vec<Check> {
    let (mut balances, mut by_user) = (BTreeMap::<&Key, i64>::new(), None);
    let commands = Commands::of(run.history);
    for operation in run.history.operations() {
        let Effect::Transfer { from, to, amount, receipt, .. } = &operation.effect else {
            continue;
        };
        if [&**from, to, receipt].iter().any(|key| commands.may_single_out(key)) {
            by_user = Some(Excuse::UserCommand);
        }
        let has_survived = run.read.is_some_and(|read| read.values.contains_key(receipt));
        let moved = if has_survived { *amount } else { 0 };
        *balances.entry(from).or_default() -= moved;
        *balances.entry(to).or_default() += moved;
    }
    let evicted = run.ledger.has_evictions().then_some(Excuse::Eviction);
    until_violated(balances.into_iter().map(|(key, due)| {
        let Some(read) = run.read else { return Check::Excused(Excuse::NoFinalRead) };
        if number(read, key) == Some(due) {
            return Check::Held;
        }
        if let Some(excuse) = unsound(run, read).or(evicted).or(by_user) {
            return Check::Excused(excuse);
        }
        let name = run.name(read.node);
        let detail = format!(
            "{key} on {name} is not the {due} that the surviving transfers add up to: \
             a transaction was applied in part, or twice"
        );
        Check::violated(ViolationKind::Recovery, read.node, read.at, detail)
    }))
}

/// Data that came from a damaged or torn file need not add up.
fn unsound(run: &CheckedRun, read: &FinalRead) -> Option<Excuse> {
    let taint = run.ledger.nodes[read.node.0].state().taint;
    taint.filter(|taint| matches!(taint, Taint::Damage | Taint::Gap)).map(Taint::excuse)
}

/// A missing key counts as zero, as it does for `INCR`.
fn number(read: &FinalRead, key: &Key) -> Option<i64> {
    read.values.get(key).map_or(Some(0), |value| parse_i64(value))
}
