//! Where each term's data came from: a promotion, or a start on files that an earlier process left.

use std::time::Duration;

use lastwrite_scenario::Cause;

use super::load::{Process, Recording, Sighting};
use super::terms::{TermId, Terms};
use crate::record::{AofPosition, AofTail, Ending, FileStamp, Moment, StepKind};

/// A file's time comes from a coarser clock than the recording's.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

pub(super) struct Origin<'a> {
    pub(super) at: Moment,
    pub(super) parent: Option<TermId>,
    pub(super) extent: Extent<'a>,
    /// Why the term lacks whatever it has not taken over.
    pub(super) cause: Cause,
    pub(super) why: String,
}

/// How much of its parent's data a term began with.
#[derive(Clone, Copy)]
pub(super) enum Extent<'a> {
    /// It has none, not even of what the parent began with.
    Nothing,
    /// It has all up to this offset of the parent's stream.
    Stream(u64),
    /// It has all up to the end of the parent's AOF. After a kill, only a write that was put off is missing.
    Aof { tail: &'a AofTail, was_killed: bool },
    /// It has all up to the first offset, and all that was done before `from`. It has nothing beyond
    /// the second, and nothing that was sent after `to`.
    Between { offsets: [Option<u64>; 2], from: Option<Moment>, to: Moment },
    /// It may have anything, of any earlier term.
    Unknown,
}

struct Boot<'a, 'b> {
    recording: &'a Recording<'a>,
    terms: &'b Terms<'a>,
    process: &'a Process,
}

impl AofPosition {
    /// One number for both parts, in their order.
    pub(super) fn offset(self) -> u64 {
        (u64::from(self.increment) << 40).saturating_add(self.byte).min(i64::MAX as u64)
    }
}

impl AofTail {
    pub(super) fn end(&self) -> u64 {
        self.start.offset() + self.bytes.len() as u64
    }
}

pub(super) fn of<'a>(recording: &'a Recording<'a>, terms: &Terms<'a>, term: TermId) -> Origin<'a> {
    let first = terms.first(term);
    let (node, process) = (first.sample.node, &recording.processes[first.process]);
    let before = terms.before(node, first.told).next();
    let former = first.sample.former.as_ref();
    let fork = former.and_then(|(id, offset)| Some((terms.with_id(id)?, Extent::Stream(*offset))));
    let held = before.and_then(|it| terms.at(it));
    let (at, (source, cause, why)) = match before.filter(|it| it.process == first.process) {
        Some(before) => {
            // A replica may drop its data for a snapshot that it never gets whole.
            let last_resync = recording
                .resyncs
                .iter()
                .rfind(|it| it.replica == node && (process.started..first.told).contains(&it.at));
            let was_loading =
                last_resync.is_some_and(|it| terms.with_id(&it.id) != fork.map(|it| it.0));
            let has_shrunk = first.sample.keys < before.sample.keys || first.sample.keys == 0;
            let fork = fork.filter(|_| !(was_loading && has_shrunk));
            (first.told, (fork, Cause::NotReplicated, "was promoted without them"))
        }
        None => (process.started, Boot { recording, terms, process }.explain(first, fork)),
    };
    // Only damaged samples could make a term its own ancestor.
    let source = source.filter(|(parent, _)| *parent < term);
    let (parent, extent) =
        source.map_or((held, Extent::Unknown), |(it, extent)| (Some(it), extent));
    let why = format!("{} {why}", recording.name(node));
    Origin { at, parent: parent.filter(|it| *it < term), extent, cause, why }
}

type Source<'a> = Option<(TermId, Extent<'a>)>;

