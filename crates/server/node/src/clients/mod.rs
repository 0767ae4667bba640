//! The connections, and all that a client can wait for or listen to.

mod blocking;
mod buffers;
mod client;
mod gate;
mod memory;
mod monitor;
mod pause;
mod pubsub;
mod slowlog;
mod waiters;
mod watch;

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use lastwrite_base::{PROTECTED_MODE, UnixMillis};
use lastwrite_commands::{Effects, Error};
use lastwrite_resp::Reply;
use lastwrite_store::Keyspace;
use slab::Slab;

pub(crate) use self::blocking::BlockedCommand;
use self::blocking::Blocking;
pub(crate) use self::buffers::Overflow;
use self::client::Session;
pub(crate) use self::client::{Client, MissedWrite, Peer, Queued, Replies, Status, Transaction};
use self::pause::Pauses;
pub(crate) use self::pause::{PauseCause, PauseScope};
pub(crate) use self::pubsub::Kind;
use self::pubsub::Subscribers;
use self::slowlog::Slowlog;
use self::waiters::Waiters;
pub(crate) use self::waiters::{Goal, Waiter};
use self::watch::Watches;
use crate::action::ClientId;
use crate::context::{Beat, Context, Fields, SECOND};

const MAX_OUTPUT_BEFORE_AUTH: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct Clients {
    table: Slab<Client>,
    opened: u64,
    to_serve: VecDeque<ClientId>,
    to_write: VecDeque<ClientId>,
    /// These stay in the table until the next turn, so an id is good for the turn that found it.
    closed: VecDeque<ClientId>,
    /// Those whose next request has to wait, until something changes. Some may have closed since.
    held: Vec<ClientId>,
    /// The one whose script is half done. It stays in the table, even if closed.
    pinned: Option<ClientId>,
    above_soft_limit: BTreeSet<ClientId>,
    last_inspection: Beat,
    /// The sum of each one's `counted`.
    buffered: u64,
    /// Those that have replies behind their gate.
    gated: Vec<ClientId>,

    blocking: Blocking,
    waiters: Waiters,
    watches: Watches,
    pauses: Pauses,
    subscribers: Subscribers,
    monitors: BTreeSet<ClientId>,
    slowlog: Slowlog,
}

impl Clients {
    pub(crate) fn open(
        &mut self,
        peer_kind: Peer,
        peer: SocketAddr,
        local: SocketAddr,
        cx: &Context,
    ) -> ClientId {
        self.opened += 1;
        let id = ClientId { number: self.opened, slot: self.table.vacant_key() };
        self.table.insert(Client {
            id,
            peer_kind,
            peer,
            local,
            status: Status::Active,
            session: Session::new(peer_kind == Peer::Master || !cx.config.needs_password()),
            announced: Default::default(),
            inbox: Default::default(),
            outbox: Default::default(),
            gate: Default::default(),
            subscriptions: Default::default(),
            deferred: Vec::new(),
            input_ended: false,
            overflow: Overflow::default(),
            counted: 0,
            awaits_reader: false,
            queued_to_serve: false,
            queued_to_write: false,
            unheard: Vec::new(),
            capture: None,
            opened: cx.now.wall,
            last_heard: cx.now.wall,
            requests: 0,
            last_command: None,
            last_write: None,
            missed_write: None,
            library_name: String::new(),
            library_version: String::new(),
        });
        id
    }

    /// Opens a client's connection, and turns it away if it may not stay.
    pub(crate) fn accept(
        &mut self,
        peer: SocketAddr,
        local: SocketAddr,
        cx: &mut Context,
    ) -> ClientId {
        let (id, config) = (self.open(Peer::Client, peer, local, cx), &cx.config);
        let refusal = if self.count() > config.maxclients {
            "ERR max number of clients reached"
        } else if config.protected_mode && !config.needs_password() && !self[id].is_local() {
            PROTECTED_MODE
        } else {
            cx.stats.connections += 1;
            return id;
        };
        cx.stats.rejected_connections += 1;
        self.reply(id).error(refusal);
        self.close_after_replies(id);
        id
    }

    /// `RESET`.
    pub(crate) fn reset(&mut self, id: ClientId, cx: &Context) {
        self[id].session = Session::new(!cx.config.needs_password());
        self.unwatch(id);
        self.unsubscribe_all(id);
        self.monitors.remove(&id);
    }

    /// Tells the clients that watch or wait for keys what a unit has changed.
    #[inline]
    pub(crate) fn touch(&mut self, effects: &Effects, keyspace: &Keyspace, now: UnixMillis) {
        self.watches.touch(effects, keyspace, now);
        self.blocking.touch(effects);
    }

    /// Like `touch`, when the whole keyspace has been replaced.
    pub(crate) fn touch_all(&mut self, keyspace: &Keyspace, now: UnixMillis) {
        self.watches.touch_databases(|_| true, keyspace, now);
        self.blocking.touch_databases(|_| true);
    }

