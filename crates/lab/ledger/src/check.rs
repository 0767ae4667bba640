//! The promises that are checked once the run is over.
//!
//! A checker is a function from a [`CheckedRun`] to its checks, each of which is held, violated or
//! excused. To add one, write it in a module here and list it in [`CHECKERS`]; until it is listed,
//! the compiler reports it as unused. Its `Promise` and any new `Excuse` go in the verdict crate's
//! `check.rs`, and a new `ViolationKind` in the scenario crate's `names.rs`. A checker gives no check
//! where its promise does not apply, so that a search can tell how often it was tried.
//!
//! The ledger checks `divergence`, `recovery` and the Sentinels' rules as it goes, since it cannot
//! place a node's state without doing so. What a node promised is taken from its configuration and
//! its replies.

mod attempts;
mod blocked;
mod confirmation;
mod durability;
mod expiry;
mod failover;
mod guards;
mod links;
mod lossless;
mod progress;
mod refusals;
mod settings;
mod snapshots;
mod totals;
mod unexplained;
mod upkeep;

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_history::{Effect, FinalRead, History, Operation, ReadError, RunRecord, Survivor};
use lastwrite_scenario::tcp::Outages;
use lastwrite_scenario::{Action, NodeId, Scenario};
use lastwrite_verdict::{Check, CheckCounts, Excuse, Loss, Promise, Violation};

use self::settings::Settings;
use crate::ledger::{Applied, Ledger};

/// One fault tends to break one promise many times.
const SHOWN_OF_EACH_KIND: usize = 5;

/// Violations are reported in this order.
const CHECKERS: &[(Promise, Checker)] = &[
    (Promise::Counters, totals::counters),
    (Promise::Balances, totals::balances),
    (Promise::PromisedWrites, durability::promised_writes),
    (Promise::FsyncBeforeReply, durability::early_reply),
    (Promise::FsyncPace, durability::fsync_pace),
    (Promise::ConfirmedCopies, confirmation::counts),
    (Promise::ExpiredKeys, expiry::reads),
    (Promise::ReplicaExpiry, expiry::replica_deletions),
    (Promise::ReadOnly, guards::read_only),
    (Promise::AofResumes, progress::aofs),
    (Promise::Snapshots, snapshots::pace),
    (Promise::Snapshots, snapshots::after_flushall),
    (Promise::SteadyLink, links::steadiness),
    (Promise::PartialResync, links::partial_resyncs),
    (Promise::CatchUp, progress::replicas),
    (Promise::ConfirmationsReturn, progress::waiters),
    (Promise::ConfirmationsReturn, progress::patience),
    (Promise::BlockedClients, blocked::clients),
    (Promise::EnoughReplicas, guards::enough_replicas),
    (Promise::EnoughReplicas, refusals::for_lack_of_replicas),
    (Promise::NoRollback, guards::rollbacks),
    (Promise::HandOver, guards::hand_overs),
    (Promise::MemoryLimit, upkeep::memory_limit),
    (Promise::AofWrites, upkeep::aof_writes),
    (Promise::ActiveExpiry, upkeep::active_expiry),
    (Promise::Election, failover::warrant),
    (Promise::FailoverPace, failover::pace),
    (Promise::FailoverPace, attempts::retries),
    (Promise::FailoverPace, attempts::orders),
    (Promise::FailoverPace, failover::completion),
    (Promise::Reunion, failover::reunion),
    (Promise::NoLoss, lossless::losses),
    (Promise::NoStall, lossless::stall),
    (Promise::Explained, unexplained::wrong_master),
    (Promise::Explained, unexplained::losses),
];

type Checker = fn(&CheckedRun) -> Vec<Check>;

/// The sum of many checks.
#[derive(Clone, Default)]
pub(crate) struct Checks {
    pub(crate) violations: Vec<Violation>,
    pub(crate) counts: BTreeMap<Promise, CheckCounts>,
}

impl Checks {
    pub(crate) fn add(&mut self, promise: Promise, check: Check) {
        let counts = self.counts.entry(promise).or_default();
        match check {
            Check::Held => counts.made += 1,
            Check::Violated(violation) => {
                counts.made += 1;
                let alike = self.violations.iter().filter(|it| it.kind == violation.kind);
                if alike.count() < SHOWN_OF_EACH_KIND {
                    self.violations.push(violation);
                }
            }
            Check::Excused(excuse) => *counts.excused.entry(excuse).or_default() += 1,
        }
    }
}

