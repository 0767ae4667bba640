//! Terms: a term is the time for which one process has been master without a break.
//!
//! Within a term, data changes only by its writes, and offsets only grow. A process that boots as a
//! replica with an id of its own also begins one, which has no writes.

use std::collections::{HashMap, HashSet};

use super::load::{Recording, Sighting, Write};
use crate::record::{MemberId, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TermId(pub(super) usize);

pub(super) struct Term {
    pub(super) node: MemberId,
    /// These are its own process's, as indexes into the recording's. There is at least one.
    pub(super) samples: Vec<usize>,
}

pub(super) struct Terms<'a> {
    recording: &'a Recording<'a>,
    pub(super) all: Vec<Term>,
    by_id: HashMap<&'a str, TermId>,
    /// The samples of each node, as indexes into the recording's.
    pub(super) of_nodes: Vec<Vec<usize>>,
}

impl<'a> Terms<'a> {
    pub(super) fn of(recording: &'a Recording<'a>) -> Self {
        let of_nodes = vec![Vec::new(); recording.header.nodes];
        let mut terms = Self { recording, all: Vec::new(), by_id: HashMap::new(), of_nodes };
        let of_masters = recording.samples.iter().filter(|it| it.sample.is_master);
        let granted = recording.resyncs.iter().filter(|it| it.is_full).map(|it| it.id.as_str());
        let claimed = HashSet::from_iter(of_masters.map(|it| it.sample.id.as_str()));
        let (granted, mut resyncs) =
            (HashSet::from_iter(granted), recording.resyncs.iter().peekable());
        for (index, sighting) in recording.samples.iter().enumerate() {
            // A master takes a new id for its first replica, and may die before its next sample.
            while let Some(resync) = resyncs.next_if(|it| it.at < sighting.told) {
                let last = terms.last_of(resync.master).filter(|it| it.sample.is_master);
                let term = last.and_then(|it| terms.at(it));
                if let Some(term) = term.filter(|_| !claimed.contains(resync.id.as_str())) {
                    terms.by_id.entry(&resync.id).or_insert(term);
                }
            }
            terms.take(index, sighting, [&claimed, &granted]);
        }
        terms
    }

    /// `of_others` has ids that no replica can have made up.
    fn take(&mut self, index: usize, sighting: &'a Sighting, of_others: [&HashSet<&str>; 2]) {
        let sample = &sighting.sample;
        let before = self.last_of(sample.node).filter(|it| it.process == sighting.process);
        let id = sample.id.as_str();
        let is_own =
            sample.is_master || (before.is_none() && !of_others.iter().any(|ids| ids.contains(id)));
        if is_own && !self.by_id.contains_key(id) {
            let goes_on = |it: &&Sighting| {
                let former = sample.former.as_ref().map(|(id, _)| self.with_id(id));
                it.sample.is_master && former.is_none_or(|former| former == self.at(it))
            };
            let term = before.filter(goes_on).and_then(|it| self.at(it)).unwrap_or_else(|| {
                self.all.push(Term { node: sample.node, samples: vec![index] });
                TermId(self.all.len() - 1)
            });
            self.by_id.insert(id, term);
        }
        if let Some(term) =
            self.at(sighting).filter(|it| self.first(*it).process == sighting.process)
            && self.all[term.0].samples != [index]
        {
            self.all[term.0].samples.push(index);
        }
        self.of_nodes[sample.node.0].push(index);
    }

    pub(super) fn with_id(&self, id: &str) -> Option<TermId> {
        self.by_id.get(id).copied()
    }

    /// The term whose data the node held.
    pub(super) fn at(&self, sighting: &Sighting) -> Option<TermId> {
        self.with_id(&sighting.sample.id)
    }

    pub(super) fn first(&self, term: TermId) -> &'a Sighting {
        &self.recording.samples[self.all[term.0].samples[0]]
    }

    pub(super) fn sightings(&self, term: TermId) -> impl Iterator<Item = &'a Sighting> {
        self.all[term.0].samples.iter().map(|index| &self.recording.samples[*index])
    }

    pub(super) fn last_of(&self, node: MemberId) -> Option<&'a Sighting> {
        self.of_nodes[node.0].last().map(|index| &self.recording.samples[*index])
    }

    /// The node's samples up to a time, the latest first.
    pub(super) fn before(
        &self,
        node: MemberId,
        time: Moment,
    ) -> impl Iterator<Item = &'a Sighting> + Clone {
        let (samples, own) = (&self.recording.samples, &self.of_nodes[node.0]);
        let count = own.partition_point(|index| samples[*index].told < time);
        own[..count].iter().rev().map(|index| &samples[*index])
    }

    /// The samples of the write's process just before it was sent and just after it was done.
    pub(super) fn around(&self, write: &Write) -> [Option<&'a Sighting>; 2] {
        let (recording, node) = (self.recording, self.recording.node_of(write));
        let (samples, own) = (&recording.samples, &self.of_nodes[node.0]);
        let next = own.partition_point(|index| samples[*index].sample.asked < write.done);
        let is_its_process = |it: &&Sighting| {
            let process = &recording.processes[it.process];
            process.started < write.sent && process.ended.is_none_or(|(end, _)| write.sent < end)
        };
        let after = own.get(next).map(|index| &samples[*index]).filter(is_its_process);
        [self.before(node, write.sent).next().filter(is_its_process), after]
    }

    /// Gives `None` if no sample shows that its node was a master.
    pub(super) fn of_write(&self, write: &Write) -> Option<TermId> {
        let as_master = self.around(write).into_iter().flatten().find(|it| it.sample.is_master);
        self.at(as_master?)
    }
}
