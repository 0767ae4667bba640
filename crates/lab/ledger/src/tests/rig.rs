//! Make-believe nodes that do as a test says, right or wrong, and report it as real ones would.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use lastwrite_base::UnixMillis;
use lastwrite_history::{
    ConnectionId, Effect, FinalRead, History, Key, Payload, Query, RunRecord, Survivor,
};
use lastwrite_node::{
    AofOffset, Event, LoadSource, Origin, Position, Purpose, Refusal, ReplicationId, Resync,
    SnapshotId, StreamOffset,
};
use lastwrite_resp::{Frame, parse_i64};
use lastwrite_scenario::{
    Action, Confirm, FiredStep, NodeId, Overrides, Scenario, Source, Step, Trigger, Unsynced,
};
use lastwrite_store::{DbIndex, Keyspace};
use lastwrite_verdict::Outcome;

use crate::{DiskView, FileLen, InodeId, Ledger, NodeHost, audit};

pub(crate) const A: NodeId = NodeId(0);
pub(crate) const B: NodeId = NodeId(1);
pub(crate) const C: NodeId = NodeId(2);
pub(crate) const NOTHING: LoadSource = LoadSource::Nothing { passed_over_rdb: false };
pub(crate) const AOF: LoadSource = LoadSource::Aof { cut_bytes: 0 };

/// What one write makes of each of its keys: a value and a deadline, or nothing.
pub(crate) type Unit = Vec<(Key, Option<(Vec<u8>, Option<UnixMillis>)>)>;

pub(crate) struct Rig {
    pub(crate) scenario: Scenario,
    pub(crate) history: History,
    pub(crate) ledger: Ledger,
    pub(crate) now: Duration,
    pub(crate) laggards: Vec<NodeId>,
    pub(crate) nodes: Vec<Node>,
    writes: u64,
}

/// Offsets in its stream and in its AOF count units, and its AOF has a byte for each.
pub(crate) struct Node {
    pub(crate) units: Vec<Unit>,
    pub(crate) id: ReplicationId,
    pub(crate) data: Keyspace,
    pub(crate) disk: Rc<Disk>,
}

#[derive(Default)]
pub(crate) struct Disk {
    /// The increments, by name and length. Their inodes are their places here.
    pub(crate) files: RefCell<Vec<(PathBuf, u64)>>,
    /// Every increment is durable this far.
    pub(crate) durable: Cell<u64>,
    pub(crate) has_unsynced_manifest: Cell<bool>,
}

impl DiskView for Disk {
    fn inode(&self, path: &Path) -> Option<InodeId> {
        if path.extension().is_some_and(|it| it == "manifest") {
            return Some(InodeId(u64::MAX));
        }
        self.files.borrow().iter().position(|it| it.0 == path).map(|index| InodeId(index as u64))
    }

    fn durable_inode(&self, path: &Path) -> Option<InodeId> {
        self.inode(path).filter(|_| !self.has_unsynced_manifest.get())
    }

    fn len_of(&self, inode: InodeId) -> Option<FileLen> {
        let written = self.files.borrow()[inode.0 as usize].1;
        Some(FileLen { written, durable: self.durable.get().min(written) })
    }

    fn bytes_used(&self) -> u64 {
        self.files.borrow().iter().map(|(_, len)| len).sum()
    }

    fn trailing_zeros(&self, _: InodeId) -> usize {
        0
    }

    fn has_dropped_pages(&self) -> bool {
        false
    }
}

pub(crate) fn key(name: &str) -> Key {
    Key::string(0, name.to_owned())
}

pub(crate) fn value(number: u64) -> Payload {
    Payload { number, size: 8 }
}

pub(crate) fn ok() -> Frame {
    Frame::Simple("OK".to_owned())
}

fn id(digit: u8) -> ReplicationId {
    ReplicationId::parse(&[b'0' + digit; 40]).unwrap()
}

impl Rig {
    /// a is the master of b and c. `config` is the lines of `[config]`, and any tables after it.
    pub(crate) fn new(config: &str) -> Self {
        Self::of("", config)
    }

