//! A recording in memory, without the words of its writes and without its streams.

mod writes;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use self::writes::Writer;
pub(super) use self::writes::{Status, Target, Write, WriteId, Writes};
use super::findings::Unseen;
use crate::file::{Cut, Error, Reader};
use crate::record::{
    AofTail, ConnectionId, Ending, FileStamp, Header, MemberId, Moment, Record, Sample, StepKind,
};

pub(super) struct Recording<'a> {
    pub(super) folder: &'a Path,
    pub(super) cut: &'a Cut,
    /// This is the first run's, but for the name of the server.
    pub(super) header: Header,
    /// When each run began.
    pub(super) starts: Vec<Moment>,
    pub(super) end: Moment,
    pub(super) writes: Writes,
    pub(super) connections: Vec<Connection>,
    pub(super) processes: Vec<Process>,
    pub(super) samples: Vec<Sighting>,
    pub(super) resyncs: Vec<Resync>,
    pub(super) steps: Vec<Step>,
    pub(super) unreachable: Vec<(Moment, MemberId)>,
    pub(super) unseen: Vec<Unseen>,
}

pub(super) struct Connection {
    pub(super) node: MemberId,
    pub(super) opened: Moment,
    pub(super) client: String,
}

pub(super) struct Process {
    pub(super) member: MemberId,
    pub(super) started: Moment,
    pub(super) rdb: Option<FileStamp>,
    pub(super) aof: Option<AofTail>,
    pub(super) ended: Option<(Moment, Ending)>,
}

pub(super) struct Sighting {
    pub(super) told: Moment,
    /// This is an index into the processes.
    pub(super) process: usize,
    pub(super) sample: Sample,
}

pub(super) struct Resync {
    pub(super) at: Moment,
    pub(super) master: MemberId,
    pub(super) replica: MemberId,
    pub(super) id: String,
    pub(super) is_full: bool,
}

pub(super) struct Step {
    pub(super) at: Moment,
    pub(super) text: String,
    pub(super) kind: StepKind,
    pub(super) members: Vec<MemberId>,
}

/// What lasts no longer than a run.
#[derive(Default)]
struct Run {
    start: Moment,
    connections: HashMap<ConnectionId, Writer>,
    /// Each of these is an index into the unseen stretches, for one that has not ended.
    unseen: Vec<(Option<ConnectionId>, usize)>,
    has_ended: bool,
}

impl<'a> Recording<'a> {
    pub(super) fn load(folder: &'a Path, cut: &'a Cut) -> Result<Self, Error> {
        let (header, starts, end, writes, connections, processes) = Default::default();
        let (samples, resyncs, steps, unreachable, unseen) = Default::default();
        let mut recording = Self {
            folder,
            cut,
            header,
            starts,
            end,
            writes,
            connections,
            processes,
            samples,
            resyncs,
            steps,
            unreachable,
            unseen,
        };
        let mut last = None;
        for reader in Reader::all(folder, Some(cut))? {
            let mut reader = reader?;
            let start = recording.begin_run(&reader)?;
            last.take().into_iter().for_each(|run| recording.end_run(run, Some(start)));
            let run = last.insert(Run { start, ..Run::default() });
            recording.end = start;
            while let Some((place, at, record)) = reader.next()? {
                recording.end = recording.end.max(start.after(at.since_start()));
                recording.take(run, place, record);
            }
        }
        recording.end = recording.end.max(recording.now(cut));
        last.into_iter().for_each(|run| recording.end_run(run, None));
        recording.writes.count_words();
        Ok(recording)
    }

    /// The time of a cut of the last run.
    pub(super) fn now(&self, cut: &Cut) -> Moment {
        self.starts.last().copied().unwrap_or_default().after(cut.at.since_start())
    }

    pub(super) fn name(&self, member: MemberId) -> &str {
        &self.header.members[member.0]
    }

    pub(super) fn node_of(&self, write: &Write) -> MemberId {
        self.connections[write.connection].node
    }

    pub(super) fn shard_of(&self, node: MemberId) -> usize {
        node.0 / self.header.nodes_per_shard
    }

    /// `unix` counts from 1970.
    pub(super) fn moment_of(&self, unix: Duration) -> Moment {
        Moment(0).after(unix.saturating_sub(Duration::from_micros(self.header.unix_micros)))
    }

