//! What stops a process: SIGSTOP, a crash point that a step waits for, and its end.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::clock::VirtualClock;

/// None of a process's tasks is polled while anything holds its gate shut.
#[derive(Default)]
pub(crate) struct Gate {
    holds: Cell<usize>,
    waiting: RefCell<Vec<Waker>>,
}

/// Holds a gate shut until it is dropped.
pub(crate) struct Hold {
    gate: Rc<Gate>,
    clock: Rc<VirtualClock>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.gate.holds.update(|holds| holds - 1);
        self.gate.waiting.take().iter().for_each(|task| self.clock.wake_next_turn(task));
    }
}

impl Gate {
    pub(crate) fn hold(self: &Rc<Self>, clock: &Rc<VirtualClock>) -> Hold {
        self.holds.update(|holds| holds + 1);
        Hold { gate: self.clone(), clock: clock.clone() }
    }

    pub(crate) fn close_permanently(&self) {
        self.holds.update(|holds| holds + 1);
    }

    pub(crate) async fn open(&self) {
        poll_fn(|cx| self.poll_open(cx)).await;
    }

    pub(crate) fn poll_open(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.holds.get() == 0 {
            return Poll::Ready(());
        }
        let mut waiting = self.waiting.borrow_mut();
        if !waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
            waiting.push(cx.waker().clone());
        }
        Poll::Pending
    }
}
