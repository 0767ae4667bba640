//! Whether a key's deadline came before the final read.

use lastwrite_history::{Effect, FinalRead, History, Operation};
use lastwrite_scenario::{NodeId, Scenario};

use super::Certainty;
use crate::clocks::Clocks;

pub struct Deadlines<'a> {
    scenario: &'a Scenario,
    history: &'a History,
    read: &'a FinalRead,
    clocks: Clocks,
}

impl<'a> Deadlines<'a> {
    pub fn new(scenario: &'a Scenario, history: &'a History, read: &'a FinalRead) -> Self {
        Self { scenario, history, read, clocks: Clocks::of(history) }
    }

    /// It has, by the clock of the node that took the write or of the surviving master. By
    /// another node's clock it may have, since that node can have been master in between.
    pub fn has_come(&self, write: &Operation) -> Certainty {
        let Some(deadline) = self.earliest(write) else { return Certainty::No };
        let has_come = |node: NodeId| {
            deadline < *self.clocks.readings(node, write.sent.at, self.read.at).end()
        };
        if has_come(self.history.node_of(write)) || has_come(self.read.node) {
            Certainty::Yes
        } else if self.scenario.data_nodes().any(has_come) {
            Certainty::Maybe
        } else {
            Certainty::No
        }
    }

    /// The earliest deadline that the key can have, on a clock that read zero at time zero.
    fn earliest(&self, write: &Operation) -> Option<i128> {
        let Effect::Preloaded(_, stored) = &write.effect else {
            return self.clocks.deadline(self.history, write).map(|range| *range.start());
        };
        let left = i128::from(stored.deadline?.0) - i128::from(self.read.wall_clock?.0);
        Some(self.clocks.readings(self.read.node, self.read.at, self.read.at).start() + left)
    }
}
