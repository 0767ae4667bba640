//! A `[clients.*]` workload: it writes at a steady rate, whatever the replies take, and reconnects when they stop.

use std::time::Duration;

use async_trait::async_trait;
use lastwrite_history::{ConnectionId, History, Operation, OperationId, Service, is_refusal};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Block, ClientId, ClientSpec, Confirm, Failover, NodeId, Seed};

use crate::announcements::Announcements;
use crate::connection::Connection;
use crate::context::{RunContext, new_service};
use crate::generator::WriteGenerator;
use crate::pace::{Pace, RetryDelay};
use crate::route::Route;
use crate::workload::{Checked, Workload};
use crate::world::Caller;

pub(crate) struct Writer<'a> {
    context: &'a RunContext<'a>,
    id: ClientId,
    spec: &'a ClientSpec,
    generator: WriteGenerator,
    pace: Pace,
    retry_delay: RetryDelay,
    route: Route,
    open: Option<ConnectionId>,
    /// These got no answer, and go first on the next connection.
    to_retry: Vec<OperationId>,
    service: Service,
}

#[async_trait(?Send)]
impl Workload for Writer<'_> {
    async fn run(&mut self) {
        let (context, id, spec) = (self.context, self.id, self.spec);
        context.sleep_until(spec.from).await;
        while context.now() < spec.until {
            tokio::select! {
                biased;
                () = context.until_stopped_is(id, true) => self.lie_still().await,
                () = self.write_until_the_end() => {}
            }
        }
        self.miss(self.pace.writes_among(self.pace.left_before(spec.until)));
        self.service.finish(spec.until, context.now());
        context.history.borrow_mut().services.push(self.service.clone());
    }

    /// The final read covers every key that a writer uses, so the verdict needs nothing more.
    async fn check(&mut self) -> Checked {
        Ok(None)
    }
}

impl<'a> Writer<'a> {
    pub(crate) fn new(context: &'a RunContext<'a>, id: ClientId) -> Self {
        let (seed, spec) = (Seed(context.scenario.seed), &context.scenario.clients[id.0]);
        let rng = seed.stream(&format!("client {}", spec.name));
        Self {
            context,
            id,
            spec,
            generator: WriteGenerator::new(context.scenario, spec, rng),
            pace: Pace::of(spec),
            retry_delay: RetryDelay::new(seed, &spec.name),
            route: Route::new(spec.target),
            open: None,
            to_retry: Vec::new(),
            service: new_service(context.scenario, &spec.name, 0),
        }
    }

    /// A client that a step has stopped forgets its writes, and wants to make none.
    async fn lie_still(&mut self) {
        let (context, until) = (self.context, self.spec.until);
        self.close();
        self.skip_unsent(context.now().min(until));
        self.to_retry.clear();
        self.service.stop(context.now().min(until));
        context.before(until, context.until_stopped_is(self.id, false)).await;
        self.pace.resume_at(context.now());
    }

    async fn write_until_the_end(&mut self) {
        let (context, spec, announcements) = (self.context, self.spec, Announcements::default());
        let writing = async {
            while context.now() < spec.until {
                let master = match announcements.take() {
                    Some(master) => Some(self.route.take_announced(master)),
                    None => self.route.find(context, Caller::Client(&spec.name)).await,
                };
                match master {
                    Some(node) => self.write_until_moved(node, &announcements).await,
                    None => self.back_off().await,
                }
            }
        };
        tokio::select! {
            biased;
            () = announcements.listen(context, &spec.name), if spec.failover == Failover::OnEvent => {}
            () = writing => {}
        }
    }

    /// Uses one connection for as long as it lasts, or until the client hears of a promotion.
    async fn write_until_moved(&mut self, node: NodeId, announcements: &Announcements) {
        tokio::select! {
            biased;
            () = self.context.moved(self.spec.target, node) => self.close(),
            () = announcements.names_other_than(node) => self.close(),
            () = self.write_then_back_off(node) => {}
        }
    }

    async fn write_then_back_off(&mut self, node: NodeId) {
        let context = self.context;
        let deadline =
            self.spec.until.min(context.now() + self.route.handshake(context) + self.spec.timeout);
        let connecting = self.route.connect(context, Caller::Client(&self.spec.name), node);
        if let Some(Ok(connection)) = context.before(deadline, connecting).await {
            self.write(node, connection).await;
            self.close();
        }
        self.back_off().await;
    }

    async fn back_off(&mut self) {
        let context = self.context;
        context.sleep_until(self.spec.until.min(context.now() + self.retry_delay.next())).await;
    }

