//! The handles by which the world acts on a process from outside.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::task::ready;

use futures_util::FutureExt;
use lastwrite_node::{ChildFault, Signal};
use tokio::sync::Notify;

use crate::clock::SimTime;
use crate::gate::Gate;

#[derive(Default)]
pub(crate) struct Process {
    pub(crate) started: SimTime,
    pub(crate) gate: Rc<Gate>,
    /// Whether it has a forked child, or Redis would have one in its place.
    pub(crate) has_child: Cell<bool>,
    /// When it last worked, and when that work would end if time moved between ticks.
    pub(crate) last_work: Cell<(SimTime, SimTime)>,
    signals: RefCell<VecDeque<Signal>>,
    signalled: Notify,
}

impl Process {
    pub(crate) fn new(started: SimTime) -> Self {
        Self { started, ..Self::default() }
    }

    /// As with a real signal, several alike that wait count as one.
    pub(crate) fn signal(&self, signal: Signal) {
        let mut signals = self.signals.borrow_mut();
        signals.retain(|waiting| *waiting != signal);
        signals.push_back(signal);
        self.signalled.notify_one();
    }

    pub(crate) fn is_child_doomed(&self) -> bool {
        self.signals.borrow().contains(&Signal::Child(ChildFault::Killed))
    }

    pub(crate) async fn next_signal(&self) -> Signal {
        loop {
            if let Some(signal) = self.signals.borrow_mut().pop_front() {
                return signal;
            }
            self.signalled.notified().await;
        }
    }

    /// Runs one of its tasks while the gate is open. The error is the message of a panic.
    pub(crate) async fn run<T>(&self, task: impl Future<Output = T>) -> Result<T, String> {
        let mut task = pin!(AssertUnwindSafe(task).catch_unwind());
        let gated = poll_fn(|cx| {
            ready!(self.gate.poll_open(cx));
            task.as_mut().poll(cx)
        });
        gated.await.map_err(|panic| panic_message(&*panic).to_owned())
    }
}

pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("no message")
}
