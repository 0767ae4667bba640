//! Puts the verdict, its explanation and the checks together into an outcome.

use std::collections::BTreeMap;

use lastwrite_history::{RunRecord, Survivor};
use lastwrite_node::Resync;
use lastwrite_scenario::{Action, Aging, ClientSpec, NodeId, Scenario, WorkloadKind};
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
    let harms_disk = scenario.actions().any(|it| matches!(it, Action::DiskFault { .. }));
    let sets_deadlines = |client: &ClientSpec| {
        let writes = client.traffic.iter().flat_map(|traffic| &traffic.writes);
        let dates = |(_, aging): &(usize, Aging)| {
            matches!(aging, Aging::Replaces(Some(_)) | Aging::Dates(Some(_)) | Aging::MayDate(_))
        };
        client.workload == WorkloadKind::Ttl || writes.flat_map(|write| &write.aging).any(dates)
    };
    let promises = [
        ("recovered-values", true),
        ("divergence-during-run", has_replicas),
        ("replica-expiry", has_replicas),
        ("blocked-clients", scenario.clients.iter().any(ClientSpec::may_block)),
        ("memory-limit", scenario.may_have(|config| config.maxmemory > 0)),
        ("aof-writes", harms_disk && scenario.may_have(|config| config.appendonly)),
        ("active-expiry", scenario.clients.iter().any(sets_deadlines)),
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
