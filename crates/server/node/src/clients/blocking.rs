//! Clients that wait for a key, in `BLPOP` and its kin.
//!
//! When a key that they wait for is written, their commands run again in order of arrival, after
//! the unit that wrote it and before any other request.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::rc::Rc;

use lastwrite_base::Uptime;
use lastwrite_commands::{Blocked, Command, Effects, Error};
use lastwrite_resp::{Args, OwnedArgs};
use lastwrite_store::DbIndex;

use super::{ClientId, Clients};
use crate::context::Context;

#[derive(Default)]
pub(super) struct Blocking {
    waiting: BTreeMap<ClientId, Rc<BlockedCommand>>,
    queues: BTreeMap<DbIndex, BTreeMap<Vec<u8>, Queue>>,
    deadlines: BTreeSet<(Uptime, ClientId)>,
    written: VecDeque<(DbIndex, Vec<u8>)>,
    arrivals: u64,
}

/// The clients that wait for one key.
#[derive(Default)]
struct Queue {
    /// By their number in order of arrival.
    clients: BTreeMap<u64, ClientId>,
    /// How many of them are woken if the key is gone.
    minding_loss: usize,
    /// The key is in `written` already.
    is_ready: bool,
}

pub(crate) struct BlockedCommand {
    pub(crate) arrival: u64,
    pub(crate) command: &'static Command,
    pub(crate) args: OwnedArgs,
    db: DbIndex,
    pub(crate) blocked: Blocked,
    deadline: Option<Uptime>,
}

impl Blocking {
    pub(super) fn key_count(&self) -> usize {
        self.queues.values().map(BTreeMap::len).sum()
    }

    pub(super) fn with_deadline(&self) -> usize {
        self.deadlines.len()
    }

    pub(super) fn is_waiting(&self, id: ClientId) -> bool {
        self.waiting.contains_key(&id)
    }

    pub(super) fn clients(&self) -> impl Iterator<Item = ClientId> {
        self.waiting.keys().copied()
    }

    pub(super) fn touch(&mut self, effects: &Effects) {
        if self.waiting.is_empty() {
            return;
        }
        for (db, key) in effects.waking_keys() {
            if let Some(queue) = self.queue(db, key)
                && !mem::replace(&mut queue.is_ready, true)
            {
                self.written.push_back((db, key.to_vec()));
            }
        }
        self.touch_databases(|db| effects.whole_dbs().contains(&db));
    }

    pub(super) fn touch_databases(&mut self, changed: impl Fn(DbIndex) -> bool) {
        for (&db, keys) in self.queues.iter().filter(|(db, _)| changed(**db)) {
            self.written.extend(keys.keys().map(|key| (db, key.clone())));
        }
    }

    fn queue(&mut self, db: DbIndex, key: &[u8]) -> Option<&mut Queue> {
        self.queues.get_mut(&db)?.get_mut(key)
    }

    pub(super) fn forget(&mut self, id: ClientId) {
        let Some(waiting) = self.waiting.remove(&id) else { return };
        let keys = self.queues.entry(waiting.db).or_default();
        for key in &waiting.blocked.keys {
            if let Some(queue) = keys.get_mut(key)
                && queue.clients.remove(&waiting.arrival).is_some()
            {
                queue.minding_loss -= usize::from(waiting.blocked.wakes_on_loss);
                if queue.clients.is_empty() {
                    keys.remove(key);
                }
            }
        }
        if let Some(deadline) = waiting.deadline {
            self.deadlines.remove(&(deadline, id));
        }
    }
}

impl Clients {
    /// A client that finds nothing on a second try keeps its turn and its deadline.
    pub(crate) fn block_on_keys(
        &mut self,
        id: ClientId,
        command: &'static Command,
        args: Args<'_>,
        mut blocked: Blocked,
        cx: &Context,
    ) {
        let (db, blocking) = (self[id].session.db, &mut self.blocking);
        if blocking.is_waiting(id) {
            return;
        }
        blocking.arrivals += 1;
        let (arrival, queues) = (blocking.arrivals, blocking.queues.entry(db).or_default());
        for key in &blocked.keys {
            let queue = queues.entry(key.clone()).or_default();
            let is_new = queue.clients.insert(arrival, id).is_none();
            queue.minding_loss += usize::from(is_new && blocked.wakes_on_loss);
        }
        let deadline = blocked.timeout.map(|timeout| cx.now.uptime + timeout);
        blocking.deadlines.extend(deadline.map(|deadline| (deadline, id)));
        let args = blocked.retry_as.take().unwrap_or_else(|| args.into());
        let command = BlockedCommand { arrival, command, args, db, blocked, deadline };
        blocking.waiting.insert(id, Rc::new(command));
        self.block(id);
    }

    #[inline]
    pub(crate) fn has_ready_keys(&self) -> bool {
        !self.blocking.written.is_empty()
    }

    /// A key that clients wait for, and that has been written.
    pub(crate) fn next_ready_key(&mut self) -> Option<(DbIndex, Vec<u8>)> {
        let (db, key) = self.blocking.written.pop_front()?;
        if let Some(queue) = self.blocking.queue(db, &key) {
            queue.is_ready = false;
        }
        Some((db, key))
    }

    /// Whether any client that waits for the key is woken if it is gone.
    pub(crate) fn mind_loss_of(&mut self, db: DbIndex, key: &[u8]) -> bool {
        self.blocking.queue(db, key).is_some_and(|queue| queue.minding_loss > 0)
    }

    /// The first client that waits for the key, of those whose arrival is `from` or later.
    pub(crate) fn next_in_line(
        &self,
        db: DbIndex,
        key: &[u8],
        from: u64,
    ) -> Option<(ClientId, Rc<BlockedCommand>)> {
        let (_, &id) = self.blocking.queues.get(&db)?.get(key)?.clients.range(from..).next()?;
        Some((id, self.blocking.waiting[&id].clone()))
    }

    /// The client's command has run again, and has replied.
    pub(crate) fn on_blocked_served(&mut self, id: ClientId) {
        self.blocking.forget(id);
        self.unblock(id);
    }

    pub(crate) fn time_out_blocked(&mut self, cx: &mut Context) {
        while let Some(&(deadline, id)) = self.blocking.deadlines.first()
            && cx.timed_out(deadline)
        {
            self.end_blocked(id, None, cx);
        }
    }

    /// Ends a wait as a timeout does, or with an error. Returns whether there was one.
    pub(crate) fn end_blocked(
        &mut self,
        id: ClientId,
        error: Option<&Error>,
        cx: &mut Context,
    ) -> bool {
        let Some(waiting) = self.blocking.waiting.get(&id) else { return false };
        cx.stats.count_call(waiting.command, cx.now);
        match error {
            Some(error) => self.reply_error(id, error, cx),
            None => self.reply(id).null_array(),
        }
        self.on_blocked_served(id);
        true
    }
}
