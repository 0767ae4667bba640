//! The connections to one node or Sentinel, and how promptly it answers `PING`.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::{Epoch, GroupOptions};
use lastwrite_resp::{Frame, encode_command};

use crate::connections::ConnectionId;
use crate::context::Context;
use crate::hello::CHANNEL;
use crate::time::Moment;

/// Routine commands are left out while this many are unanswered.
const MAX_UNANSWERED: usize = 100;
/// Far more than any `INFO`.
const MAX_REPLY_LEN: usize = 4 << 20;

/// What a reply is the answer to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Question {
    Ping,
    Info,
    Hello,
    IsMasterDown,
    HandOver,
    Fence(Epoch),
    /// `INFO`, as a step of this election.
    Seat(Epoch),
    /// Its effect shows in the next `INFO`, or not at all.
    Order,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FarEnd {
    Node,
    Sentinel,
}

struct Dialled {
    wire: ConnectionId,
    opened_at: Moment,
}

pub(crate) struct Link {
    far_end: FarEnd,
    commands: Option<Dialled>,
    /// Only a node has a hello channel.
    subscription: Option<Dialled>,
    unanswered: VecDeque<Question>,
    dialled_at: Option<Moment>,
    /// When an earlier link's pause let it be dialled first. An answer clears this.
    late_dial: Option<Moment>,
    pinged_at: Option<Moment>,
    hello_heard_at: Option<Moment>,
    /// The oldest `PING` that has had no good answer.
    pub(crate) waiting_since: Option<Moment>,
    pub(crate) answered_at: Moment,
    pub(crate) answered_well_at: Moment,
}

impl Link {
    pub(crate) fn new(far_end: FarEnd, now: Moment) -> Self {
        Self {
            far_end,
            commands: None,
            subscription: None,
            unanswered: VecDeque::new(),
            dialled_at: None,
            late_dial: None,
            pinged_at: None,
            hello_heard_at: None,
            // One that can never be reached must time out too.
            waiting_since: Some(now),
            answered_at: now,
            answered_well_at: now,
        }
    }

    /// Puts off the first dial as if this were still the `former` link.
    pub(crate) fn inherit_redial_pause(&mut self, former: &Self, ping_period: Duration) {
        self.dialled_at = former.dialled_at;
        self.late_dial = former.dialled_at.map(|at| (at + ping_period).max(self.answered_at));
    }

    pub(crate) fn is_overdue_only_by_late_dial(&self, down_after: Duration, now: Moment) -> bool {
        self.late_dial.is_some_and(|at| now.since(at) <= down_after)
    }

    /// As in Redis, a connection counts from when it is dialled until it fails.
    pub(crate) fn is_connected(&self) -> bool {
        self.commands.is_some() && (self.far_end == FarEnd::Sentinel || self.subscription.is_some())
    }

    /// The connection that questions go over.
    pub(crate) fn wire(&self) -> Option<ConnectionId> {
        self.commands.as_ref().map(|connection| connection.wire)
    }

    pub(crate) fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    pub(crate) fn has_room(&self) -> bool {
        self.is_connected() && self.unanswered.len() < MAX_UNANSWERED
    }

    /// The address by which the far end knows us.
    pub(crate) fn local_address(&self, context: &Context) -> Option<SocketAddr> {
        context.connections.get(self.commands.as_ref()?.wire)?.local
    }

    /// How long the far end has kept us waiting.
    pub(crate) fn silence(&self, now: Moment) -> Duration {
        let lost_at = (!self.is_connected()).then_some(self.answered_well_at);
        self.waiting_since.or(lost_at).map_or(Duration::ZERO, |since| now.since(since))
    }

    pub(crate) fn reconnect(
        &mut self,
        to: &Endpoint,
        options: &GroupOptions,
        context: &mut Context,
    ) {
        if self.is_connected() || context.now.since_any(self.dialled_at) < context.periods.ping {
            return;
        }
        self.dialled_at = Some(context.now);
        if self.commands.is_none() {
            self.commands = Some(Dialled { wire: context.dial(to), opened_at: context.now });
            for command in self.introduction("cmd", options, context) {
                self.ask(Question::Order, &command, options, context);
            }
            self.ping(options, context);
        }
        if self.far_end == FarEnd::Node && self.subscription.is_none() {
            let wire = context.dial(to);
            for command in self.introduction("pubsub", options, context) {
                write(wire, &command, options, context);
            }
            write(wire, &["SUBSCRIBE", CHANNEL], options, context);
            self.subscription = Some(Dialled { wire, opened_at: context.now });
        }
    }

