//! A client: it writes at a steady rate, whatever the replies take, and reconnects when they stop.

use std::time::Duration;

use super::connection::Connection;
use super::pace::{BackOff, Pace};
use super::route::Route;
use super::seed::Seed;
use super::stage::Stage;
use super::world::{Caller, World};
use crate::history::ConnectionId;
use crate::model::{ClientSpec, NodeId};
use crate::workload::Workload;

pub(super) async fn run<W: World>(stage: &Stage<'_, W>, spec: &ClientSpec) {
    let rng = Seed(stage.scenario.seed).stream(&format!("client {}", spec.name));
    let mut client = Client {
        stage,
        spec,
        workload: Workload::new(stage.scenario, spec, rng),
        pace: Pace::new(spec.from, spec.rate),
        back_off: BackOff::new(Seed(stage.scenario.seed), &spec.name),
        route: Route::new(spec.target),
        open: None,
    };
    stage.sleep_until(spec.from).await;
    while stage.now() < spec.until {
        match client.route.find(stage, Caller::Client(&spec.name)).await {
            Some(node) => client.visit(node).await,
            None => client.back_off().await,
        }
    }
    stage.history.borrow_mut().unsent += client.pace.left_before(spec.until);
}

struct Client<'a, W> {
    stage: &'a Stage<'a, W>,
    spec: &'a ClientSpec,
    workload: Workload,
    pace: Pace,
    back_off: BackOff,
    route: Route,
    open: Option<ConnectionId>,
}

impl<W: World> Client<'_, W> {
    /// Uses one connection for as long as it lasts, or until a promotion moves the client.
    async fn visit(&mut self, node: NodeId) {
        tokio::select! {
            biased;
            () = self.stage.moved(self.spec.target, node) => self.close(),
            () = self.write_then_back_off(node) => {}
        }
    }

    async fn write_then_back_off(&mut self, node: NodeId) {
        let stage = self.stage;
        let deadline =
            self.spec.until.min(stage.now() + self.route.handshake(stage) + self.spec.timeout);
        let connecting = self.route.connect(stage, Caller::Client(&self.spec.name), node);
        if let Some(Ok(connection)) = stage.before(deadline, connecting).await {
            self.write(node, connection).await;
            self.close();
        }
        self.back_off().await;
    }

    async fn back_off(&mut self) {
        let stage = self.stage;
        stage.sleep_until(self.spec.until.min(stage.now() + self.back_off.next())).await;
    }

    async fn write(&mut self, node: NodeId, mut connection: Connection<W::Stream>) {
        let (stage, history) = (self.stage, &self.stage.history);
        let id = history.borrow_mut().connect(node, connection.address, connection.own_requests);
        self.open = Some(id);
        // The writes that fell due during an ordinary handshake are late, not skipped.
        let skipped = self.pace.skip_to(stage.now().saturating_sub(self.route.handshake(stage)));
        history.borrow_mut().unsent += skipped;
        loop {
            while self.next_write(id).is_some_and(|due| due <= stage.now()) {
                let output = connection.output();
                self.workload.send_next(&mut history.borrow_mut(), id, stage.now(), output);
                self.pace.next();
            }
            let give_up = history.borrow().waiting_since(id).map(|sent| self.deadline(sent));
            let Some(wake) = give_up.into_iter().chain(self.next_write(id)).min() else { return };
            match stage.before(wake, connection.receive()).await {
                Some(Ok(reply)) => {
                    let is_sent_away = self.route.is_sent_away_by(&reply);
                    history.borrow_mut().receive(id, reply, stage.now());
                    if is_sent_away {
                        return;
                    }
                }
                None if give_up.is_none_or(|give_up| stage.now() < give_up) => continue,
                None | Some(Err(_)) => return,
            }
            self.back_off.reset();
            if self.spec.confirm.is_some() {
                self.pace.skip_to(stage.now());
            }
        }
    }

    /// When the next write is due, unless there is none or a confirmation holds it up.
    fn next_write(&self, id: ConnectionId) -> Option<Duration> {
        let blocked = self.spec.confirm.is_some()
            && (self.stage.history.borrow().waiting_since(id).is_some()
                || self.stage.now() > self.spec.until);
        Some(self.pace.due()).filter(|due| *due < self.spec.until && !blocked)
    }

    /// A confirmation gets its own timeout on top of the client's.
    fn deadline(&self, sent: Duration) -> Duration {
        let confirmed =
            self.spec.confirm.map_or(sent, |confirm| self.stage.confirmed_by(confirm, sent));
        confirmed + self.spec.timeout
    }

    fn close(&mut self) {
        if let Some(id) = self.open.take() {
            self.stage.history.borrow_mut().close(id, self.stage.now());
            // What a confirmation held up was not for want of a connection.
            if self.spec.confirm.is_some() {
                self.pace.skip_to(self.stage.now());
            }
        }
    }
}
