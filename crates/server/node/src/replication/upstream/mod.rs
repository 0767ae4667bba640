//! The replica's side: the link to its master, from dialling to applying the stream.

mod failure;
mod handshake;
mod install;
mod receive;
mod rollback;

use std::fmt::Display;
use std::net::SocketAddr;
use std::{io, mem};

use lastwrite_base::{Bug, Endpoint, Quirk, UnixMillis, Uptime};
use lastwrite_resp::encode_command;

use self::failure::Stall;
pub(crate) use self::failure::{Cause, on_command_failed};
use self::handshake::Handshake;
use self::receive::Transfer;
use super::{failover, timeout};
use crate::clients::{Client, ClientId, Clients, Peer};
use crate::data::Availability;
use crate::env::Action;
use crate::event::Event;
use crate::incident::Incident;
use crate::lossless;
use crate::node::Node;
use crate::position::StreamOffset;
use crate::time::SECOND;

pub(crate) struct Upstream {
    pub(crate) master: Endpoint,
    link: Link,
    /// When a link was last up, to this master or to an earlier one.
    pub(crate) lost_at: Option<UnixMillis>,
    /// When we last sent a sign of life.
    last_spoke: Uptime,
    /// `REPLICAOF` has named this master since the link was last up.
    pub(crate) is_ordered: bool,
    /// The last answer from the master showed that it has less than we do.
    pub(crate) refuses_rollback: bool,
    stall: Option<Stall>,
}

enum Link {
    Down { retry_at: Uptime },
    Dialling { since: UnixMillis },
    Open(ClientId, Phase),
}

enum Phase {
    Handshake(Handshake),
    Receiving(Transfer),
    /// The snapshot has arrived, so it is installed even if the connection closes meanwhile.
    Installing,
    /// `unit` holds a transaction's bytes, which count only once all of it has been applied.
    Streaming {
        unit: Vec<u8>,
    },
}

impl Upstream {
    pub(crate) fn new(master: Endpoint) -> Self {
        let long_ago = Uptime::default();
        Self {
            master,
            link: Link::Down { retry_at: long_ago },
            lost_at: None,
            last_spoke: long_ago,
            is_ordered: false,
            refuses_rollback: false,
            stall: None,
        }
    }

    /// What makes a replica that refuses a rollback accept it.
    pub(crate) fn override_command(&self) -> String {
        format!("REPLICAOF {} {}", self.master.host, self.master.port)
    }

    /// Why the master's command at this offset cannot be applied.
    pub(crate) fn error_at(&self, offset: StreamOffset) -> Option<&str> {
        self.stall.as_ref().filter(|stall| stall.offset == offset).map(|stall| &*stall.reason)
    }

    pub(crate) fn is_up(&self) -> bool {
        matches!(self.link, Link::Open(_, Phase::Streaming { .. }))
    }

    pub(crate) fn is_installing(&self) -> bool {
        matches!(self.link, Link::Open(_, Phase::Installing))
    }

    pub(crate) fn holds_back(&self, id: ClientId) -> bool {
        matches!(self.link, Link::Open(client, Phase::Installing) if client == id)
    }

    pub(crate) fn client(&self) -> Option<ClientId> {
        if let Link::Open(client, _) = self.link { Some(client) } else { None }
    }

    /// The word that `ROLE` uses.
    pub(crate) fn state_name(&self) -> &'static str {
        match &self.link {
            Link::Down { .. } => "connect",
            Link::Dialling { .. } => "connecting",
            Link::Open(_, Phase::Handshake(_)) => "handshake",
            Link::Open(_, Phase::Receiving(_) | Phase::Installing) => "sync",
            Link::Open(_, Phase::Streaming { .. }) => "connected",
        }
    }

    pub(crate) fn is_syncing(&self) -> bool {
        matches!(self.link, Link::Open(_, Phase::Receiving(_) | Phase::Installing))
    }

    /// How much of a snapshot has arrived, and its size if the master said.
    pub(crate) fn transfer_progress(&self) -> (u64, Option<u64>) {
        if let Link::Open(_, Phase::Receiving(transfer)) = &self.link {
            transfer.progress()
        } else {
            (0, None)
        }
    }
}

