//! A `[clients.*]` workload: it writes at a steady rate, whatever the replies take, and reconnects when they stop.

use std::time::Duration;

use async_trait::async_trait;
use lastwrite_history::ConnectionId;
use lastwrite_scenario::{ClientSpec, NodeId, Seed};

use crate::connection::Connection;
use crate::context::RunContext;
use crate::generator::WriteGenerator;
use crate::pace::{Pace, RetryDelay};
use crate::route::Route;
use crate::workload::{Checked, Workload};
use crate::world::Caller;

pub(crate) struct Writer<'a> {
    context: &'a RunContext<'a>,
    spec: &'a ClientSpec,
    generator: WriteGenerator,
    pace: Pace,
    retry_delay: RetryDelay,
    route: Route,
    open: Option<ConnectionId>,
}

#[async_trait(?Send)]
impl Workload for Writer<'_> {
    async fn run(&mut self) {
        let (context, spec) = (self.context, self.spec);
        context.sleep_until(spec.from).await;
        while context.now() < spec.until {
            match self.route.find(context, Caller::Client(&spec.name)).await {
                Some(node) => self.write_until_moved(node).await,
                None => self.back_off().await,
            }
        }
        context.history.borrow_mut().unsent += self.pace.left_before(spec.until);
    }

    /// The final read covers every key that a writer uses, so the verdict needs nothing more.
    async fn check(&mut self) -> Checked {
        Ok(None)
    }
}

impl<'a> Writer<'a> {
    pub(crate) fn new(context: &'a RunContext<'a>, spec: &'a ClientSpec) -> Self {
        let seed = Seed(context.scenario.seed);
        let rng = seed.stream(&format!("client {}", spec.name));
        Self {
            context,
            spec,
            generator: WriteGenerator::new(context.scenario, spec, rng),
            pace: Pace::new(spec.from, spec.rate),
            retry_delay: RetryDelay::new(seed, &spec.name),
            route: Route::new(spec.target),
            open: None,
        }
    }

    /// Uses one connection for as long as it lasts, or until a promotion moves the client.
    async fn write_until_moved(&mut self, node: NodeId) {
        tokio::select! {
            biased;
            () = self.context.moved(self.spec.target, node) => self.close(),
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
        let skipped =
            self.pace.skip_to(context.now().saturating_sub(self.route.handshake(context)));
        history.borrow_mut().unsent += skipped;
        loop {
            while self.next_write(id).is_some_and(|due| due <= context.now()) {
                let output = connection.output();
                self.generator.send_next(&mut history.borrow_mut(), id, context.now(), output);
                self.pace.next();
            }
            let give_up = history.borrow().waiting_since(id).map(|sent| self.deadline(sent));
            let Some(wake) = give_up.into_iter().chain(self.next_write(id)).min() else { return };
            match context.before(wake, connection.receive()).await {
                Some(Ok(reply)) => {
                    let is_redirected = self.route.is_redirected_by(&reply);
                    history.borrow_mut().receive(id, reply, context.now());
                    if is_redirected {
                        return;
                    }
                }
                None if give_up.is_none_or(|give_up| context.now() < give_up) => continue,
                None | Some(Err(_)) => return,
            }
            self.retry_delay.reset();
            if self.spec.confirm.is_some() {
                self.pace.skip_to(context.now());
            }
        }
    }

    /// When the next write is due, unless there is none or a confirmation holds it up.
    fn next_write(&self, id: ConnectionId) -> Option<Duration> {
        let blocked = self.spec.confirm.is_some()
            && (self.context.history.borrow().waiting_since(id).is_some()
                || self.context.now() > self.spec.until);
        Some(self.pace.due()).filter(|due| *due < self.spec.until && !blocked)
    }

    /// A confirmation gets its own timeout on top of the client's.
    fn deadline(&self, sent: Duration) -> Duration {
        let confirmed =
            self.spec.confirm.map_or(sent, |confirm| self.context.confirmed_by(confirm, sent));
        confirmed + self.spec.timeout
    }

    fn close(&mut self) {
        if let Some(id) = self.open.take() {
            self.context.history.borrow_mut().close(id, self.context.now());
            // What a confirmation held up was not for want of a connection.
            if self.spec.confirm.is_some() {
                self.pace.skip_to(self.context.now());
            }
        }
    }
}