impl<'a> Boot<'a, '_> {
    fn explain(&self, first: &Sighting, fork: Source<'a>) -> (Source<'a>, Cause, &'static str) {
        let last = self.earlier().next();
        let nothing = last.and_then(|it| self.terms.at(it)).map(|held| (held, Extent::Nothing));
        let had = |kind| {
            let span =
                last.map_or(Moment(0), |it| self.process_of(it).started)..self.process.started;
            let mut steps = self.recording.steps.iter().filter(|it| span.contains(&it.at));
            steps.any(|it| it.kind == kind && it.members.contains(&self.process.member))
        };
        let lost_power = last.is_some_and(|it| self.ending_of(it) == Some(Ending::PoweredOff));
        let was_replica = last.is_some_and(|it| !it.sample.is_master);
        match (first.sample.has_aof, &self.process.aof, self.process.rdb) {
            _ if had(StepKind::Damages) => (None, Cause::Damaged, "started from a damaged file"),
            (_, None, None) if fork.is_some() => {
                (fork, Cause::NotReplicated, "was promoted without them")
            }
            (_, None, None) if had(StepKind::Wipes) => {
                (nothing, Cause::Damaged, "started empty, from a wiped disk")
            }
            (_, None, None) => (nothing, Cause::NotSaved, "started empty, with no snapshot or AOF"),
            (true, Some(tail), _) => {
                let source = fork.or_else(|| self.source_of_aof(tail));
                match lost_power {
                    true => (source, Cause::NotFsynced, "lost power before it had fsynced them"),
                    false if was_replica => {
                        (source, Cause::NotReplicated, "had not received them as a replica")
                    }
                    false => (source, Cause::NotWritten, "started from an AOF that lacked them"),
                }
            }
            (false, _, Some(stamp)) => {
                let source = fork.or_else(|| self.source_of_rdb(stamp));
                (source, Cause::NotSaved, "started from a snapshot that lacked them")
            }
            _ => {
                let source = fork.or(nothing.filter(|_| first.sample.keys == 0));
                (source, Cause::NotLoaded, "started without loading the file that it had")
            }
        }
    }

    fn source_of_aof(&self, tail: &'a AofTail) -> Source<'a> {
        // An AOF that is made anew counts its increments from the start again.
        let processes = self.recording.processes.iter();
        let mut earlier = processes
            .filter(|it| it.member == self.process.member && it.started < self.process.started);
        let made = earlier.rfind(|it| it.aof.is_none()).map_or(Moment(0), |it| it.started);
        let is_stored =
            |it: &&Sighting| it.sample.aof_end.is_some_and(|end| end.offset() <= tail.end());
        let last = self.earlier().next()?;
        let stored = self.earlier().take_while(|it| made < it.told).find(is_stored)?;
        let term = self.terms.at(last).filter(|term| self.terms.at(stored) == Some(*term))?;
        let extent = match self.ending_of(last)? {
            Ending::ShutDown { .. } if stored.told == last.told => self.all_of(last, term),
            ending if self.is_own(last, term) => {
                Extent::Aof { tail, was_killed: ending == Ending::Killed }
            }
            _ => {
                let has_all = |it: &&Sighting| {
                    it.sample.aof_end.is_some_and(|end| tail.end() <= end.offset())
                };
                let covering =
                    self.earlier().take_while(|it| stored.told <= it.told).filter(has_all).last();
                let offsets = [Some(stored), covering].map(|it| Some(it?.sample.offset));
                Extent::Between { offsets, from: None, to: self.process_of(last).ended?.0 }
            }
        };
        Some((term, extent))
    }

    /// A snapshot of a node that has no backlog does not tell its offset.
    fn source_of_rdb(&self, stamp: FileStamp) -> Source<'a> {
        let shows_it = |it: &&Sighting| it.sample.rdb == Some(stamp);
        let first_with = self.earlier().take_while(shows_it).last();
        let mut without = self.earlier().skip_while(|it| shows_it(it));
        let Some(last) = without.clone().next() else {
            // It is older than the recording.
            return Some((self.terms.at(self.earlier().next()?)?, Extent::Nothing));
        };
        let (ended, ending) = self.process_of(last).ended?;
        let written_by =
            first_with.filter(|it| it.process == last.process).map_or(ended, |it| it.told);
        let modified = self.recording.moment_of(Duration::from_nanos(stamp.modified_nanos));
        // The user may have put the file there.
        if modified.after(CLOCK_SLACK * 60) < last.sample.asked
            || written_by.after(CLOCK_SLACK) < modified
        {
            return None;
        }
        let term = self.terms.at(last)?;
        if ending == (Ending::ShutDown { has_saved: true }) && written_by == ended {
            return Some((term, self.all_of(last, term)));
        }
        let idle =
            without.find(|it| !it.sample.is_saving).filter(|it| self.terms.at(it) == Some(term))?;
        Some((term, self.at_least(idle, term, written_by)))
    }

    /// The process has stored all that it had when it ended.
    fn all_of(&self, last: &Sighting, term: TermId) -> Extent<'a> {
        let to = self.process_of(last).ended.map_or(self.process.started, |(at, _)| at);
        match self.is_own(last, term) {
            true => Extent::Between { offsets: [None; 2], from: Some(to), to },
            false => self.at_least(last, term, to),
        }
    }

    fn at_least(&self, stored: &Sighting, term: TermId, to: Moment) -> Extent<'a> {
        let is_own = self.is_own(stored, term);
        let offsets = [(!is_own).then_some(stored.sample.offset), None];
        Extent::Between { offsets, from: is_own.then_some(stored.sample.asked), to }
    }

    /// The latest comes first.
    fn earlier(&self) -> impl Iterator<Item = &'a Sighting> + Clone {
        self.terms.before(self.process.member, self.process.started)
    }

    fn is_own(&self, sighting: &Sighting, term: TermId) -> bool {
        self.terms.first(term).process == sighting.process
    }

    fn process_of(&self, sighting: &Sighting) -> &'a Process {
        &self.recording.processes[sighting.process]
    }

    fn ending_of(&self, sighting: &Sighting) -> Option<Ending> {
        self.process_of(sighting).ended.map(|(_, ending)| ending)
    }
}
