//! The loop that gives the hosts their turns and moves time between them.
//!
//! In a round, each host that has a task to run gets a turn, in a fixed order. Rounds take no
//! virtual time, and time moves only when no task can run.
//!
//! A host's sockets work only inside its part of a turmoil step, and a step costs as much for an
//! idle host as for a busy one. So one step serves as many rounds as it can: it goes on for as long
//! as the next turn belongs to the same host or to a later one.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;

use crate::clock::VirtualClock;
use crate::net::Network;

/// The host of the driver and of all clients.
pub(crate) const HARNESS_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 1, 1));

type Task = LocalBoxFuture<'static, ()>;

/// What runs on one of turmoil's hosts.
pub(crate) trait Software: 'static {
    fn address(&self) -> IpAddr;
    /// If this is true after a round, every task of the host is dropped, and `run` begins again.
    fn take_restart(&self) -> bool;
    async fn run(self: Rc<Self>, spawner: Spawner);
}

/// Adds tasks to the host whose turn it is.
#[derive(Clone, Default)]
pub(crate) struct Spawner(Rc<RefCell<Vec<Task>>>);

impl Spawner {
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.0.borrow_mut().push(Box::pin(task));
    }
}

struct Engine<S> {
    clock: Rc<VirtualClock>,
    network: Rc<Network>,
    hosts: Vec<Rc<S>>,
    /// There is one for each host, and last the harness's.
    slots: Vec<Slot>,
    whose_turn: Cell<usize>,
    is_over: Cell<bool>,
    cancelled: Arc<AtomicBool>,
}

#[derive(Default)]
struct Slot {
    runnable: Arc<Runnable>,
    restarts: Cell<bool>,
    /// It wakes the host's one task in turmoil, which runs all the others.
    in_turmoil: Cell<Option<Waker>>,
}

#[derive(Default)]
struct Runnable(AtomicBool);

impl Wake for Runnable {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs the hosts until `main` ends on the harness's host, whose turn comes last. Gives up
/// as soon as `cancelled` is set.
pub(crate) fn run<T: 'static>(
    clock: &Rc<VirtualClock>,
    network: &Rc<Network>,
    hosts: &[Rc<impl Software>],
    cancelled: Arc<AtomicBool>,
    main: impl Future<Output = T> + 'static,
) -> Option<T> {
    let engine = Rc::new(Engine {
        clock: clock.clone(),
        network: network.clone(),
        hosts: hosts.to_vec(),
        slots: (0..=hosts.len()).map(|_| Slot::default()).collect(),
        whose_turn: Cell::new(0),
        is_over: Cell::new(false),
        cancelled,
    });
    engine.slots.iter().for_each(Slot::restart);
    let mut sim = turmoil::Builder::new()
        .epoch(SystemTime::UNIX_EPOCH)
        .rng_seed(0)
        .simulation_duration(Duration::MAX)
        .min_message_latency(Duration::ZERO)
        .max_message_latency(Duration::ZERO)
        // It counts writes, and must never fill: the links' windows bound the bytes.
        .tcp_capacity(1 << 24)
        .build();
    for (index, host) in hosts.iter().enumerate() {
        let engine = engine.clone();
        sim.host(host.address(), move || {
            let host = host.clone();
            engine.clone().take_turns(index, move |spawner| Box::pin(host.clone().run(spawner)))
        });
    }
    let result = Rc::new(Cell::new(None));
    let (slot, ended) = (result.clone(), engine.clone());
    let mut main = Some(Box::pin(async move {
        slot.set(Some(main.await));
        ended.is_over.set(true);
    }));
    let harness = move |_| main.take().expect("the harness never restarts") as Task;
    sim.client(HARNESS_ADDRESS, engine.clone().take_turns(hosts.len(), harness));

    while !engine.has_stopped() {
        engine.call_next();
        sim.step().expect("the harness does not fail");
    }
    result.take()
}

impl<S: Software> Engine<S> {
    /// It never ends, since turmoil delivers nothing to a host whose software has.
    async fn take_turns(
        self: Rc<Self>,
        host: usize,
        mut start: impl FnMut(Spawner) -> Task,
    ) -> turmoil::Result {
        let (slot, spawner) = (&self.slots[host], Spawner::default());
        let (mut tasks, waker) = (FuturesUnordered::new(), Waker::from(slot.runnable.clone()));
        let turns = poll_fn(|turmoil| {
            while self.whose_turn.get() == host && !self.has_stopped() {
                if slot.restarts.take() {
                    tasks = FuturesUnordered::from_iter([start(spawner.clone())]);
                }
                while slot.runnable.0.swap(false, Ordering::Relaxed) {
                    while let Poll::Ready(Some(())) =
                        tasks.poll_next_unpin(&mut Context::from_waker(&waker))
                    {
                    }
                    for task in spawner.0.take() {
                        tasks.push(task);
                        waker.wake_by_ref();
                    }
                }
                let now = self.clock.now();
                self.pass_turn(host);
                // It may be waiting for turmoil, as in a handshake, so a step must pass first.
                if self.clock.now() == now {
                    break;
                }
            }
            // This cannot wake its own task, whose waker is put back only afterwards.
            slot.in_turmoil.take();
            self.call_next();
            slot.in_turmoil.set(Some(turmoil.waker().clone()));
            Poll::Pending
        });
        // tokio's budget would make a task wait with no waker of ours to end that.
        tokio::task::unconstrained(turns).await
    }

    /// Finds the next host that can run, in this round or in a later one.
    fn pass_turn(&self, host: usize) {
        let first_runnable =
            |from| (from..self.slots.len()).find(|it| self.slots[*it].is_runnable());
        let mut next = first_runnable(host + 1);
        while next.is_none() && !self.has_stopped() {
            self.end_round();
            next = first_runnable(0);
        }
        self.whose_turn.set(next.unwrap_or(host));
    }

    fn end_round(&self) {
        let restarted = self.hosts.iter().zip(&self.slots).filter(|(host, _)| host.take_restart());
        restarted.for_each(|(_, slot)| slot.restart());
        let due = match self.slots.iter().any(Slot::is_runnable) {
            true => Some(self.clock.now()),
            false => [self.clock.next_due(), self.network.next_due()].into_iter().flatten().min(),
        };
        self.clock.advance_to(due.expect("every wait of the harness has a deadline"));
        self.network.deliver();
    }

    fn call_next(&self) {
        self.slots[self.whose_turn.get()].in_turmoil.take().into_iter().for_each(Waker::wake);
    }

    fn has_stopped(&self) -> bool {
        self.is_over.get() || self.cancelled.load(Ordering::Relaxed)
    }
}

impl Slot {
    fn restart(&self) {
        self.restarts.set(true);
        self.runnable.wake_by_ref();
    }

    fn is_runnable(&self) -> bool {
        self.runnable.0.load(Ordering::Relaxed)
    }
}
