//! Fills the ledger in for a real binary, which tells no events, from what passes its links and disk.
//!
//! The tap never decodes data. A client's request is the write; the same write is then recognised
//! in the AOF and in the replication stream, and a snapshot holds what its process held when it
//! forked. The final read and `DEBUG DIGEST` show whether the server did as the bytes imply.

mod boot;
mod clients;
mod crash_points;
mod feed;
mod files;
mod log;
mod order;
mod pause;
mod replica;
mod replicas;
mod sentinel;
mod units;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_foreign::{Activity, FileId, Pid, SocketId};
use lastwrite_node::Event;
use lastwrite_scenario::NodeId;

use self::boot::Boot;
use self::clients::Client;
use self::crash_points::Stages;
pub(super) use self::feed::Selections;
use self::files::{OpenFiles, StoredFile};
use self::log::Messages;
use self::order::Order;
use self::pause::Pause;
use self::replica::{Replica, Upstream};
use self::replicas::Downstream;
use self::sentinel::Failover;
use super::{Ledger, NodeRecord};

/// What the tap has made out, for the observers of the run.
#[derive(Clone, Copy)]
pub enum Sighting<'a> {
    Log(&'a str),
    CrashPoint(CrashPoint),
    Node(&'a Event<'a>),
    Sentinel(&'a lastwrite_sentinel::Event<'a>),
}

/// One for each node, across its processes.
pub struct Tap {
    node: NodeId,
    files: BTreeMap<FileId, StoredFile>,
    process: Process,
}

#[derive(Default)]
struct Process {
    pid: Option<Pid>,
    /// It is there until the process has loaded its data.
    boot: Option<Boot>,
    connections: BTreeMap<SocketId, Connection>,
    order: Order,
    pause: Pause,
    replica: Replica,
    open: OpenFiles,
    stages: Stages,
    failover: Failover,
    messages: Messages,
}

enum Connection {
    Client(Client),
    ToReplica(Downstream),
    ToMaster(Upstream),
}

/// The tap at one moment, with all that it acts on.
struct Watch<'a> {
    node: NodeId,
    files: &'a mut BTreeMap<FileId, StoredFile>,
    process: &'a mut Process,
    ledger: &'a mut Ledger,
    /// This counts from any fixed moment, and `at` from time zero.
    now: Duration,
    at: Duration,
    tell: &'a mut dyn FnMut(Sighting<'_>),
}

impl Tap {
    pub fn new(node: NodeId) -> Self {
        Self { node, files: BTreeMap::new(), process: Process::default() }
    }

    pub fn begin_process(&mut self, pid: Pid) {
        self.process =
            Process { pid: Some(pid), boot: Some(Boot::default()), ..Process::default() };
    }

    pub fn observe(
        &mut self,
        ledger: &mut Ledger,
        now: Duration,
        tell: &mut dyn FnMut(Sighting<'_>),
        process: Pid,
        activity: Activity<'_>,
    ) {
        self.watch(ledger, now, tell).observe(process, activity);
    }

    /// The process is about to end, perhaps in the middle of a turn.
    pub fn catch_up(
        &mut self,
        ledger: &mut Ledger,
        now: Duration,
        tell: &mut dyn FnMut(Sighting<'_>),
    ) {
        let mut watch = self.watch(ledger, now, tell);
        watch.apply_answered(false);
        watch.forget_unlogged_between_turns(Duration::MAX);
        watch.note_stored_snapshots();
        watch.ledger.may_evict_unseen |= watch.process.order.may_evict_unseen;
    }

    fn watch<'a>(
        &'a mut self,
        ledger: &'a mut Ledger,
        now: Duration,
        tell: &'a mut dyn FnMut(Sighting<'_>),
    ) -> Watch<'a> {
        let (Self { node, files, process }, at) = (self, ledger.since_zero(now));
        Watch { node: *node, files, process, ledger, now, at, tell }
    }
}

