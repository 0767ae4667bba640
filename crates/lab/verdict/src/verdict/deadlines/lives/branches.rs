//! A later deadline takes only the writes that its key still had. One that a failover, a restart or
//! an eviction had taken by then is left with the deadline of its own branch of the history.

use lastwrite_history::Operation;
use lastwrite_scenario::Aging;

use super::{Certainty, Expiry, Life, Lives, Step};

/// Two masters' writes alternate in a split brain, so a branch may go on after so many steps.
const MOST_INTERLEAVED: usize = 256;

/// A place after which the key may not have what the steps before it wrote.
pub(super) struct Break<'a> {
    /// The first step after it.
    index: usize,
    expiry: Option<Expiry<'a>>,
    /// So many of the steps may have expired by then.
    maybe: usize,
}

impl<'a> Lives<'a> {
    /// The step with this index has just been added, and has yet to change the deadline.
    pub(super) fn note_break(&self, life: &mut Life<'a>, index: usize) {
        let operation = life.steps[index].operation;
        let last = life.steps[..index].iter().rfind(|it| it.aging.is_some());
        if last.is_some_and(|last| self.has_seen(last.operation, operation) != Certainty::Yes) {
            life.breaks.push(Break { index, expiry: life.expiry.clone(), maybe: life.maybe });
        }
    }

    /// The key has surely expired after this step, by a deadline that `set_by` gave it.
    pub(super) fn fate_under(
        &self,
        life: &Life<'a>,
        index: usize,
        set_by: &Operation,
    ) -> Certainty {
        let write = life.steps[index].operation;
        let next_break = life.breaks.get(life.breaks.partition_point(|it| it.index <= index));
        let is_before = |it: &&Break| life.steps[it.index].operation.id <= set_by.id;
        let Some(Break { index: resumed, expiry, maybe }) = next_break.filter(is_before) else {
            return Certainty::Yes;
        };
        let may_change_deadline = |step: &Step| {
            step.operation.id != set_by.id
                && step.aging.is_some_and(|it| it != Aging::Grows)
                && self.has_seen(write, step.operation) != Certainty::No
        };
        let own = || match expiry.as_ref().map_or(Certainty::No, |it| self.has_come(it)) {
            _ if life.steps[*resumed..].iter().take(MOST_INTERLEAVED).any(may_change_deadline) => {
                Certainty::Maybe
            }
            Certainty::No if index < *maybe => Certainty::Maybe,
            own => own,
        };
        match self.has_seen(write, set_by) {
            Certainty::Yes => Certainty::Yes,
            seen => seen.max(own()),
        }
    }

    /// Whether the later operation ran on data that still had the earlier one's write.
    fn has_seen(&self, earlier: &Operation, later: &Operation) -> Certainty {
        if earlier.id == later.id || (!self.may_evict && self.ancestry.are_chained(earlier, later))
        {
            return Certainty::Yes;
        }
        (self.insight)(earlier, later)
    }
}
