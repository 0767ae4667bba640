//! One watched master, replica or Sentinel: the periodic requests, and whether it seems down.

use std::fmt;
use std::time::Duration;

use lastwrite_base::{Endpoint, Level, Quirk};
use lastwrite_config::{Epoch, GroupOptions};
use lastwrite_resp::{Frame, Info};

use crate::context::Context;
use crate::election;
use crate::event::Event;
use crate::hello::{CHANNEL, Hello};
use crate::link::{Link, PendingRequest};
use crate::report::{Report, Role};
use crate::time::Moment;

/// What the configuration takes an instance for. A node may report another role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Node(Role),
    Sentinel,
}

impl Kind {
    pub(crate) const MASTER: Self = Self::Node(Role::Master);

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Node(role) => role.name(),
            Self::Sentinel => "sentinel",
        }
    }
}

/// A reply or a message that concerns the whole group.
pub(crate) enum Update {
    /// The instance has a new report.
    Report,
    IsMasterDownReply(Frame),
    Hello(Vec<u8>),
    /// The master will not hand over, for this reason.
    HandOverRefused(String),
    Election(Epoch, election::Reply),
}

pub(crate) struct Instance {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) address: Endpoint,
    pub(crate) link: Link,
    /// Events end with this, which names the instance's master. A master has none.
    suffix: String,
    report: Report,
    is_sdown: bool,
    last_sdown_at: Option<Moment>,
    hello_sent_at: Option<Moment>,
    replicaof_sent_at: Option<Moment>,
    script_kill_sent: bool,
    /// A restart was noticed then, and the node has not said `PONG` since.
    rebooted_at: Option<Moment>,
}

/// Names the instance as events do.
impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, address: Endpoint { host, port }, suffix, .. } = self;
        write!(f, "{} {name} {host} {port}{suffix}", kind.name())
    }
}

impl Instance {
    pub(crate) fn new(kind: Kind, name: String, address: Endpoint, now: Moment) -> Self {
        let role = if kind == Kind::MASTER { Role::Master } else { Role::Replica };
        Self {
            kind,
            name,
            address,
            link: Link::new(kind != Kind::Sentinel, now),
            suffix: String::new(),
            report: Report::new(role, now),
            is_sdown: false,
            last_sdown_at: None,
            hello_sent_at: Some(now),
            replicaof_sent_at: None,
            script_kill_sent: false,
            rebooted_at: None,
        }
    }

    pub(crate) fn attach_to(&mut self, Self { name, address, .. }: &Self) {
        self.suffix = format!(" @ {name} {} {}", address.host, address.port);
    }

    pub(crate) fn report(&self) -> &Report {
        &self.report
    }

    /// Whether it is *subjectively* down: in this Sentinel's eyes alone.
    pub(crate) fn is_sdown(&self) -> bool {
        self.is_sdown
    }

    /// This is kept after the instance is back.
    pub(crate) fn last_sdown_at(&self) -> Option<Moment> {
        self.last_sdown_at
    }

    pub(crate) fn sdown_since(&self) -> Option<Moment> {
        self.last_sdown_at.filter(|_| self.is_sdown)
    }

    pub(crate) fn replicaof_sent_at(&self) -> Option<Moment> {
        self.replicaof_sent_at
    }

    pub(crate) fn inherit_info_time(&mut self, former: &Self) {
        self.report.received_at = former.report.received_at;
    }

    pub(crate) fn force_hello(&mut self) {
        self.hello_sent_at = None;
    }

    pub(crate) fn skip_hello(&mut self, now: Moment) {
        self.hello_sent_at = Some(now);
    }

    /// Sends what is due. `hello` lacks our own address, which depends on the connection.
    pub(crate) fn send_periodic(
        &mut self,
        info_period: Duration,
        hello: impl FnOnce(Endpoint, &Context) -> Hello,
        options: &GroupOptions,
        cx: &mut Context,
    ) {
        self.link.reconnect(&self.address, options, cx);
        if !self.link.has_room() {
            return;
        }
        let now = cx.now;
        if self.kind != Kind::Sentinel && now.since_any(self.report.received_at) > info_period {
            self.link.send(PendingRequest::Info, &["INFO"], options, cx);
        }
        self.link.ping_if_due(options, cx);
        if now.since_any(self.hello_sent_at) > cx.periods.hello
            && let Some(own) = self.link.announced_address(cx)
        {
            let command = ["PUBLISH", CHANNEL, &hello(own, cx).to_string()];
            self.link.send(PendingRequest::Hello, &command, options, cx);
        }
    }