/// The phase of the link, if it runs over this connection.
fn phase(upstream: &mut Option<Upstream>, id: ClientId) -> Option<&mut Phase> {
    match upstream {
        Some(Upstream { link: Link::Open(client, phase), .. }) if *client == id => Some(phase),
        _ => None,
    }
}

fn enter(node: &mut Node, link: Link) {
    if let Some(upstream) = &mut node.upstream {
        upstream.link = link;
    }
}

fn send(clients: &mut Clients, id: ClientId, args: &[&[u8]]) {
    let mut bytes = Vec::new();
    encode_command(&mut bytes, args);
    clients.send(id, &bytes);
}

pub(crate) fn tend_upstream(node: &mut Node) {
    let Node { upstream: Some(upstream), env, clients, .. } = node else { return };
    match upstream.link {
        Link::Down { retry_at } => {
            if !node.data.is_loading() && env.reached(retry_at) {
                env.notice(format_args!(
                    "Connecting to MASTER {}:{}",
                    upstream.master.host, upstream.master.port
                ));
                env.act(Action::Dial(Some(upstream.master.clone())));
                upstream.link = Link::Dialling { since: env.now.wall };
                env.wake_now();
            }
        }
        Link::Dialling { since } => {
            if env.elapsed(since, timeout(env)) {
                env.warn("Timeout connecting to the MASTER...");
                hang_up(node);
            }
        }
        Link::Open(id, Phase::Installing) => {
            if env.every(SECOND, &mut upstream.last_spoke) {
                clients.send(id, b"\n");
            }
        }
        Link::Open(id, _) => {
            let Some(client) = clients.get(id) else { return };
            if env.silent_for(client.last_heard, timeout(env)) {
                env.warn("MASTER timeout: no data nor PING received...");
                hang_up(node);
            } else if upstream.is_up() && env.every(env.cron.second, &mut upstream.last_spoke) {
                acknowledge(node);
            }
        }
    }
}

fn is_dialling(node: &Node) -> bool {
    matches!(node.upstream, Some(Upstream { link: Link::Dialling { .. }, .. }))
}

pub(crate) fn on_dialled(node: &mut Node, peer: SocketAddr, local: SocketAddr) -> Option<ClientId> {
    is_dialling(node).then(|| {
        node.env.notice("MASTER <-> REPLICA sync started");
        let id = node.clients.open(Peer::Master, peer, local, &node.env);
        let handshake = Handshake::begin(&mut node.clients, id);
        enter(node, Link::Open(id, Phase::Handshake(handshake)));
        id
    })
}

pub(crate) fn on_dial_failed(node: &mut Node, error: &io::Error) {
    if is_dialling(node) {
        give_up(node, format_args!("Error condition on socket for SYNC: {error}"));
    }
}

pub(crate) fn on_master_closed(node: &mut Node, master: &Client) {
    match phase(&mut node.upstream, master.id) {
        None | Some(Phase::Installing) => {}
        Some(Phase::Handshake(handshake)) => {
            if handshake.has_asked_to_sync() && failover::is_handing_over(node) {
                return failover::on_rejected(node);
            }
            give_up(node, "Master did not respond to command during SYNC handshake")
        }
        Some(Phase::Receiving(_)) => {
            node.env.warn("I/O error trying to sync with MASTER: connection lost");
            hang_up(node);
        }
        Some(Phase::Streaming { .. }) => {
            node.env.notice("Connection with master lost.");
            if !master.inbox.bytes.is_empty() {
                node.note(Incident::CutInCommand);
            }
            hang_up(node);
        }
    }
}

/// Drops the link, and with it any part of a command or a snapshot. We dial again at once.
pub(crate) fn hang_up(node: &mut Node) {
    let Some(upstream) = &mut node.upstream else { return };
    node.env.wake_now();
    match mem::replace(&mut upstream.link, Link::Down { retry_at: node.env.now.uptime }) {
        Link::Down { .. } => {}
        Link::Dialling { .. } => node.env.act(Action::Dial(None)),
        Link::Open(id, phase) => {
            node.clients.close(id);
            match phase {
                Phase::Handshake(_) => {}
                Phase::Installing => node.data.availability = Availability::Serving,
                Phase::Receiving(transfer) => {
                    node.data.availability = Availability::Serving;
                    transfer.abandon(&mut node.env);
                    node.note(Incident::CutInSnapshot);
                }
                Phase::Streaming { unit } => {
                    upstream.lost_at = Some(node.env.now.wall);
                    if !unit.is_empty() {
                        node.note(Incident::CutInTransaction);
                    }
                    node.emit(&Event::LinkDown);
                }
            }
        }
    }
}

