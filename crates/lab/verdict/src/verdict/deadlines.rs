//! Whether a key's deadline came before the final read.

mod lives;

use std::collections::BTreeMap;

use lastwrite_base::UnixMillis;
use lastwrite_history::{Effect, FinalRead, History, Operation, OperationId};
use lastwrite_scenario::{NodeId, Scenario};

use super::Certainty;
use crate::clocks::{Clocks, WallMs};

/// Says whether the second operation ran on data that still had the write of the first.
type Insight<'a> = &'a dyn Fn(&Operation, &Operation) -> Certainty;

pub struct Deadlines<'a> {
    scenario: &'a Scenario,
    history: &'a History,
    read: &'a FinalRead,
    clocks: Clocks,
    /// For the clients' own commands, whether all that each wrote would have expired.
    of_commands: BTreeMap<OperationId, Certainty>,
}

impl<'a> Deadlines<'a> {
    /// `insight` is asked where the history leaves that open.
    pub fn new(
        scenario: &'a Scenario,
        history: &'a History,
        read: &'a FinalRead,
        insight: Insight,
    ) -> Self {
        let (clocks, of_commands) = (Clocks::of(history), BTreeMap::new());
        let deadlines = Self { scenario, history, read, clocks, of_commands };
        Self { of_commands: lives::expired(&deadlines, insight), ..deadlines }
    }

    pub fn has_come(&self, write: &Operation) -> Certainty {
        match self.earliest(write) {
            Some(deadline) => self.is_past(deadline, write),
            None => self.of_commands.get(&write.id).copied().unwrap_or(Certainty::No),
        }
    }

    /// It is, by the clock of the node that took the write or of the surviving master. By
    /// another node's clock it may be, since that node can have been master in between.
    fn is_past(&self, deadline: WallMs, write: &Operation) -> Certainty {
        let is_past = |node: NodeId| {
            deadline < *self.clocks.readings(node, write.sent.at, self.read.at).end()
        };
        if is_past(self.history.node_of(write)) || is_past(self.read.node) {
            Certainty::Yes
        } else if self.scenario.data_nodes().any(is_past) {
            Certainty::Maybe
        } else {
            Certainty::No
        }
    }

    /// The earliest deadline that the key can have.
    fn earliest(&self, write: &Operation) -> Option<WallMs> {
        match &write.effect {
            Effect::Preloaded(_, stored) => self.since_zero(stored.deadline?),
            _ => self.clocks.deadline(self.history, write).map(|range| *range.start()),
        }
    }

    fn since_zero(&self, time: UnixMillis) -> Option<WallMs> {
        let left = i128::from(time.0) - i128::from(self.read.wall_clock?.0);
        Some(self.clocks.readings(self.read.node, self.read.at, self.read.at).start() + left)
    }
}
