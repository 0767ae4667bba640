//! What wakes a main loop, besides its sockets: a deadline, a signal, a new connection.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use lastwrite_base::{Level, LogLine, Uptime};
use lastwrite_node::Signal;

use crate::machine::{Machine, Socket};

/// After `accept` fails, usually for lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Pending<T> = Pin<Box<dyn Future<Output = T>>>;

pub(crate) struct Inputs<M: Machine> {
    machine: M,
    accepting: Pending<Socket<M::Stream>>,
    signal: Pending<Signal>,
    alarm: Option<(Uptime, Pending<()>)>,
}

impl<M: Machine> Inputs<M> {
    pub(crate) fn new(machine: M) -> Self {
        Self { accepting: accept(&machine), signal: next_signal(&machine), alarm: None, machine }
    }

    /// An alarm that rings early costs one idle turn, which is less than setting one every turn.
    pub(crate) fn set_alarm(&mut self, at: Uptime) {
        if self.alarm.as_ref().is_none_or(|(set_for, _)| at < *set_for) {
            let machine = self.machine.clone();
            self.alarm = Some((at, Box::pin(async move { machine.sleep_until(at).await })));
        }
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
