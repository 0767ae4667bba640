//! Gathers the lost writes into groups that share an explanation.

use std::collections::BTreeMap;

use lastwrite_history::{FinalRead, History, Operation};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Fate, Loss};

use crate::explain::Explanation;
use crate::ledger::Ledger;

struct LossGroup<'a> {
    explanation: Explanation,
    /// There is always at least one.
    writes: Vec<&'a Operation>,
}

/// `lost` is in the order of acknowledgement, and the groups in the order of their first writes.
pub(crate) fn losses(
    history: &History,
    ledger: &Ledger,
    read: &FinalRead,
    lost: &[&Operation],
) -> Vec<Loss> {
    let mut groups: Vec<LossGroup> = Vec::new();
    let (mut open_groups, moves) = (BTreeMap::new(), ledger.moves());
    for write in lost {
        let connection = history.connection(write.connection);
        let explanation = ledger.explain((history, read, &moves), write);
        let open = open_groups.entry((&connection.client, connection.node)).or_insert(groups.len());
        match groups.get_mut(*open) {
            Some(group) if group.explanation == explanation => group.writes.push(write),
            _ => {
                *open = groups.len();
                groups.push(LossGroup { explanation, writes: vec![write] });
            }
        }
    }
    groups.iter().map(|group| group.describe(history, ledger)).collect()
}

impl LossGroup<'_> {
    fn describe(&self, history: &History, ledger: &Ledger) -> Loss {
        let (first, last) = (self.writes[0], self.writes[self.writes.len() - 1]);
        let connection = history.connection(first.connection);
        let ms = |write: &Operation| write.answered().unwrap_or(write.sent).at.as_millis() as u64;
        let key = |write: &Operation| write.effect.key().map(|key| key.name.clone());
        let them = if self.writes.len() == 1 { "it" } else { "them" };
        let copies = self.explanation.copies.iter().map(|(node, copy)| Fate {
            node: ledger.name(*node).to_owned(),
            fate: copy.tell(ledger.name(*node), them, |at| format!(" at {}", seconds(at))),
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
            cause: self.explanation.cause(),
            why: self.explanation.tell(ledger, them),
            why_of_many: self.explanation.tell(ledger, "them"),
            copies: copies.collect(),
        }
    }
}