    async fn write(&mut self, node: NodeId, mut connection: Connection) {
        let (context, history) = (self.context, &self.context.history);
        let id = history.borrow_mut().connect(node, connection.address, connection.own_requests);
        self.open = Some(id);
        // The writes that fell due during an ordinary handshake are late, not skipped.
        let handshake = self.route.handshake(context);
        self.skip_unsent(context.now().saturating_sub(handshake));
        if self.pace.is_over() {
            // It has no write left by which to see that the node is back.
            self.service.pass_on(context.now());
        } else if self.pace.due() + handshake < context.now() && self.pace.writes_among(1).1 > 0 {
            self.service.want(self.pace.due() + handshake);
        }
        for earlier in std::mem::take(&mut self.to_retry) {
            let (history, output) = (&mut history.borrow_mut(), connection.output());
            self.generator.send_again(earlier, history, id, context.now(), output);
        }
        loop {
            while self.next_write(id).is_some_and(|due| due <= context.now()) {
                let output = connection.output();
                self.generator.skip_to(self.pace.index());
                self.generator.send_next(&mut history.borrow_mut(), id, context.now(), output);
                self.note_wanted(&history.borrow(), id);
                self.pace.next();
            }
            let give_up = history.borrow().unanswered(id).next().map(|it| self.deadline(it));
            let Some(wake) = give_up.into_iter().chain(self.next_write(id)).min() else { return };
            match context.before(wake, connection.receive()).await {
                Some(Ok(reply)) => {
                    let is_redirected = self.route.is_redirected_by(&reply);
                    self.receive(id, reply);
                    if is_redirected {
                        return;
                    }
                }
                None if give_up.is_none_or(|give_up| context.now() < give_up) => continue,
                None | Some(Err(_)) => return,
            }
            self.retry_delay.reset();
            self.skip_held_up();
        }
    }

    fn receive(&mut self, id: ConnectionId, reply: Frame) {
        let (mut history, now) = (self.context.history.borrow_mut(), self.context.now());
        let answered = history.receive(id, reply, now);
        if answered.and_then(block).is_some() {
            self.pace.postpone_to(now);
        }
        let write = answered.filter(|it| it.effect.is_write());
        // A recorded write may get an error of its own making, such as `WRONGTYPE`.
        let is_served = |write: &Operation| match write.reply() {
            Some(Frame::Error(error)) => write.effect.recorded().is_some() && !is_refusal(error),
            _ => true,
        };
        match write {
            Some(write) if is_served(write) => self.service.acknowledge(now),
            Some(write) => self.service.fail(write.sent.at),
            None => {}
        }
        self.note_wanted(&history, id);
    }

    /// A read wants no write, and a command that blocks on purpose is not held up.
    fn note_wanted(&mut self, history: &History, id: ConnectionId) {
        let is_prompt = |it: &Operation| {
            it.effect.recorded().is_none_or(|it| !it.only_reads && it.block.is_none())
        };
        if history.unanswered(id).any(|it| it.answer.is_none() && is_prompt(it)) {
            self.service.want(self.context.now());
        }
    }

    fn skip_unsent(&mut self, until: Duration) {
        let (before, skipped) = (self.pace.clone(), self.pace.skip_to(until));
        self.miss(before.writes_among(skipped));
    }

    /// So many writes could not be sent, the first of which was `due` then.
    fn miss(&mut self, (due, writes): (Duration, u64)) {
        self.context.history.borrow_mut().unsent += writes;
        if writes > 0 {
            self.service.fail(due);
        }
    }

    /// What a confirmation held up was not for want of a connection. Nor was it an outage, unless
    /// the wait was longer than the client is prepared for.
    fn skip_held_up(&mut self) {
        let (Some(confirm), now, due) = (self.spec.confirm, self.context.now(), self.pace.due())
        else {
            return;
        };
        let (Confirm::Wait { timeout_ms, .. } | Confirm::WaitAof { timeout_ms, .. }) = confirm;
        let patience = Duration::from_millis(timeout_ms.into()) + self.spec.timeout;
        if due < self.spec.until && due + patience < now {
            self.service.want(due);
        }
        // A replay falls behind instead, since each of its writes is one of a kind.
        if self.spec.traffic.is_none() {
            self.pace.skip_to(now);
        }
    }

    /// When the next write is due, unless there is none, or the client waits for a reply first.
    fn next_write(&self, id: ConnectionId) -> Option<Duration> {
        let history = self.context.history.borrow();
        let blocked = match history.unanswered(id).next_back() {
            Some(last) => self.spec.confirm.is_some() || block(last).is_some(),
            None => self.spec.confirm.is_some() && self.context.now() > self.spec.until,
        };
        Some(self.pace.due()).filter(|due| *due < self.spec.until && !blocked)
    }

    /// A blocking command and a confirmation get their own timeouts on top of the client's.
    fn deadline(&self, operation: &Operation) -> Duration {
        let (sent, until) = (operation.sent.at, self.spec.until.max(operation.sent.at));
        let sent =
            block(operation).map_or(sent, |it| it.timeout.map_or(until, |it| until.min(sent + it)));
        let confirmed =
            self.spec.confirm.map_or(sent, |confirm| self.context.confirmed_by(confirm, sent));
        confirmed + self.spec.timeout
    }

    fn close(&mut self) {
        let Some(id) = self.open.take() else { return };
        let mut history = self.context.history.borrow_mut();
        history.close(id, self.context.now());
        if history.unanswered(id).any(|it| block(it).is_some()) {
            self.pace.postpone_to(self.context.now());
        }
        let is_failed =
            |it: &&Operation| it.is_write() && it.answer.is_none() && block(it).is_none();
        for write in history.unanswered(id).filter(is_failed) {
            self.service.fail(write.sent.at);
            // A write is listed once more for its confirmation.
            if self.spec.retry && self.to_retry.last() != Some(&write.id) {
                self.to_retry.push(write.id);
            }
        }
        let due = self.pace.due();
        let awaited_confirmation = history.unanswered(id).any(|it| it.answer.is_some());
        if awaited_confirmation && due < self.spec.until.min(self.context.now()) {
            self.service.fail(due);
        }
        self.skip_held_up();
    }
}

fn block(operation: &Operation) -> Option<&Block> {
    operation.effect.recorded()?.block.as_ref()
}
