//! The connections to one node or Sentinel, and how promptly it answers `PING`.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::{Epoch, GroupOptions};
use lastwrite_resp::{Frame, encode_command};

use crate::env::Env;
use crate::hello::CHANNEL;
use crate::time::Moment;
use crate::wires::WireId;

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

struct Connection {
    wire: WireId,
    opened_at: Moment,
}

pub(crate) struct Link {
    far_end: FarEnd,
    commands: Option<Connection>,
    /// Only a node has a hello channel.
    subscription: Option<Connection>,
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
    pub(crate) fn wire(&self) -> Option<WireId> {
        self.commands.as_ref().map(|connection| connection.wire)
    }

    pub(crate) fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    pub(crate) fn has_room(&self) -> bool {
        self.is_connected() && self.unanswered.len() < MAX_UNANSWERED
    }

    /// The address by which the far end knows us.
    pub(crate) fn local_address(&self, env: &Env) -> Option<SocketAddr> {
        env.wires.get(self.commands.as_ref()?.wire)?.local
    }

    /// How long the far end has kept us waiting.
    pub(crate) fn silence(&self, now: Moment) -> Duration {
        let lost_at = (!self.is_connected()).then_some(self.answered_well_at);
        self.waiting_since.or(lost_at).map_or(Duration::ZERO, |since| now.since(since))
    }

    pub(crate) fn reconnect(&mut self, to: &Endpoint, options: &GroupOptions, env: &mut Env) {
        if self.is_connected() || env.now.since_any(self.dialled_at) < env.periods.ping {
            return;
        }
        self.dialled_at = Some(env.now);
        if self.commands.is_none() {
            self.commands = Some(Connection { wire: env.dial(to), opened_at: env.now });
            for command in self.introduction("cmd", options, env) {
                self.ask(Question::Order, &command, options, env);
            }
            self.ping(options, env);
        }
        if self.far_end == FarEnd::Node && self.subscription.is_none() {
            let wire = env.dial(to);
            for command in self.introduction("pubsub", options, env) {
                write(wire, &command, options, env);
            }
            write(wire, &["SUBSCRIBE", CHANNEL], options, env);
            self.subscription = Some(Connection { wire, opened_at: env.now });
        }
    }

    fn introduction(&self, purpose: &str, options: &GroupOptions, env: &Env) -> Vec<Vec<Vec<u8>>> {
        let (user, password) = match (self.far_end, &env.options.sentinel_pass) {
            (FarEnd::Node, _) => (&options.auth_user, &options.auth_pass),
            (FarEnd::Sentinel, own @ Some(_)) => (&env.options.sentinel_user, own),
            // Sentinels are taken to share one password.
            (FarEnd::Sentinel, None) => (&None, &env.config.requirepass),
        };
        let auth = password.clone().map(|password| {
            ["AUTH".into()].into_iter().chain(user.clone()).chain([password]).collect()
        });
        let name = format!("sentinel-{:.8}-{purpose}", env.id.as_str());
        auth.into_iter().chain([["CLIENT", "SETNAME", &name].map(Vec::from).into()]).collect()
    }

    pub(crate) fn ask(
        &mut self,
        question: Question,
        command: &[impl AsRef<[u8]>],
        options: &GroupOptions,
        env: &mut Env,
    ) {
        if let Some(connection) = &self.commands {
            write(connection.wire, command, options, env);
            self.unanswered.push_back(question);
        }
    }

    pub(crate) fn ping_if_due(&mut self, options: &GroupOptions, env: &mut Env) {
        let period = options.down_after.min(env.periods.ping);
        if env.now.since(self.answered_at) > period
            && env.now.since_any(self.pinged_at) > period / 2
        {
            self.ping(options, env);
        }
    }

    fn ping(&mut self, options: &GroupOptions, env: &mut Env) {
        self.ask(Question::Ping, &["PING"], options, env);
        self.pinged_at = Some(env.now);
        self.waiting_since.get_or_insert(env.now);
    }

    /// A node that is loading, or a replica that will not serve stale data, is alive all the same.
    pub(crate) fn on_pong(&mut self, status: &str, now: Moment) {
        self.answered_at = now;
        if ["PONG", "LOADING", "MASTERDOWN"].iter().any(|good| status.starts_with(good)) {
            (self.answered_well_at, self.waiting_since, self.late_dial) = (now, None, None);
        }
    }

    pub(crate) fn next_reply(&mut self, env: &mut Env) -> Option<(Question, Frame)> {
        let reply = read(&mut self.commands, env);
        let answer = reply.and_then(|reply| Some((self.unanswered.pop_front()?, reply)));
        if self.commands.is_none() {
            self.unanswered.clear();
        }
        answer
    }

    pub(crate) fn next_hello(&mut self, env: &mut Env) -> Option<Vec<u8>> {
        loop {
            let frame = read(&mut self.subscription, env)?;
            self.hello_heard_at = Some(env.now);
            if let Frame::Array(parts) = frame
                && let Ok([Frame::Bulk(kind), _, Frame::Bulk(message)]) = <[_; 3]>::try_from(parts)
                && kind == b"message"
            {
                return Some(message);
            }
        }
    }

    /// A connection that has gone quiet may be dead while the far end is well, so try a new one.
    pub(crate) fn drop_if_quiet(&mut self, down_after: Duration, env: &mut Env) {
        let (now, life) = (env.now, env.periods.connection_life);
        let is_old = |it: &mut Connection| now.since(it.opened_at) > life;
        let is_overdue = |since| now.since(since) > down_after / 2;
        if self.waiting_since.is_some_and(is_overdue)
            && is_overdue(self.answered_at)
            && let Some(connection) = self.commands.take_if(is_old)
        {
            env.close(connection.wire);
            self.unanswered.clear();
        }
        // Our own hellos come back on it, so it is never rightly quiet.
        if now.since_any(self.hello_heard_at) > env.periods.hello * 3
            && let Some(connection) = self.subscription.take_if(is_old)
        {
            env.close(connection.wire);
        }
    }

    pub(crate) fn close(&mut self, env: &mut Env) {
        for connection in self.commands.take().into_iter().chain(self.subscription.take()) {
            env.close(connection.wire);
        }
        self.unanswered.clear();
    }
}

fn write(wire: WireId, command: &[impl AsRef<[u8]>], options: &GroupOptions, env: &mut Env) {
    let mut words: Vec<_> = command.iter().map(AsRef::as_ref).collect();
    words[0] = options.renamed_commands.get(words[0]).map_or(words[0], Vec::as_slice);
    let mut bytes = Vec::new();
    encode_command(&mut bytes, &words);
    env.wires.write(wire, &bytes);
}

/// Closes a connection that has ended, or that brings something other than replies.
fn read(connection: &mut Option<Connection>, env: &mut Env) -> Option<Frame> {
    let wire = env.wires.get_mut(connection.as_ref()?.wire)?;
    match Frame::parse(&wire.input) {
        Ok(Some((frame, len))) => {
            wire.input.drain(..len);
            return Some(frame);
        }
        Ok(None) if !wire.has_ended && wire.input.len() <= MAX_REPLY_LEN => {}
        Ok(None) | Err(_) => env.close(connection.take()?.wire),
    }
    None
}
