//! Takes the bytes that pass the proxy, and records the writes among them. It sends nothing itself.

mod conversation;
mod pubsub;
mod secrets;
mod tape;

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use self::conversation::Conversation;
use self::tape::Tape;
use crate::file::Cut;
use crate::record::{ConnectionId, Header, MemberId, Moment, Record, Sample};

/// All connections together may have so much of unfinished requests and transactions.
const MOST_HELD_BYTES: usize = 256 << 20;
/// For so long after a write or an order, every sample is kept. Later, only those with news are.
const AFTERMATH: Duration = Duration::from_secs(3);
/// A client that tries in a tight loop must not fill the recording.
const BETWEEN_FAILURES: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub enum Caller {
    Client(SocketAddr),
    Node(MemberId),
}

pub struct Recorder {
    tape: Tape,
    conversations: HashMap<ConnectionId, Conversation>,
    opened: u64,
    held_bytes: usize,
    /// These are the last that were kept.
    samples: Vec<Option<Sample>>,
    last_failure: Vec<Moment>,
}

impl Recorder {
    /// Begins a new run in the folder, whose runs together may take `limit` bytes.
    pub fn create(folder: &Path, header: &Header, limit: u64) -> io::Result<Self> {
        Ok(Self {
            tape: Tape::create(folder, header, limit)?,
            conversations: HashMap::new(),
            opened: 0,
            held_bytes: 0,
            samples: vec![None; header.nodes],
            last_failure: vec![Moment(0); header.nodes],
        })
    }

    /// Leaves a run that tells the audit of a time in which nothing was recorded.
    pub fn mark_unrecorded(folder: &Path, header: &Header) -> io::Result<()> {
        let mut tape = Tape::create(folder, header, u64::MAX)?;
        let why = "the cluster ran with --no-record".to_owned();
        tape.note(&Record::Unseen { connection: None, why });
        tape.cut().failure.map_or(Ok(()), |why| Err(io::Error::other(why)))
    }

    /// Takes the server's own list of its write commands, which may have more than ours.
    pub fn learn(&mut self, write_commands: HashSet<Vec<u8>>) {
        self.tape.write_commands = Some(write_commands);
    }

    pub fn now(&mut self) -> Moment {
        self.tape.tick()
    }

    /// Gives `None` unless both ends are clients or nodes.
    pub fn connect(&mut self, caller: Caller, node: MemberId) -> Option<ConnectionId> {
        self.samples.get(node.0)?;
        if let Caller::Node(caller) = caller {
            self.samples.get(caller.0)?;
        }
        self.opened += 1;
        let id = ConnectionId(self.opened);
        self.conversations.insert(id, Conversation::new(id, caller, node, self.tape.tick()));
        Some(id)
    }

    /// The bytes are about to be given to the node.
    pub fn requests(&mut self, id: ConnectionId, bytes: &[u8]) {
        let room = MOST_HELD_BYTES.saturating_sub(self.held_bytes);
        self.with(id, |conversation, tape| match bytes.len() <= room {
            true => conversation.on_requests(tape, bytes),
            false => conversation.lose_track(tape, "its unfinished requests took over 256 MiB"),
        });
    }

    /// The bytes have just come from the node.
    pub fn replies(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.with(id, |conversation, tape| conversation.on_replies(tape, bytes));
    }

    /// So many more of those bytes have been given to the caller.
    pub fn delivered(&mut self, id: ConnectionId, len: usize) {
        self.with(id, |conversation, tape| conversation.on_delivered(tape, len));
    }

    /// The caller has closed its end, so it has given up on any reply that is still to come.
    pub fn hang_up(&mut self, id: ConnectionId) {
        self.with(id, |conversation, _| conversation.hang_up());
    }

    pub fn close(&mut self, id: ConnectionId) {
        self.with(id, Conversation::close);
        self.conversations.remove(&id);
    }

    pub fn unreachable(&mut self, node: MemberId) {
        let now = self.tape.tick();
        if let Some(last) = self.last_failure.get_mut(node.0)
            && last.after(BETWEEN_FAILURES) < now
        {
            *last = now;
            self.tape.note_traffic(&Record::Unreachable(node));
        }
    }

    /// Whether the node has given a sign that its role or its replication id has changed.
    pub fn take_wish_for_sample(&mut self, node: MemberId) -> bool {
        std::mem::take(&mut self.tape.nodes[node.0].wants_sample)
    }

    pub fn sample(&mut self, sample: Sample) {
        let is_recent = self.tape.tick() < self.tape.last_activity.after(AFTERMATH);
        self.tape.nodes[sample.node.0].is_master = sample.is_master;
        let last = &mut self.samples[sample.node.0];
        // Pings and the Sentinels' messages move the offset on an idle node too.
        let is_news = last.as_ref().is_none_or(|last| {
            Sample { asked: last.asked, offset: last.offset, ..sample.clone() } != *last
        });
        if is_recent || is_news {
            *last = Some(sample.clone());
            self.tape.note(&Record::Sample(sample));
        }
    }

    /// Records what the supervisor has done or seen.
    pub fn note(&mut self, record: &Record<'_>) {
        self.tape.last_activity = self.tape.tick();
        self.tape.note(record);
    }

    /// Writes out all that has been recorded.
    pub fn cut(&mut self) -> Cut {
        self.tape.cut()
    }

    fn with(&mut self, id: ConnectionId, act: impl FnOnce(&mut Conversation, &mut Tape)) {
        let Some(conversation) = self.conversations.get_mut(&id) else { return };
        self.tape.tick();
        self.held_bytes -= conversation.held_bytes();
        act(conversation, &mut self.tape);
        self.held_bytes += conversation.held_bytes();
    }
}
