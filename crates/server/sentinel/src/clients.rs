//! The connections that others opened: their requests, their subscriptions and their limits.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::net::SocketAddr;

use lastwrite_base::PROTECTED_MODE;
use lastwrite_resp::{Limits, OwnedArgs, Protocol, Reply, RequestParser, glob_matches};

use crate::commands::{self, AfterSave, Outcome};
use crate::connections::ConnectionId;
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

    fn reply<T>(&self, context: &mut Context, write: impl FnOnce(&mut Reply<'_>) -> T) -> T {
        let mut bytes = Vec::new();
        let result = write(&mut Reply::new(&mut bytes, self.protocol));
        context.connections.write(self.id, &bytes);
        result
    }

    /// Nothing more is read, and the connection closes when the error has gone out.
    fn turn_away(&self, error: impl std::fmt::Display, context: &mut Context) {
        self.reply(context, |reply| reply.error(error));
        context.connections.stir(self.id, |wire| (wire.input, wire.has_ended) = (Vec::new(), true));
    }

    fn next_request(&mut self, context: &mut Context) -> Option<OwnedArgs> {
        let max_bulk_len = context.config.proto_max_bulk_len.try_into().unwrap_or(usize::MAX);
        let limits = Limits { max_bulk_len, authenticated: self.is_authenticated };
        let input =
            &mut context.connections.get_mut(self.id).filter(|_| self.awaits.is_none())?.input;
        match self.parser.parse(input, &limits) {
            Ok(request) => {
                let (args, len) = request.map(|it| (OwnedArgs::from(it.args), it.len))?;
                input.drain(..len);
                Some(args)
            }
            Err(error) => {
                self.turn_away(format_args!("ERR {error}"), context);
                None
            }
        }
    }

    fn is_over_limit(&self, context: &Context) -> bool {
        let output_limit = context.config.client_output_buffer_limit.pubsub.hard;
        context.connections.get(self.id).is_some_and(|wire| {
            wire.input.len() as u64 > context.config.client_query_buffer_limit
                || (output_limit != 0 && wire.unsent().len() as u64 > output_limit)
        })
    }

    fn has_left(&self, context: &Context) -> bool {
        let wire = context.connections.get(self.id);
        self.awaits.is_none() && wire.is_none_or(|wire| wire.has_ended && wire.unsent().is_empty())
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
        context: &mut Context,
    ) -> ConnectionId {
        let id = context.connections.open(Some(local));
        let client = Client {
            id,
            peer,
            name: None,
            protocol: Protocol::Resp2,
            is_authenticated: !context.config.needs_password(),
            channels: BTreeSet::new(),
            patterns: BTreeSet::new(),
            parser: RequestParser::default(),
            awaits: None,
        };
        let is_stranger = client.is_authenticated && !peer.ip().to_canonical().is_loopback();
        if self.0.len() >= context.config.maxclients {
            client.turn_away("ERR max number of clients reached", context);
        } else if context.config.protected_mode && is_stranger {
            client.turn_away(PROTECTED_MODE, context);
        }
        self.0.insert(id, client);
        id
    }

    pub(crate) fn deliver_announcements(&mut self, context: &mut Context) {
        for (channel, message) in mem::take(&mut context.announcements) {
            let (channel, message) = (channel.as_bytes(), message.as_bytes());
            for client in self.0.values().filter(|client| client.subscriptions() > 0) {
                let mut push = |parts: &[&[u8]]| {
                    client.reply(context, |reply| {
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
                context.connections.stir(client.id, |_| {});
            }
        }
    }
}

pub(crate) fn serve(sentinel: &mut Sentinel) {
    for id in sentinel.context.connections.take_stirred() {
        let Some(mut client) = sentinel.clients.0.remove(&id) else { continue };
        while !client.is_over_limit(&sentinel.context)
            && let Some(request) = client.next_request(&mut sentinel.context)
        {
            run(sentinel, &mut client, &request);
        }
        if client.is_over_limit(&sentinel.context) || client.has_left(&sentinel.context) {
            sentinel.context.close(id);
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
            (client.awaits, sentinel.context.must_save) = (Some(answer), true);
        }
        Err(error) => Reply::new(&mut bytes, client.protocol).error(error),
    }
    sentinel.context.connections.write(client.id, &bytes);
}

pub(crate) fn answer_after_save(sentinel: &mut Sentinel, is_saved: bool) {
    let Sentinel { clients, groups, context, .. } = sentinel;
    for client in clients.0.values_mut() {
        if let Some(answer) = client.awaits.take() {
            client.reply(context, |reply| answer.write(is_saved, groups, reply));
            context.connections.stir(client.id, |_| {});
        }
    }
}
