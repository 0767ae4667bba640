//! What the clients sent, and what they were told. Times count from time zero.
//!
//! The history does no I/O. Every client records its requests as it sends them, and then hands
//! over the replies in order.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use lastwrite_resp::{Frame, encode_command};
use lastwrite_scenario::{Action, Confirm, FiredStep, NodeId, StoredKey};

use crate::{Effect, Key, Service};

/// This stands for the client of the keys that were on disk at the start. No client can have this name.
const PRELOAD_CLIENT: &str = "(rdb file)";

#[derive(Clone, Default)]
pub struct History {
    connections: Vec<Connection>,
    operations: Vec<Operation>,
    steps: Vec<FiredStep>,
    stamps: u64,
    /// The writes that fell due while their client had no connection.
    pub unsent: u64,
    /// Each client adds its own when it has stopped.
    pub services: Vec<Service>,
    /// A node does nothing else while it runs a `MIGRATE`.
    pub migrations: Vec<(NodeId, Range<Duration>)>,
}

/// An index into [`History::steps`].
#[derive(Clone, Copy)]
pub struct Firing(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(usize);

/// An index into [`History::operations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OperationId(pub usize);

#[derive(Clone, Debug)]
pub struct Connection {
    pub node: NodeId,
    /// The client's end, which the node knows as its peer.
    pub peer: SocketAddr,
    /// The name of the client, unless the connection is for `send` steps.
    pub client: Option<String>,
    pub closed: Option<Duration>,
    db: u32,
    requests: u64,
    due: VecDeque<Due>,
}

/// A reply that a connection still owes.
#[derive(Clone, Copy, Debug)]
enum Due {
    /// The history does not keep this one, as with the reply to `MULTI` or to an application's read.
    Ignored,
    Answer(OperationId),
    Confirmation(OperationId),
}

/// A time, and a place in the order of all that the history records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    order: u64,
    pub at: Duration,
}

/// One command or transaction.
#[derive(Clone, Debug)]
pub struct Operation {
    pub id: OperationId,
    pub connection: ConnectionId,
    /// The number of its last command on that connection, counted from 1.
    pub request: u64,
    pub effect: Effect,
    pub sent: Stamp,
    pub answer: Option<Answer>,
    pub confirmation: Option<Box<Confirmation>>,
    /// Whether its application found its trace on the surviving master, if it can tell.
    pub was_found: Option<bool>,
    /// The earlier attempt at the same write, which got no answer.
    pub retry_of: Option<OperationId>,
    /// Its client has sent the write again, so the later operation stands for it.
    pub is_superseded: bool,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub stamp: Stamp,
    pub reply: Frame,
}

#[derive(Clone, Debug)]
pub struct Confirmation {
    pub asked: Confirm,
    pub answer: Option<Answer>,
}

/// What a client knows about its operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Acknowledged,
    Rejected,
    Unknown,
}

/// How many copies a confirmation reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Copies {
    /// The node's own AOF; always zero for `WAIT`.
    pub local: u32,
    pub replicas: u32,
}

impl History {
    /// A list that grows by doubling would be the largest part of a run's memory.
    pub fn reserve(&mut self, operations: usize) {
        self.operations.reserve_exact(operations);
    }

    /// `requests` were already sent and answered on the connection, as `AUTH` is.
    pub fn connect(&mut self, node: NodeId, peer: SocketAddr, requests: u64) -> ConnectionId {
        let (client, closed, due) = (None, None, VecDeque::new());
        self.connections.push(Connection { node, peer, client, closed, db: 0, requests, due });
        ConnectionId(self.connections.len() - 1)
    }

    /// Records a request as sent. One without an effect is only counted, so that the later ones
    /// keep the numbers by which the node knows them.
    pub fn record(
        &mut self,
        id: ConnectionId,
        effect: Option<Effect>,
        at: Duration,
    ) -> Option<OperationId> {
        let request = self.connections[id.0].requests + 1;
        let operation = effect.map(|effect| self.add(id, request, effect, at));
        self.expect_reply(id, operation.map_or(Due::Ignored, Due::Answer));
        operation
    }

    /// Records a `WAIT` or `WAITAOF` as sent, on the connection of the write that it is about.
    pub fn record_confirmation(&mut self, write: OperationId, asked: Confirm) {
        self.operations[write.0].confirmation =
            Some(Box::new(Confirmation { asked, answer: None }));
        self.expect_reply(self.operations[write.0].connection, Due::Confirmation(write));
    }

