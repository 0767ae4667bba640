//! The first witness: whether each write is in the history of a present master.

use std::collections::HashMap;

use lastwrite_scenario::Cause;

use super::Present;
use super::align::{Aligner, Checkpoint, Span};
use super::effects::Effect;
use super::load::{Recording, Sighting, Write, WriteId};
use super::origins::{self, Extent, Origin};
use super::terms::{TermId, Terms};
use super::units::Units;
use crate::file::{Error, Reader};
use crate::record::{Moment, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Presence {
    Held,
    /// It was acknowledged, but has changed nothing.
    Idle,
    Dropped(Reason),
    /// If it is missing, this is the reason.
    Unknown(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// This term did not take it over.
    Origin(TermId),
    /// This term went on meanwhile, on another node.
    Elsewhere(TermId),
    Evicted,
    Migrated,
    NoMaster,
    /// No sample shows that its node was a master.
    Stray,
    Unexplained,
}

pub(super) struct History<'a> {
    recording: &'a Recording<'a>,
    pub(super) terms: &'a Terms<'a>,
    origins: Vec<Origin<'a>>,
    /// For each shard, the terms that its master's data has been through, the latest first.
    lines: Vec<Vec<TermId>>,
    pub(super) presences: Vec<Presence>,
    /// Whether each write has been seen in a stream.
    pub(super) is_found: Vec<bool>,
    /// For each shard, no key has been evicted from its master's data since then.
    last_evictions: Vec<Moment>,
}

impl<'a> History<'a> {
    pub(super) fn trace(
        recording: &'a Recording<'a>,
        terms: &'a Terms<'a>,
        present: &Present,
    ) -> Result<Self, Error> {
        let term_ids = || (0..terms.all.len()).map(TermId);
        let origins = Vec::from_iter(term_ids().map(|it| origins::of(recording, terms, it)));
        let mut lines =
            vec![Vec::new(); recording.header.nodes.div_ceil(recording.header.nodes_per_shard)];
        let mut spare = Vec::new();
        for &master in present.masters.iter().filter(|_| present.cut.failure.is_none()) {
            let last = terms.last_of(master).filter(|it| it.sample.is_master);
            let line =
                std::iter::successors(last.and_then(|it| terms.at(it)), |it| origins[it.0].parent);
            // A replica of a Cluster may have moved to another shard than that of its name.
            match &mut lines[recording.shard_of(master)] {
                own if own.is_empty() => *own = line.collect(),
                _ => spare.push(line.collect()),
            }
        }
        lines.iter_mut().filter(|it| it.is_empty()).zip(spare).for_each(|(own, line)| *own = line);
        let last_evictions = lines.iter().map(|line| last_eviction(terms, line)).collect();
        let (count, presences, is_found) = (recording.writes.all.len(), Vec::new(), Vec::new());
        let mut history =
            Self { recording, terms, origins, lines, presences, is_found, last_evictions };
        history.is_found = vec![false; count];
        let mut of_terms = vec![Vec::new(); terms.all.len()];
        for (id, write) in recording.writes.iter() {
            history.presences.push(history.of_stray(write));
            terms.of_write(write).into_iter().for_each(|term| of_terms[term.0].push(id));
        }
        for (term, spans) in term_ids().zip(history.align_streams(&of_terms)?) {
            history.decide(term, &of_terms[term.0], &spans);
        }
        Ok(history)
    }

    pub(super) fn may_be_evicted(&self, write: &Write) -> bool {
        write.sent < self.last_evictions[self.recording.shard_of(self.recording.node_of(write))]
    }

    /// Whether the data of the write's shard has been through a failover or a restart.
    pub(super) fn has_break(&self, write: &Write) -> bool {
        let line = &self.lines[self.recording.shard_of(self.recording.node_of(write))];
        line.iter().skip(1).any(|it| self.terms.first(*it).sample.is_master)
    }

    pub(super) fn explain(&self, reason: Reason) -> (Cause, String) {
        let (cause, why) = match reason {
            Reason::Origin(term) => {
                return (self.origins[term.0].cause, self.origins[term.0].why.clone());
            }
            Reason::Elsewhere(term) => {
                let master = self.recording.name(self.terms.all[term.0].node);
                return (
                    Cause::NotReplicated,
                    format!("{master} was master and never received them"),
                );
            }
            Reason::Evicted => (Cause::Evicted, "keys were evicted under maxmemory"),
            Reason::Migrated => (Cause::Stranded, "their keys were moved between shards"),
            Reason::NoMaster => (Cause::Unexplained, "their master cannot be read"),
            Reason::Stray => (Cause::NotReplicated, "their node was not seen as a master"),
            Reason::Unexplained => (
                Cause::Unexplained,
                "the master lacks them, and nothing that was recorded explains why",
            ),
        };
        (cause, why.to_owned())
    }

    fn align_streams(&self, of_terms: &[Vec<WriteId>]) -> Result<Vec<Vec<Span>>, Error> {
        let (recording, terms) = (self.recording, self.terms);
        let checkpoints = |index: usize| {
            // A term that has forked from another goes on counting from there.
            let fork = terms.first(TermId(index)).sample.former.as_ref().map(|(_, offset)| {
                Checkpoint { asked: Moment(0), told: Moment(0), offset: *offset, is_counting: true }
            });
            let own = terms
                .sightings(TermId(index))
                .map(|it| checkpoint(it, it.sample.offset, it.sample.has_backlog));
            Vec::from_iter(fork.into_iter().chain(own))
        };
        let aligners = (of_terms.iter().enumerate())
            .map(|(index, ids)| Aligner::new(&recording.writes, ids, &checkpoints(index)));
        let (mut aligners, mut streams) = (Vec::from_iter(aligners), HashMap::<_, Units>::new());
        for (reader, start) in
            Reader::all(recording.folder, Some(recording.cut))?.zip(&recording.starts)
        {
            let mut reader = reader?;
            while let Some((_, at, record)) = reader.next()? {
                if let Record::Stream { id, offset, bytes } = record
                    && let Some(TermId(term)) = terms.with_id(id)
                {
                    let seen = start.after(at.since_start());
                    streams
                        .entry(term)
                        .or_default()
                        .feed(offset, bytes, |unit| aligners[term].take(unit, seen));
                }
            }
        }
        Ok(aligners.into_iter().map(Aligner::finish).collect())
    }

    /// `spans` has the places of the term's writes in its stream.
    fn decide(&mut self, term: TermId, ids: &[WriteId], spans: &[Span]) {
        let writes = &self.recording.writes;
        let own_line = &self.lines[self.recording.shard_of(self.terms.all[term.0].node)];
        let line = self.lines.iter().find(|line| line.contains(&term)).unwrap_or(own_line);
        // These have come after it, the latest first. The last of them is its heir.
        let later = line.iter().position(|it| *it == term).map(|index| &line[..index]);
        let heir = later.and_then(<[TermId]>::last).map(|it| (*it, self.origins[it.0].extent));
        let in_aof = match heir {
            Some((_, Extent::Aof { tail, .. })) => {
                let own = self
                    .terms
                    .sightings(term)
                    .filter_map(|it| Some(checkpoint(it, it.sample.aof_end?.offset(), true)));
                let mut aligner = Aligner::new(writes, ids, &Vec::from_iter(own));
                Units::default().feed(tail.start.offset(), &tail.bytes, |unit| {
                    aligner.take(unit, Moment::NEVER)
                });
                aligner.finish()
            }
            _ => Vec::new(),
        };
        let is_break =
            |it: &&TermId| matches!(self.origins[it.0].extent, Extent::Nothing | Extent::Unknown);
        let last_break = later.unwrap_or_default().iter().find(is_break).copied();
        for (index, (&id, span)) in ids.iter().zip(spans).enumerate() {
            let write = &writes[id];
            let is_taken_over = heir.map_or(Some(true), |(_, extent)| match extent {
                Extent::Nothing | Extent::Unknown => Some(true),
                Extent::Stream(offset) => span.is_within(offset),
                Extent::Aof { tail, was_killed } => {
                    let is_doubtful = was_killed && write.effect < Effect::Sure;
                    in_aof[index]
                        .is_within(tail.end())
                        .filter(|is_within| *is_within || !is_doubtful)
                }
                Extent::Between { offsets, from, to } => {
                    let [least, most] = offsets.map(|offset| span.is_within(offset?));
                    let is_within = least == Some(true) || from.is_some_and(|it| write.done < it);
                    (is_within || most == Some(false) || to < write.sent).then_some(is_within)
                }
            });
            let is_absent = span.is_absent() || in_aof.get(index).is_some_and(|it| it.is_absent());
            let is_recognisable = write.is_script || !writes.targets(write).is_empty();
            let by_heir = Reason::Origin(heir.map_or(term, |(heir, _)| heir));
            self.is_found[id.0] = span.is_found;
            self.presences[id.0] = match (is_taken_over, last_break) {
                _ if write.effect == Effect::Possible && is_absent && is_recognisable => {
                    Presence::Idle
                }
                _ if later.is_none() => self.off_the_line(line, write),
                (_, Some(last)) if matches!(self.origins[last.0].extent, Extent::Unknown) => {
                    Presence::Unknown(if is_taken_over == Some(false) {
                        by_heir
                    } else {
                        Reason::Origin(last)
                    })
                }
                (Some(false), _) => Presence::Dropped(self.blame(by_heir, write)),
                (_, Some(last)) => Presence::Dropped(Reason::Origin(last)),
                (Some(true), None) => Presence::Held,
                (None, None) => Presence::Unknown(by_heir),
            };
        }
    }

    /// No present master's data has been through the write's term.
    fn off_the_line(&self, line: &[TermId], write: &Write) -> Presence {
        let count = line.iter().take_while(|it| write.sent < self.origins[it.0].at).count();
        let (later, earlier) = line.split_at(count);
        let unknown = later.iter().find(|it| matches!(self.origins[it.0].extent, Extent::Unknown));
        match (unknown, later.last(), earlier.first()) {
            (Some(unknown), ..) => Presence::Unknown(Reason::Origin(*unknown)),
            (_, Some(next), _) => Presence::Dropped(Reason::Origin(*next)),
            (.., Some(current)) => Presence::Dropped(Reason::Elsewhere(*current)),
            _ => Presence::Unknown(Reason::NoMaster),
        }
    }

    /// A master that has been replaced may go on acknowledging writes.
    fn blame(&self, reason: Reason, write: &Write) -> Reason {
        match reason {
            Reason::Origin(heir) if self.origins[heir.0].at < write.sent => Reason::Elsewhere(heir),
            other => other,
        }
    }

    /// A script that a read-only replica has run to its end has written nothing.
    fn of_stray(&self, write: &Write) -> Presence {
        let is_read_only = |it: Option<&Sighting>| it.is_some_and(|it| it.sample.is_read_only);
        match write.effect == Effect::Possible
            && self.terms.around(write).into_iter().all(is_read_only)
        {
            true => Presence::Idle,
            false => Presence::Unknown(Reason::Stray),
        }
    }
}

fn checkpoint(sighting: &Sighting, offset: u64, is_counting: bool) -> Checkpoint {
    Checkpoint { asked: sighting.sample.asked, told: sighting.told, offset, is_counting }
}

fn last_eviction(terms: &Terms<'_>, line: &[TermId]) -> Moment {
    let rises = line.iter().flat_map(|term| {
        let before = [0].into_iter().chain(terms.sightings(*term).map(|it| it.sample.evicted_keys));
        terms.sightings(*term).zip(before).filter(|(it, count)| it.sample.evicted_keys != *count)
    });
    rises.map(|(sighting, _)| sighting.told).max().unwrap_or_default()
}
