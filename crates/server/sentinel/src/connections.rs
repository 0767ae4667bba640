//! The bytes on their way in and out of each connection, whoever opened it.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use slab::Slab;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId {
    /// No number is used twice.
    pub(crate) number: u64,
    slot: usize,
}

impl ConnectionId {
    /// A slot is small, and unique among the open connections.
    pub fn slot(self) -> usize {
        self.slot
    }
}

pub(crate) struct Connection {
    id: ConnectionId,
    /// This is our own end, which is not known while the connection is being dialled.
    pub(crate) local: Option<SocketAddr>,
    pub(crate) input: Vec<u8>,
    pub(crate) has_ended: bool,
    output: Vec<u8>,
    sent: usize,
}

impl Connection {
    pub(crate) fn unsent(&self) -> &[u8] {
        &self.output[self.sent..]
    }
}

/// Calls about a connection that has been closed do nothing.
#[derive(Default)]
pub struct Connections {
    table: Slab<Connection>,
    opened: u64,
    writable: BTreeSet<ConnectionId>,
    /// Something has happened on these since the last turn.
    ready: BTreeSet<ConnectionId>,
}

impl Connections {
    /// An `Action::Dial` has succeeded.
    pub fn connected(&mut self, id: ConnectionId, local: SocketAddr) {
        if let Some(connection) = self.get_mut(id) {
            connection.local = Some(local);
            self.writable.insert(id);
        }
    }

    pub fn wants_input(&self, id: ConnectionId) -> bool {
        self.get(id).is_some_and(|connection| !connection.has_ended)
    }

    pub fn received(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.mark_ready(id, |connection| connection.input.extend_from_slice(bytes));
    }

    /// The peer will send no more. What it has sent is still read.
    pub fn input_ended(&mut self, id: ConnectionId) {
        self.mark_ready(id, |connection| connection.has_ended = true);
    }

    /// A write has failed, or an `Action::Dial` has.
    pub fn output_failed(&mut self, id: ConnectionId) {
        self.mark_ready(id, |it| (it.has_ended, it.sent) = (true, it.output.len()));
    }

    /// Gives a connection that has new output. Write it until it is empty or the socket is full.
    pub fn poll_writable(&mut self) -> Option<ConnectionId> {
        self.writable.pop_first()
    }

    pub fn output(&self, id: ConnectionId) -> &[u8] {
        self.get(id).map_or(&[], Connection::unsent)
    }

    pub fn sent(&mut self, id: ConnectionId, bytes: usize) {
        let Some(connection) = self.get_mut(id) else { return };
        connection.sent += bytes;
        if connection.sent * 2 >= connection.output.len() {
            connection.output.drain(..std::mem::take(&mut connection.sent));
        }
        if connection.has_ended {
            self.ready.insert(id);
        }
    }

    pub(crate) fn open(&mut self, local: Option<SocketAddr>) -> ConnectionId {
        self.opened += 1;
        let id = ConnectionId { number: self.opened, slot: self.table.vacant_key() };
        let (input, output) = Default::default();
        self.table.insert(Connection { id, local, input, has_ended: false, output, sent: 0 });
        id
    }

    pub(crate) fn remove(&mut self, id: ConnectionId) {
        self.table.remove(id.slot);
    }

    pub(crate) fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.table.get(id.slot).filter(|connection| connection.id == id)
    }

    pub(crate) fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.table.get_mut(id.slot).filter(|connection| connection.id == id)
    }

    pub(crate) fn write(&mut self, id: ConnectionId, bytes: &[u8]) {
        if let Some(connection) = self.get_mut(id) {
            connection.output.extend_from_slice(bytes);
            self.writable.insert(id);
        }
    }

    pub(crate) fn mark_ready(&mut self, id: ConnectionId, change: impl FnOnce(&mut Connection)) {
        if let Some(connection) = self.get_mut(id) {
            change(connection);
            self.ready.insert(id);
        }
    }

    pub(crate) fn any_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn take_ready(&mut self) -> BTreeSet<ConnectionId> {
        std::mem::take(&mut self.ready)
    }
}
