//! Which writes a unit of a log can stem from.
//!
//! Most units have the words of their request. A blocking pop or a relative deadline is logged in other
//! words, but with its key. A script can be logged as anything, so only a rare word rules it out.

use std::cmp::Reverse;

use super::{Aligner, DEEPEST};
use crate::audit::effects::Effect;
use crate::audit::load::Write;
use crate::audit::units::Unit;

/// A word that no more writes than these have, such as a job's id, tells them from all others.
const RARE: u8 = 8;

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) index: usize,
    /// Its place in its connection's queue.
    pub(super) depth: usize,
    is_twin: bool,
}

impl Aligner<'_> {
    /// Lists the candidates, and gives the owner if that is sure.
    pub(super) fn owners(&mut self, unit: &mut Unit) -> Option<Candidate> {
        unit.print.words.sort_unstable();
        let (writes, unit) = (self.writes, &*unit);
        let is_twin = |write: &Write| write.digest == unit.print.digest;
        let is_known = self.digests.contains(&unit.print.digest);
        // A write that was taken to be sure of an effect may have had none, so the second look is deeper.
        for is_deep in [false, true].into_iter().filter(|_| is_known) {
            self.collect(is_deep, is_twin, |write| write.is_script);
            if self.candidates.iter().any(|it| it.is_twin) {
                return self.among_twins(unit);
            }
        }
        self.collect(false, is_twin, |write| {
            let has_key = || writes.targets(write).iter().any(|it| unit.has(it.key as u32));
            write.is_script || ((write.may_delete || !unit.is_deletion) && has_key())
        });
        self.among_alike(unit)
    }

    /// No log passes over a write that is sure to have had an effect, and has had no unit yet.
    fn collect(
        &mut self,
        is_deep: bool,
        is_twin: impl Fn(&Write) -> bool,
        fits: impl Fn(&Write) -> bool,
    ) {
        self.candidates.clear();
        for queue in self.pool.values() {
            for (depth, &index) in queue.iter().enumerate().take(DEEPEST) {
                let write = &self.writes[self.ids[index]];
                let is_twin = is_twin(write);
                self.candidates.extend((is_twin || fits(write)).then_some(Candidate {
                    index,
                    depth,
                    is_twin,
                }));
                if write.effect == Effect::Sure && !is_deep && !self.doubted.contains(&index) {
                    break;
                }
            }
        }
    }

    fn among_twins(&mut self, unit: &Unit) -> Option<Candidate> {
        let (writes, ids) = (self.writes, self.ids);
        let is_unique = writes.frequency(unit.print.digest as u32) <= 1;
        self.candidates.retain(|it| {
            let has = |word| writes.words(&writes[ids[it.index]]).contains(word);
            it.is_twin || !is_unique || unit.print.words.iter().all(has)
        });
        let first = *self.candidates.iter().min_by_key(|it| it.index)?;
        let all = || self.candidates.iter().map(|it| (*it, self.write(it.index)));
        // Those that have each run can stand for one another, and their replies may tell their order.
        let are_plain = all().all(|(it, write)| {
            it.is_twin
                && !self.doubted.contains(&it.index)
                && (write.effect == Effect::Sure || write.reply.is_none())
        });
        let overlapping = all().filter(|(_, write)| write.sent < self.write(first.index).done);
        let lowest =
            overlapping.filter_map(|(it, write)| Some((write.rank?, it))).min_by_key(|it| it.0);
        let next = self
            .counts
            .get(&unit.print.digest)
            .map(|[before, last]| last.wrapping_add(last.wrapping_sub(*before)));
        let answered = all().filter(|(_, write)| write.reply.is_some()).count();
        let (rank, owner) = match lowest {
            _ if !are_plain && self.candidates.len() > 1 => (next, None),
            Some((rank, it)) if answered == self.candidates.len() || next == Some(rank) => {
                (Some(rank), Some(it))
            }
            _ => (next, [0, self.candidates.len()].contains(&answered).then_some(first)),
        };
        if let Some((ranks, rank)) = self.counts.get_mut(&unit.print.digest).zip(rank) {
            *ranks = [ranks[1], rank];
        }
        owner
    }

    fn among_alike(&mut self, unit: &Unit) -> Option<Candidate> {
        let (writes, ids) = (self.writes, self.ids);
        let shared = |it: Candidate| {
            writes.words(&writes[ids[it.index]]).iter().copied().filter(|word| unit.has(*word))
        };
        let rare = |it: Candidate| shared(it).filter(|word| writes.frequency(*word) <= RARE);
        let best = *self.candidates.iter().min_by_key(|it| {
            (
                Reverse((rare(**it).count(), shared(**it).count())),
                self.write(it.index).done,
                it.index,
            )
        })?;
        let (chosen, is_doubted) =
            (self.write(best.index), |it: Candidate| self.doubted.contains(&it.index));
        let has_more = |one: Candidate, other: Candidate| {
            rare(one).any(|word| shared(other).all(|it| it != word))
        };
        let is_outdone = |rival: Candidate| {
            rival.index != best.index && has_more(best, rival) && !has_more(rival, best)
        };
        let left = Vec::from_iter(self.candidates.iter().copied().filter(|it| !is_outdone(*it)));
        // Of commands that are each sure to be logged, the one that was answered first is.
        let are_in_order = chosen.effect == Effect::Sure
            && left.iter().all(|it| !self.write(it.index).is_script && !is_doubted(*it));
        let may_be_the_servers = unit.is_deletion && shared(best).next().is_none();
        let is_sure = (left.len() == 1 || are_in_order) && !may_be_the_servers;
        self.candidates = left;
        is_sure.then_some(best)
    }
}
