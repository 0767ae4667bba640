//! The node: its parts, and the calls through which the runtime drives them.
//!
//! The runtime loops over four kinds of call, in this order:
//!
//! 1. It passes on what has arrived: `listen`, and then `accepted`, `received`, `signalled` and
//!    their kin, and `job_done` for each background job that has ended.
//! 2. It calls `advance`, which takes one turn.
//! 3. It carries out each `poll_action`. After an `Action::Run` it calls `job_done`, and goes back to 2.
//! 4. Only then do bytes leave: `poll_writable`, `output` and `sent`. It waits until `next_deadline`.
//!
//! Only the code in this folder sees the whole node. It hands each part what that part needs.

mod admission;
mod blocking;
mod boot;
mod commands;
mod commit;
mod deletion;
mod dispatch;
mod full_sync;
mod jobs;
mod scripts;
mod shutdown;
mod snapshots;
mod status;

use std::io;
use std::net::SocketAddr;

use lastwrite_base::{Bug, CrashPoint, Now, Quirk, Uptime};

use self::jobs::{Caller, NodeJob};
use self::scripts::Scripts;
use self::shutdown::Shutdown;
pub use self::shutdown::Signal;
pub use self::snapshots::ChildFault;
pub use self::status::Status;
use crate::action::{Action, ClientId};
use crate::clients::{Clients, Peer};
use crate::context::{Boot, Context};
use crate::data::Data;
use crate::event::Purpose;
use crate::job::PendingJobs;
use crate::persistence::{Persistence, Source};
use crate::position::ReplicationId;
use crate::replication::{Availability, Replication};

pub struct Node {
    cx: Context,
    clients: Clients,
    data: Data,
    persistence: Persistence,
    replication: Replication,

    scripts: Scripts,
    shutdown: Shutdown,
    is_booting: bool,
    jobs: PendingJobs<NodeJob>,
    /// Who waits for `Persisted::Done`. The node stands still meanwhile, so there is only one.
    caller: Option<Caller>,
    run_id: ReplicationId,
    started: Uptime,
}

/// One turn. Nothing after the AOF flush changes the data, and bytes leave only between whole
/// turns: together, these are the gate that holds replies until the fsync policy lets them go.
const TURN: [fn(&mut Node); 20] = [
    reap_clients,
    snapshots::tick,
    dispatch::serve_clients,
    |node| node.cx.stats.peak_memory = deletion::used_memory(node).max(node.cx.stats.peak_memory),
    |node| node.clients.expire_pauses(&mut node.cx),
    deletion::expire,
    deletion::evict_backlog,
    compact,
    blocking::tick,
    shutdown::tick,
    |node| node.persist(Persistence::flush_aof),
    serve_woken_too_late,
    |node| node.replication.tick_lossless(node.persistence.aof(), &mut node.clients, &mut node.cx),
    |node| node.replication.tick_waiters(node.persistence.aof(), &mut node.clients, &mut node.cx),
    tick_replicas,
    |node| {
        node.replication.tick_upstream(
            node.is_booting,
            node.persistence.aof(),
            &mut node.clients,
            &mut node.cx,
        )
    },
    |node| node.clients.enforce_limits(&mut node.cx),
    |node| node.persist(Persistence::record_position),
    |node| node.cx.cron.is_in_tick = false,
    snapshots::begin_if_due,
];

impl Node {
    /// `stopwatch` reads the monotonic clock, to time commands within a turn.
    pub fn new(boot: Boot, now: Now, stopwatch: Box<dyn Fn() -> Uptime>) -> Self {
        let hash_key = std::array::from_fn(|index| boot.entropy[index]);
        let mut cx = Context::new(boot, now, stopwatch);
        let (replication, mut persistence) = (Replication::new(&mut cx), Persistence::new(now));
        cx.notice("Server initialized");
        replication.announce_role(&mut cx);
        persistence.read_manifest(&mut cx);
        Self {
            clients: Clients::default(),
            data: Data::new(&cx, hash_key),
            persistence,
            replication,
            scripts: Scripts::default(),
            shutdown: Shutdown::default(),
            is_booting: true,
            jobs: PendingJobs::default(),
            caller: None,
            run_id: ReplicationId::random(&mut cx.rng),
            started: now.uptime,
            cx,
        }
    }

    /// Does all that can be done at `now`, or up to a job that the node must stand still for.
    pub fn advance(&mut self, now: Now) {
        let has_overslept = self.cx.begin_turn(now);
        if has_overslept && self.cx.profile.has(Quirk::OverdueFsyncFirst) && !self.cx.is_blocked() {
            tick_replicas(self);
            self.persist(Persistence::flush_aof);
        }
        for stage in TURN {
            if self.cx.is_blocked() {
                return;
            }
            stage(self);
        }
        let is_committed = self.data.effects().is_empty() || self.scripts.is_suspended();
        assert!(is_committed, "a write is left uncommitted at the end of a turn");
        self.persistence.assert_flushed(&self.cx);
        self.cx.end_turn();
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.cx.next_action()
    }

    /// When to `advance` if nothing else happens first.
    pub fn next_deadline(&self) -> Option<Uptime> {
        if self.clients.need_attention() { Some(self.cx.now.uptime) } else { self.cx.next_wake() }
    }

