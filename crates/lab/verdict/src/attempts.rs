//! The writes that a client sent more than once. Each attempt has a key or a counter of its own, so
//! the final read shows which of them took effect.

use std::collections::BTreeSet;

use lastwrite_history::{Effect, FinalRead, History, Operation, OperationId};
use lastwrite_resp::parse_i64;

use crate::verdict::WritesByKey;

pub(crate) struct Attempts<'a> {
    history: &'a History,
    survivors: BTreeSet<OperationId>,
}

impl<'a> Attempts<'a> {
    pub(crate) fn of(history: &'a History, read: &FinalRead) -> Self {
        let mut survivors = BTreeSet::new();
        if history.operations().iter().any(|operation| operation.retry_of.is_some()) {
            for (key, writes) in WritesByKey::of(history).iter() {
                let Some(value) = read.values.get(key) else { continue };
                // A connection's writes take effect in order, so a counter has the first of them.
                let count = match writes[0].effect {
                    Effect::Increment(_) => parse_i64(value).unwrap_or(0).max(0) as usize,
                    _ => writes.len(),
                };
                let is_attempt = |it: &&&Operation| it.is_superseded || it.retry_of.is_some();
                survivors.extend(writes.iter().take(count).filter(is_attempt).map(|it| it.id));
            }
        }
        Self { history, survivors }
    }

    /// Then the write is not lost, whatever became of this attempt.
    pub(crate) fn has_earlier_survivor(&self, write: &Operation) -> bool {
        self.survivors_from(write.retry_of) > 0
    }

    pub(crate) fn count_duplicates(&self) -> u64 {
        let last = self.history.operations().iter().filter(|write| !write.is_superseded);
        last.filter(|write| self.survivors_from(Some(write.id)) > 1).count() as u64
    }

    fn survivors_from(&self, last: Option<OperationId>) -> usize {
        let attempts = std::iter::successors(last, |id| self.history.operations()[id.0].retry_of);
        attempts.filter(|id| self.survivors.contains(id)).count()
    }
}
