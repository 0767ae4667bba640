//! Puts the verdict, its explanation and the checks together into an outcome.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_history::{AppReports, FailedStep, History, Survivor};
use lastwrite_node::Resync;
use lastwrite_scenario::{NodeId, Scenario};
use lastwrite_verdict::{
    FORMAT, Outcome, Syncs, Tally, Verdict, checkable, judge, step_sentences, timeline,
};

use crate::check::Run;
use crate::ledger::Ledger;
use crate::{losses, recount, witnesses};

/// How the driver left the world.
pub struct Ending {
    pub survivor: Survivor,
    /// The replicas that nothing kept from catching up, and that did not.
    pub laggards: Vec<NodeId>,
    /// If a `lossless` group took no write in the end, the processes that were running.
    pub leaderless: Option<Vec<NodeId>>,
    /// Wrong replies, and steps that did not fire or could not be done.
    pub failures: Vec<FailedStep>,
    pub apps: AppReports,
    /// Since time zero.
    pub at: Duration,
    pub trace_hash: u64,
}

pub fn audit(scenario: &Scenario, history: &History, ledger: &Ledger, ending: Ending) -> Outcome {
    let checkable = checkable(scenario, history, &ending.survivor);
    let checked = checkable.as_ref().ok().map(|read| {
        let findings = recount::findings(scenario, history, ledger, read);
        witnesses::reconcile(history, Verdict::of(scenario, history, read), &findings)
    });
    let (verdict, disagreements) = checked.unzip();
    let (tally, read) = (Tally::of(history, verdict.as_ref()), ending.survivor.read());
    let losses = read.map(|read| losses::losses(history, ledger, read.node, &tally.lost));
    let (losses, mut causes) = (losses.unwrap_or_default(), BTreeMap::new());
    losses.iter().for_each(|loss| *causes.entry(loss.cause).or_default() += loss.count);

    let (laggards, leaderless) = (&ending.laggards, ending.leaderless.as_deref());
    let run = Run { scenario, history, ledger, read, laggards, leaderless, end: ending.at };
    let name = |node: NodeId| ledger.name(node).to_owned();
    let has_refused = |node: &NodeId| {
        ledger.nodes[node.0].refused
            || matches!(ending.survivor, Survivor::Refused(it) if it == *node)
    };
    let (failed_steps, unfired_steps) = step_sentences(&ending.failures);
    let mut outcome = Outcome {
        format: FORMAT,
        scenario: scenario.name.clone(),
        seed: scenario.seed,
        target: "sim",
        server: scenario.server.title().to_owned(),
        passed: false,
        master: read.map(|read| name(read.node)),
        writes: tally.writes,
        loss_window_ms: tally.window_ms(),
        causes,
        syncs: count_syncs(ledger),
        violations: run.violations(&losses, disagreements.unwrap_or_default()),
        server_faults: ledger.server_faults.clone(),
        losses,
        apps: ending.apps,
        failed_expectations: failed_steps.clone(),
        simulated_ms: ending.at.as_millis() as u64,
        trace_hash: format!("{:016x}", ending.trace_hash),
        timeline: timeline(scenario, history, &ledger.happenings),
        unchecked: checkable.err(),
        failed_steps,
        unfired_steps,
        refused: scenario.node_ids().filter(has_refused).map(name).collect(),
        laggards: ending.laggards.iter().copied().map(name).collect(),
        local: None,
    };
    judge(scenario, &ending.survivor, &mut outcome);
    outcome
}

fn count_syncs(ledger: &Ledger) -> Syncs {
    let full = ledger.grants.iter().filter(|grant| matches!(grant.resync, Resync::Full(_))).count();
    Syncs { full: full as u64, partial: (ledger.grants.len() - full) as u64 }
}
