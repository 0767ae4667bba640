//! The connections that others opened: their requests, their subscriptions and their limits.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use lastwrite_base::PROTECTED_MODE;
use lastwrite_resp::{Limits, OwnedArgs, Protocol, Reply, RequestParser, glob_matches};

use crate::commands::{self, AfterSave, Outcome};
use crate::connections::{Connection, ConnectionId};
use crate::context::Context;
use crate::sentinel::Sentinel;

pub(crate) struct Client {
    pub(crate) id: ConnectionId,
    pub(crate) peer: SocketAddr,
    pub(crate) name: Option<String>,
    pub(crate) protocol: Protocol,
    pub(crate) is_authenticated: bool,
    pub(crate) channels: BTreeSet<Vec<u8>>,
    pub(crate) patterns: BTreeSet<Vec<u8>>,
    parser: RequestParser,
    /// Its last request is answered, and its next one read, once the file is written.
    awaits: Option<AfterSave>,
}

impl Client {
    pub(crate) fn subscriptions(&self) -> usize {
        self.channels.len() + self.patterns.len()
    }

    fn reply(&self, cx: &mut Context, write: impl FnOnce(&mut Reply<'_>)) {
        let mut bytes = Vec::new();
        write(&mut Reply::new(&mut bytes, self.protocol));
        cx.connections.write(self.id, &bytes);
    }

    /// Nothing more is read, and the connection closes when the error has gone out.
    fn reject(&self, error: impl std::fmt::Display, cx: &mut Context) {
        self.reply(cx, |reply| reply.error(error));
        let end = |it: &mut Connection| (it.input, it.has_ended) = (Vec::new(), true);
        cx.connections.mark_ready(self.id, end);
    }

    fn next_request(&mut self, cx: &mut Context) -> Option<OwnedArgs> {
        let max_bulk_len = cx.config.proto_max_bulk_len.try_into().unwrap_or(usize::MAX);
        let limits = Limits { max_bulk_len, authenticated: self.is_authenticated };
        let input = &mut cx.connections.get_mut(self.id).filter(|_| self.awaits.is_none())?.input;
        match self.parser.parse(input, &limits) {
            Ok(request) => {
                let (args, len) = request.map(|it| (OwnedArgs::from(it.args), it.len))?;
                input.drain(..len);
                Some(args)
            }
            Err(error) => {
                self.reject(format_args!("ERR {error}"), cx);
                None
            }
        }
    }

    fn is_over_limit(&self, cx: &Context) -> bool {
        let output_limit = cx.config.client_output_buffer_limit.pubsub.hard;
        cx.connections.get(self.id).is_some_and(|connection| {
            connection.input.len() as u64 > cx.config.client_query_buffer_limit
                || (output_limit != 0 && connection.unsent().len() as u64 > output_limit)
        })
    }

    fn has_left(&self, cx: &Context) -> bool {
        let is_drained = |it: &Connection| it.has_ended && it.unsent().is_empty();
        self.awaits.is_none() && cx.connections.get(self.id).is_none_or(is_drained)
    }
}

#[derive(Default)]
pub(crate) struct Clients(BTreeMap<ConnectionId, Client>);

impl Clients {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Client> {
        self.0.values()
    }

    pub(crate) fn open(
        &mut self,
        peer: SocketAddr,
        local: SocketAddr,
        cx: &mut Context,
    ) -> ConnectionId {
        let id = cx.connections.open(Some(local));
        let client = Client {
            id,
            peer,
            name: None,
            protocol: Protocol::Resp2,
            is_authenticated: !cx.config.needs_password(),
            channels: BTreeSet::new(),
            patterns: BTreeSet::new(),
            parser: RequestParser::default(),
            awaits: None,
        };
        let is_unprotected = client.is_authenticated && !peer.ip().to_canonical().is_loopback();
        if self.0.len() >= cx.config.maxclients {
            client.reject("ERR max number of clients reached", cx);
        } else if cx.config.protected_mode && is_unprotected {
            client.reject(PROTECTED_MODE, cx);
        }
        self.0.insert(id, client);
        id
    }

    pub(crate) fn deliver_messages(&mut self, cx: &mut Context) {
        for (channel, message) in cx.take_messages() {
            let (channel, message) = (channel.as_bytes(), message.as_bytes());
            for client in self.0.values().filter(|client| client.subscriptions() > 0) {
                let mut push = |parts: &[&[u8]]| {
                    client.reply(cx, |reply| {
                        reply.push(parts.len());
                        parts.iter().for_each(|part| reply.bulk(part));
                    });
                };
                if client.channels.contains(channel) {
                    push(&[b"message", channel, message]);
                }
                for pattern in client.patterns.iter().filter(|it| glob_matches(it, channel, false))
                {
                    push(&[b"pmessage", pattern, channel, message]);
                }
                // Its next turn checks how far behind it is.
                cx.connections.mark_ready(client.id, |_| {});
            }
        }
    }
}

pub(crate) fn serve(sentinel: &mut Sentinel) {
    for id in sentinel.cx.connections.take_ready() {
        let Some(mut client) = sentinel.clients.0.remove(&id) else { continue };
        while !client.is_over_limit(&sentinel.cx)
            && let Some(request) = client.next_request(&mut sentinel.cx)
        {
            run(sentinel, &mut client, &request);
        }
        if client.is_over_limit(&sentinel.cx) || client.has_left(&sentinel.cx) {
            sentinel.cx.close(id);
        } else {
            sentinel.clients.0.insert(id, client);
        }
    }
}

fn run(sentinel: &mut Sentinel, client: &mut Client, request: &OwnedArgs) {
    let mut bytes = Vec::new();
    match commands::execute(sentinel, client, request.args(), &mut bytes) {
        Ok(Outcome::Answered) => {}
        Ok(Outcome::AfterSave(answer)) => {
            client.awaits = Some(answer);
            sentinel.cx.state_file.mark_stale();
        }
        Err(error) => Reply::new(&mut bytes, client.protocol).error(error),
    }
    sentinel.cx.connections.write(client.id, &bytes);
}

pub(crate) fn answer_after_save(sentinel: &mut Sentinel, is_saved: bool) {
    let Sentinel { clients, groups, cx, .. } = sentinel;
    for client in clients.0.values_mut() {
        if let Some(answer) = client.awaits.take() {
            let mut bytes = Vec::new();
            answer.write(is_saved, groups, cx, &mut Reply::new(&mut bytes, client.protocol));
            cx.connections.write(client.id, &bytes);
            cx.connections.mark_ready(client.id, |_| {});
        }
    }
}
