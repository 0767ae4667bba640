//! Puts the verdict, its explanation and the checks together into an outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_node::Resync;
use lastwrite_scenario::driver::Survivor;
use lastwrite_scenario::{AppReports, History, NodeId, Scenario, Status};

use crate::check::Run;
use crate::ledger::Ledger;
use crate::outcome::{Loss, Outcome, Syncs, Writes};
use crate::timeline::timeline;
use crate::{expect, losses, verdict};

pub(crate) const FORMAT: u32 = 1;

/// How the driver left the world.
pub struct Ending {
    pub survivor: Survivor,
    /// The replicas that nothing kept from catching up, and that did not.
    pub laggards: Vec<NodeId>,
    /// If a `lossless` group took no write in the end, the processes that were running.
    pub leaderless: Option<Vec<NodeId>>,
    /// Wrong replies, and steps that did not fire or could not be done.
    pub failures: Vec<String>,
    pub apps: AppReports,
    /// Since time zero.
    pub at: Duration,
    pub trace_hash: u64,
}

pub fn audit(scenario: &Scenario, history: &History, ledger: &Ledger, ending: Ending) -> Outcome {
    let (read, unread) = match &ending.survivor {
        Survivor::Read(read) => (Some(read), None),
        Survivor::Refused(node) => (None, Some(format!("{} refused to boot", ledger.name(*node)))),
        Survivor::Down(why) => (None, Some(why.clone())),
    };
    let losses = read.map_or_else(Vec::new, |read| {
        losses::losses(history, ledger, read.node, &verdict::lost_writes(scenario, history, read))
    });
    let (laggards, leaderless) = (&ending.laggards, ending.leaderless.as_deref());
    let run = Run { scenario, history, ledger, read, laggards, leaderless, end: ending.at };
    let mut causes = BTreeMap::new();
    losses.iter().for_each(|loss| *causes.entry(loss.cause).or_default() += loss.count);
    let last_ms = losses.iter().map(|loss| loss.to_ms).max().unwrap_or(0);
    let mut outcome = Outcome {
        format: FORMAT,
        scenario: scenario.name.clone(),
        seed: scenario.seed,
        target: "sim",
        passed: false,
        writes: count_writes(history, &losses),
        loss_window_ms: last_ms - losses.first().map_or(0, |loss| loss.from_ms),
        causes,
        syncs: count_syncs(ledger),
        violations: run.violations(&losses),
        losses,
        apps: ending.apps,
        failed_expectations: ending.failures.clone(),
        simulated_ms: ending.at.as_millis() as u64,
        trace_hash: format!("{:016x}", ending.trace_hash),
        timeline: timeline(scenario, history, &ledger.happenings),
        unread,
        failed_steps: ending.failures,
        refused: Vec::new(),
        laggards: ending.laggards.iter().map(|node| ledger.name(*node).to_owned()).collect(),
        local: None,
    };

    let mut refused: BTreeSet<_> =
        scenario.node_ids().filter(|id| ledger.nodes[id.0].refused).collect();
    match ending.survivor {
        Survivor::Read(_) => {}
        Survivor::Refused(node) => refused.extend([node]),
        Survivor::Down(why) => outcome.failed_expectations.push(why),
    }
    outcome.refused = refused.iter().map(|node| ledger.name(*node).to_owned()).collect();
    outcome.failed_expectations.extend(expect::failures(scenario, &outcome, &refused));
    outcome.passed = outcome.failed_expectations.is_empty();
    outcome
}

pub(crate) fn count_writes(history: &History, losses: &[Loss]) -> Writes {
    let writes = history.operations().iter().filter(|operation| operation.effect.is_write());
    let count = |status| writes.clone().filter(|write| write.status() == status).count() as u64;
    Writes {
        acknowledged: count(Status::Acknowledged),
        lost: losses.iter().map(|loss| loss.count).sum(),
        confirmed_lost: losses.iter().map(|loss| loss.confirmed).sum(),
        rejected: count(Status::Rejected),
        unknown: count(Status::Unknown),
    }
}

fn count_syncs(ledger: &Ledger) -> Syncs {
    let full = ledger.grants.iter().filter(|grant| matches!(grant.resync, Resync::Full(_))).count();
    Syncs { full: full as u64, partial: (ledger.grants.len() - full) as u64 }
}
