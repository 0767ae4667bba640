//! A client of a Cluster. As in client libraries, it has a map of the slots and one pipelined
//! connection to each node. It follows `MOVED` and `ASK`, and fetches the map anew after any trouble.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_history::{ConnectionId, Effect, OperationId, Service, Status};
use lastwrite_resp::{Frame, encode_command};
use lastwrite_scenario::{ClientId, ClientSpec, ClusterSpec, NodeId, Seed, Slot};
use tokio::sync::Notify;

use super::{Redirect, view};
use crate::all;
use crate::connection::Connection;
use crate::context::{RunContext, new_service};
use crate::generator::{WriteGenerator, for_retry};
use crate::pace::{Pace, RetryDelay};
use crate::probe::Probe;
use crate::workload::{Checked, Workload};
use crate::world::Caller;

const MOST_REDIRECTS: u8 = 5;
const BETWEEN_MAPS: Duration = Duration::from_millis(100);

pub(crate) struct ClusterWriter<'a> {
    context: &'a RunContext<'a>,
    id: ClientId,
    spec: &'a ClientSpec,
    cluster: ClusterSpec,
    owners: RefCell<Vec<NodeId>>,
    map_is_doubted: Notify,
    /// There is one for each node.
    lanes: Vec<Lane>,
    /// The writes that are queued or sent, and not done with.
    open_writes: Cell<usize>,
    write_closed: Notify,
    /// There is one for each shard.
    services: RefCell<Vec<Service>>,
}

#[derive(Default)]
struct Lane {
    queue: RefCell<VecDeque<Write>>,
    queued: Notify,
    open: Cell<Option<ConnectionId>>,
}

struct Write {
    effect: Effect,
    slot: Slot,
    /// The shard that has the slot, as far as the client knows.
    shard: usize,
    due: Duration,
    /// The last time that it was sent.
    attempt: Option<OperationId>,
    redirects: u8,
    is_asking: bool,
}

#[async_trait(?Send)]
impl Workload for ClusterWriter<'_> {
    async fn run(&mut self) {
        let (context, spec) = (self.context, self.spec);
        let rng = Seed(context.scenario.seed).stream(&format!("client {}", spec.name));
        let mut generator = WriteGenerator::new(context.scenario, spec, rng);
        let mut pace = Pace::new(spec.from, spec.rate);
        while context.now() < spec.until {
            tokio::select! {
                biased;
                () = context.until_stopped_is(self.id, true) => {}
                () = self.issue(&mut generator, &mut pace) => {}
                () = all(context.scenario.node_ids().map(|node| self.serve(node))) => {}
                () = self.keep_map() => {}
            }
            self.forget_writes();
            context.before(spec.until, context.until_stopped_is(self.id, false)).await;
            pace.resume_at(context.now());
        }
        context.history.borrow_mut().services.extend(self.services.take());
    }

    async fn check(&mut self) -> Checked {
        Ok(None)
    }
}

impl<'a> ClusterWriter<'a> {
    pub(crate) fn new(context: &'a RunContext<'a>, id: ClientId, cluster: ClusterSpec) -> Self {
        let (scenario, spec) = (context.scenario, &context.scenario.clients[id.0]);
        let masters = scenario.node_ids().filter(|node| scenario.node(*node).master.is_none());
        let owners = masters.flat_map(|it| cluster.slots_of(cluster.shard_of(it)).map(move |_| it));
        let services = (0..cluster.shards).map(|shard| new_service(scenario, &spec.name, shard));
        Self {
            context,
            id,
            spec,
            cluster,
            owners: RefCell::new(owners.collect()),
            map_is_doubted: Notify::new(),
            lanes: scenario.node_ids().map(|_| Lane::default()).collect(),
            open_writes: Cell::new(0),
            write_closed: Notify::new(),
            services: RefCell::new(services.collect()),
        }
    }

