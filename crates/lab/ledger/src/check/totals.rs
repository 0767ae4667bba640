//! What the final read must add up to, whichever writes were lost.

use std::collections::BTreeMap;

use lastwrite_history::{Effect, FinalRead, Key};
use lastwrite_resp::parse_i64;
use lastwrite_scenario::ViolationKind;
use lastwrite_verdict::words::count;
use lastwrite_verdict::{Commands, Violation, writes_by_key};

use super::FinishedRun;
use crate::ledger::Taint;

/// No counter is higher than the number of `INCR`s that were sent to it.
pub(super) fn counters(run: &FinishedRun) -> Option<Violation> {
    let (read, commands) = (sound_read(run)?, Commands::of(run.history));
    writes_by_key(run.history).into_iter().find_map(|(key, writes)| {
        let is_counter =
            matches!(writes[0].effect, Effect::Increment(_)) && !commands.may_single_out(key);
        let (value, sent) = (number(read, key).filter(|_| is_counter)?, writes.len() as u64);
        (value > sent.cast_signed()).then(|| {
            let (name, sent) = (run.name(read.node), count(sent, "INCR"));
            let detail = format!("{key} is {value} on {name} after {sent}: one was applied twice");
            Violation::new(ViolationKind::Divergence, detail)
        })
    })
}

/// Each balance is the sum of the transfers whose receipts survived.
pub(super) fn balances(run: &FinishedRun) -> Option<Violation> {
    let (read, commands) = (sound_read(run)?, Commands::of(run.history));
    if run.ledger.has_evictions() {
        return None;
    }
    let mut balances: BTreeMap<&Key, i64> = BTreeMap::new();
    for operation in run.history.operations() {
        let Effect::Transfer { from, to, amount, receipt, .. } = &operation.effect else {
            continue;
        };
        if [from, to, receipt].iter().any(|key| commands.may_single_out(key)) {
            return None;
        }
        let moved = if read.values.contains_key(receipt) { *amount } else { 0 };
        *balances.entry(from).or_default() -= moved;
        *balances.entry(to).or_default() += moved;
    }
    let (key, due) = balances.into_iter().find(|(key, due)| number(read, key) != Some(*due))?;
    let name = run.name(read.node);
    let detail = format!(
        "{key} on {name} is not the {due} that the surviving transfers add up to: \
         a transaction was applied in part, or twice"
    );
    Some(Violation::new(ViolationKind::Recovery, detail))
}

/// The final read, unless its data came from a harmed or torn file.
fn sound_read<'a>(run: &FinishedRun<'a>) -> Option<&'a FinalRead> {
    let taint = |read: &FinalRead| run.ledger.nodes[read.node.0].state().taint;
    run.read.filter(|read| !matches!(taint(read), Some(Taint::Damage | Taint::Gap)))
}

/// A missing key counts as zero, as it does for `INCR`.
fn number(read: &FinalRead, key: &Key) -> Option<i64> {
    read.values.get(key).map_or(Some(0), |value| parse_i64(value))
}