    pub(crate) fn info(&self, fields: &mut Fields, cx: &Context) {
        let count = |counts: fn(&&Client) -> bool| self.iter().filter(counts).count();
        fields.add("connected_clients", count(|client| client.peer_kind != Peer::Replica));
        fields.add("cluster_connections", 0);
        fields.add("maxclients", cx.config.maxclients);
        let most = |len: fn(&Client) -> usize| self.iter().map(len).max().unwrap_or(0);
        fields.add("client_recent_max_input_buffer", most(|client| client.inbox.bytes.len()));
        fields.add("client_recent_max_output_buffer", most(|client| client.outbox.len()));
        fields.add("blocked_clients", count(|client| client.status == Status::Blocked));
        fields.add("tracking_clients", 0);
        let with_deadline = self.waiters.with_deadline() + self.blocking.with_deadline();
        fields.add("clients_in_timeout_table", with_deadline);
        fields.add("total_blocking_keys", self.blocking.key_count());
    }

    /// The connection, unless it has been closed.
    pub(crate) fn get(&self, id: ClientId) -> Option<&Client> {
        self.table.get(id.slot).filter(|client| client.id == id && client.status != Status::Closed)
    }

    pub(crate) fn get_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        self.table
            .get_mut(id.slot)
            .filter(|client| client.id == id && client.status != Status::Closed)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Client> {
        self.table.iter().map(|(_, client)| client).filter(|client| client.status != Status::Closed)
    }

    pub(crate) fn count(&self) -> usize {
        self.table.len() - self.closed.len()
    }

    /// Whether another turn has something to do for a connection.
    pub(crate) fn need_attention(&self) -> bool {
        !self.to_serve.is_empty() || !self.closed.is_empty()
    }

    // Input

    pub(crate) fn receive(&mut self, id: ClientId, bytes: &[u8], cx: &mut Context) {
        let Some(client) = self.get_mut(id).filter(|client| client.status != Status::Draining)
        else {
            return;
        };
        client.last_heard = cx.now.wall;
        client.inbox.bytes.push(bytes);
        let queued = client.session.transaction.as_ref().map_or(0, |open| open.bytes);
        if client.peer_kind != Peer::Master
            && client.inbox.bytes.len() as u64 + queued > cx.config.client_query_buffer_limit
        {
            cx.warn(format_args!(
                "Closing client that reached max query buffer length: id={id} addr={}",
                client.peer
            ));
            self.close(id);
        } else {
            self.recount(id);
            self.serve_soon(id);
        }
    }

    pub(crate) fn end_input(&mut self, id: ClientId) {
        if let Some(client) = self.get_mut(id) {
            client.input_ended = true;
            self.serve_soon(id);
        }
    }

    pub(crate) fn serve_soon(&mut self, id: ClientId) {
        if let Some(client) = self.get_mut(id).filter(|client| !client.queued_to_serve) {
            client.queued_to_serve = true;
            self.to_serve.push_back(id);
        }
    }

    pub(crate) fn next_to_serve(&mut self) -> Option<ClientId> {
        loop {
            let id = self.to_serve.pop_front()?;
            if let Some(client) = self.get_mut(id) {
                client.queued_to_serve = false;
                return Some(id);
            }
        }
    }

    pub(crate) fn block(&mut self, id: ClientId) {
        self.change_status(id, Status::Active, Status::Blocked);
    }

    pub(crate) fn unblock(&mut self, id: ClientId) {
        self.change_status(id, Status::Blocked, Status::Active);
        self.serve_soon(id);
    }

    pub(crate) fn hold(&mut self, id: ClientId) {
        self.block(id);
        self.held.push(id);
    }

    /// Each tries its request again, and may be held again.
    pub(crate) fn release_held(&mut self) {
        std::mem::take(&mut self.held).into_iter().for_each(|id| self.unblock(id));
    }

    pub(crate) fn pin(&mut self, id: ClientId) {
        self.block(id);
        self.pinned = Some(id);
    }

    pub(crate) fn is_pinned(&self, id: ClientId) -> bool {
        self.pinned == Some(id)
    }

    /// Whether a request of its own has yet to be served or finished.
    pub(crate) fn is_held(&self, id: ClientId) -> bool {
        self.is_pinned(id) || self.held.contains(&id)
    }

    pub(crate) fn unpin(&mut self) {
        match self.pinned.take() {
            Some(id) if self[id].status == Status::Closed => self.closed.push_back(id),
            Some(id) => self.unblock(id),
            None => {}
        }
    }

    fn change_status(&mut self, id: ClientId, from: Status, to: Status) {
        if let Some(client) = self.get_mut(id).filter(|client| client.status == from) {
            client.status = to;
        }
    }

    // Output