    /// Appends an effect's commands and its confirmation to `out`, and records them as sent.
    pub fn send(
        &mut self,
        id: ConnectionId,
        effect: Effect,
        confirm: Option<Confirm>,
        at: Duration,
        out: &mut Vec<u8>,
    ) -> OperationId {
        let commands = effect.encode(&mut self.connections[id.0].db, out);
        (1..commands).for_each(|_| self.expect_reply(id, Due::Ignored));
        let write = self.record(id, Some(effect), at).expect("it has an effect");
        if let Some(confirm) = confirm {
            let line = confirm.to_string();
            encode_command(out, &line.split(' ').map(str::as_bytes).collect::<Vec<_>>());
            self.record_confirmation(write, confirm);
        }
        write
    }

    /// The same write was sent again, after silence or a redirect.
    pub fn supersede(&mut self, earlier: OperationId, later: OperationId) {
        let old = &mut self.operations[earlier.0];
        old.is_superseded = true;
        self.operations[later.0].retry_of =
            if old.answer.is_none() { Some(earlier) } else { old.retry_of };
    }

    fn expect_reply(&mut self, id: ConnectionId, due: Due) {
        self.connections[id.0].requests += 1;
        self.connections[id.0].due.push_back(due);
    }

    pub fn note_found(&mut self, id: OperationId, was_found: bool) {
        self.operations[id.0].was_found = Some(was_found);
    }

    /// Records each key as a write that the node had acknowledged by time zero.
    pub fn preload(&mut self, node: NodeId, keys: &[StoredKey]) {
        let connection = self.connect(node, ([0; 4], 0).into(), 0);
        self.assign(connection, PRELOAD_CLIENT);
        for stored in keys {
            let effect = Effect::Preloaded(
                Key::string(stored.db, stored.name.clone()),
                stored.clone().into(),
            );
            let id = self.add(connection, 0, effect, Duration::ZERO);
            let (stamp, reply) = (self.stamp(Duration::ZERO), Frame::Integer(1));
            self.operations[id.0].answer = Some(Answer { stamp, reply });
        }
    }

    fn add(
        &mut self,
        connection: ConnectionId,
        request: u64,
        effect: Effect,
        at: Duration,
    ) -> OperationId {
        let (id, sent) = (OperationId(self.operations.len()), self.stamp(at));
        let (answer, confirmation, was_found, retry_of, is_superseded) = Default::default();
        self.operations.push(Operation {
            id,
            connection,
            request,
            effect,
            sent,
            answer,
            confirmation,
            was_found,
            retry_of,
            is_superseded,
        });
        id
    }

    /// Takes the connection's next reply, and gives the operation that it answers. One that nothing
    /// asked for is skipped.
    pub fn receive(&mut self, id: ConnectionId, reply: Frame, at: Duration) -> Option<&Operation> {
        let answer = Some(Answer { stamp: self.stamp(at), reply });
        match self.connections[id.0].due.pop_front() {
            Some(Due::Answer(write)) => {
                self.operations[write.0].answer = answer;
                return Some(&self.operations[write.0]);
            }
            Some(Due::Confirmation(write)) => {
                if let Some(confirmation) = &mut self.operations[write.0].confirmation {
                    confirmation.answer = answer;
                }
            }
            Some(Due::Ignored) | None => {}
        }
        None
    }

    /// The client has stopped listening, so what is unanswered stays unknown.
    pub fn close(&mut self, id: ConnectionId, at: Duration) {
        self.connections[id.0].closed.get_or_insert(at);
    }

    pub fn assign(&mut self, id: ConnectionId, client: &str) {
        self.connections[id.0].client = Some(client.to_owned());
    }

    pub fn step_fired(&mut self, step: FiredStep) -> Firing {
        self.steps.push(step);
        Firing(self.steps.len() - 1)
    }

    /// `remark` goes behind the step's words.
    pub fn step_finished(&mut self, firing: Firing, at: Duration, remark: &str) {
        let step = &mut self.steps[firing.0];
        step.finished = Some(at);
        step.words += remark;
    }

    /// When the oldest request that the connection has not answered was sent.
    pub fn waiting_since(&self, id: ConnectionId) -> Option<Duration> {
        self.unanswered(id).next().map(|operation| operation.sent.at)
    }