    pub fn listen(&mut self, now: Now) {
        self.cx.listen(now);
    }

    pub fn signalled(&mut self, signal: Signal) {
        match signal {
            Signal::Child(fault) => snapshots::on_child_fault(self, fault),
            _ => self.shutdown.on_signal(signal, self.is_loading(), &mut self.cx),
        }
    }

    /// Whether Redis would have a forked child now.
    pub fn has_child(&self) -> bool {
        self.persistence.has_child()
    }

    pub fn accepted(&mut self, peer: SocketAddr, local: SocketAddr) -> ClientId {
        self.clients.accept(peer, local, &mut self.cx)
    }

    /// The last `Action::Dial` has succeeded. Without an id, drop the connection.
    pub fn dialled(&mut self, peer: SocketAddr, local: SocketAddr) -> Option<ClientId> {
        self.replication.on_dialled(peer, local, &mut self.clients, &mut self.cx)
    }

    pub fn dial_failed(&mut self, error: &io::Error) {
        self.replication.on_dial_failed(error, &mut self.clients, &mut self.cx);
    }

    pub fn is_booting(&self) -> bool {
        self.is_booting
    }

    /// A replica that is loading leaves its master's stream in the socket, as Redis does.
    pub fn wants_input(&self, id: ClientId) -> bool {
        !self.replication.upstream().is_some_and(|upstream| upstream.holds_back(id))
    }

    pub fn received(&mut self, id: ClientId, bytes: &[u8]) {
        let is_link = self.clients.get(id).is_some_and(|client| client.peer_kind == Peer::Master);
        self.cx.stats.input.count(bytes.len(), is_link);
        self.clients.receive(id, bytes, &mut self.cx);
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
        self.cx.next_point_after_output()
    }

    /// The next bytes for a connection: its replies, and then for a replica the stream.
    pub fn output(&self, id: ClientId) -> &[u8] {
        match self.clients.get(id) {
            Some(client) if !client.outbox.is_empty() => client.output(),
            Some(client) if client.peer_kind == Peer::Replica => self.replication.unsent(id),
            _ => &[],
        }
    }

    pub fn sent(&mut self, id: ClientId, bytes: usize) {
        let from_outbox = self.clients.sent(id, bytes);
        let is_link = self.clients.get(id).is_some_and(|client| client.peer_kind == Peer::Replica);
        self.cx.stats.output.count(bytes, is_link);
        if is_link {
            self.replication.on_sent(id, bytes, from_outbox, &mut self.cx);
        }
    }

    #[inline]
    fn availability(&self) -> Availability {
        match self.replication.upstream() {
            _ if self.is_booting => Availability::Loading,
            Some(upstream) => upstream.availability(),
            None => Availability::Serving,
        }
    }

    #[inline]
    fn is_loading(&self) -> bool {
        self.availability() == Availability::Loading
    }

    /// Whether a load or a script has the data to itself.
    #[inline]
    fn is_data_busy(&self) -> bool {
        self.is_loading() || self.scripts.is_suspended()
    }

    /// Makes a call to persistence, which may look at the data and its position in the stream.
    #[inline]
    fn persist<T>(
        &mut self,
        call: impl FnOnce(&mut Persistence, &Source<'_>, &mut Context) -> T,
    ) -> T {
        let (log, is_master) = (self.replication.log(), self.replication.is_master());
        let source = Source {
            keyspace: self.data.keyspace(),
            offset: log.offset(),
            repl_position: log.repl_position(),
            // A member's master sends only effects, and no script.
            is_ahead_of_log: self.scripts.is_suspended() && !is_master && !self.cx.config.lossless,
            is_master,
        };
        call(&mut self.persistence, &source, &mut self.cx)
    }
}

/// Tells replication about the connections that have closed.
fn reap_clients(node: &mut Node) {
    while let Some(client) = node.clients.next_closed() {
        if client.peer_kind == Peer::Master {
            node.replication.on_master_closed(&client, &mut node.clients, &mut node.cx);
        } else if node.replication.on_replica_closed(client.id, &mut node.cx)
            && node.cx.profile.has(Quirk::SaveStoppedWithReplica)
            && node.cx.config.save.is_empty()
            && node.persistence.snapshot_purpose() == Some(Purpose::Save)
        {
            snapshots::cancel(node);
        }
        node.cx.act(Action::Close(client.id));
    }
}

fn compact(node: &mut Node) {
    if node.cx.config.maxmemory > 0 && node.persistence.snapshot_purpose().is_none() {
        node.data.compact(&mut node.cx);
    } else {
        node.data.stop_compacting();
    }
}

fn serve_woken_too_late(node: &mut Node) {
    if node.cx.bugs.has(Bug::ReplyBeforeFsync) {
        dispatch::serve_clients(node);
    }
}

fn tick_replicas(node: &mut Node) {
    if !node.is_data_busy() {
        node.replication.tick_failover(&mut node.clients, &mut node.cx);
    }

    let (is_ending, last_save) =
        (node.shutdown.is_under_way(), node.persistence.last_save_duration());
    if node.replication.tick_replicas(is_ending, last_save, &mut node.clients, &mut node.cx) {
        node.persistence.end_diskless_sync(false, &mut node.cx);
    }
}
