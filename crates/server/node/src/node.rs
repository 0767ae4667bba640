//! The node: its parts, and the calls through which the runtime drives them.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;

use lastwrite_base::{Bug, Bugs, CrashPoint, Now, Profile, Uptime};
use lastwrite_config::Config;

use crate::clients::{ClientId, Clients, Peer};
use crate::data::Data;
use crate::env::{Action, Env};
use crate::event::{Event, Observer};
use crate::eviction::{self, Eviction};
use crate::incident::Incident;
use crate::job::{JobId, JobResult};
use crate::lossless::{self, Lossless};
use crate::memory::RedisTables;
use crate::pause::{self, Pauses};
use crate::persistence::{self, AofFolder, AofLog, Rewrites, Saves, Snapshots};
use crate::position::Mark;
use crate::pubsub::Subscribers;
use crate::replication::failover::{self, Failover};
use crate::replication::{self, History, Replicas, Upstream};
use crate::scripts::Scripts;
use crate::shutdown::{self, Shutdown};
use crate::slowlog::Slowlog;
use crate::stats::Stats;
use crate::time::Stopwatch;
use crate::waiters::{self, Waiters};
use crate::{admission, blocking, boot, dispatch, expiry};

/// What a process starts with.
pub struct Boot {
    pub config: Config,
    /// Seeds the hash tables, the replication ids and every other random choice.
    pub entropy: [u8; 32],
    pub process_id: u32,
    pub observer: Option<Box<dyn Observer>>,
    /// Only the simulator plants any.
    pub bugs: Bugs,
    pub profile: Profile,
}

pub struct Node {
    pub(crate) env: Env,
    pub(crate) data: Data,
    pub(crate) clients: Clients,
    pub(crate) waiters: Waiters,
    pub(crate) subscribers: Subscribers,
    pub(crate) scripts: Scripts,
    pub(crate) expiry: expiry::ActiveExpiry,
    pub(crate) eviction: Eviction,
    pub(crate) redis_tables: RedisTables,

    pub(crate) history: History,
    pub(crate) replicas: Replicas,
    /// The link to our master. A node without one is a master.
    pub(crate) upstream: Option<Upstream>,
    pub(crate) failover: Option<Failover>,
    pub(crate) lossless: Option<Lossless>,

    pub(crate) aof: AofLog,
    pub(crate) aof_folder: AofFolder,
    pub(crate) rewrites: Rewrites,
    pub(crate) saves: Saves,
    pub(crate) snapshots: Snapshots,

    pub(crate) pauses: Pauses,
    pub(crate) shutdown: Shutdown,
    pub(crate) stats: Stats,
    pub(crate) slowlog: Slowlog,
    pub(crate) monitors: BTreeSet<ClientId>,
}

/// One turn. Nothing after the AOF flush changes the data, and bytes leave only between whole
/// turns: together, these are the gate that holds replies until the fsync policy lets them go.
const TURN: [fn(&mut Node); 17] = [
    reap_clients,
    persistence::schedule_snapshots,
    dispatch::serve_clients,
    pause::lapse,
    expiry::sample,
    eviction::make_room,
    blocking::tend,
    shutdown::proceed,
    persistence::flush_aof,
    serve_woken_too_late,
    lossless::tend,
    waiters::release,
    failover::proceed,
    replication::tend_replicas,
    replication::tend_upstream,
    enforce_client_limits,
    persistence::record_place,
];

impl Node {
    /// `stopwatch` reads the monotonic clock, to time commands within a turn.
    pub fn new(boot: Boot, now: Now, stopwatch: Box<dyn Fn() -> Uptime>) -> Self {
        let hash_key = std::array::from_fn(|index| boot.entropy[index]);
        let mut env = Env::new(boot, now, Stopwatch::new(stopwatch));
        let mut node = Self {
            data: Data::new(&env, hash_key),
            clients: Clients::default(),
            waiters: Waiters::default(),
            subscribers: Subscribers::default(),
            scripts: Scripts::default(),
            expiry: expiry::ActiveExpiry::default(),
            eviction: Eviction::default(),
            redis_tables: RedisTables::default(),
            history: History::new(&mut env.rng),
            replicas: Replicas::default(),
            upstream: env.config.replicaof.clone().map(Upstream::new),
            failover: None,
            lossless: env.config.lossless.then(Lossless::default),
            aof: AofLog::default(),
            aof_folder: AofFolder::default(),
            rewrites: Rewrites::default(),
            saves: Saves::new(now),
            snapshots: Snapshots::default(),
            pauses: Pauses::default(),
            shutdown: Shutdown::default(),
            stats: Stats::new(now, &mut env.rng),
            slowlog: Slowlog::default(),
            monitors: BTreeSet::new(),
            env,
        };
        boot::start(&mut node);
        node
    }