    /// `keys` are the scenario's own, such as `server`.
    pub(crate) fn of(keys: &str, config: &str) -> Self {
        let text = format!(
            "format = 1\nabout = 'x'\nduration = '1s'\n{keys}\n[config]\n{config}\n\
             [nodes.a]\n[nodes.b]\nreplicaof = 'a'\n[nodes.c]\nreplicaof = 'a'\n"
        );
        let scenario = Source::text("doctored", &text).load(&Overrides::default()).unwrap();
        let node = || Node {
            units: Vec::new(),
            id: id(0),
            data: Keyspace::new(16, [0; 16]),
            disk: Rc::default(),
        };
        let nodes = vec![node(), node(), node()];
        let sites = scenario.nodes.iter().enumerate().map(|(index, spec)| {
            let disk = nodes.get(index).map_or_else(Rc::default, |node| node.disk.clone());
            NodeHost { host: spec.name.clone(), disk }
        });
        let ledger = Ledger::new(&scenario, sites.collect());
        let (history, now, laggards) = Default::default();
        let mut rig = Self { scenario, history, ledger, now, laggards, nodes, writes: 0 };
        [A, B, C].into_iter().for_each(|node| rig.boot(node, NOTHING, 0));
        [B, C].into_iter().for_each(|replica| rig.resync(replica, A));
        rig.ledger.begin(Duration::ZERO);
        rig
    }

    pub(crate) fn wait(&mut self, ms: u64) {
        self.now += Duration::from_millis(ms);
    }

    pub(crate) fn emit(&mut self, node: NodeId, event: Event) {
        self.ledger.observe(node, self.now, &event, Some(&self.nodes[node.0].data));
    }

    pub(crate) fn act(&mut self, action: Action) {
        self.ledger.act(self.now, &action);
        self.history.step_fired(FiredStep {
            index: self.scenario.steps.len(),
            at: self.now,
            finished: Some(self.now),
            actions: vec![action.clone()],
            words: action.describe(&self.scenario),
            is_undo: false,
        });
        self.scenario.steps.push(Step::new(Trigger::At(self.now), action));
    }

    pub(crate) fn power_off(&mut self, node: NodeId) {
        self.act(Action::PowerOff { node, unsynced: Unsynced::Dropped });
    }

    pub(crate) fn position(&self, node: NodeId) -> Position {
        let Node { id, units, .. } = &self.nodes[node.0];
        Position { id: *id, offset: StreamOffset(units.len() as u64) }
    }

    /// Starts the node as a master, with the first `kept` of the units that it had.
    pub(crate) fn boot(&mut self, node: NodeId, source: LoadSource, kept: usize) {
        self.nodes[node.0].units.truncate(kept);
        self.nodes[node.0].id = id(1 + self.scenario.steps.len() as u8 % 9);
        let config = self.scenario.node(node).config.clone();
        self.ledger.booted(node, self.now, &config);
        self.load(node, source);
        if config.appendonly {
            self.emit(node, Event::AofEstablished);
        }
    }

    pub(crate) fn load(&mut self, node: NodeId, source: LoadSource) {
        let Node { units, data, .. } = &mut self.nodes[node.0];
        *data = data.empty_like();
        units.iter().for_each(|unit| change(data, unit));
        // Only a resync that has failed comes without a position.
        let position = (source == LoadSource::Master).then(|| self.position(node));
        self.emit(node, Event::Loaded { source, position });
    }

    pub(crate) fn resync(&mut self, replica: NodeId, master: NodeId) {
        let host = self.scenario.node(master).name.clone();
        self.emit(replica, Event::RoleChanged { master: Some((&host, 6379)) });
        let resync = Resync::Full(Refusal::NotAsked);
        self.emit(master, Event::ResyncGranted { replica: address(0), resync });
        self.emit(
            master,
            Event::SnapshotTaken { id: SnapshotId(0), purpose: Purpose::DisklessSync },
        );
        self.nodes[replica.0].units = self.nodes[master.0].units.clone();
        self.nodes[replica.0].id = self.nodes[master.0].id;
        self.load(replica, LoadSource::Master);
        self.emit(replica, Event::LinkUp);
    }

    pub(crate) fn promote(&mut self, node: NodeId) {
        self.act(Action::Promote(node));
        self.emit(node, Event::RoleChanged { master: None });
        self.emit(node, Event::HistoryForked { from: self.position(node), id: id(0) });
        self.nodes[node.0].id = id(0);
    }

