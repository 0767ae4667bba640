//! Holds the verdict, from outside, against the recount, from inside.
//!
//! Where both can speak they must agree. Where only one can, its answer stands. A write that either
//! of them calls lost is lost, so no node's account of itself can lower the count.

use std::collections::BTreeMap;

use lastwrite_history::{Effect, History, Key, Operation};
use lastwrite_scenario::ViolationKind;
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Check, Survival, Verdict, has_effect};

use crate::recount::Finding;

/// Also gives a violation for each of the two ways in which the witnesses can differ.
pub(crate) fn reconcile<'a>(
    history: &'a History,
    mut verdict: Verdict,
    findings: &[Finding],
) -> (Verdict, Vec<Check>) {
    let mut counters = BTreeMap::<&Key, Vec<&Operation>>::new();
    let (mut only_outside, mut only_inside) = (Vec::new(), Vec::new());
    let mut settle = |write: &'a Operation, verdict: &mut Verdict| {
        let id = write.id;
        verdict.0[id.0] = match (verdict.0[id.0], findings[id.0]) {
            (Survival::Lost, Finding::Kept) => {
                only_outside.push(write);
                Survival::Lost
            }
            (Survival::Kept, Finding::Lost) => {
                only_inside.push(write);
                Survival::Lost
            }
            // Only a trace that is missing shows that a write without an effect relied on another.
            (Survival::Lost, Finding::NoEffect) if write.was_found.is_none() => Survival::Kept,
            (Survival::Kept, Finding::MayBeSkipped) if write.was_found.is_none() => {
                Survival::Undecided
            }
            (Survival::Undecided, finding) => from_inside(finding),
            (outside, _) => outside,
        };
    };
    for write in history.operations().iter().filter(|write| has_effect(write)) {
        match &write.effect {
            Effect::Increment(key) => counters.entry(key).or_default().push(write),
            _ => settle(write, &mut verdict),
        }
    }
    // A counter's value tells how many of its writes are lost, but only the ledger tells which.
    for writes in counters.into_values() {
        let inside = |write: &Operation| from_inside(findings[write.id.0]);
        let by_verdict = |answer| writes.iter().filter(|it| verdict.0[it.id.0] == answer).count();
        let by_ledger = |answer| writes.iter().filter(|it| inside(it) == answer).count();
        let least = by_verdict(Survival::Lost);
        let possible = least..=least + by_verdict(Survival::Undecided);
        if by_ledger(Survival::Undecided) == 0 && possible.contains(&by_ledger(Survival::Lost)) {
            writes.iter().for_each(|write| verdict.0[write.id.0] = inside(write));
        } else {
            writes.iter().for_each(|write| settle(write, &mut verdict));
        }
    }
    let violations = [
        disagreement(history, only_outside, "the final read lacks", "which the ledger has as kept"),
        disagreement(history, only_inside, "the ledger has lost", "which the verdict has as kept"),
    ];
    (verdict, violations.into_iter().flatten().collect())
}

fn from_inside(finding: Finding) -> Survival {
    match finding {
        Finding::Kept | Finding::NoEffect => Survival::Kept,
        Finding::Lost | Finding::LostButHidden => Survival::Lost,
        Finding::Unknown | Finding::MayBeSkipped => Survival::Undecided,
    }
}

fn disagreement(
    history: &History,
    writes: Vec<&Operation>,
    one: &str,
    other: &str,
) -> Option<Check> {
    let first = writes.iter().min_by_key(|write| write.answered())?;
    let (node, at) = (history.node_of(first), first.answered()?.at);
    let (count, from) = (count(writes.len() as u64, "write"), seconds(at));
    let key = first.effect.key().map(|key| format!(", first to {key}")).unwrap_or_default();
    let detail = format!("{one} {count} from {from} on{key}, {other}");
    Some(Check::violated(ViolationKind::Unexplained, node, at, detail))
}
