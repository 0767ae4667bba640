//! The promises that are checked once the run is over.
//!
//! A checker is a function from a [`CheckedRun`] to its checks, each of which is held, violated or
//! excused. To add one, write it in a module here and list it in [`CHECKERS`]; until it is listed,
//! the compiler reports it as unused. A new promise also needs a `ViolationKind`, in the scenario
//! crate's `names.rs`, and a new reason to let a node off needs an `Excuse`, in the verdict crate's
//! `check.rs`.
//!
//! The ledger checks `divergence`, `recovery` and the Sentinels' rules as it goes, since it cannot
//! place a node's state without doing so. What a node promised is taken from its configuration and
//! its replies.

mod confirmation;
mod durability;
mod expiry;
mod lossless;
mod progress;
mod settings;
mod totals;
mod unexplained;

use std::time::Duration;

use lastwrite_history::{Effect, FinalRead, History, Operation, RunRecord};
use lastwrite_scenario::{Action, NodeId, Scenario};
use lastwrite_verdict::{Check, Excuses, Loss, Violation};

use self::settings::Settings;
use crate::ledger::Ledger;

/// One fault tends to break one promise many times.
const SHOWN_OF_EACH_KIND: usize = 5;

/// Violations are reported in this order.
const CHECKERS: &[fn(&CheckedRun) -> Vec<Check>] = &[
    totals::counters,
    totals::balances,
    durability::promised_writes,
    durability::early_reply,
    durability::fsync_pace,
    confirmation::counts,
    expiry::reads,
    expiry::replica_deletions,
    progress::replicas,
    progress::waiters,
    lossless::losses,
    lossless::stall,
    unexplained::wrong_master,
    unexplained::losses,
];

/// The sum of many checks.
#[derive(Clone, Default)]
pub(crate) struct Checks {
    pub(crate) violations: Vec<Violation>,
    pub(crate) excuses: Excuses,
}

impl Checks {
    pub(crate) fn add(&mut self, check: Check) {
        match check {
            Check::Held => {}
            Check::Violated(violation) => {
                let alike = self.violations.iter().filter(|it| it.kind == violation.kind);
                if alike.count() < SHOWN_OF_EACH_KIND {
                    self.violations.push(violation);
                }
            }
            Check::Excused(excuse) => *self.excuses.entry(excuse).or_default() += 1,
        }
    }
}

/// Everything that a checker may look at.
pub(crate) struct CheckedRun<'a> {
    scenario: &'a Scenario,
    history: &'a History,
    ledger: &'a Ledger,
    settings: Settings<'a>,
    read: Option<&'a FinalRead>,
    laggards: &'a [NodeId],
    leaderless: Option<&'a [NodeId]>,
    losses: &'a [Loss],
    /// The ways in which the verdict and the ledger differ on what was lost.
    disagreements: Vec<Check>,
    end: Duration,
}

/// Runs every checker, and adds their checks to those that the ledger has made.
pub(crate) fn all(
    scenario: &Scenario,
    record: &RunRecord,
    ledger: &Ledger,
    losses: &[Loss],
    disagreements: Vec<Check>,
) -> Checks {
    let run = CheckedRun {
        scenario,
        history: &record.history,
        ledger,
        settings: Settings::of(&record.history, ledger),
        read: record.survivor.read(),
        laggards: &record.laggards,
        leaderless: record.leaderless.as_deref(),
        losses,
        disagreements,
        end: record.at,
    };
    let mut checks = ledger.checks.clone();
    CHECKERS.iter().flat_map(|checker| checker(&run)).for_each(|check| checks.add(check));
    checks
}

/// For a promise that one fault breaks for many writes or keys, the first violation is enough.
fn until_violated(checks: impl IntoIterator<Item = Check>) -> Vec<Check> {
    let mut is_over = false;
    let is_wanted = |it: &Check| !std::mem::replace(&mut is_over, matches!(it, Check::Violated(_)));
    checks.into_iter().filter(|check| *check != Check::Held).take_while(is_wanted).collect()
}

impl CheckedRun<'_> {
    fn name(&self, node: NodeId) -> &str {
        self.ledger.name(node)
    }

    fn acknowledged_writes(&self) -> impl Iterator<Item = &Operation> {
        self.history.operations().iter().filter(|operation| operation.is_acknowledged_write())
    }

    /// The actions of the steps that fired, in order.
    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.history.actions().map(|(_, action)| action)
    }

    /// Which node acknowledged the first of the lost writes, and when.
    fn place_of(&self, loss: &Loss) -> (NodeId, Duration) {
        let node = self.scenario.node_ids().find(|node| self.name(*node) == loss.node);
        (node.expect("a loss names one of the nodes"), Duration::from_millis(loss.from_ms))
    }

    /// What the slowest fsync, the slowest message and a tick add up to.
    fn slowest_step(&self) -> Duration {
        *self.scenario.disk.fsync.end() + *self.scenario.network.latency.end() + self.scenario.tick
    }
}

/// The commands of `send` steps, with their words.
fn commands(history: &History) -> impl Iterator<Item = (&Operation, &[Vec<u8>])> {
    history.operations().iter().filter_map(|operation| match &operation.effect {
        Effect::Command(words) => Some((operation, words.as_slice())),
        _ => None,
    })
}
