//! What replayed writes have suffered, by their command and by the prefix of their key.

use std::collections::BTreeMap;

use lastwrite_history::Operation;
use serde::{Deserialize, Serialize};

use crate::words::count;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breakdown<T = Share> {
    pub commands: BTreeMap<String, T>,
    pub prefixes: BTreeMap<String, T>,
    /// So many of the file's writes come after the end of a run.
    pub left_over: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub acknowledged: u64,
    pub lost: u64,
    pub undecided: u64,
}

impl Breakdown {
    /// There is none unless a replayed write was acknowledged.
    pub(crate) fn of<'a>(
        acknowledged: impl Iterator<Item = &'a Operation>,
        lost: &[&Operation],
        undecided: &[&Operation],
    ) -> Option<Self> {
        let mut breakdown = Self::default();
        acknowledged.for_each(|write| breakdown.count(write, |share| share.acknowledged += 1));
        lost.iter().for_each(|write| breakdown.count(write, |share| share.lost += 1));
        undecided.iter().for_each(|write| breakdown.count(write, |share| share.undecided += 1));
        (!breakdown.commands.is_empty()).then_some(breakdown)
    }

    fn count(&mut self, write: &Operation, add: impl Fn(&mut Share)) {
        if let Some(recorded) = write.effect.recorded() {
            add(self.commands.entry(recorded.command.clone()).or_default());
            add(self.prefixes.entry(recorded.prefix.clone()).or_default());
        }
    }
}

impl<T> Breakdown<T> {
    pub fn warning(&self) -> Option<String> {
        let writes = count(self.left_over, "write");
        (self.left_over > 0).then(|| format!("The run ended before the last {writes} of a replay or of `commands`; a longer `duration` has them."))
    }

    /// Each comes with what its names are.
    pub fn tables(&self) -> [(&'static str, &BTreeMap<String, T>); 2] {
        [("command", &self.commands), ("key prefix", &self.prefixes)]
    }
}