    /// Takes in the periodic replies, up to one that concerns the whole group.
    pub(crate) fn poll(&mut self, options: &GroupOptions, cx: &mut Context) -> Option<Update> {
        while let Some((request, reply)) = self.link.next_reply(cx) {
            match (request, reply) {
                (PendingRequest::Ping, Frame::Simple(status) | Frame::Error(status)) => {
                    self.on_pong(&status, options, cx);
                }
                (PendingRequest::Hello, Frame::Integer(_)) => self.hello_sent_at = Some(cx.now),
                (PendingRequest::Info, Frame::Bulk(text)) => {
                    self.on_info(Info::new(&text), cx);
                    return Some(Update::Report);
                }
                (PendingRequest::ElectionInfo(epoch), Frame::Bulk(text)) => {
                    self.on_info(Info::new(&text), cx);
                    return Some(Update::Election(epoch, election::Reply::Info));
                }
                (PendingRequest::Fence(epoch), Frame::Simple(_)) => {
                    return Some(Update::Election(epoch, election::Reply::Promised));
                }
                (PendingRequest::Fence(epoch), _) => {
                    return Some(Update::Election(epoch, election::Reply::Refused));
                }
                (PendingRequest::HandOver, Frame::Error(why)) => {
                    return Some(Update::HandOverRefused(why));
                }
                (PendingRequest::IsMasterDown, it) => return Some(Update::IsMasterDownReply(it)),
                _ => {}
            }
        }
        self.link.next_hello(cx).map(Update::Hello)
    }

    fn on_pong(&mut self, status: &str, options: &GroupOptions, cx: &mut Context) {
        self.link.on_pong(status, cx.now);
        if status.starts_with("PONG") {
            self.rebooted_at = None;
        }
        if status.starts_with("BUSY") && self.is_sdown && !self.script_kill_sent {
            self.link.send(PendingRequest::Other, &["SCRIPT", "KILL"], options, cx);
            self.script_kill_sent = true;
        }
    }

    fn on_info(&mut self, info: Info, cx: &mut Context) {
        let (former_run_id, former_role) = (self.report.run_id.clone(), self.report.role);
        self.report.update(info, cx.now);
        if former_run_id.is_some() && former_run_id != self.report.run_id {
            cx.notify("+reboot", &*self);
            self.rebooted_at = Some(cx.now);
        }
        let role = self.report.role;
        if role != former_role {
            let event = if self.kind == Kind::Node(role) { "+role-change" } else { "-role-change" };
            let text = format!("{self} new reported role is {}", role.name());
            cx.publish(Level::Verbose, event, text);
        }
    }

    /// A master that answers is down all the same if it has long been a replica, or is slow to boot.
    pub(crate) fn is_unfit_master(&self, options: &GroupOptions, cx: &Context) -> bool {
        let (now, reboot_limit) = (cx.now, options.reboot_down_after);
        let is_demoted = self.report.role == Role::Replica
            && now.since(self.report.role_since) > options.down_after + cx.periods.info * 2;
        let is_slow_to_boot = self.rebooted_at.is_some_and(|at| now.since(at) > reboot_limit);
        is_demoted || (is_slow_to_boot && !reboot_limit.is_zero())
    }

    pub(crate) fn check_sdown(&mut self, is_unfit: bool, limit: Duration, cx: &mut Context) {
        let is_sdown = is_unfit || self.link.silence(cx.now) > limit;
        self.link.drop_if_quiet(limit, cx);
        match (std::mem::replace(&mut self.is_sdown, is_sdown), is_sdown) {
            (false, true) => {
                self.last_sdown_at = Some(cx.now);
                cx.warn("+sdown", &*self);
            }
            (true, false) => {
                self.script_kill_sent = false;
                cx.warn("-sdown", &*self);
            }
            _ => {}
        }
    }

    /// Makes the node follow a master, or none, also after a restart. Its clients are cut off, so
    /// that they ask a Sentinel again.
    pub(crate) fn send_replicaof(
        &mut self,
        master: Option<&Endpoint>,
        options: &GroupOptions,
        cx: &mut Context,
    ) {
        let port = master.map_or("ONE".to_owned(), |master| master.port.to_string());
        let order: [&[&str]; 5] = [
            &["SLAVEOF", master.map_or("NO", |master| &master.host), &port],
            &["CONFIG", "REWRITE"],
            &["CLIENT", "KILL", "TYPE", "normal"],
            &["CLIENT", "KILL", "TYPE", "pubsub"],
            &["EXEC"],
        ];
        // A node refuses a new role during a `FAILOVER`, which never ends if its target is gone.
        let is_stuck = self.report.is_failing_over();
        let aborts = is_stuck && !cx.profile.has(Quirk::StuckFailoverKept);
        if is_stuck && !aborts {
            cx.emit(&Event::FaultStruck(Quirk::StuckFailoverKept));
        }
        let abort = aborts.then_some(&["FAILOVER", "ABORT"][..]);
        for command in [&["MULTI"][..]].into_iter().chain(abort).chain(order) {
            self.link.send(PendingRequest::Other, command, options, cx);
        }
        self.replicaof_sent_at = Some(cx.now);
        cx.emit(&Event::Ordered { node: &self.address, master });
    }
}