    /// The operations with a reply outstanding, oldest first, each once for every such reply.
    pub fn unanswered(&self, id: ConnectionId) -> impl DoubleEndedIterator<Item = &Operation> {
        self.connections[id.0].due.iter().filter_map(|due| match due {
            Due::Answer(write) | Due::Confirmation(write) => Some(&self.operations[write.0]),
            Due::Ignored => None,
        })
    }

    pub fn connection_count(&self) -> usize {
        self.connections.len()
    }

    pub fn connection(&self, id: ConnectionId) -> &Connection {
        &self.connections[id.0]
    }

    /// The node that the operation was sent to.
    pub fn node_of(&self, operation: &Operation) -> NodeId {
        self.connection(operation.connection).node
    }

    /// The operations, in the order they were sent.
    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    /// The steps, in the order they fired.
    pub fn steps(&self) -> &[FiredStep] {
        &self.steps
    }

    /// Lists what the steps did, in that order.
    pub fn actions(&self) -> impl Iterator<Item = (&FiredStep, &Action)> {
        self.steps.iter().flat_map(|step| step.actions.iter().map(move |action| (step, action)))
    }

    fn stamp(&mut self, at: Duration) -> Stamp {
        self.stamps += 1;
        Stamp { order: self.stamps, at }
    }
}

impl Operation {
    /// Whether the outcome counts it. An application's command that was answered with nil, such as
    /// a pop from an empty list, wrote nothing.
    pub fn is_write(&self) -> bool {
        let is_idle = match self.reply() {
            Some(Frame::Null) => matches!(self.effect, Effect::Call(_)) && !self.may_answer_nil(),
            // A replay sends a blocking pop in a transaction.
            Some(Frame::Array(replies)) => {
                let is_pop = self
                    .effect
                    .recorded()
                    .is_some_and(|it| !["MULTI", "EVAL"].contains(&it.command.as_str()));
                is_pop && replies[..] == [Frame::Null]
            }
            _ => false,
        };
        self.effect.is_write() && !is_idle
    }

    /// A script may write and return nothing, and some commands return the value that was there.
    fn may_answer_nil(&self) -> bool {
        self.effect.recorded().is_some_and(|write| {
            let gives_old =
                || write.commands[0].iter().skip(3).any(|it| it.eq_ignore_ascii_case(b"get"));
            matches!(write.command.as_str(), "EVAL" | "GETSET")
                || (write.command == "SET" && gives_old())
        })
    }

    pub fn is_acknowledged_write(&self) -> bool {
        self.is_write() && self.status() == Status::Acknowledged
    }

    pub fn status(&self) -> Status {
        match self.reply() {
            None => Status::Unknown,
            Some(Frame::Error(_)) => Status::Rejected,
            Some(_) => Status::Acknowledged,
        }
    }

    pub fn reply(&self) -> Option<&Frame> {
        self.answer.as_ref().map(|answer| &answer.reply)
    }

    pub fn answered(&self) -> Option<Stamp> {
        self.answer.as_ref().map(|answer| answer.stamp)
    }

    /// Whether its confirmation reached the count asked for.
    pub fn is_confirmed(&self) -> bool {
        self.confirmation.as_ref().is_some_and(|confirmation| {
            let wanted = confirmation.wanted();
            let reached =
                |got: Copies| got.local >= wanted.local && got.replicas >= wanted.replicas;
            confirmation.reported().is_some_and(reached)
        })
    }
}

impl Confirmation {
    pub fn wanted(&self) -> Copies {
        match self.asked {
            Confirm::Wait { replicas, .. } => Copies { local: 0, replicas },
            Confirm::WaitAof { local, replicas, .. } => Copies { local, replicas },
        }
    }

    /// The counts in the reply. There are none after an error or silence.
    pub fn reported(&self) -> Option<Copies> {
        let count = |frame: &Frame| match frame {
            Frame::Integer(count) => u32::try_from(*count).ok(),
            _ => None,
        };
        match &self.answer.as_ref()?.reply {
            Frame::Array(pair) if pair.len() == 2 => {
                Some(Copies { local: count(&pair[0])?, replicas: count(&pair[1])? })
            }
            reply => Some(Copies { local: 0, replicas: count(reply)? }),
        }
    }
}