    /// Ends when the last write is done with. With a `confirm`, each waits for the one before it.
    async fn issue(&self, generator: &mut WriteGenerator, pace: &mut Pace) {
        let (context, spec) = (self.context, self.spec);
        while let Some(due) = pace.next().filter(|due| *due < spec.until) {
            context.sleep_until(due).await;
            let effect = generator.take_next();
            let slot = Slot::of(&effect.key().expect("a write has a key").name);
            let (due, attempt, redirects, is_asking) = (context.now(), None, 0, false);
            self.open_writes.update(|count| count + 1);
            let shard = self.cluster.shard_of(self.owners.borrow()[usize::from(slot.0)]);
            self.note(shard, |service| service.want(due));
            self.route(Write { effect, slot, shard, due, attempt, redirects, is_asking });
            if spec.confirm.is_some() {
                self.until_all_closed().await;
                pace.skip_to(context.now());
            }
        }
        self.until_all_closed().await;
        context.sleep_until(spec.until).await;
    }

    async fn until_all_closed(&self) {
        while self.open_writes.get() > 0 {
            self.write_closed.notified().await;
        }
    }

    /// Sends the node's writes, and never ends.
    async fn serve(&self, node: NodeId) {
        let (context, spec, lane) = (self.context, self.spec, &self.lanes[node.0]);
        let name = format!("{} to {}", spec.name, context.name(node));
        let mut retry_delay = RetryDelay::new(Seed(context.scenario.seed), &name);
        loop {
            while lane.queue.borrow().is_empty() {
                lane.queued.notified().await;
            }
            let connecting = context.connect(Caller::Client(&spec.name), node);
            let unanswered =
                match context.within(context.handshake() + spec.timeout, connecting).await {
                    Ok(connection) => self.exchange(node, connection, &mut retry_delay).await,
                    Err(_) => lane.queue.take(),
                };
            self.map_is_doubted.notify_one();
            unanswered.iter().for_each(|it| self.note(it.shard, |service| service.fail(it.due)));
            context.sleep(retry_delay.next()).await;
            unanswered.into_iter().for_each(|write| self.give_up_or_retry(write));
        }
    }

    /// Uses the connection until it fails, and gives the writes that it has not answered.
    async fn exchange(
        &self,
        node: NodeId,
        mut connection: Connection,
        retry_delay: &mut RetryDelay,
    ) -> VecDeque<Write> {
        let (context, history, lane) = (self.context, &self.context.history, &self.lanes[node.0]);
        let id = history.borrow_mut().connect(node, connection.address, connection.own_requests);
        history.borrow_mut().assign(id, &self.spec.name);
        lane.open.set(Some(id));
        let mut sent = VecDeque::new();
        loop {
            for write in lane.queue.take() {
                sent.push_back(self.send(write, id, &mut connection));
            }
            let waiting_since = history.borrow().waiting_since(id);
            let confirmed = |at| self.spec.confirm.map_or(at, |it| context.confirmed_by(it, at));
            let give_up = waiting_since.map(|sent| confirmed(sent) + self.spec.timeout);
            let reply = tokio::select! {
                biased;
                reply = connection.receive() => reply.ok(),
                () = lane.queued.notified() => continue,
                () = context.sleep_until(give_up.unwrap_or_default()), if give_up.is_some() => None,
            };
            let Some(reply) = reply else { break };
            retry_delay.reset();
            history.borrow_mut().receive(id, reply, context.now());
            let awaited = history.borrow().unanswered(id).next().map(|it| it.id);
            if let Some(write) = sent.pop_front_if(|write| write.attempt != awaited) {
                self.on_answer(write);
            }
        }
        history.borrow_mut().close(id, context.now());
        // Only its confirmation may be missing, which has held the client up since the reply.
        if let Some(write) = sent.pop_front_if(|write| self.reply_to(write).is_some()) {
            let shard = write.shard;
            self.on_answer(write);
            self.note(shard, |service| service.fail(Duration::ZERO));
        }
        sent
    }

    fn send(&self, mut write: Write, id: ConnectionId, connection: &mut Connection) -> Write {
        let (mut history, now) = (self.context.history.borrow_mut(), self.context.now());
        if write.is_asking {
            encode_command(connection.output(), &[b"ASKING"]);
            history.record(id, None, now);
        }
        let is_retry = |it: OperationId| history.operations()[it.0].status() == Status::Unknown;
        if write.attempt.is_some_and(is_retry) {
            write.effect = for_retry(write.effect);
        }
        let (effect, confirm) = (write.effect.clone(), self.spec.confirm);
        let attempt = history.send(id, effect, confirm, now, connection.output());
        write.attempt.into_iter().for_each(|earlier| history.supersede(earlier, attempt));
        Write { attempt: Some(attempt), ..write }
    }

