//! One watched master, replica or Sentinel: the routine questions, and whether it seems down.

use std::fmt;
use std::time::Duration;

use lastwrite_base::{Endpoint, Level};
use lastwrite_config::{Epoch, GroupOptions};
use lastwrite_resp::Frame;

use crate::context::Context;
use crate::event::Event;
use crate::hello::{CHANNEL, Hello};
use crate::link::{FarEnd, Link, Question};
use crate::report::{Report, Role, Standing};
use crate::seat::{Pledge, Seat, Stage};
use crate::time::Moment;

pub(crate) struct Instance {
    /// The role that the configuration gives it. A Sentinel has none.
    duty: Option<Role>,
    pub(crate) name: String,
    pub(crate) address: Endpoint,
    /// How events name the master that it belongs to, unless it is that master.
    pub(crate) belongs_to: String,
    pub(crate) link: Link,
    pub(crate) is_down: bool,
    /// Kept after it is back.
    pub(crate) went_down_at: Option<Moment>,
    pub(crate) greeted_at: Option<Moment>,
    script_kill_sent: bool,
    /// A master's restart was noticed then, and it has not said `PONG` since.
    rebooted_at: Option<Moment>,
    /// A master that has lost data which one of its replicas still holds, or its leadership.
    pub(crate) is_discredited: bool,
    pub(crate) ordered_at: Option<Moment>,
    /// Only a `lossless` member has these.
    pub(crate) seat: Option<Seat>,
    pub(crate) pledge: Option<Pledge>,

    pub(crate) report: Report,
    pub(crate) reported_at: Option<Moment>,
    pub(crate) run_id: Option<String>,
    pub(crate) role: Role,
    pub(crate) role_since: Moment,
    pub(crate) standing: Standing,
    /// Since when it has named its present master.
    pub(crate) following_since: Moment,
}

/// As events name it.
impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, address: Endpoint { host, port }, belongs_to, .. } = self;
        write!(f, "{} {name} {host} {port}{belongs_to}", self.kind())
    }
}

