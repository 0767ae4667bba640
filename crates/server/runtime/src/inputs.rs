//! What wakes a main loop, besides its sockets: a deadline, a signal, a new connection.

use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use lastwrite_base::{Endpoint, Level, LogLine, Uptime};
use lastwrite_node::Signal;

use crate::machine::{Machine, Net, Socket};

/// The listener waits this long after `accept` fails, usually for lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Pending<T> = Pin<Box<dyn Future<Output = T>>>;

type Dialled<M> = io::Result<Socket<<M as Net>::Stream>>;

/// `K` names an outgoing connection while it is dialled.
pub(crate) struct Inputs<M: Machine, K> {
    machine: M,
    accepting: Pending<Socket<M::Stream>>,
    dials: BTreeMap<K, Pending<Dialled<M>>>,
    signal: Pending<Signal>,
    alarm: Option<(Uptime, Pending<()>)>,
}

impl<M: Machine, K: Copy + Ord> Inputs<M, K> {
    pub(crate) fn new(machine: M) -> Self {
        let (accepting, signal) = (accept(&machine), next_signal(&machine));
        Self { accepting, dials: BTreeMap::new(), signal, alarm: None, machine }
    }

    /// Sets the alarm for the `deadline`, or returns true if that has passed.
    pub(crate) async fn prepare_to_wait(
        &mut self,
        deadline: Option<Uptime>,
        is_busy: bool,
    ) -> bool {
        let overdue = deadline.is_some_and(|deadline| deadline <= self.machine.now().uptime);
        if overdue || is_busy {
            self.machine.yield_now().await;
        }
        // An alarm that rings early costs one idle turn, which is less than setting one every turn.
        if let Some(at) = deadline.filter(|_| !overdue)
            && self.alarm.as_ref().is_none_or(|(set_for, _)| at < *set_for)
        {
            let machine = self.machine.clone();
            self.alarm = Some((at, Box::pin(async move { machine.sleep_until(at).await })));
        }
        overdue
    }

    pub(crate) fn dial(&mut self, key: K, to: Endpoint) {
        let machine = self.machine.clone();
        self.dials.insert(key, Box::pin(async move { machine.connect(&to.host, to.port).await }));
    }

    pub(crate) fn cancel_dial(&mut self, key: K) -> bool {
        self.dials.remove(&key).is_some()
    }

    /// Passes on each dial that has ended, and returns whether any has.
    pub(crate) fn poll_dials(
        &mut self,
        cx: &mut Context<'_>,
        mut ended: impl FnMut(K, Dialled<M>),
    ) -> bool {
        let before = self.dials.len();
        self.dials
            .retain(|key, dial| dial.as_mut().poll(cx).map(|it| ended(*key, it)).is_pending());
        self.dials.len() < before
    }

    pub(crate) fn poll_alarm(&mut self, cx: &mut Context<'_>) -> bool {
        self.alarm.take_if(|(_, sleep)| sleep.as_mut().poll(cx).is_ready()).is_some()
    }

    pub(crate) fn poll_signal(&mut self, cx: &mut Context<'_>) -> Option<Signal> {
        let Poll::Ready(signal) = self.signal.as_mut().poll(cx) else { return None };
        self.signal = next_signal(&self.machine);
        Some(signal)
    }

    pub(crate) fn poll_accept(&mut self, cx: &mut Context<'_>) -> Option<Socket<M::Stream>> {
        let Poll::Ready(socket) = self.accepting.as_mut().poll(cx) else { return None };
        self.accepting = accept(&self.machine);
        Some(socket)
    }
}

fn next_signal<M: Machine>(machine: &M) -> Pending<Signal> {
    let machine = machine.clone();
    Box::pin(async move { machine.signalled().await })
}

fn accept<M: Machine>(machine: &M) -> Pending<Socket<M::Stream>> {
    let machine = machine.clone();
    Box::pin(async move {
        loop {
            let error = match machine.accept().await {
                Ok(socket) => return socket,
                Err(error) => error,
            };
            let (now, text) = (machine.now(), format!("Accepting client connection: {error}"));
            machine.log(&LogLine { at: now.wall, level: Level::Warning, as_replica: false, text });
            machine.sleep_until(now.uptime + ACCEPT_PAUSE).await;
        }
    })
}