    fn begin_run(&mut self, reader: &Reader) -> Result<Moment, Error> {
        let header = &reader.header;
        if self.starts.is_empty() {
            self.header = header.clone();
        } else if (&self.header.members, self.header.nodes) != (&header.members, header.nodes) {
            return Err(reader.damage());
        }
        self.header.server.clone_from(&header.server);
        // The machine's clock may have been set back since the last run.
        let start = self.moment_of(Duration::from_micros(header.unix_micros));
        self.starts.push(start.max(self.end.after(Duration::from_micros(1))));
        Ok(self.starts[self.starts.len() - 1])
    }

    /// `next` is when the next run began.
    fn end_run(&mut self, run: Run, next: Option<Moment>) {
        let closed = next.map(|_| self.end);
        for writer in run.connections.into_values() {
            self.writes.close(writer, closed, self.header.unix_micros);
        }
        let to_ms = next.unwrap_or(self.end).ms();
        run.unseen.iter().for_each(|(_, index)| self.unseen[*index].to_ms = to_ms);
        let Some(next) = next else { return };
        if !run.has_ended && run.unseen.iter().all(|(connection, _)| connection.is_some()) {
            let why = "the supervisor died, or could not write its recording".to_owned();
            self.unseen.push(Unseen { from_ms: self.end.ms(), to_ms, why });
        }
        for process in &mut self.processes {
            process.ended.get_or_insert((next, Ending::Killed));
        }
    }

    fn take(&mut self, run: &mut Run, place: crate::file::Place, record: Record<'_>) {
        let (at, epoch) = (self.end, self.header.unix_micros);
        let (writes, start) = (&mut self.writes, run.start);
        match record {
            Record::Connected { connection, node, opened, client } => {
                let new = || Writer::new(self.connections.len());
                let index = run.connections.entry(connection).or_insert_with(new).connection;
                let opened = start.after(opened.since_start());
                match self.connections.get_mut(index) {
                    Some(known) => known.client = client,
                    None => self.connections.push(Connection { node, opened, client }),
                }
            }
            Record::Sent { connection, is_transaction, wants_reply, commands } => {
                if let Some(writer) = run.connections.get_mut(&connection) {
                    writes.on_sent(writer, at, place, commands, is_transaction, wants_reply);
                }
            }
            Record::Answered { connection, db, head } => {
                if let Some(writer) = run.connections.get_mut(&connection) {
                    writes.on_answered(writer, (at, place), db, head, epoch);
                }
            }
            Record::Delivered { connection, answers } => {
                if let Some(writer) = run.connections.get_mut(&connection) {
                    writes.on_delivered(writer, answers);
                }
            }
            Record::Confirmed(connection) => {
                run.connections.get_mut(&connection).into_iter().for_each(|it| writes.confirm(it));
            }
            Record::Closed(connection) => {
                let writer = run.connections.remove(&connection);
                writer.into_iter().for_each(|writer| writes.close(writer, Some(at), epoch));
                for (_, index) in run.unseen.extract_if(.., |(it, _)| *it == Some(connection)) {
                    self.unseen[index].to_ms = at.ms();
                }
            }
            Record::Script(body) => _ = writes.scripts.learn(body),
            Record::Unreachable(node) => self.unreachable.push((at, node)),
            Record::Resync { master, replica, id, is_full } => {
                self.resyncs.push(Resync { at, master, replica, id, is_full });
            }
            Record::Stream { .. } => {}
            Record::Sample(sample) => {
                let process = self.processes.iter().rposition(|it| it.member == sample.node);
                let sample = Sample { asked: start.after(sample.asked.since_start()), ..sample };
                self.samples.extend(process.map(|process| Sighting { told: at, process, sample }));
            }
            Record::Started { member, rdb, aof } => {
                self.stop(member, Ending::Killed);
                self.processes.push(Process { member, started: at, rdb, aof, ended: None });
            }
            Record::Stopped { member, ending } => self.stop(member, ending),
            Record::Step { text, kind, members } => {
                self.steps.push(Step { at, text, kind, members })
            }
            Record::Unseen { connection, mut why } => {
                if let Some(writer) = connection.and_then(|it| run.connections.get(&it)) {
                    let client = &self.connections[writer.connection].client;
                    why = format!("the connection {client} was not followed, since {why}");
                }
                run.unseen.push((connection, self.unseen.len()));
                self.unseen.push(Unseen { from_ms: at.ms(), to_ms: at.ms(), why });
            }
            Record::Ended => run.has_ended = true,
        }
    }

    /// A node that is dead can still lose power, and with it what it had not fsynced.
    fn stop(&mut self, member: MemberId, ending: Ending) {
        if let Some(process) = self.processes.iter_mut().rfind(|it| it.member == member) {
            let (_, first) = process.ended.get_or_insert((self.end, ending));
            *first = if ending == Ending::PoweredOff { ending } else { *first };
        }
    }
}