impl Instance {
    pub(crate) fn new(duty: Option<Role>, name: String, address: Endpoint, now: Moment) -> Self {
        Self {
            duty,
            name,
            address,
            belongs_to: String::new(),
            link: Link::new(duty.map_or(FarEnd::Sentinel, |_| FarEnd::Node), now),
            is_down: false,
            went_down_at: None,
            greeted_at: Some(now),
            script_kill_sent: false,
            rebooted_at: None,
            is_discredited: false,
            ordered_at: None,
            seat: None,
            pledge: None,
            report: Report(String::new()),
            reported_at: None,
            run_id: None,
            role: duty.unwrap_or(Role::Replica),
            role_since: now,
            standing: Standing::default(),
            following_since: now,
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        self.duty.map_or("sentinel", Role::name)
    }

    pub(crate) fn down_since(&self) -> Option<Moment> {
        self.went_down_at.filter(|_| self.is_down)
    }

    /// Sends what is due. `hello` lacks our own address, which depends on the connection.
    pub(crate) fn keep_in_touch(
        &mut self,
        info_period: Duration,
        hello: impl FnOnce(Endpoint, &Context) -> Hello,
        options: &GroupOptions,
        context: &mut Context,
    ) {
        self.link.reconnect(&self.address, options, context);
        if !self.link.has_room() {
            return;
        }
        if self.duty.is_some() && context.now.since_any(self.reported_at) > info_period {
            self.link.ask(Question::Info, &["INFO"], options, context);
        }
        self.link.ping_if_due(options, context);
        if context.now.since_any(self.greeted_at) > context.periods.hello
            && let Some(own) = self.own_address(context)
        {
            let message = hello(own, context).to_string();
            self.link.ask(Question::Hello, &["PUBLISH", CHANNEL, &message], options, context);
        }
    }

    fn own_address(&self, context: &Context) -> Option<Endpoint> {
        let local = || Some(self.link.local_address(context)?.ip().to_canonical().to_string());
        let port = Some(context.options.announce_port).filter(|port| *port != 0);
        Some(Endpoint {
            host: context.options.announce_ip.clone().or_else(local)?,
            port: port.unwrap_or(context.config.port),
        })
    }

    /// Takes in the routine replies, up to one that concerns the whole group.
    pub(crate) fn next_news(
        &mut self,
        options: &GroupOptions,
        context: &mut Context,
    ) -> Option<News> {
        while let Some((question, reply)) = self.link.next_reply(context) {
            match (question, reply) {
                (Question::Ping, Frame::Simple(status) | Frame::Error(status)) => {
                    self.on_pong(&status, options, context);
                }
                (Question::Fence(epoch), Frame::Simple(_)) => self.on_granted(epoch),
                (Question::Fence(epoch), _) => _ = self.pledge.take_if(|it| it.epoch == epoch),
                (Question::Info | Question::Seat(_), Frame::Bulk(text)) => {
                    if let Question::Seat(epoch) = question {
                        self.on_described(epoch);
                    }
                    self.on_report(Report(String::from_utf8_lossy(&text).into_owned()), context);
                    return Some(News::Report);
                }
                (Question::Hello, Frame::Integer(_)) => self.greeted_at = Some(context.now),
                (Question::HandOver, Frame::Error(why)) => return Some(News::Declined(why)),
                (Question::IsMasterDown, reply) => return Some(News::Opinion(reply)),
                _ => {}
            }
        }
        self.link.next_hello(context).map(News::Hello)
    }

    pub(crate) fn stage_in(&self, epoch: Epoch) -> Option<Stage> {
        let pledge =
            self.pledge.filter(|it| it.epoch == epoch && Some(it.wire) == self.link.wire());
        pledge.map(|pledge| pledge.stage)
    }

    fn on_granted(&mut self, epoch: Epoch) {
        if let Some(pledge) = self.pledge.as_mut().filter(|it| it.epoch == epoch) {
            pledge.stage = Stage::Granted;
        }
    }

    fn on_described(&mut self, epoch: Epoch) {
        if let Some(pledge) = self.pledge.as_mut().filter(|it| it.epoch == epoch) {
            pledge.stage = match pledge.stage {
                Stage::Granted => Stage::Described,
                Stage::AskedAgain => Stage::Confirmed,
                other => other,
            };
        }
    }

    fn on_pong(&mut self, status: &str, options: &GroupOptions, context: &mut Context) {
        self.link.on_pong(status, context.now);
        if status.starts_with("PONG") {
            self.rebooted_at = None;
        }
        if status.starts_with("BUSY") && self.is_down && !self.script_kill_sent {
            self.link.ask(Question::Order, &["SCRIPT", "KILL"], options, context);
            self.script_kill_sent = true;
        }
    }

    fn on_report(&mut self, report: Report, context: &mut Context) {
        if let Some(run_id) = report.run_id()
            && self.run_id.replace(run_id.clone()).is_some_and(|former| former != run_id)
        {
            context.notify("+reboot", &*self);
            self.rebooted_at = Some(context.now);
        }
        let role = report.role().unwrap_or(self.role);
        if role == Role::Replica {
            let former = std::mem::replace(&mut self.standing, report.standing());
            if role != self.role || former.master != self.standing.master {
                self.following_since = context.now;
            }
        }
        if role != self.role {
            (self.role, self.role_since) = (role, context.now);
            let event = if self.duty == Some(role) { "+role-change" } else { "-role-change" };
            let text = format!("{self} new reported role is {}", role.name());
            context.announce(Level::Verbose, event, text);
        }
        self.seat = Seat::of(&report);
        (self.report, self.reported_at) = (report, Some(context.now));
    }

    /// Decides whether it is *subjectively* down: in this Sentinel's eyes alone.
    pub(crate) fn judge(&mut self, options: &GroupOptions, context: &mut Context) {
        let (now, down_after) = (context.now, options.down_after);
        let is_silent = self.link.silence(now) > down_after;
        self.link.drop_if_quiet(down_after, context);
        let has_abdicated = self.role == Role::Replica
            && now.since(self.role_since) > down_after + context.periods.info * 2;
        let is_slow_to_boot = !options.reboot_down_after.is_zero()
            && self.rebooted_at.is_some_and(|at| now.since(at) > options.reboot_down_after);
        let is_unfit = has_abdicated || is_slow_to_boot || self.is_discredited;
        let is_down = is_silent || (self.duty == Some(Role::Master) && is_unfit);
        match (std::mem::replace(&mut self.is_down, is_down), is_down) {
            (false, true) => {
                self.went_down_at = Some(now);
                context.warn("+sdown", &*self);
            }
            (true, false) => {
                self.script_kill_sent = false;
                context.warn("-sdown", &*self);
            }
            _ => {}
        }
    }

    /// Makes the node follow a master, or none, also after a restart. Its clients are cut off, so
    /// that they ask a Sentinel again.
    pub(crate) fn order(
        &mut self,
        master: Option<&Endpoint>,
        options: &GroupOptions,
        context: &mut Context,
    ) {
        let port = master.map_or("ONE".to_owned(), |master| master.port.to_string());
        let transaction: [&[&str]; 6] = [
            &["MULTI"],
            &["SLAVEOF", master.map_or("NO", |master| &master.host), &port],
            &["CONFIG", "REWRITE"],
            &["CLIENT", "KILL", "TYPE", "normal"],
            &["CLIENT", "KILL", "TYPE", "pubsub"],
            &["EXEC"],
        ];
        for command in transaction {
            self.link.ask(Question::Order, command, options, context);
        }
        self.ordered_at = Some(context.now);
        context.emit(&Event::Ordered { node: &self.address, master });
    }
}

pub(crate) enum News {
    /// The instance has a new report.
    Report,
    /// Another Sentinel's answer to `SENTINEL IS-MASTER-DOWN-BY-ADDR`.
    Opinion(Frame),
    Hello(Vec<u8>),
    /// The master will not hand over, for this reason.
    Declined(String),
}
