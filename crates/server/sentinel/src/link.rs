//! The connections to one node or Sentinel, and how promptly it answers `PING`.

use std::collections::VecDeque;
use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::{Epoch, GroupOptions};
use lastwrite_resp::{Frame, encode_command};

use crate::connections::ConnectionId;
use crate::context::Context;
use crate::hello::CHANNEL;
use crate::time::Moment;

/// Periodic requests are skipped while this many are pending.
const MAX_PENDING: usize = 100;
/// This is far more than any `INFO`.
const MAX_REPLY_LEN: usize = 4 << 20;

/// A request that awaits its reply. Replies come in the order of the requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PendingRequest {
    Ping,
    Info,
    Hello,
    IsMasterDown,
    HandOver,
    Fence(Epoch),
    /// This `INFO` is a step of the election in this epoch.
    ElectionInfo(Epoch),
    /// Its effect shows in the next `INFO`, or not at all.
    Other,
}

struct Dialled {
    id: ConnectionId,
    opened_at: Moment,
}

pub(crate) struct Link {
    is_node: bool,
    commands: Option<Dialled>,
    /// Only a node has a hello channel.
    subscription: Option<Dialled>,
    pending: VecDeque<PendingRequest>,
    dialled_at: Option<Moment>,
    /// An earlier link's pause put the first dial off until then. A good reply clears this.
    late_dial: Option<Moment>,
    pinged_at: Option<Moment>,
    hello_heard_at: Option<Moment>,
    pings: Pings,
}

#[derive(Clone, Copy)]
pub(crate) struct Pings {
    /// The oldest `PING` that has had no good reply was sent then.
    pub(crate) waiting_since: Option<Moment>,
    pub(crate) replied_at: Moment,
    pub(crate) replied_ok_at: Moment,
}

impl Link {
    pub(crate) fn new(is_node: bool, now: Moment) -> Self {
        Self {
            is_node,
            commands: None,
            subscription: None,
            pending: VecDeque::new(),
            dialled_at: None,
            late_dial: None,
            pinged_at: None,
            hello_heard_at: None,
            // An instance that can never be reached must time out too.
            pings: Pings { waiting_since: Some(now), replied_at: now, replied_ok_at: now },
        }
    }

    pub(crate) fn pings(&self) -> Pings {
        self.pings
    }

    /// Puts off the first dial as if this were still the `former` link.
    pub(crate) fn inherit_redial_pause(&mut self, former: &Self, ping_period: Duration) {
        self.dialled_at = former.dialled_at;
        self.late_dial = former.dialled_at.map(|at| (at + ping_period).max(self.pings.replied_at));
    }

    pub(crate) fn is_overdue_only_by_late_dial(&self, down_after: Duration, now: Moment) -> bool {
        self.late_dial.is_some_and(|at| now.since(at) <= down_after)
    }

    /// As in Redis, a connection counts from when it is dialled until it fails.
    pub(crate) fn is_connected(&self) -> bool {
        self.commands.is_some() && (!self.is_node || self.subscription.is_some())
    }

    /// Requests go over this connection.
    pub(crate) fn connection(&self) -> Option<ConnectionId> {
        self.commands.as_ref().map(|connection| connection.id)
    }

    pub(crate) fn pending(&self) -> usize {
        self.pending.len()
    }

    pub(crate) fn has_room(&self) -> bool {
        self.is_connected() && self.pending.len() < MAX_PENDING
    }

    /// The far end is to know this Sentinel by this address.
    pub(crate) fn announced_address(&self, cx: &Context) -> Option<Endpoint> {
        let local = || cx.connections.get(self.connection()?)?.local;
        let local_host = || Some(local()?.ip().to_canonical().to_string());
        let host = cx.options.announce_ip.clone().or_else(local_host)?;
        let port = Some(cx.options.announce_port).filter(|port| *port != 0);
        Some(Endpoint { host, port: port.unwrap_or(cx.config.port) })
    }

    /// How long the far end has kept us waiting.
    pub(crate) fn silence(&self, now: Moment) -> Duration {
        let lost_at = (!self.is_connected()).then_some(self.pings.replied_ok_at);
        self.pings.waiting_since.or(lost_at).map_or(Duration::ZERO, |since| now.since(since))
    }

    pub(crate) fn reconnect(&mut self, to: &Endpoint, options: &GroupOptions, cx: &mut Context) {
        if self.is_connected() || cx.now.since_any(self.dialled_at) < cx.periods.ping {
            return;
        }
        self.dialled_at = Some(cx.now);
        if self.commands.is_none() {
            self.commands = Some(Dialled { id: cx.dial(to), opened_at: cx.now });
            for command in self.handshake("cmd", options, cx) {
                self.send(PendingRequest::Other, &command, options, cx);
            }
            self.ping(options, cx);
        }
        if self.is_node && self.subscription.is_none() {
            let id = cx.dial(to);
            for command in self.handshake("pubsub", options, cx) {
                write(id, &command, options, cx);
            }
            write(id, &["SUBSCRIBE", CHANNEL], options, cx);
            self.subscription = Some(Dialled { id, opened_at: cx.now });
        }
    }