/// Everything that a checker may look at.
pub(crate) struct CheckedRun<'a> {
    scenario: &'a Scenario,
    history: &'a History,
    ledger: &'a Ledger,
    settings: Settings<'a>,
    outages: Outages,
    read: Option<&'a FinalRead>,
    laggards: &'a [NodeId],
    leaderless: Option<&'a [NodeId]>,
    is_failover_pending: bool,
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
        outages: Outages::of(scenario, record.history.steps()),
        read: record.survivor.read(),
        laggards: &record.laggards,
        leaderless: record.leaderless.as_deref(),
        is_failover_pending: matches!(
            record.survivor,
            Survivor::Unread(ReadError::FailoverPending { .. })
        ),
        losses,
        disagreements,
        end: record.at,
    };
    let mut checks = ledger.checks.clone();
    for (promise, checker) in CHECKERS {
        checker(&run).into_iter().for_each(|check| checks.add(*promise, check));
    }
    checks
}

/// For a promise that one fault breaks for many writes or keys, the first violation is enough, and
/// so is the first check that held.
fn until_violated(checks: impl IntoIterator<Item = Check>) -> Vec<Check> {
    let mut is_over = false;
    let is_wanted = |it: &Check| !std::mem::replace(&mut is_over, matches!(it, Check::Violated(_)));
    let mut has_held = false;
    let is_new = |it: &Check| *it != Check::Held || !std::mem::replace(&mut has_held, true);
    checks.into_iter().filter(is_new).take_while(is_wanted).collect()
}

impl CheckedRun<'_> {
    fn name(&self, node: NodeId) -> &str {
        self.ledger.name(node)
    }

    fn acknowledged_writes(&self) -> impl Iterator<Item = &Operation> {
        self.history.operations().iter().filter(|operation| operation.is_acknowledged_write())
    }

    /// Checks a promise about a write at its place in the tree. Our own node tells whether a write
    /// has changed anything, and when. A binary may leave either open.
    fn check_at_place(
        &self,
        write: &Operation,
        check: impl Fn(Applied) -> Option<Check>,
    ) -> Option<Check> {
        let (applied, unclear) =
            (self.ledger.applied(self.history, write)?, Check::Excused(Excuse::UnclearWrite));
        if !applied.is_sure {
            let is_opaque = self.ledger.nodes[self.history.node_of(write).0].is_opaque;
            return check(applied).filter(|_| is_opaque).map(|_| unclear);
        }
        let is_violated = |it: &Option<Check>| matches!(it, Some(Check::Violated(_)));
        let (found, rival) =
            (check(applied), applied.rival.map(|write| Applied { write, ..applied }));
        if is_violated(&found) && rival.is_some_and(|it| !is_violated(&check(it))) {
            return Some(unclear);
        }
        found
    }

    /// The actions of the steps that fired, in order.
    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.history.actions().map(|(_, action)| action)
    }

    fn moves_clock(&self, of: NodeId) -> bool {
        self.actions().any(|it| matches!(it, Action::Clock { node, .. } if *node == of))
    }

    fn damages(&self, of: NodeId) -> bool {
        self.actions().any(
            |it| matches!(it, Action::Corrupt { node, .. } | Action::WipeDisk(node) if *node == of),
        )
    }

    /// Which node acknowledged the first of the lost writes, and when.
    fn place_of(&self, loss: &Loss) -> (NodeId, Duration) {
        let node = self.scenario.node_ids().find(|node| self.name(*node) == loss.node);
        (node.expect("a loss names one of the nodes"), Duration::from_millis(loss.from_ms))
    }

    /// Whether a step up to that time may have paused clients, or the replication stream.
    fn may_be_paused_by(&self, until: Duration) -> bool {
        let pauses = |action: &Action| match action {
            Action::Send { command, .. } => {
                has_word(command, "pause") || has_word(command, "failover")
            }
            action => matches!(action, Action::Shutdown(_)),
        };
        self.history.actions().any(|(step, action)| step.at <= until && pauses(action))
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

fn has_word(command: &[Vec<u8>], word: &str) -> bool {
    command.iter().any(|it| it.eq_ignore_ascii_case(word.as_bytes()))
}