impl Watch<'_> {
    fn observe(&mut self, process: Pid, activity: Activity<'_>) {
        match activity {
            Activity::Logged(line) => self.on_log(line),
            Activity::TurnEnded if self.is_sentinel() => self.process.boot = None,
            _ if self.is_sentinel() => {}
            Activity::TurnEnded => {
                self.end_boot_unless_reading();
                self.resume_stream_at_tick();
                self.end_turn();
                self.report_partial_resync(None);
                self.pass_end_of_turn();
            }
            Activity::Forked(child) => self.on_fork(child),
            // The bus of a Cluster carries no data.
            Activity::Accepted { port, .. } if self.is_bus(port) => {}
            Activity::Connected { peer, .. } if self.is_bus(peer.port()) => {}
            Activity::Accepted { socket, peer, .. } => {
                self.process.connections.insert(socket, Connection::Client(Client::new(peer)));
            }
            Activity::Connected { socket, peer } => {
                self.process.connections.insert(socket, Connection::ToMaster(Upstream::new(peer)));
            }
            Activity::Received { socket, bytes } => self.on_received(socket, bytes),
            Activity::Sent { socket, bytes, is_all } => self.on_sent(socket, bytes, is_all),
            Activity::Disconnected(socket) => match self.process.connections.remove(&socket) {
                Some(Connection::Client(_)) => self.process.order.abandon(socket),
                Some(Connection::ToMaster(_)) => self.on_master_lost(socket),
                Some(Connection::ToReplica(_)) | None => {}
            },
            Activity::Creating(path) => self.before_creation(path),
            Activity::OpenedToWrite { file, path } => self.on_opened_to_write(process, file, path),
            Activity::Reading { file, path } => self.on_reading(file, path),
            Activity::Appended { file, bytes, len, is_all } => {
                self.resume_stream_at_output();
                self.on_appended(file, bytes, len, is_all);
            }
            Activity::Truncated { file, len } => self.on_truncated(file, len),
            Activity::Syncing(file) => self.before_fsync(file),
            Activity::Synced(file) => self.on_fsynced(file),
            Activity::DirectorySynced => {
                self.ledger.nodes[self.node.0].storage.ask_disk(self.at);
                self.note_stored_snapshots();
                self.pass_directory_fsync(process);
            }
            Activity::Renamed { file, to } => self.on_renamed(process, file, to),
            Activity::Closed { file, is_writable } if Some(process) == self.process.pid => {
                self.on_closed(file, is_writable);
            }
            Activity::Closed { .. } => {}
        }
    }

    /// The connection is out of the map meanwhile, so that its handler may look at the others.
    fn on_received(&mut self, socket: SocketId, bytes: &[u8]) {
        let Some(mut connection) = self.process.connections.remove(&socket) else { return };
        match &mut connection {
            Connection::Client(client) => self.on_requests(socket, client, bytes),
            Connection::ToMaster(upstream) => self.on_bytes_from_master(socket, upstream, bytes),
            Connection::ToReplica(_) => {}
        }
        self.process.connections.insert(socket, connection);
    }

    fn on_sent(&mut self, socket: SocketId, bytes: &[u8], is_all: bool) {
        let kept = match self.process.connections.remove(&socket) {
            Some(Connection::Client(client)) => self.on_replies(client, bytes),
            Some(Connection::ToReplica(downstream)) => {
                self.resume_stream_at_output();
                Some(self.on_bytes_to_replica(downstream, bytes, is_all))
            }
            Some(Connection::ToMaster(mut upstream)) => {
                self.on_bytes_to_master(&mut upstream, bytes);
                Some(Connection::ToMaster(upstream))
            }
            None => None,
        };
        self.process.connections.extend(kept.map(|connection| (socket, connection)));
    }

    fn record(&self) -> &NodeRecord {
        &self.ledger.nodes[self.node.0]
    }

    fn record_mut(&mut self) -> &mut NodeRecord {
        &mut self.ledger.nodes[self.node.0]
    }

    fn is_bus(&self, port: u16) -> bool {
        self.ledger.cluster.is_some() && port != self.record().config().port
    }

    fn is_sentinel(&self) -> bool {
        self.ledger.failovers.is_sentinel(self.node)
    }

    /// For the events that mean the same as from our own node, and that come without its data.
    fn emit(&mut self, event: &Event<'_>) {
        self.ledger.observe(self.node, self.now, event, None);
        (self.tell)(Sighting::Node(event));
    }

    fn pass(&mut self, point: CrashPoint) {
        if self.process.boot.is_none() {
            (self.tell)(Sighting::CrashPoint(point));
        }
    }

    fn node_at(&self, address: SocketAddr) -> Option<NodeId> {
        self.ledger.find(&address.ip().to_string())
    }
}