    fn introduction(
        &self,
        purpose: &str,
        options: &GroupOptions,
        context: &Context,
    ) -> Vec<Vec<Vec<u8>>> {
        let (user, password) = match (self.far_end, &context.options.sentinel_pass) {
            (FarEnd::Node, _) => (&options.auth_user, &options.auth_pass),
            (FarEnd::Sentinel, own @ Some(_)) => (&context.options.sentinel_user, own),
            // Sentinels are taken to share one password.
            (FarEnd::Sentinel, None) => (&None, &context.config.requirepass),
        };
        let auth = password.clone().map(|password| {
            ["AUTH".into()].into_iter().chain(user.clone()).chain([password]).collect()
        });
        let name = format!("sentinel-{:.8}-{purpose}", context.id.as_str());
        auth.into_iter().chain([["CLIENT", "SETNAME", &name].map(Vec::from).into()]).collect()
    }

    pub(crate) fn ask(
        &mut self,
        question: Question,
        command: &[impl AsRef<[u8]>],
        options: &GroupOptions,
        context: &mut Context,
    ) {
        if let Some(connection) = &self.commands {
            write(connection.wire, command, options, context);
            self.unanswered.push_back(question);
        }
    }

    pub(crate) fn ping_if_due(&mut self, options: &GroupOptions, context: &mut Context) {
        let period = options.down_after.min(context.periods.ping);
        if context.now.since(self.answered_at) > period
            && context.now.since_any(self.pinged_at) > period / 2
        {
            self.ping(options, context);
        }
    }

    fn ping(&mut self, options: &GroupOptions, context: &mut Context) {
        self.ask(Question::Ping, &["PING"], options, context);
        self.pinged_at = Some(context.now);
        self.waiting_since.get_or_insert(context.now);
    }

    /// A node that is loading, or a replica that will not serve stale data, is alive all the same.
    pub(crate) fn on_pong(&mut self, status: &str, now: Moment) {
        self.answered_at = now;
        if ["PONG", "LOADING", "MASTERDOWN"].iter().any(|good| status.starts_with(good)) {
            (self.answered_well_at, self.waiting_since, self.late_dial) = (now, None, None);
        }
    }

    pub(crate) fn next_reply(&mut self, context: &mut Context) -> Option<(Question, Frame)> {
        let reply = read(&mut self.commands, context);
        let answer = reply.and_then(|reply| Some((self.unanswered.pop_front()?, reply)));
        if self.commands.is_none() {
            self.unanswered.clear();
        }
        answer
    }

    pub(crate) fn next_hello(&mut self, context: &mut Context) -> Option<Vec<u8>> {
        loop {
            let frame = read(&mut self.subscription, context)?;
            self.hello_heard_at = Some(context.now);
            if let Frame::Array(parts) = frame
                && let Ok([Frame::Bulk(kind), _, Frame::Bulk(message)]) = <[_; 3]>::try_from(parts)
                && kind == b"message"
            {
                return Some(message);
            }
        }
    }

    /// A connection that has gone quiet may be dead while the far end is well, so try a new one.
    pub(crate) fn drop_if_quiet(&mut self, down_after: Duration, context: &mut Context) {
        let (now, life) = (context.now, context.periods.connection_life);
        let is_old = |it: &mut Dialled| now.since(it.opened_at) > life;
        let is_overdue = |since| now.since(since) > down_after / 2;
        if self.waiting_since.is_some_and(is_overdue)
            && is_overdue(self.answered_at)
            && let Some(connection) = self.commands.take_if(is_old)
        {
            context.close(connection.wire);
            self.unanswered.clear();
        }
        // Our own hellos come back on it, so it is never rightly quiet.
        if now.since_any(self.hello_heard_at) > context.periods.hello * 3
            && let Some(connection) = self.subscription.take_if(is_old)
        {
            context.close(connection.wire);
        }
    }

    pub(crate) fn close(&mut self, context: &mut Context) {
        for connection in self.commands.take().into_iter().chain(self.subscription.take()) {
            context.close(connection.wire);
        }
        self.unanswered.clear();
    }
}

fn write(
    wire: ConnectionId,
    command: &[impl AsRef<[u8]>],
    options: &GroupOptions,
    context: &mut Context,
) {
    let mut words: Vec<_> = command.iter().map(AsRef::as_ref).collect();
    words[0] = options.renamed_commands.get(words[0]).map_or(words[0], Vec::as_slice);
    let mut bytes = Vec::new();
    encode_command(&mut bytes, &words);
    context.connections.write(wire, &bytes);
}

/// Closes a connection that has ended, or that brings something other than replies.
fn read(connection: &mut Option<Dialled>, context: &mut Context) -> Option<Frame> {
    let wire = context.connections.get_mut(connection.as_ref()?.wire)?;
    match Frame::parse(&wire.input) {
        Ok(Some((frame, len))) => {
            wire.input.drain(..len);
            return Some(frame);
        }
        Ok(None) if !wire.has_ended && wire.input.len() <= MAX_REPLY_LEN => {}
        Ok(None) | Err(_) => context.close(connection.take()?.wire),
    }
    None
}
