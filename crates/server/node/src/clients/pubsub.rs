//! Who listens to which channels, and delivering messages and keyspace events to them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::{Index, IndexMut};

use lastwrite_resp::{Args, Reply, glob_matches};
use lastwrite_store::DbIndex;

use super::{ClientId, Clients};
use crate::context::Context;

/// The three separate kinds of subscription.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Channel,
    Pattern,
    ShardChannel,
}

/// One `T` for each kind.
#[derive(Default)]
pub(crate) struct ByKind<T>([T; 3]);

impl<T> Index<Kind> for ByKind<T> {
    type Output = T;

    fn index(&self, kind: Kind) -> &T {
        &self.0[kind as usize]
    }
}

impl<T> IndexMut<Kind> for ByKind<T> {
    fn index_mut(&mut self, kind: Kind) -> &mut T {
        &mut self.0[kind as usize]
    }
}

/// What one client listens to.
pub(crate) type Subscriptions = ByKind<BTreeSet<Vec<u8>>>;

impl Subscriptions {
    pub(crate) fn any(&self) -> bool {
        self.0.iter().any(|names| !names.is_empty())
    }

    /// The count that a confirmation of this kind carries.
    pub(crate) fn count(&self, kind: Kind) -> usize {
        match kind {
            Kind::Channel | Kind::Pattern => self[Kind::Channel].len() + self[Kind::Pattern].len(),
            Kind::ShardChannel => self[kind].len(),
        }
    }
}

/// Who listens to each name.
pub(super) type Subscribers = ByKind<BTreeMap<Vec<u8>, BTreeSet<ClientId>>>;

impl Clients {
    pub(crate) fn listeners(&self, kind: Kind) -> &BTreeMap<Vec<u8>, BTreeSet<ClientId>> {
        &self.subscribers[kind]
    }

    pub(crate) fn subscribe(&mut self, id: ClientId, kind: Kind, name: &[u8]) {
        self[id].subscriptions[kind].insert(name.to_vec());
        self.subscribers[kind].entry(name.to_vec()).or_default().insert(id);
    }

    pub(crate) fn unsubscribe(&mut self, id: ClientId, kind: Kind, name: &[u8]) {
        self[id].subscriptions[kind].remove(name);
        if let Some(listeners) = self.subscribers[kind].get_mut(name) {
            listeners.remove(&id);
            if listeners.is_empty() {
                self.subscribers[kind].remove(name);
            }
        }
    }

    pub(crate) fn unsubscribe_all(&mut self, id: ClientId) {
        for kind in [Kind::Channel, Kind::Pattern, Kind::ShardChannel] {
            for name in mem::take(&mut self[id].subscriptions[kind]) {
                self.unsubscribe(id, kind, &name);
            }
        }
    }

    /// Returns how many subscriptions got the message. `running` is the client whose command this
    /// is part of: its reply may be half written, so its own messages wait for `deliver_deferred`.
    pub(crate) fn publish(
        &mut self,
        running: Option<ClientId>,
        kind: Kind,
        channel: &[u8],
        message: &[u8],
        cx: &mut Context,
    ) -> usize {
        let (subscribers, mut count) = (mem::take(&mut self.subscribers), 0);
        let mut deliver = |listeners: &BTreeSet<ClientId>, parts: &[&[u8]]| {
            for &id in listeners {
                let Some(client) = self.get_mut(id) else { continue };
                let out =
                    if running == Some(id) { &mut client.deferred } else { client.outbox.back() };
                let mut reply = Reply::new(out, client.session.protocol);
                reply.push(parts.len());
                parts.iter().for_each(|part| reply.bulk(part));
                self.write_soon(id);
                self.enforce_output_limit(id, cx);
                count += 1;
            }
        };
        if let Some(listeners) = subscribers[kind].get(channel) {
            let name: &[u8] = if kind == Kind::Channel { b"message" } else { b"smessage" };
            deliver(listeners, &[name, channel, message]);
        }
        for (pattern, listeners) in &subscribers[Kind::Pattern] {
            if kind == Kind::Channel && glob_matches(pattern, channel, false) {
                deliver(listeners, &[b"pmessage", pattern, channel, message]);
            }
        }
        self.subscribers = subscribers;
        count
    }

    /// A RESP2 subscriber gets its `PING` answered in the shape of a message.
    pub(crate) fn answers_ping(&mut self, id: ClientId, args: Args<'_>) -> bool {
        let answers = self[id].only_listens() && args.len() <= 2;
        if answers {
            let mut reply = self.reply(id);
            reply.array(2);
            reply.bulk("pong");
            reply.bulk(args.get(1).unwrap_or_default());
        }
        answers
    }

    #[inline]
    pub(crate) fn deliver_deferred(&mut self, id: ClientId) {
        let client = &mut self[id];
        if !client.deferred.is_empty() {
            client.outbox.push(&mem::take(&mut client.deferred));
        }
    }

    /// Publishes the keyspace events that a command, expiry or eviction has caused.
    #[inline]
    pub(crate) fn notify(
        &mut self,
        events: Vec<(&'static str, DbIndex, Vec<u8>)>,
        running: Option<ClientId>,
        cx: &mut Context,
    ) {
        for (event, db, key) in events {
            let event = event.as_bytes();
            for (letter, space, suffix, message) in
                [('K', "keyspace", &key[..], event), ('E', "keyevent", event, &key)]
            {
                if cx.config.notify_keyspace_events.letters().contains(letter) {
                    let channel = [format!("__{space}@{}__:", db.0).as_bytes(), suffix].concat();
                    self.publish(running, Kind::Channel, &channel, message, cx);
                }
            }
        }
    }
}
