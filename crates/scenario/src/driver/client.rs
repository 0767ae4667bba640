//! A client: it writes at a steady rate, whatever the replies take, and reconnects when they stop.

use std::future::pending;
use std::time::Duration;

use super::connection::Connection;
use super::seed::Seed;
use super::stage::Stage;
use super::world::{Caller, World};
use crate::history::ConnectionId;
use crate::model::{ClientSpec, Confirm, NodeId, Target};
use crate::workload::Workload;

const FIRST_BACK_OFF: Duration = Duration::from_millis(10);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(100);
const NANOS_PER_SECOND: u128 = 1_000_000_000;

pub(super) async fn run<W: World>(stage: &Stage<'_, W>, index: usize) {
    let spec = &stage.scenario.clients[index];
    let rng = Seed(stage.scenario.seed).stream(&format!("client {}", spec.name));
    let mut client = Client {
        stage,
        spec,
        caller: Caller::Client(index),
        workload: Workload::new(stage.scenario, spec, rng),
        pace: Pace { from: spec.from, rate: spec.rate.into(), next: 0 },
        back_off: FIRST_BACK_OFF,
        open: None,
    };
    stage.sleep_until(spec.from).await;
    while stage.now() < spec.until {
        match spec.target {
            Target::Node(node) => client.visit(node, pending()).await,
            Target::Master => client.visit(stage.master(), stage.deposed(stage.master())).await,
        }
    }
}

struct Client<'a, W> {
    stage: &'a Stage<'a, W>,
    spec: &'a ClientSpec,
    caller: Caller,
    workload: Workload,
    pace: Pace,
    back_off: Duration,
    open: Option<ConnectionId>,
}

impl<W: World> Client<'_, W> {
    /// Uses one connection for as long as it lasts, or until the client has `moved` elsewhere.
    async fn visit(&mut self, node: NodeId, moved: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = moved => self.close(),
            () = self.write_then_back_off(node) => {}
        }
    }

    async fn write_then_back_off(&mut self, node: NodeId) {
        let stage = self.stage;
        let deadline = self.spec.until.min(stage.now() + self.handshake() + self.spec.timeout);
        if let Some(Ok(connection)) = stage.before(deadline, stage.connect(self.caller, node)).await
        {
            self.write(node, connection).await;
            self.close();
        }
        stage.sleep_until(self.spec.until.min(stage.now() + self.back_off)).await;
        self.back_off = LONGEST_BACK_OFF.min(self.back_off * 2);
    }

    async fn write(&mut self, node: NodeId, mut connection: Connection<W::Stream>) {
        let (stage, history) = (self.stage, &self.stage.history);
        let id = history.borrow_mut().connect(node, connection.address, connection.own_requests);
        self.open = Some(id);
        // The writes that fell due during an ordinary handshake are late, not skipped.
        self.pace.skip_to(stage.now().saturating_sub(self.handshake()));
        loop {
            while self.next_write(id).is_some_and(|due| due <= stage.now()) {
                let output = connection.output();
                self.workload.send_next(&mut history.borrow_mut(), id, stage.now(), output);
                self.pace.next += 1;
            }
            let give_up = history.borrow().waiting_since(id).map(|sent| self.deadline(sent));
            let Some(wake) = give_up.into_iter().chain(self.next_write(id)).min() else { return };
            match stage.before(wake, connection.receive()).await {
                Some(Ok(reply)) => history.borrow_mut().receive(id, reply, stage.now()),
                None if give_up.is_none_or(|give_up| stage.now() < give_up) => continue,
                None | Some(Err(_)) => return,
            }
            self.back_off = FIRST_BACK_OFF;
            if self.spec.confirm.is_some() {
                self.pace.skip_to(stage.now());
            }
        }
    }

    /// The longest that it takes to connect when nothing is wrong.
    fn handshake(&self) -> Duration {
        (*self.stage.scenario.network.latency.end() + self.stage.scenario.tick) * 2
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
        let confirmed = match self.spec.confirm {
            None => sent,
            Some(Confirm::Wait { timeout_ms, .. } | Confirm::WaitAof { timeout_ms, .. }) => {
                let end = self.stage.end_of_settling();
                if timeout_ms == 0 { end } else { end.min(sent + millis(timeout_ms)) }
            }
        };
        confirmed + self.spec.timeout
    }

    fn close(&mut self) {
        if let Some(id) = self.open.take() {
            self.stage.history.borrow_mut().close(id, self.stage.now());
        }
    }
}

fn millis(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

/// Evenly spaced times to write at, which do not drift.
struct Pace {
    from: Duration,
    rate: u128,
    next: u128,
}

impl Pace {
    fn due(&self) -> Duration {
        self.from + Duration::from_nanos_u128(self.next * NANOS_PER_SECOND / self.rate)
    }

    /// Passes over all but the last of the writes that were due by then.
    fn skip_to(&mut self, time: Duration) {
        let elapsed = time.saturating_sub(self.from).as_nanos();
        self.next = self.next.max(elapsed * self.rate / NANOS_PER_SECOND);
    }
}