    fn on_answer(&self, mut write: Write) {
        let (at, reply) = self.reply_to(&write).expect("it has been answered");
        match Redirect::of(self.context, &reply) {
            Some(Redirect { to: Some(node), is_ask }) if write.redirects < MOST_REDIRECTS => {
                if !is_ask {
                    self.owners.borrow_mut()[usize::from(write.slot.0)] = node;
                    self.map_is_doubted.notify_one();
                }
                let shard = self.cluster.shard_of(node);
                if !is_ask && shard != write.shard {
                    self.note(write.shard, |service| service.pass_on(at));
                    self.note(shard, |service| service.want(at));
                    write.shard = shard;
                }
                let redirects = write.redirects + 1;
                return self.enqueue(node, Write { redirects, is_asking: is_ask, ..write });
            }
            _ if matches!(reply, Frame::Error(_)) => {
                self.note(write.shard, |service| service.fail(write.due));
                self.map_is_doubted.notify_one();
            }
            _ => self.note(write.shard, |service| service.acknowledge(at)),
        }
        self.close_write();
    }

    fn give_up_or_retry(&self, write: Write) {
        match write.attempt {
            Some(_) if self.spec.retry && self.context.now() < self.spec.until => {
                return self.route(Write { redirects: 0, is_asking: false, ..write });
            }
            Some(_) => {}
            None => self.context.history.borrow_mut().unsent += 1,
        }
        self.close_write();
    }

    /// Asks the nodes in turn for the map whenever it is doubted, and never ends.
    async fn keep_map(&self) {
        let (context, spec) = (self.context, self.spec);
        let mut probe =
            Probe::of_client(context, &spec.name, context.handshake() * 2 + spec.timeout);
        for node in Vec::from_iter(context.scenario.node_ids()).into_iter().cycle() {
            self.map_is_doubted.notified().await;
            let Ok(Frame::Bulk(text)) = probe.ask(node, &[b"CLUSTER", b"NODES"]).await else {
                self.map_is_doubted.notify_one();
                context.sleep(context.handshake()).await;
                continue;
            };
            for row in view::rows(context, node, &text) {
                for (owner, slot) in
                    row.slots.into_iter().flatten().filter_map(|it| row.node.zip(Some(it)))
                {
                    self.owners.borrow_mut()[usize::from(slot)] = owner;
                }
            }
            context.sleep(BETWEEN_MAPS).await;
        }
    }

    /// The client has stopped, for now or for good.
    fn forget_writes(&self) {
        let (now, mut history) = (self.context.now(), self.context.history.borrow_mut());
        for lane in &self.lanes {
            lane.queue.take();
            lane.open.take().into_iter().for_each(|id| history.close(id, now));
        }
        self.open_writes.set(0);
        self.services
            .borrow_mut()
            .iter_mut()
            .for_each(|it| it.finish(now.min(self.spec.until), now));
    }

    fn route(&self, write: Write) {
        let owner = self.owners.borrow()[usize::from(write.slot.0)];
        self.enqueue(owner, write);
    }

    fn enqueue(&self, node: NodeId, write: Write) {
        self.lanes[node.0].queue.borrow_mut().push_back(write);
        self.lanes[node.0].queued.notify_one();
    }

    fn close_write(&self) {
        self.open_writes.update(|count| count - 1);
        self.write_closed.notify_waiters();
    }

    fn reply_to(&self, write: &Write) -> Option<(Duration, Frame)> {
        let history = self.context.history.borrow();
        let attempt = &history.operations()[write.attempt?.0];
        Some((attempt.answered()?.at, attempt.reply()?.clone()))
    }

    fn note(&self, shard: usize, note: impl FnOnce(&mut Service)) {
        note(&mut self.services.borrow_mut()[shard]);
    }
}
