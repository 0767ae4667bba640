//! What all connections share: the clock, the file and its limit, and what is known of the nodes.

#![expect(clippy::disallowed_methods, reason = "real processes run in real time")]

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::time::Instant;

use lastwrite_commands::{Flags, resolve};
use lastwrite_node::{Position, ReplicationId};
use lastwrite_resp::Args;
use lastwrite_wire::is;

use crate::file::{Cut, Writer};
use crate::record::{Header, Moment, Record};

/// This part of the limit is kept for the nodes' roles, which decide about the writes before it.
const RESERVE_DIVISOR: u64 = 16;
const SCRIPTS: [&str; 3] = ["eval", "evalsha", "fcall"];
/// These may carry a password, and our table does not have all of their forms.
const NEVER_RECORDED: [&str; 5] = ["acl", "auth", "config", "hello", "sentinel"];

pub(super) struct Tape {
    writer: Writer,
    limit: u64,
    began: Instant,
    now: Moment,
    is_full: bool,
    failure: Option<String>,
    /// How far each stream has been recorded.
    streams: HashMap<ReplicationId, (String, u64)>,
    pub(super) members: Vec<String>,
    pub(super) nodes: Vec<Node>,
    pub(super) write_commands: Option<HashSet<Vec<u8>>>,
    pub(super) last_activity: Moment,
}

#[derive(Clone, Default)]
pub(super) struct Node {
    pub(super) is_master: bool,
    pub(super) wants_sample: bool,
    /// It was last granted a full resync at this position.
    pub(super) granted: Option<Position>,
}

impl Tape {
    pub(super) fn create(folder: &Path, header: &Header, limit: u64) -> io::Result<Self> {
        Ok(Self {
            writer: Writer::create(folder, header)?,
            limit,
            began: Instant::now(),
            now: Moment(0),
            is_full: false,
            failure: None,
            streams: HashMap::new(),
            members: header.members.clone(),
            nodes: vec![Node::default(); header.nodes],
            write_commands: None,
            last_activity: Moment(0),
        })
    }

    /// Sets the time of the records that follow.
    pub(super) fn tick(&mut self) -> Moment {
        self.now = Moment((self.now.0 + 1).max(self.began.elapsed().as_micros() as u64));
        self.now
    }

    pub(super) fn now(&self) -> Moment {
        self.now
    }

    pub(super) fn may_write(&self, args: Args<'_>) -> bool {
        if SCRIPTS.iter().any(|name| is(args, &[name])) {
            return true;
        } else if let Ok(command) = resolve(args) {
            return command.flags.contains(Flags::WRITE);
        }
        let Some(names) = &self.write_commands else {
            return !NEVER_RECORDED.iter().any(|name| is(args, &[name]));
        };
        let with_subcommand = [args.at(0), b"|", args.get(1).unwrap_or_default()].concat();
        [args.at(0), &with_subcommand].iter().any(|it| names.contains(&it.to_ascii_lowercase()))
    }

    /// Several replicas get the same stream, which is recorded once.
    pub(super) fn note_stream(&mut self, Position { id, offset }: Position, bytes: &[u8]) {
        let (name, end) = self.streams.remove(&id).unwrap_or_else(|| (id.to_string(), 0));
        let offset = offset.0;
        let known = end.saturating_sub(offset).min(bytes.len() as u64);
        if let new @ [_, ..] = &bytes[known as usize..] {
            self.note_traffic(&Record::Stream { id: &name, offset: offset + known, bytes: new });
        }
        self.streams.insert(id, (name, end.max(offset + bytes.len() as u64)));
    }

    pub(super) fn note_traffic(&mut self, record: &Record<'_>) {
        let len = match record {
            Record::Sent { commands: bytes, .. } | Record::Stream { bytes, .. } => bytes.len(),
            Record::Script(bytes) => bytes.len(),
            _ => 0,
        };
        let has_room = self.len() + len as u64 <= self.limit - self.limit / RESERVE_DIVISOR;
        if !has_room && !std::mem::replace(&mut self.is_full, true) {
            let why = format!("the recording had reached its limit of {} bytes", self.limit);
            self.note(&Record::Unseen { connection: None, why });
        }
        if !self.is_full {
            self.note(record);
        }
    }

    pub(super) fn note(&mut self, record: &Record<'_>) {
        if self.failure.is_none() && self.limit < self.len() {
            self.failure = Some(format!("it is past its limit of {} bytes", self.limit));
        }
        if self.failure.is_none() {
            self.failure = self.writer.write(&(self.now, record)).err().map(|it| it.to_string());
        }
    }

    pub(super) fn cut(&mut self) -> Cut {
        let flushed = self.writer.flush().err().map(|cause| cause.to_string());
        self.failure = self.failure.take().or(flushed);
        let (at, failure) = (self.tick(), self.failure.clone());
        Cut { run: self.writer.run, len: self.writer.len, at, failure }
    }

    fn len(&self) -> u64 {
        self.writer.earlier_len + self.writer.len
    }
}