    /// Does all that can be done at `now`. Call it again after each foreground job.
    pub fn advance(&mut self, now: Now) {
        self.env.begin_turn(now);
        for stage in TURN {
            if self.env.is_blocked() {
                return;
            }
            stage(self);
        }
        if !self.env.is_blocked() {
            persistence::schedule_triggers(self);
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.env.next_action()
    }

    /// When to `advance` if nothing else happens first.
    pub fn next_deadline(&self) -> Option<Uptime> {
        if self.clients.need_attention() { Some(self.env.now.uptime) } else { self.env.next_wake() }
    }

    /// Call this before passing on whatever has arrived since the last turn.
    pub fn listen(&mut self, now: Now) {
        (self.env.now, self.env.last_listened) = (now, now);
    }

    /// Carry out the actions that follow before passing on anything else.
    pub fn job_done(&mut self, id: JobId, result: JobResult, now: Now) {
        self.env.now = now;
        if let Some(then) = self.env.take_sequel(id) {
            then(self, result);
        }
    }

    pub fn signalled(&mut self, signal: shutdown::Signal) {
        shutdown::on_signal(self, signal);
    }

    pub fn accepted(&mut self, peer: SocketAddr, local: SocketAddr) -> ClientId {
        let id = self.clients.open(Peer::Client, peer, local, &self.env);
        admission::greet(self, id);
        id
    }

    /// The last `Action::Dial` has succeeded. Without an id, drop the connection.
    pub fn dialled(&mut self, peer: SocketAddr, local: SocketAddr) -> Option<ClientId> {
        replication::on_dialled(self, peer, local)
    }

    pub fn dial_failed(&mut self, error: &io::Error) {
        replication::on_dial_failed(self, error);
    }

    /// A replica that is loading leaves its master's stream in the socket, as Redis does.
    pub fn wants_input(&self, id: ClientId) -> bool {
        !self.upstream.as_ref().is_some_and(|upstream| upstream.holds_back(id))
    }

    pub fn received(&mut self, id: ClientId, bytes: &[u8]) {
        self.stats.bytes_in += bytes.len() as u64;
        self.clients.receive(id, bytes, &mut self.env);
    }

    /// The peer will send no more. What it has sent is still served.
    pub fn input_ended(&mut self, id: ClientId) {
        self.clients.end_input(id);
    }

    pub fn output_failed(&mut self, id: ClientId) {
        self.clients.close(id);
    }

    /// A connection that has new output. Write it until it is empty or the socket is full.
    pub fn poll_writable(&mut self) -> Option<ClientId> {
        self.clients.next_writable()
    }

    /// A crash point that lies after the output of this turn has been written.
    pub fn poll_crash_point(&mut self) -> Option<CrashPoint> {
        self.env.next_point_after_output()
    }

    /// The next bytes for a connection: its replies, and then for a replica the stream.
    pub fn output(&self, id: ClientId) -> &[u8] {
        match self.clients.get(id) {
            Some(client) if !client.outbox.is_empty() => {
                client.gate.open_part(client.outbox.front())
            }
            Some(client) if client.peer_kind == Peer::Replica => {
                self.replicas.unsent(id, &self.history)
            }
            _ => &[],
        }
    }

    pub fn sent(&mut self, id: ClientId, bytes: usize) {
        self.stats.bytes_out += bytes as u64;
        let from_outbox = self.clients.sent(id, bytes);
        match self.clients.get(id).map(|client| client.peer_kind) {
            Some(Peer::Replica) if from_outbox => {
                self.replicas.snapshot_sent(id, bytes, &mut self.env)
            }
            Some(Peer::Replica) => self.replicas.stream_sent(id, bytes),
            _ => {}
        }
    }

    pub(crate) fn is_master(&self) -> bool {
        self.upstream.is_none()
    }

    /// Whether it is a master that may add to the stream, which a fenced one may not.
    #[inline]
    pub(crate) fn leads(&self) -> bool {
        self.is_master() && self.lossless.as_ref().is_none_or(|it| it.term().is_some())
    }

    /// Whether the node may delete keys of its own accord now.
    pub(crate) fn may_delete(&self) -> bool {
        self.leads() && !self.pauses.stop_writes() && !self.is_data_busy()
    }

    /// Whether a load or a script has the data to itself.
    pub(crate) fn is_data_busy(&self) -> bool {
        self.data.is_loading() || self.scripts.is_suspended()
    }

    /// The end of everything logged so far.
    pub(crate) fn mark(&self) -> Mark {
        Mark { aof: self.aof.end(), stream: self.history.offset() }
    }

    pub(crate) fn emit(&mut self, event: &Event<'_>) {
        self.env.emit(&self.data.keyspace, event);
    }

    pub(crate) fn note(&mut self, incident: Incident) {
        self.emit(&Event::Incident(incident));
    }
}

/// Tells each part about the connections that have closed.
fn reap_clients(node: &mut Node) {
    while let Some(mut client) = node.clients.next_closed() {
        node.subscribers.forget(&mut client);
        node.monitors.remove(&client.id);
        node.data.blocking.forget(client.id);
        node.data.watches.forget(client.id);
        node.waiters.forget(client.id);
        match client.peer_kind {
            Peer::Client => {}
            Peer::Replica => replication::on_replica_closed(node, client.id),
            Peer::Master => replication::on_master_closed(node, &client),
        }
        node.env.act(Action::Close(client.id));
    }
}

fn serve_woken_too_late(node: &mut Node) {
    if node.env.bugs.has(Bug::ReplyBeforeFsync) {
        dispatch::serve_clients(node);
    }
}

fn enforce_client_limits(node: &mut Node) {
    node.clients.enforce_time_limits(&mut node.env);
    node.clients.enforce_memory_limit(&mut node.env);
}