    pub(crate) fn reply(&mut self, id: ClientId) -> Reply<'_> {
        self.write_soon(id);
        self[id].reply()
    }

    pub(crate) fn reply_error(&mut self, id: ClientId, error: &Error, cx: &mut Context) {
        let text = error.to_string();
        cx.stats.count_error(&text);
        self.reply(id).error(text);
    }

    /// Sends bytes that are not a reply: the replication protocol.
    pub(crate) fn send(&mut self, id: ClientId, bytes: &[u8]) {
        if let Some(client) = self.get_mut(id) {
            client.outbox.push(bytes);
            self.write_soon(id);
        }
    }

    pub(crate) fn write_soon(&mut self, id: ClientId) {
        if let Some(client) = self.get_mut(id).filter(|client| !client.queued_to_write) {
            client.queued_to_write = true;
            self.to_write.push_back(id);
        }
    }

    pub(crate) fn next_writable(&mut self) -> Option<ClientId> {
        loop {
            let id = self.to_write.pop_front()?;
            if let Some(client) = self.get_mut(id) {
                client.queued_to_write = false;
                return Some(id);
            }
        }
    }

    /// Returns whether the bytes came from the connection's own outbox.
    pub(crate) fn sent(&mut self, id: ClientId, bytes: usize) -> bool {
        let Some(client) = self.get_mut(id).filter(|client| !client.outbox.is_empty()) else {
            return false;
        };
        let was_backed_up = client.is_backed_up();
        client.outbox.take(bytes);
        client.gate.pass(bytes);
        if client.status == Status::Draining && client.outbox.is_empty() {
            self.close(id);
        } else if was_backed_up && !client.is_backed_up() {
            self.serve_soon(id);
        }
        self.recount(id);
        true
    }

    // Closing

    pub(crate) fn close(&mut self, id: ClientId) {
        if let Some(client) = self.get_mut(id) {
            client.status = Status::Closed;
            self.closed.extend((self.pinned != Some(id)).then_some(id));
            self.recount(id);
        }
    }

    pub(crate) fn close_after_replies(&mut self, id: ClientId) {
        match self.get_mut(id) {
            Some(client) if client.peer_kind == Peer::Client && !client.outbox.is_empty() => {
                client.status = Status::Draining;
            }
            _ => self.close(id),
        }
    }

    /// Takes a closed connection out of the table. The caller then sends `Action::Close`.
    pub(crate) fn next_closed(&mut self) -> Option<Client> {
        let id = self.closed.pop_front()?;
        self.unsubscribe_all(id);
        self.monitors.remove(&id);
        self.blocking.forget(id);
        self.unwatch(id);
        self.take_waiter(id);
        Some(self.table.remove(id.slot))
    }

    pub(crate) fn enforce_output_limit(&mut self, id: ClientId, cx: &mut Context) {
        let Some(client) = self.get_mut(id).filter(|client| client.peer_kind == Peer::Client)
        else {
            return;
        };
        let limits = &cx.config.client_output_buffer_limit;
        let limit = if client.subscriptions.any() { limits.pubsub } else { limits.normal };
        let unsent = client.outbox.len() as u64;
        let is_stranger = client.must_authenticate(&cx.config);
        client.awaits_reader = limit.hard == 0;
        if client.overflow.check(unsent, &limit, cx)
            || (is_stranger && unsent > MAX_OUTPUT_BEFORE_AUTH)
        {
            cx.warn(format_args!(
                "Client id={id} addr={} closed for overcoming of output buffer limits.",
                client.peer
            ));
            self.close(id);
        } else if client.overflow.is_above_soft_limit() {
            self.above_soft_limit.insert(id);
        }
        self.recount(id);
        self.enforce_memory_limit(cx);
    }

    /// Applies the limits that need no traffic to be broken.
    pub(crate) fn enforce_limits(&mut self, cx: &mut Context) {
        self.enforce_time_limits(cx);
        self.enforce_memory_limit(cx);
    }

    fn enforce_time_limits(&mut self, cx: &mut Context) {
        for id in std::mem::take(&mut self.above_soft_limit) {
            self.enforce_output_limit(id, cx);
        }
        let timeout = cx.config.timeout;
        if timeout.is_zero() || !cx.every(SECOND, &mut self.last_inspection) {
            return;
        }
        let is_idle =
            |client: &&Client| client.may_time_out() && cx.now.since(client.last_heard) > timeout;
        for id in self.iter().filter(is_idle).map(|client| client.id).collect::<Vec<_>>() {
            cx.verbose("Closing idle client");
            self.close(id);
        }
    }
}

impl Index<ClientId> for Clients {
    type Output = Client;

    fn index(&self, id: ClientId) -> &Client {
        &self.table[id.slot]
    }
}

impl IndexMut<ClientId> for Clients {
    fn index_mut(&mut self, id: ClientId) -> &mut Client {
        &mut self.table[id.slot]
    }
}
