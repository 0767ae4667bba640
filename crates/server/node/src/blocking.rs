//! Clients that wait for a key, in `BLPOP` and its kin.
//!
//! When a key that they wait for is written, their commands run again in order of arrival, after
//! the unit that wrote it and before any other request.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use lastwrite_base::{Quirk, Uptime};
use lastwrite_commands::{Blocked, Command, Effects, Error};
use lastwrite_resp::{Args, OwnedArgs};
use lastwrite_store::DbIndex;

use crate::clients::{ClientId, MissedWrite};
use crate::dispatch::{self, Context};
use crate::node::Node;
use crate::{admission, pubsub};

#[derive(Default)]
pub(crate) struct Blocking {
    waiting: BTreeMap<ClientId, Rc<Waiting>>,
    /// For each key, its clients by their number in order of arrival.
    queues: BTreeMap<DbIndex, BTreeMap<Vec<u8>, BTreeMap<u64, ClientId>>>,
    deadlines: BTreeSet<(Uptime, ClientId)>,
    written: VecDeque<(DbIndex, Vec<u8>)>,
    arrivals: u64,
}

struct Waiting {
    arrival: u64,
    command: &'static Command,
    args: OwnedArgs,
    db: DbIndex,
    blocked: Blocked,
    deadline: Option<Uptime>,
}

impl Blocking {
    pub(crate) fn key_count(&self) -> usize {
        self.queues.values().map(BTreeMap::len).sum()
    }

    pub(crate) fn with_deadline(&self) -> usize {
        self.deadlines.len()
    }

    pub(crate) fn is_waiting(&self, id: ClientId) -> bool {
        self.waiting.contains_key(&id)
    }

    pub(crate) fn clients(&self) -> impl Iterator<Item = ClientId> {
        self.waiting.keys().copied()
    }

    pub(crate) fn touch(&mut self, effects: &Effects) {
        if self.waiting.is_empty() {
            return;
        }
        let awaited = |(db, key): &(DbIndex, &[u8])| {
            self.queues.get(db).is_some_and(|keys| keys.contains_key(*key))
        };
        self.written.extend(effects.keys().filter(awaited).map(|(db, key)| (db, key.to_vec())));
        self.touch_databases(|db| effects.whole_dbs().contains(&db));
    }

    pub(crate) fn touch_databases(&mut self, changed: impl Fn(DbIndex) -> bool) {
        for (&db, keys) in self.queues.iter().filter(|(db, _)| changed(**db)) {
            self.written.extend(keys.keys().map(|key| (db, key.clone())));
        }
    }

    /// Returns whether the client was waiting.
    pub(crate) fn forget(&mut self, id: ClientId) -> bool {
        let Some(waiting) = self.waiting.remove(&id) else { return false };
        let keys = self.queues.entry(waiting.db).or_default();
        for key in &waiting.blocked.keys {
            if let Some(queue) = keys.get_mut(key) {
                queue.remove(&waiting.arrival);
                if queue.is_empty() {
                    keys.remove(key);
                }
            }
        }
        if let Some(deadline) = waiting.deadline {
            self.deadlines.remove(&(deadline, id));
        }
        true
    }

    fn next_in_line(&self, db: DbIndex, key: &[u8], from: u64) -> Option<(ClientId, Rc<Waiting>)> {
        let (_, &id) = self.queues.get(&db)?.get(key)?.range(from..).next()?;
        Some((id, self.waiting[&id].clone()))
    }
}

/// A client that finds nothing on a second try keeps its place and its deadline.
pub(crate) fn wait(
    node: &mut Node,
    id: ClientId,
    command: &'static Command,
    args: Args<'_>,
    mut blocked: Blocked,
) {
    let blocking = &mut node.data.blocking;
    if blocking.is_waiting(id) {
        return;
    }
    blocking.arrivals += 1;
    let (arrival, db) = (blocking.arrivals, node.clients[id].session.db);
    let deadline = blocked.timeout.map(|timeout| node.env.now.uptime + timeout);
    for key in &blocked.keys {
        blocking.queues.entry(db).or_default().entry(key.clone()).or_default().insert(arrival, id);
    }
    blocking.deadlines.extend(deadline.map(|deadline| (deadline, id)));
    let args = blocked.retry_as.take().unwrap_or_else(|| args.into());
    blocking.waiting.insert(id, Rc::new(Waiting { arrival, command, args, db, blocked, deadline }));
    node.clients.block(id);
}

/// Serves the clients whose keys have been written, and those whose keys these write in turn.
#[inline]
pub(crate) fn serve_ready(node: &mut Node) {
    while !node.data.blocking.written.is_empty()
        && !node.is_data_busy()
        && !node.pauses.stop_writes()
    {
        if let Some((db, key)) = node.data.blocking.written.pop_front() {
            serve_queue(node, db, &key);
        }
    }
}

fn serve_queue(node: &mut Node, db: DbIndex, key: &[u8]) {
    let mut from = 0;
    while let Some((id, waiting)) = node.data.blocking.next_in_line(db, key, from) {
        from = waiting.arrival + 1;
        let held = node.data.keyspace.db(db).get(key).map(|entry| entry.value().type_name());
        let is_ready = held == Some(waiting.blocked.type_name) || waiting.blocked.wakes_on_loss;
        // What is handed to a client that has hung up is lost.
        if is_ready && node.clients.get(id).is_some_and(|client| !client.input_ended) {
            retry(node, id, &waiting);
        }
    }
}

fn retry(node: &mut Node, id: ClientId, waiting: &Waiting) {
    if let Err(error) = admission::check(node, id, waiting.command, waiting.args.args()) {
        end(node, id, Some(&error));
        return;
    }
    node.clients.write_soon(id);
    if dispatch::execute(node, id, waiting.command, waiting.args.args(), Context::Alone) {
        node.data.blocking.forget(id);
        node.clients.unblock(id);
    }
    let noted_instead = node.clients[id].noted_write();
    dispatch::commit_for(node, id);
    if node.env.profile.has(Quirk::WaitMissesBlockedWrite) {
        let client = &mut node.clients[id];
        client.missed_write = Some(MissedWrite { write: client.last_write, noted_instead });
    }
    pubsub::deliver_deferred(node, id);
    node.clients.enforce_output_limit(id, &mut node.env);
}

/// Serves those that expiry, eviction or a load has made ready, and ends the waits that are over.
pub(crate) fn tend(node: &mut Node) {
    serve_ready(node);
    while let Some(&(deadline, id)) = node.data.blocking.deadlines.first()
        && node.env.timed_out(deadline)
    {
        end(node, id, None);
    }
}

/// Ends a wait as a timeout does, or with an error. False if there was none.
pub(crate) fn end(node: &mut Node, id: ClientId, error: Option<&Error>) -> bool {
    let Some(command) = node.data.blocking.waiting.get(&id).map(|waiting| waiting.command) else {
        return false;
    };
    node.data.blocking.forget(id);
    node.stats.count_call(command, node.env.now);
    match error {
        Some(error) => dispatch::reply_error(node, id, error),
        None => node.clients.reply(id).null_array(),
    }
    node.clients.unblock(id);
    true
}