    pub(crate) fn apply(&mut self, node: NodeId, origin: Origin, unit: Unit) {
        change(&mut self.nodes[node.0].data, &unit);
        self.nodes[node.0].units.push(unit.clone());
        let keys: Vec<_> =
            unit.iter().map(|(key, _)| (DbIndex(key.db), key.name.as_bytes())).collect();
        let position = self.position(node);
        let logged =
            self.scenario.node(node).config.appendonly.then_some(AofOffset(position.offset.0));
        let (keys, position) = (Some(keys.as_slice()), Some(position));
        self.emit(node, Event::Applied { origin, keys, expired: 0, position, logged });
    }

    pub(crate) fn catch_up(&mut self, replica: NodeId, master: NodeId) {
        let missed = self.nodes[master.0].units[self.nodes[replica.0].units.len()..].to_vec();
        missed.into_iter().for_each(|unit| self.apply(replica, Origin::Master, unit));
    }

    pub(crate) fn write_aof(&mut self, node: NodeId, file: &str) {
        let (file_len, disk) = (self.position(node).offset.0, &self.nodes[node.0].disk);
        match disk.inode(file.as_ref()) {
            Some(inode) => disk.files.borrow_mut()[inode.0 as usize].1 = file_len,
            None => disk.files.borrow_mut().push((file.into(), file_len)),
        }
        self.emit(
            node,
            Event::AofWritten { end: AofOffset(file_len), file: file.as_ref(), file_len },
        );
    }

    pub(crate) fn fsync(&mut self, node: NodeId) {
        self.write_aof(node, "incr");
        let len = self.position(node).offset.0;
        self.nodes[node.0].disk.durable.set(len);
        self.emit(node, Event::AofSynced { end: AofOffset(len) });
    }

    pub(crate) fn save(&mut self, node: NodeId) {
        self.emit(node, Event::SnapshotTaken { id: SnapshotId(1), purpose: Purpose::Save });
        self.emit(node, Event::SnapshotStored { id: SnapshotId(1) });
    }

    /// Sends an operation on a connection of its own, 10 ms after the last.
    pub(crate) fn send(
        &mut self,
        node: NodeId,
        effect: Effect,
        confirm: Option<Confirm>,
    ) -> ConnectionId {
        self.wait(10);
        let connection = self.history.connect(node, address(self.history.operations().len()), 0);
        self.history.send(connection, effect, confirm, self.now, &mut Vec::new());
        connection
    }

    /// Has the node apply the last operation that was sent, and gives the reply.
    pub(crate) fn execute(&mut self) -> Frame {
        let operation = self.history.operations().last().unwrap();
        let connection = self.history.connection(operation.connection);
        let (node, origin) =
            (connection.node, Origin::Client { peer: connection.peer, request: operation.request });
        let (unit, reply) = interpret(&operation.effect, &self.nodes[node.0].data, self.now);
        self.apply(node, origin, unit);
        reply
    }

    pub(crate) fn answer(&mut self, reply: Frame) {
        let last = self.history.operations().len() - 1;
        let connection = self.history.operations()[last].connection;
        while self.history.operations()[last].answer.is_none() {
            self.history.receive(connection, reply.clone(), self.now);
        }
    }

    pub(crate) fn write(
        &mut self,
        node: NodeId,
        effect: Effect,
        confirm: Option<Confirm>,
    ) -> ConnectionId {
        let connection = self.send(node, effect, confirm);
        let reply = self.execute();
        self.answer(reply);
        connection
    }

    pub(crate) fn new_key(&mut self) -> Effect {
        self.writes += 1;
        Effect::Set { key: key(&format!("k{}", self.writes)), value: value(self.writes) }
    }

    /// Sets the next of the keys k1, k2 and so on, this many times.
    pub(crate) fn set(&mut self, node: NodeId, times: usize) {
        for _ in 0..times {
            let effect = self.new_key();
            self.write(node, effect, None);
        }
    }

    /// A `send` step, which deletes the named keys.
    pub(crate) fn command(&mut self, node: NodeId, line: &str, reply: Frame, deleted: &[&str]) {
        let command: Vec<_> = line.split(' ').map(Vec::from).collect();
        self.act(Action::Send { node, command: command.clone(), expected: None });
        self.send(node, Effect::Command(command), None);
        if !deleted.is_empty() {
            let origin = Origin::Client { peer: address(60_000), request: 1 };
            self.apply(node, origin, deleted.iter().map(|name| (key(name), None)).collect());
        }
        if line == "FLUSHALL" {
            self.save(node);
        }
        self.answer(reply);
    }

