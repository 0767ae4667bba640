//! The table of connections, and the queues of those that have work.

mod buffers;
mod client;
mod memory;

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use lastwrite_resp::Reply;
use slab::Slab;

pub(crate) use buffers::{Overflow, Queue};
pub use client::ClientId;
pub(crate) use client::{Client, MissedWrite, Peer, Queued, Replies, Session, Status, Transaction};

use crate::env::Env;
use crate::time::SECOND;
use lastwrite_base::Uptime;

const MAX_OUTPUT_BEFORE_AUTH: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct Clients {
    table: Slab<Client>,
    opened: u64,
    to_serve: VecDeque<ClientId>,
    to_write: VecDeque<ClientId>,
    /// These stay in the table until the next turn, so an id is good for the turn that found it.
    closed: VecDeque<ClientId>,
    /// Those whose next request has to wait, until something changes.
    held: Vec<ClientId>,
    /// The one whose script is half done. It stays in the table, even if closed.
    pinned: Option<ClientId>,
    above_soft_limit: BTreeSet<ClientId>,
    last_inspection: Uptime,
    /// The sum of each one's `counted`.
    buffered: u64,
    /// How many `maxmemory-clients` has closed.
    pub(crate) evicted: u64,
}

impl Clients {
    pub(crate) fn open(
        &mut self,
        peer_kind: Peer,
        peer: SocketAddr,
        local: SocketAddr,
        env: &Env,
    ) -> ClientId {
        self.opened += 1;
        let id = ClientId { number: self.opened, slot: self.table.vacant_key() };
        self.table.insert(Client {
            id,
            peer_kind,
            peer,
            local,
            status: Status::Active,
            session: Session::new(peer_kind == Peer::Master || !env.config.needs_password()),
            announced: Default::default(),
            inbox: Default::default(),
            outbox: Queue::default(),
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
            opened: env.now.wall,
            last_heard: env.now.wall,
            requests: 0,
            last_command: None,
            last_write: None,
            missed_write: None,
            library_name: String::new(),
            library_version: String::new(),
        });
        id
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

    pub(crate) fn receive(&mut self, id: ClientId, bytes: &[u8], env: &mut Env) {
        let Some(client) = self.get_mut(id).filter(|client| client.status != Status::Draining)
        else {
            return;
        };
        client.last_heard = env.now.wall;
        client.inbox.bytes.push(bytes);
        let queued = client.session.transaction.as_ref().map_or(0, |open| open.bytes);
        if client.peer_kind != Peer::Master
            && client.inbox.bytes.len() as u64 + queued > env.config.client_query_buffer_limit
        {
            env.warn(format_args!(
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

    pub(crate) fn next_closed(&mut self) -> Option<Client> {
        let id = self.closed.pop_front()?;
        self.held.retain(|held| *held != id);
        Some(self.table.remove(id.slot))
    }

    pub(crate) fn enforce_output_limit(&mut self, id: ClientId, env: &mut Env) {
        let Some(client) = self.get_mut(id).filter(|client| client.peer_kind == Peer::Client)
        else {
            return;
        };
        let limits = &env.config.client_output_buffer_limit;
        let limit = if client.subscriptions.any() { limits.pubsub } else { limits.normal };
        let unsent = client.outbox.len() as u64;
        let is_stranger = !client.session.authenticated && env.config.needs_password();
        client.awaits_reader = limit.hard == 0;
        if client.overflow.check(unsent, &limit, env)
            || (is_stranger && unsent > MAX_OUTPUT_BEFORE_AUTH)
        {
            env.warn(format_args!(
                "Client id={id} addr={} closed for overcoming of output buffer limits.",
                client.peer
            ));
            self.close(id);
        } else if client.overflow.is_above_soft_limit() {
            self.above_soft_limit.insert(id);
        }
        self.recount(id);
        self.enforce_memory_limit(env);
    }

    /// Applies `timeout` and the soft output limits, which need no traffic to be broken.
    pub(crate) fn enforce_time_limits(&mut self, env: &mut Env) {
        for id in std::mem::take(&mut self.above_soft_limit) {
            self.enforce_output_limit(id, env);
        }
        let timeout = env.config.timeout;
        if timeout.is_zero() || !env.every(SECOND, &mut self.last_inspection) {
            return;
        }
        let is_idle =
            |client: &&Client| client.may_time_out() && env.now.since(client.last_heard) > timeout;
        for id in self.iter().filter(is_idle).map(|client| client.id).collect::<Vec<_>>() {
            env.verbose("Closing idle client");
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
