//! The handles by which the world acts on a process from outside.

use std::any::Any;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::task::ready;

use futures_util::FutureExt;
use tokio::sync::Notify;

use crate::clock::SimTime;
use crate::gate::Gate;

#[derive(Default)]
pub(crate) struct Process {
    pub(crate) started: SimTime,
    pub(crate) gate: Rc<Gate>,
    /// As with a real signal, several that wait count as one.
    pub(crate) sigterm: Notify,
}

impl Process {
    /// Runs one of its tasks while the gate is open. The error is the message of a panic, which
    /// tokio would swallow.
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