    /// Changes the node's data and tells nobody.
    pub(crate) fn tamper(&mut self, node: NodeId, name: &str, value: Option<&str>) {
        let unit = vec![(key(name), value.map(|value| (value.into(), None)))];
        change(&mut self.nodes[node.0].data, &unit);
    }

    pub(crate) fn finish(&self, survivor: NodeId) -> Outcome {
        let mut read = FinalRead::new(survivor, self.now);
        let data = &self.nodes[survivor.0].data;
        for query in self.history.final_queries() {
            let reply = match &query {
                Query::Select(_) => ok(),
                Query::Dump(..) | Query::Exists(..) | Query::Time => {
                    unreachable!("these nodes start without files, and get no replay")
                }
                Query::Part(key) => get(data, key).map_or(Frame::Null, Frame::Bulk),
                Query::Values(keys) => {
                    let values =
                        keys.iter().map(|key| get(data, key).map_or(Frame::Null, Frame::Bulk));
                    Frame::Array(values.collect())
                }
                Query::Lifetime(key) => {
                    let entry = data.db(DbIndex(key.db)).get(key.name.as_bytes());
                    Frame::Integer(entry.and_then(|entry| entry.deadline()).map_or(-1, |_| 1))
                }
            };
            read.receive(query, reply, self.now).unwrap();
        }
        self.end(Survivor::Read(read))
    }

    pub(crate) fn end(&self, survivor: Survivor) -> Outcome {
        let (history, laggards) = (self.history.clone(), self.laggards.clone());
        let record = RunRecord { history, laggards, ..RunRecord::new(survivor, self.now) };
        audit(&self.scenario, &record, &self.ledger, 0xabc)
    }

    /// The causes with their counts, then the kinds of violation, such as "not-saved 2, recovery".
    pub(crate) fn summary(&self, survivor: NodeId) -> String {
        let outcome = self.finish(survivor);
        let causes = outcome.causes.iter().map(|(cause, count)| format!("{cause} {count}"));
        let kinds = outcome.violations.iter().map(|violation| violation.kind.to_string());
        causes.chain(kinds).collect::<Vec<_>>().join(", ")
    }
}

fn address(port: usize) -> SocketAddr {
    ([127, 0, 0, 1], port as u16).into()
}

fn get(data: &Keyspace, key: &Key) -> Option<Vec<u8>> {
    let string = data.db(DbIndex(key.db)).get(key.name.as_bytes())?.string().unwrap();
    Some(string.to_bytes().into_owned())
}

fn change(data: &mut Keyspace, unit: &Unit) {
    for (key, new) in unit {
        let (db, name) = (data.db_mut(DbIndex(key.db)), key.name.as_bytes());
        match new {
            Some((value, deadline)) => _ = db.set(name, value.as_slice(), *deadline),
            None => _ = db.remove(name),
        }
    }
}

fn interpret(effect: &Effect, data: &Keyspace, now: Duration) -> (Unit, Frame) {
    let set = |key: &Key, value| (key.clone(), Some((value, None)));
    let sum = |key, more: i64| get(data, key).and_then(|old| parse_i64(&old)).unwrap_or(0) + more;
    let add = |key, more| set(key, sum(key, more).to_string().into_bytes());
    match effect {
        Effect::Set { key, value } => (vec![set(key, value.bytes())], ok()),
        Effect::SetExpiring { key, value, lifetime } => {
            let deadline = UnixMillis((now + *lifetime).as_millis() as i64);
            (vec![(key.clone(), Some((value.bytes(), Some(deadline))))], ok())
        }
        Effect::Persist(key) => (vec![set(key, get(data, key).unwrap())], Frame::Integer(1)),
        Effect::Delete(key) => {
            (vec![(key.clone(), None)], Frame::Integer(get(data, key).is_some().into()))
        }
        Effect::Increment(key) => (vec![add(key, 1)], Frame::Integer(sum(key, 1))),
        Effect::Transfer { from, to, amount, receipt, value } => {
            (vec![add(from, -amount), set(receipt, value.bytes()), add(to, *amount)], ok())
        }
        _ => unreachable!("tests answer these themselves"),
    }
}
