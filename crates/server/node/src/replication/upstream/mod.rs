//! The replica's side: the link to its master, from dialling to applying the stream.

mod failure;
mod handshake;
mod receive;
mod rollback;

use std::fmt::Display;
use std::net::SocketAddr;
use std::{io, mem};

use lastwrite_base::{Bug, Endpoint, Quirk, UnixMillis, Uptime};
use lastwrite_resp::encode_command;

pub(crate) use self::failure::Cause;
use self::failure::Stall;
use self::handshake::Handshake;
pub(crate) use self::receive::Sink;
use self::receive::Transfer;
use super::lossless::Following;
use super::timeout::Timeout;
use super::{Failover, Replication};
use crate::action::{Action, ClientId};
use crate::clients::{Client, Clients, Peer};
use crate::context::{Beat, Context, SECOND};
use crate::coverage::CoveragePoint;
use crate::event::Event;
use crate::persistence::Aof;
use crate::position::StreamOffset;

pub(crate) struct Upstream {
    master: Endpoint,
    link: Link,
    /// When a link was last up, to this master or to an earlier one.
    pub(super) lost_at: Option<UnixMillis>,
    /// When we last sent a sign of life.
    last_spoke: Beat,
    last_timeout_check: Beat,
    /// After a diskless sync, the master holds its stream back until we acknowledge.
    is_ack_awaited: bool,
    /// `REPLICAOF` has named this master since the link was last up.
    is_ordered: bool,
    /// The last answer from the master showed that it has less than we do.
    pub(super) refuses_rollback: bool,
    stall: Option<Stall>,
    availability: Availability,
    /// We were the master, and the target of this `FAILOVER` has yet to answer our `PSYNC`.
    pub(super) handover: Option<Failover>,
    pub(super) following: Option<Following>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Availability {
    Serving,
    /// Commands get `-LOADING`.
    Loading,
    /// The old data is served while `repl-diskless-load swapdb` loads the new beside it.
    LoadingAside,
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
    pub(super) fn new(master: Endpoint) -> Self {
        Self {
            master,
            link: Link::Down { retry_at: Uptime::default() },
            lost_at: None,
            last_spoke: Beat::default(),
            last_timeout_check: Beat::default(),
            is_ack_awaited: false,
            is_ordered: false,
            refuses_rollback: false,
            stall: None,
            availability: Availability::Serving,
            handover: None,
            following: None,
        }
    }

    /// The data is no fresher for having another master, and a Sentinel must know that.
    pub(super) fn ordered(master: Endpoint, former: Option<&Self>) -> Self {
        Self { is_ordered: true, lost_at: former.and_then(|it| it.lost_at), ..Self::new(master) }
    }

    pub(crate) fn master(&self) -> &Endpoint {
        &self.master
    }

    #[inline]
    pub(crate) fn availability(&self) -> Availability {
        self.availability
    }

    /// Whether `REPLICAOF` with this master would change nothing.
    pub(crate) fn is_settled_on(&self, master: &Endpoint) -> bool {
        let is_same = self.master.host.eq_ignore_ascii_case(&master.host);
        is_same && self.master.port == master.port && !self.refuses_rollback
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

    fn phase(&mut self, id: ClientId) -> Option<&mut Phase> {
        match &mut self.link {
            Link::Open(client, phase) if *client == id => Some(phase),
            _ => None,
        }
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

    pub(super) fn has_streamed(&self) -> bool {
        self.lost_at.is_some() || matches!(self.link, Link::Open(_, Phase::Streaming { .. }))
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

impl Replication {
    /// The phase of the link, if it runs over this connection.
    fn phase(&mut self, id: ClientId) -> Option<&mut Phase> {
        self.role.upstream_mut()?.phase(id)
    }

    fn enter(&mut self, link: Link) {
        self.role.upstream_mut().expect("only a replica has a link").link = link;
    }

    pub(crate) fn is_streaming(&mut self, id: ClientId) -> bool {
        matches!(self.phase(id), Some(Phase::Streaming { .. }))
    }

    /// Counts a request from the master once it is applied, and passes it on to our own replicas.
    pub(crate) fn on_applied(&mut self, master: &Client, request: &[u8], cx: &Context) {
        let Some(Phase::Streaming { unit }) = self.phase(master.id) else { return };
        if master.session.transaction.is_some() && !cx.bugs.has(Bug::OffsetCountsUnapplied) {
            return unit.extend_from_slice(request);
        }
        let unit = mem::take(unit);
        self.log.relay(&unit, master.session.db);
        self.log.relay(request, master.session.db);
    }

    /// Tells the master how much of its stream we have applied, and how much our AOF has fsynced.
    pub(crate) fn acknowledge(&mut self, aof: &Aof, clients: &mut Clients) {
        let Some(id) = self.upstream().and_then(Upstream::client) else { return };
        let applied = self.log.offset();
        let fsynced = aof.durable_stream(applied).map(|offset| offset.to_string());
        let stored = self.report_stored().map(|offset| offset.to_string());
        let applied = applied.to_string();
        let mut args: Vec<&[u8]> = vec![b"REPLCONF", b"ACK", applied.as_bytes()];
        args.extend(fsynced.iter().flat_map(|offset| [b"FACK", offset.as_bytes()]));
        args.extend(stored.iter().flat_map(|offset| [b"STORED", offset.as_bytes()]));
        send(clients, id, &args);
    }

    pub(crate) fn tick_upstream(
        &mut self,
        is_booting: bool,
        aof: &Aof,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        let Some(upstream) = self.role.upstream_mut() else { return };
        let timeout = Timeout::of_turn(&mut upstream.last_timeout_check, cx);
        match upstream.link {
            Link::Down { retry_at } => {
                if !is_booting && cx.reached(retry_at) {
                    cx.notice(format_args!(
                        "Connecting to MASTER {}:{}",
                        upstream.master.host, upstream.master.port
                    ));
                    cx.act(Action::Dial(Some(upstream.master.clone())));
                    upstream.link = Link::Dialling { since: cx.now.wall };
                    cx.wake_now();
                }
            }
            Link::Dialling { since } => {
                if timeout.has_passed(since, cx) {
                    cx.warn("Timeout connecting to the MASTER...");
                    self.hang_up(clients, cx);
                }
            }
            Link::Open(id, Phase::Installing) => {
                if cx.every(SECOND, &mut upstream.last_spoke) {
                    clients.send(id, b"\n");
                }
            }
            Link::Open(id, _) => {
                let Some(client) = clients.get(id) else { return };
                if timeout.has_passed(client.last_heard, cx) {
                    cx.warn("MASTER timeout: no data nor PING received...");
                    self.hang_up(clients, cx);
                } else if upstream.is_up() && cx.every(cx.cron.second, &mut upstream.last_spoke) {
                    self.acknowledge(aof, clients);
                }
            }
        }
    }

    fn is_dialling(&self) -> bool {
        matches!(self.upstream(), Some(Upstream { link: Link::Dialling { .. }, .. }))
    }

    pub(crate) fn on_dialled(
        &mut self,
        peer: SocketAddr,
        local: SocketAddr,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Option<ClientId> {
        self.is_dialling().then(|| {
            cx.notice("MASTER <-> REPLICA sync started");
            let id = clients.open(Peer::Master, peer, local, cx);
            self.enter(Link::Open(id, Phase::Handshake(Handshake::begin(clients, id))));
            id
        })
    }

    pub(crate) fn on_dial_failed(
        &mut self,
        error: &io::Error,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        if self.is_dialling() {
            self.give_up(format_args!("Error condition on socket for SYNC: {error}"), clients, cx);
        }
    }

    pub(crate) fn start_streaming(
        &mut self,
        id: ClientId,
        aof: &Aof,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        self.enter(Link::Open(id, Phase::Streaming { unit: Vec::new() }));
        let upstream = self.role.upstream_mut().expect("only a replica has a link");
        upstream.is_ordered = false;
        let may_wait = !mem::take(&mut upstream.is_ack_awaited) && !cx.config.lossless;
        let waits = may_wait && cx.profile.has(Quirk::WaitsForTick);
        if waits {
            upstream.last_spoke = cx.beat();
        }
        let Some(client) = clients.get_mut(id) else { return self.hang_up(clients, cx) };
        (client.session.db, client.last_heard) = (self.log.selected_db(), cx.now.wall);
        clients.serve_soon(id);
        cx.emit(&Event::LinkUp);
        if !waits {
            self.acknowledge(aof, clients);
        }
    }

    pub(crate) fn on_master_closed(
        &mut self,
        master: &Client,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        match self.phase(master.id) {
            None | Some(Phase::Installing) => {}
            Some(Phase::Handshake(handshake)) => {
                if handshake.has_asked_to_sync() && self.is_handing_over() {
                    return self.on_handover_rejected(clients, cx);
                }
                let why = "Master did not respond to command during SYNC handshake";
                self.give_up(why, clients, cx);
            }
            Some(Phase::Receiving(_)) => {
                cx.warn("I/O error trying to sync with MASTER: connection lost");
                self.hang_up(clients, cx);
            }
            Some(Phase::Streaming { .. }) => {
                cx.notice("Connection with master lost.");
                if !master.inbox.bytes.is_empty() {
                    cx.cover(CoveragePoint::CutInCommand);
                }
                self.hang_up(clients, cx);
            }
        }
    }

    /// Drops the link, and with it any part of a command or a snapshot. We dial again at once.
    pub(super) fn hang_up(&mut self, clients: &mut Clients, cx: &mut Context) {
        let Some(upstream) = self.role.upstream_mut() else { return };
        upstream.availability = Availability::Serving;
        cx.wake_now();
        match mem::replace(&mut upstream.link, Link::Down { retry_at: cx.now.uptime }) {
            Link::Down { .. } => {}
            Link::Dialling { .. } => cx.act(Action::Dial(None)),
            Link::Open(id, phase) => {
                clients.close(id);
                match phase {
                    Phase::Handshake(_) | Phase::Installing => {}
                    Phase::Receiving(transfer) => {
                        transfer.abandon(cx);
                        cx.cover(CoveragePoint::CutInSnapshot);
                    }
                    Phase::Streaming { unit } => {
                        upstream.lost_at = Some(cx.now.wall);
                        if !unit.is_empty() {
                            cx.cover(CoveragePoint::CutInTransaction);
                        }
                        cx.emit(&Event::LinkDown);
                    }
                }
            }
        }
    }

    /// Like `hang_up`, for a failure that would only repeat if we tried again at once.
    fn give_up(&mut self, why: impl Display, clients: &mut Clients, cx: &mut Context) {
        cx.warn(why);
        self.retry_later(clients, cx);
    }

    /// Like `give_up`, for a snapshot that could not be stored or loaded.
    pub(crate) fn fail_sync(&mut self, why: impl Display, clients: &mut Clients, cx: &mut Context) {
        if cx.profile.has(Quirk::FailedSyncRetriedAtOnce) {
            cx.warn(why);
            self.hang_up(clients, cx);
        } else {
            self.give_up(why, clients, cx);
        }
    }

    fn retry_later(&mut self, clients: &mut Clients, cx: &mut Context) {
        self.hang_up(clients, cx);
        self.put_off_dial(cx.period_after(cx.beat(), SECOND));
    }

    pub(crate) fn put_off_dial(&mut self, until: Uptime) {
        if let Some(Upstream { link: Link::Down { retry_at }, .. }) = self.role.upstream_mut() {
            *retry_at = until;
        }
    }
}

fn send(clients: &mut Clients, id: ClientId, args: &[&[u8]]) {
    let mut bytes = Vec::new();
    encode_command(&mut bytes, args);
    clients.send(id, &bytes);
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
