//! From `PING` to the master's answer to `PSYNC`.

use std::collections::VecDeque;

use super::receive::Transfer;
use super::rollback::{self, Credentials};
use super::{Link, Phase, enter, give_up, phase, send, start_streaming, take_line};
use crate::clients::{ClientId, Clients};
use crate::lossless;
use crate::node::Node;
use crate::position::{Position, ReplicationId, StreamOffset};
use crate::replication::{failover, role};

pub(super) struct Handshake {
    awaited: VecDeque<Answer>,
    /// Once the master has begun to answer `INFO`.
    credentials: Option<Credentials>,
}

/// What a line from the master answers.
enum Answer {
    Ping,
    Auth,
    Option,
    Info,
    Join,
    Capabilities,
    Psync,
}

impl Handshake {
    pub(super) fn begin(clients: &mut Clients, id: ClientId) -> Self {
        send(clients, id, &[b"PING"]);
        Self { awaited: [Answer::Ping].into(), credentials: None }
    }

    pub(super) fn has_asked_to_sync(&self) -> bool {
        matches!(self.awaited.front(), Some(Answer::Psync))
    }
}

pub(super) fn read(node: &mut Node, id: ClientId) {
    while let Some(Phase::Handshake(handshake)) = phase(&mut node.upstream, id) {
        let line = match take_line(&mut node.clients, id) {
            Ok(Some(line)) => line,
            Ok(None) => return,
            Err(error) => return give_up(node, error),
        };
        let is_error = line.starts_with('-');
        if let Some(credentials) = &mut handshake.credentials
            && !line.starts_with(['+', '-'])
        {
            credentials.note(&line);
            continue;
        }
        match handshake.awaited.pop_front().expect("a handshake ends with its last answer") {
            Answer::Ping
                if is_error
                    && !["-NOAUTH", "-NOPERM"].iter().any(|code| line.starts_with(code)) =>
            {
                give_up(node, format_args!("Error reply to PING from master: '{line}'"));
            }
            Answer::Ping => introduce(node, id),
            Answer::Auth if is_error => {
                give_up(node, format_args!("Unable to AUTH to MASTER: {line}"))
            }
            Answer::Auth => {}
            Answer::Option if is_error => node
                .env
                .notice(format_args!("(Non critical) Master does not understand REPLCONF: {line}")),
            Answer::Option => {}
            Answer::Info if is_error => {
                give_up(node, format_args!("Master does not show its history: {line}"))
            }
            Answer::Info => handshake.credentials = Some(Credentials::default()),
            Answer::Join => {
                if let Err(why) = lossless::follow(node, &line) {
                    give_up(node, why);
                }
            }
            Answer::Capabilities => {
                let credentials = handshake.credentials.take();
                if rollback::admit(node, credentials.as_ref()) {
                    request_sync(node, id);
                }
            }
            Answer::Psync => on_sync_answer(node, id, &line),
        }
    }
}

fn ask(node: &mut Node, id: ClientId, args: &[&[u8]], answer: Answer) {
    send(&mut node.clients, id, args);
    if let Some(Phase::Handshake(handshake)) = phase(&mut node.upstream, id) {
        handshake.awaited.push_back(answer);
    }
}

fn introduce(node: &mut Node, id: ClientId) {
    let config = node.env.config.clone();
    if let Some(password) = &config.masterauth {
        let args = [Some(&b"AUTH"[..]), config.masteruser.as_deref(), Some(password)];
        ask(node, id, &args.into_iter().flatten().collect::<Vec<_>>(), Answer::Auth);
    }
    let port =
        if config.replica_announce_port == 0 { config.port } else { config.replica_announce_port };
    ask(node, id, &[b"REPLCONF", b"listening-port", port.to_string().as_bytes()], Answer::Option);
    if let Some(host) = &config.replica_announce_ip {
        ask(node, id, &[b"REPLCONF", b"ip-address", host.as_bytes()], Answer::Option);
    }
    if let Some(words) = lossless::request(node) {
        ask(node, id, &words.each_ref().map(|word| word.as_bytes()), Answer::Join);
    }
    if rollback::guarded_position(node).is_some() {
        ask(node, id, &[b"INFO", b"replication"], Answer::Info);
    }
    ask(node, id, &[b"REPLCONF", b"capa", b"eof", b"capa", b"psync2"], Answer::Capabilities);
}

fn request_sync(node: &mut Node, id: ClientId) {
    let (history, next_byte) = if let Some(position) = node.history.position() {
        let next_byte = position.offset + 1;
        node.env.notice(format_args!(
            "Trying a partial resynchronization (request {}:{next_byte}).",
            position.id
        ));
        (position.id.to_string(), next_byte.to_string())
    } else {
        node.env.notice("Partial resynchronization not possible (no cached master)");
        ("?".to_owned(), "-1".to_owned())
    };
    let mut args = vec![b"PSYNC", history.as_bytes(), next_byte.as_bytes()];
    args.extend(failover::is_handing_over(node).then_some(&b"FAILOVER"[..]));
    ask(node, id, &args, Answer::Psync);
}

fn on_sync_answer(node: &mut Node, id: ClientId, line: &str) {
    let mut words = line.split(' ');
    let verdict = words.next().unwrap_or_default();
    let history = words.next().and_then(|word| ReplicationId::parse(word.as_bytes()));
    let offset = words.next().and_then(|word| StreamOffset::parse(word.as_bytes()));
    if failover::is_handing_over(node) {
        if !["+FULLRESYNC", "+CONTINUE"].contains(&verdict) {
            node.env.warn(format_args!("Unexpected reply to PSYNC from master: {line}"));
            return failover::on_rejected(node);
        }
        failover::finish(node);
    }
    match (verdict, history, offset) {
        ("+FULLRESYNC", Some(history), Some(offset)) => {
            node.env.notice(format_args!("Full resync from master: {history}:{offset}"));
            expect_snapshot(node, id, Position { id: history, offset });
        }
        ("+CONTINUE", ..) if node.history.has_backlog() => {
            if let Some(history) = history.filter(|&history| history != node.history.id()) {
                role::fork(node, history);
            }
            node.env
                .notice("MASTER <-> REPLICA sync: Master accepted a Partial Resynchronization.");
            start_streaming(node, id);
        }
        ("-ERR", ..) => {
            node.env.notice(format_args!(
                "Master does not support PSYNC (reply: {line}). Retrying with SYNC..."
            ));
            send(&mut node.clients, id, &[b"SYNC"]);
            // Such a master names no history, so no partial resync will ever match this one.
            let position =
                Position { id: ReplicationId::random(&mut node.env.rng), offset: StreamOffset(0) };
            expect_snapshot(node, id, position);
        }
        _ => give_up(node, format_args!("Master is currently unable to PSYNC: {line}")),
    }
}

fn expect_snapshot(node: &mut Node, id: ClientId, position: Position) {
    enter(node, Link::Open(id, Phase::Receiving(Transfer::new(position))));
}
