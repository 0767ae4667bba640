//! The workloads `replay` and `commands`: the user's own commands, in order, on one connection.

use std::collections::BTreeSet;
use std::sync::Arc;

use lastwrite_history::{Call, Effect, Key};
use lastwrite_scenario::{Scenario, Traffic};

pub(crate) struct Replay {
    traffic: Arc<Traffic>,
    /// These were on disk at the start.
    preloaded: BTreeSet<String>,
    /// The keys of the other workloads begin with these.
    prefixes: Vec<String>,
}

impl Replay {
    pub(crate) fn new(scenario: &Scenario, traffic: Arc<Traffic>) -> Self {
        let keys =
            scenario.preload.iter().flat_map(|preload| &preload.keys).flat_map(|keys| keys.iter());
        let others = scenario.clients.iter().filter(|client| client.traffic.is_none());
        let prefixes = others.map(|client| format!("{}:", client.name)).collect();
        Self { traffic, preloaded: keys.map(|key| key.name.clone()).collect(), prefixes }
    }

    fn is_anothers(&self, key: &str) -> bool {
        self.preloaded.contains(key) || self.prefixes.iter().any(|prefix| key.starts_with(prefix))
    }

    pub(crate) fn write(&self, index: usize) -> Effect {
        let write = &self.traffic.writes[index];
        let keys = Vec::from_iter(write.keys.iter().map(|(db, name)| Key::named(*db, name)));
        // The audit needs the words to tell why another's key has changed. Of a transaction, it can
        // know only as much as of a script.
        let touches_others = write.sweeps
            || keys.iter().any(|key| self.is_anothers(&key.name))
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
