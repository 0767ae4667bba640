//! Puts the verdict, its explanation and the checks together into an outcome.

use std::collections::BTreeMap;

use lastwrite_history::{RunRecord, Survivor};
use lastwrite_node::Resync;
use lastwrite_scenario::{ClientSpec, NodeId, Scenario};
use lastwrite_verdict::{Outcome, Syncs, Tally, Verdict, checkable, judge};

use crate::ledger::Ledger;
use crate::{check, losses, recount, witnesses};

pub fn audit(scenario: &Scenario, record: &RunRecord, ledger: &Ledger, trace_hash: u64) -> Outcome {
    let history = &record.history;
    let checked = checkable(scenario, record).ok().map(|read| {
        let findings = recount::findings(scenario, history, ledger, read);
        witnesses::reconcile(history, Verdict::of(scenario, history, read), &findings)
    });
    let (verdict, disagreements) = checked.unzip();
    let read = record.survivor.read();
    let tally = Tally::of(history, verdict.as_ref().zip(read));
    let losses = read.map(|read| losses::losses(history, ledger, read, &tally.lost));
    let (losses, mut causes) = (losses.unwrap_or_default(), BTreeMap::new());
    losses.iter().for_each(|loss| *causes.entry(loss.cause).or_default() += loss.count);

    let checks = check::all(scenario, record, ledger, &losses, disagreements.unwrap_or_default());
    let has_refused = |node: &NodeId| {
        ledger.nodes[node.0].refused
            || matches!(record.survivor, Survivor::Refused(it) if it == *node)
    };
    let refused = scenario.node_ids().filter(has_refused);
    let mut outcome = Outcome {
        causes,
        syncs: count_syncs(ledger),
        violations: checks.violations,
        checks: checks.counts,
        server_faults: ledger.server_faults.clone(),
        unchecked_promises: unchecked_promises(scenario),
        losses,
        trace_hash: format!("{trace_hash:016x}"),
        refused: refused.map(|node| ledger.name(node).to_owned()).collect(),
        ..Outcome::new(scenario, record, &tally, &ledger.timeline)
    };
    judge(scenario, &record.survivor, &mut outcome);
    outcome
}

/// These need a look inside the server. `docs/binaries.md` says what each means.
fn unchecked_promises(scenario: &Scenario) -> Vec<&'static str> {
    let has_replicas = scenario.data_nodes().count() > 1;
    let promises = [
        ("recovered-values", true),
        ("divergence-during-run", has_replicas),
        ("replica-expiry", has_replicas),
        ("blocked-clients", scenario.clients.iter().any(ClientSpec::may_block)),
        ("selection", scenario.sentinel.is_some()),
    ];
    let apply = promises.into_iter().filter(|(_, applies)| *applies && scenario.has_binaries());
    apply.map(|(name, _)| name).collect()
}

fn count_syncs(ledger: &Ledger) -> Syncs {
    let full =
        ledger.resyncs.iter().filter(|grant| matches!(grant.resync, Resync::Full(_))).count();
    Syncs { full: full as u64, partial: (ledger.resyncs.len() - full) as u64 }
}
