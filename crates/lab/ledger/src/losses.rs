//! Gathers the lost writes into runs that share a story.

use std::collections::BTreeMap;

use lastwrite_history::{History, Operation};
use lastwrite_scenario::NodeId;
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Fate, Loss};

use crate::explain::Story;
use crate::ledger::Ledger;

struct Run<'a> {
    story: Story,
    /// Never empty.
    writes: Vec<&'a Operation>,
}

/// `lost` is in the order of acknowledgement, and the runs in the order of their first writes.
pub(crate) fn losses(
    history: &History,
    ledger: &Ledger,
    survivor: NodeId,
    lost: &[&Operation],
) -> Vec<Loss> {
    let mut runs: Vec<Run> = Vec::new();
    let mut open_runs = BTreeMap::new();
    for write in lost {
        let connection = history.connection(write.connection);
        let story = ledger.story(history, survivor, write);
        let open = open_runs.entry((&connection.client, connection.node)).or_insert(runs.len());
        match runs.get_mut(*open) {
            Some(run) if run.story == story => run.writes.push(write),
            _ => {
                *open = runs.len();
                runs.push(Run { story, writes: vec![write] });
            }
        }
    }
    runs.iter().map(|run| run.describe(history, ledger)).collect()
}

impl Run<'_> {
    fn describe(&self, history: &History, ledger: &Ledger) -> Loss {
        let (first, last) = (self.writes[0], self.writes[self.writes.len() - 1]);
        let connection = history.connection(first.connection);
        let ms = |write: &Operation| write.answered().unwrap_or(write.sent).at.as_millis() as u64;
        let key = |write: &Operation| write.effect.key().map(|key| key.name.clone());
        let them = if self.writes.len() == 1 { "it" } else { "them" };
        let copies = self.story.copies.iter().zip(&ledger.nodes).map(|(copy, node)| Fate {
            node: node.name.clone(),
            fate: copy.tell(&node.name, them, |at| format!(" at {}", seconds(at))),
        });
        Loss {
            count: self.writes.len() as u64,
            confirmed: self.writes.iter().filter(|write| write.is_confirmed()).count() as u64,
            from_ms: ms(first),
            to_ms: ms(last),
            client: connection.client.clone().unwrap_or_default(),
            node: ledger.name(connection.node).to_owned(),
            first_key: key(first).unwrap_or_default(),
            last_key: key(last).unwrap_or_default(),
            cause: self.story.cause(),
            why: self.story.tell(ledger, them),
            why_of_many: self.story.tell(ledger, "them"),
            copies: copies.collect(),
        }
    }
}