/// Like `hang_up`, for a failure that would only repeat if we tried again at once.
fn give_up(node: &mut Node, why: impl Display) {
    node.env.warn(why);
    retry_later(node);
}

/// Like `give_up`, for a snapshot that could not be stored or loaded.
fn fail_sync(node: &mut Node, why: impl Display) {
    if node.env.profile.has(Quirk::FailedSyncRetriedAtOnce) {
        node.env.warn(why);
        hang_up(node);
    } else {
        give_up(node, why);
    }
}

fn retry_later(node: &mut Node) {
    hang_up(node);
    enter(node, Link::Down { retry_at: node.env.now.uptime + SECOND });
}

/// Takes from the master's connection whatever comes before its stream of commands.
pub(crate) fn read_from_master(node: &mut Node, id: ClientId) {
    if let Some(Phase::Handshake(_)) = phase(&mut node.upstream, id) {
        handshake::read(node, id);
    }
    if let Some(Phase::Receiving(_)) = phase(&mut node.upstream, id) {
        receive::read(node, id);
    }
}

/// Takes one line that is not blank. The master sends blank ones to keep the link alive.
fn take_line(clients: &mut Clients, id: ClientId) -> Result<Option<String>, &'static str> {
    const LONGEST_LINE: usize = 64 * 1024;
    let input = &mut clients[id].inbox.bytes;
    while let Some(end) = input.front().iter().position(|&byte| byte == b'\n') {
        let line = input.front()[..end].trim_ascii().escape_ascii().to_string();
        input.take(end + 1);
        if !line.is_empty() {
            return Ok(Some(line));
        }
    }
    if input.len() > LONGEST_LINE {
        Err("Bad protocol from MASTER: a line does not end")
    } else {
        Ok(None)
    }
}

fn start_streaming(node: &mut Node, id: ClientId) {
    node.aof.resume();
    if let Some(upstream) = &mut node.upstream {
        upstream.is_ordered = false;
    }
    enter(node, Link::Open(id, Phase::Streaming { unit: Vec::new() }));
    let Some(client) = node.clients.get_mut(id) else { return hang_up(node) };
    client.session.db = node.history.selected_db();
    client.last_heard = node.env.now.wall;
    node.clients.serve_soon(id);
    node.emit(&Event::LinkUp);
    acknowledge(node);
}

pub(crate) fn is_streaming(node: &mut Node, id: ClientId) -> bool {
    matches!(phase(&mut node.upstream, id), Some(Phase::Streaming { .. }))
}

/// Counts a request from the master, and passes it on to our own replicas.
pub(crate) fn on_applied(node: &mut Node, id: ClientId, request: &[u8]) {
    let Some(Phase::Streaming { unit }) = phase(&mut node.upstream, id) else { return };
    let session = &node.clients[id].session;
    if session.transaction.is_some() && !node.env.bugs.has(Bug::OffsetCountsUnapplied) {
        return unit.extend_from_slice(request);
    }
    if !unit.is_empty() {
        node.history.relay(&mem::take(unit), session.db);
    }
    node.history.relay(request, session.db);
}

/// Tells the master how much of its stream we have applied, and how much our AOF has fsynced.
pub(crate) fn acknowledge(node: &mut Node) {
    let Some(id) = node.upstream.as_ref().and_then(Upstream::client) else { return };
    let applied = node.history.offset();
    let fsynced = node.aof.durable_stream(applied).map(|offset| offset.to_string());
    let stored = lossless::report(node).map(|offset| offset.to_string());
    let applied = applied.to_string();
    let mut args: Vec<&[u8]> = vec![b"REPLCONF", b"ACK", applied.as_bytes()];
    args.extend(fsynced.iter().flat_map(|offset| [b"FACK", offset.as_bytes()]));
    args.extend(stored.iter().flat_map(|offset| [b"STORED", offset.as_bytes()]));
    send(&mut node.clients, id, &args);
}
