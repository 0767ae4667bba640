//! The `replay` workload: an application's recorded writes, in their order, on one connection.

use std::collections::BTreeSet;
use std::sync::Arc;

use lastwrite_history::{Call, Effect, Key};
use lastwrite_scenario::{Scenario, Traffic};

const SWEEPING: [&str; 3] = ["FLUSHALL", "FLUSHDB", "SWAPDB"];

pub(crate) struct Replay {
    traffic: Arc<Traffic>,
    /// These were on disk at the start.
    preloaded: BTreeSet<String>,
}

impl Replay {
    pub(crate) fn new(scenario: &Scenario, traffic: Arc<Traffic>) -> Self {
        let keys =
            scenario.preload.iter().flat_map(|preload| &preload.keys).flat_map(|keys| keys.iter());
        Self { traffic, preloaded: keys.map(|key| key.name.clone()).collect() }
    }

    pub(crate) fn write(&self, index: usize) -> Effect {
        let write = &self.traffic.writes[index];
        let keys = Vec::from_iter(write.keys.iter().map(|(db, name)| Key::named(*db, name)));
        // The audit needs the words to tell why another's key has changed. Of a transaction, it can
        // know only as much as of a script.
        let touches_others = SWEEPING.contains(&write.command.as_str())
            || keys.iter().any(|key| self.preloaded.contains(&key.name))
            || (write.command == "EVAL" && !self.preloaded.is_empty());
        let words = touches_others.then(|| match &write.commands[..] {
            [only] => only.clone(),
            _ => Vec::from(["EVAL", "", "0"].map(Vec::from)),
        });
        Effect::Call(Call {
            keys,
            adds_data: write.adds_data,
            words,
            recorded: Some(write.clone()),
        })
    }
}
