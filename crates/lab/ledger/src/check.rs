//! The promises that are checked once the run is over.
//!
//! The ledger checks `divergence` and `recovery` as it goes, since it cannot place a node's state
//! without doing so. What a node promised is taken from its configuration and its replies.

mod confirmation;
mod durability;
mod expiry;
mod lossless;
mod progress;
mod settings;
mod totals;

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_history::{Effect, FinalRead, History, Operation};
use lastwrite_scenario::{Cause, NodeId, Scenario, ViolationKind};
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Loss, Violation};

use self::settings::Settings;
use crate::ledger::Ledger;

/// One fault tends to break one promise many times.
const SHOWN_OF_EACH_KIND: usize = 5;

pub(crate) struct FinishedRun<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) history: &'a History,
    pub(crate) ledger: &'a Ledger,
    pub(crate) read: Option<&'a FinalRead>,
    pub(crate) laggards: &'a [NodeId],
    pub(crate) leaderless: Option<&'a [NodeId]>,
    pub(crate) end: Duration,
}

impl FinishedRun<'_> {
    pub(crate) fn violations(
        &self,
        losses: &[Loss],
        disagreements: Vec<Violation>,
    ) -> Vec<Violation> {
        let settings = Settings::of(self);
        let mut all = self.ledger.violations.clone();
        all.extend(totals::counters(self));
        all.extend(totals::balances(self));
        all.extend(durability::promised_writes(self, &settings));
        all.extend(durability::early_reply(self, &settings));
        all.extend(durability::fsync_pace(self, &settings));
        all.extend(confirmation::counts(self));
        all.extend(expiry::reads(self));
        all.extend(expiry::replica_deletions(self, &settings));
        all.extend(progress::replicas(self));
        all.extend(progress::waiters(self));
        all.extend(lossless::losses(self, losses));
        all.extend(lossless::stall(self));
        all.extend(self.wrong_master());
        let causeless = losses.iter().filter(|loss| loss.cause == Cause::Unexplained);
        let causeless: Vec<_> = causeless.map(unexplained).collect();
        // A loss that only the verdict sees has no cause either, and is told once.
        all.extend(if causeless.is_empty() { disagreements } else { causeless });

        let mut seen = BTreeMap::new();
        all.retain(|violation| {
            *seen.entry(violation.kind).and_modify(|n| *n += 1).or_insert(1) <= SHOWN_OF_EACH_KIND
        });
        all
    }

    /// The verdict is only as good as the choice of the node that was read.
    fn wrong_master(&self) -> Option<Violation> {
        let node =
            self.read.map(|read| read.node).filter(|it| self.ledger.nodes[it.0].is_replica())?;
        let detail =
            format!("{} was read as the surviving master, but is a replica", self.name(node));
        Some(Violation::new(ViolationKind::Unexplained, detail))
    }

    fn name(&self, node: NodeId) -> &str {
        self.ledger.name(node)
    }

    fn acknowledged_writes(&self) -> impl Iterator<Item = &Operation> {
        self.history.operations().iter().filter(|operation| operation.is_acknowledged_write())
    }

    /// The commands of `send` steps, with their words.
    fn commands(&self) -> impl Iterator<Item = (&Operation, &[Vec<u8>])> {
        self.history.operations().iter().filter_map(|operation| match &operation.effect {
            Effect::Command(words) => Some((operation, words.as_slice())),
            _ => None,
        })
    }

    /// What the slowest fsync, the slowest message and a tick add up to.
    fn slowest_step(&self) -> Duration {
        *self.scenario.disk.fsync.end() + *self.scenario.network.latency.end() + self.scenario.tick
    }
}

fn unexplained(loss: &Loss) -> Violation {
    let Loss { node, first_key, why, .. } = loss;
    let (writes, from) = (count(loss.count, "write"), seconds(Duration::from_millis(loss.from_ms)));
    let detail =
        format!("{node} acknowledged {writes} from {from} on, first to {first_key}: {why}");
    Violation::new(ViolationKind::Unexplained, detail)
}
