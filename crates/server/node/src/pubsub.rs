//! Who listens to which channels, and delivering messages and keyspace events to them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::{Index, IndexMut};

use lastwrite_resp::{Args, Reply, glob_matches};

use crate::clients::{Client, ClientId};
use crate::node::Node;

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
pub(crate) type Subscribers = ByKind<BTreeMap<Vec<u8>, BTreeSet<ClientId>>>;

impl Subscribers {
    pub(crate) fn add(&mut self, client: &mut Client, kind: Kind, name: &[u8]) {
        client.subscriptions[kind].insert(name.to_vec());
        self[kind].entry(name.to_vec()).or_default().insert(client.id);
    }

    pub(crate) fn remove(&mut self, client: &mut Client, kind: Kind, name: &[u8]) {
        client.subscriptions[kind].remove(name);
        if let Some(listeners) = self[kind].get_mut(name) {
            listeners.remove(&client.id);
            if listeners.is_empty() {
                self[kind].remove(name);
            }
        }
    }

    pub(crate) fn forget(&mut self, client: &mut Client) {
        for kind in [Kind::Channel, Kind::Pattern, Kind::ShardChannel] {
            for name in mem::take(&mut client.subscriptions[kind]) {
                self.remove(client, kind, &name);
            }
        }
    }
}

/// Returns how many subscriptions got the message. `running` is the client whose command this
/// is part of: its reply may be half written, so its own messages wait for `deliver_deferred`.
pub(crate) fn publish(
    node: &mut Node,
    running: Option<ClientId>,
    kind: Kind,
    channel: &[u8],
    message: &[u8],
) -> usize {
    let Node { subscribers, clients, env, .. } = node;
    let mut count = 0;
    let mut deliver = |listeners: &BTreeSet<ClientId>, parts: &[&[u8]]| {
        for &id in listeners {
            let Some(client) = clients.get_mut(id) else { continue };
            let out = if running == Some(id) { &mut client.deferred } else { client.outbox.back() };
            let mut reply = Reply::new(out, client.session.protocol);
            reply.push(parts.len());
            parts.iter().for_each(|part| reply.bulk(part));
            clients.write_soon(id);
            clients.enforce_output_limit(id, env);
            count += 1;
        }
    };
    if let Some(listeners) = subscribers[kind].get(channel) {
        deliver(
            listeners,
            &[if kind == Kind::Channel { b"message" } else { b"smessage" }, channel, message],
        );
    }
    for (pattern, listeners) in subscribers[Kind::Pattern].iter().filter(|_| kind == Kind::Channel)
    {
        if glob_matches(pattern, channel, false) {
            deliver(listeners, &[b"pmessage", pattern, channel, message]);
        }
    }
    count
}

#[inline]
pub(crate) fn deliver_deferred(node: &mut Node, id: ClientId) {
    let client = &mut node.clients[id];
    if !client.deferred.is_empty() {
        client.outbox.push(&mem::take(&mut client.deferred));
    }
}

/// Publishes the keyspace events that commands, expiry or eviction have left in the effects.
#[inline]
pub(crate) fn announce_events(node: &mut Node, running: Option<ClientId>) {
    for (event, db, key) in node.data.effects.take_notices() {
        let event = event.as_bytes();
        for (letter, space, suffix, message) in
            [('K', "keyspace", &key[..], event), ('E', "keyevent", event, &key)]
        {
            if node.env.config.notify_keyspace_events.letters().contains(letter) {
                let channel = [format!("__{space}@{}__:", db.0).as_bytes(), suffix].concat();
                publish(node, running, Kind::Channel, &channel, message);
            }
        }
    }
}

/// A RESP2 subscriber gets its `PING` answered in the shape of a message.
pub(crate) fn answers_ping(node: &mut Node, id: ClientId, args: Args<'_>) -> bool {
    let answers = node.clients[id].only_listens() && args.len() <= 2;
    if answers {
        let mut reply = node.clients.reply(id);
        reply.array(2);
        reply.bulk("pong");
        reply.bulk(args.get(1).unwrap_or_default());
    }
    answers
}