    fn handshake(&self, purpose: &str, options: &GroupOptions, cx: &Context) -> Vec<Vec<Vec<u8>>> {
        let (user, password) = match (self.is_node, &cx.options.sentinel_pass) {
            (true, _) => (&options.auth_user, &options.auth_pass),
            (false, own @ Some(_)) => (&cx.options.sentinel_user, own),
            // Sentinels are taken to share one password.
            (false, None) => (&None, &cx.config.requirepass),
        };
        let auth = password.clone().map(|password| {
            ["AUTH".into()].into_iter().chain(user.clone()).chain([password]).collect()
        });
        let name = format!("sentinel-{:.8}-{purpose}", cx.id.as_str());
        auth.into_iter().chain([["CLIENT", "SETNAME", &name].map(Vec::from).into()]).collect()
    }

    pub(crate) fn send(
        &mut self,
        request: PendingRequest,
        command: &[impl AsRef<[u8]>],
        options: &GroupOptions,
        cx: &mut Context,
    ) {
        if let Some(connection) = &self.commands {
            write(connection.id, command, options, cx);
            self.pending.push_back(request);
        }
    }

    pub(crate) fn ping_if_due(&mut self, options: &GroupOptions, cx: &mut Context) {
        let period = options.down_after.min(cx.periods.ping);
        if cx.now.since(self.pings.replied_at) > period
            && cx.now.since_any(self.pinged_at) > period / 2
        {
            self.ping(options, cx);
        }
    }

    fn ping(&mut self, options: &GroupOptions, cx: &mut Context) {
        self.send(PendingRequest::Ping, &["PING"], options, cx);
        self.pinged_at = Some(cx.now);
        self.pings.waiting_since.get_or_insert(cx.now);
    }

    /// A node that is loading, or a replica that will not serve stale data, is alive all the same.
    pub(crate) fn on_pong(&mut self, status: &str, now: Moment) {
        self.pings.replied_at = now;
        if ["PONG", "LOADING", "MASTERDOWN"].iter().any(|good| status.starts_with(good)) {
            self.pings = Pings { waiting_since: None, replied_at: now, replied_ok_at: now };
            self.late_dial = None;
        }
    }

    pub(crate) fn next_reply(&mut self, cx: &mut Context) -> Option<(PendingRequest, Frame)> {
        let reply = read(&mut self.commands, cx);
        let answer = reply.and_then(|reply| Some((self.pending.pop_front()?, reply)));
        if self.commands.is_none() {
            self.pending.clear();
        }
        answer
    }

    pub(crate) fn next_hello(&mut self, cx: &mut Context) -> Option<Vec<u8>> {
        loop {
            let frame = read(&mut self.subscription, cx)?;
            self.hello_heard_at = Some(cx.now);
            if let Frame::Array(parts) = frame
                && let Ok([Frame::Bulk(kind), _, Frame::Bulk(message)]) = <[_; 3]>::try_from(parts)
                && kind == b"message"
            {
                return Some(message);
            }
        }
    }

    /// A connection that has gone quiet may be dead while the far end is well, so try a new one.
    pub(crate) fn drop_if_quiet(&mut self, down_after: Duration, cx: &mut Context) {
        let (now, life) = (cx.now, cx.periods.connection_life);
        let is_old = |it: &mut Dialled| now.since(it.opened_at) > life;
        let is_overdue = |since| now.since(since) > down_after / 2;
        if self.pings.waiting_since.is_some_and(is_overdue)
            && is_overdue(self.pings.replied_at)
            && let Some(connection) = self.commands.take_if(is_old)
        {
            cx.close(connection.id);
            self.pending.clear();
        }
        // Our own hellos come back on it, so it is never rightly quiet.
        if now.since_any(self.hello_heard_at) > cx.periods.hello * 3
            && let Some(connection) = self.subscription.take_if(is_old)
        {
            cx.close(connection.id);
        }
    }

    pub(crate) fn close(&mut self, cx: &mut Context) {
        for connection in self.commands.take().into_iter().chain(self.subscription.take()) {
            cx.close(connection.id);
        }
        self.pending.clear();
    }
}

fn write(id: ConnectionId, command: &[impl AsRef<[u8]>], options: &GroupOptions, cx: &mut Context) {
    let mut words: Vec<_> = command.iter().map(AsRef::as_ref).collect();
    words[0] = options.renamed_commands.get(words[0]).map_or(words[0], Vec::as_slice);
    let mut bytes = Vec::new();
    encode_command(&mut bytes, &words);
    cx.connections.write(id, &bytes);
}

/// Closes a connection that has ended, or that brings something other than replies.
fn read(dialled: &mut Option<Dialled>, cx: &mut Context) -> Option<Frame> {
    let connection = cx.connections.get_mut(dialled.as_ref()?.id)?;
    match Frame::parse(&connection.input) {
        Ok(Some((frame, len))) => {
            connection.input.drain(..len);
            return Some(frame);
        }
        Ok(None) if !connection.has_ended && connection.input.len() <= MAX_REPLY_LEN => {}
        Ok(None) | Err(_) => cx.close(dialled.take()?.id),
    }
    None
}
