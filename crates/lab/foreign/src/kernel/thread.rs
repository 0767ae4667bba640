//! One thread's life: a system call, its answer, and the next call.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use lastwrite_base::Uptime;
use lastwrite_shim::SPIN;
use syscalls::Sysno;

use super::{Failure, Kernel, Process, Result};
use crate::linux::{Answer, Call, Tracee};
use crate::{Activity, Computer, Ended, Error, Pid};

pub(super) struct Thread<C: Computer> {
    pub(super) kernel: Rc<Kernel<C>>,
    pub(super) process: Rc<Process<C>>,
    pub(super) id: Pid,
    /// Whoever joins the thread waits at this futex.
    pub(super) tid_address: Option<u64>,
    /// Its work so far would end at this time, which may lie between two ticks.
    pub(super) busy_until: Cell<Uptime>,
}

/// A thread that does nothing but read the clock, as in a script that never ends.
#[derive(Default)]
struct Spin {
    calls: u32,
    used_at_first: Option<Duration>,
}

impl Spin {
    fn check(&mut self, call: Call, tracee: &Tracee) -> std::result::Result<(), Error> {
        const CALLS_PER_LOOK: u32 = 8;
        if call.number != SPIN {
            *self = Self::default();
        }
        self.calls += 1;
        match self.calls.is_multiple_of(CALLS_PER_LOOK) {
            true => tracee.check_for_spin(&mut self.used_at_first),
            false => Ok(()),
        }
    }
}

impl<C: Computer> Kernel<C> {
    pub(super) fn add_thread(
        self: &Rc<Self>,
        process: Rc<Process<C>>,
        id: Pid,
        tid_address: Option<u64>,
        first_call: Call,
    ) {
        let (kernel, busy_until) = (self.clone(), Cell::new(self.computer.uptime()));
        let thread = Thread { kernel, process, id, tid_address, busy_until };
        self.new_threads.borrow_mut().push((thread, first_call));
    }
}

impl<C: Computer> Thread<C> {
    pub(super) async fn run(self, mut call: Call) {
        let mut spin = Spin::default();
        loop {
            if let Err(error) = spin.check(call, &self.process.tracee) {
                return self.kernel.error.set(Some(error));
            }
            call = match self.step(call).await {
                Ok(next) => next,
                Err(Failure::Fatal(error)) => return self.kernel.error.set(Some(error)),
                Err(Failure::ProcessEnded(ended)) => {
                    return self.kernel.end_process(&self.process, ended);
                }
                Err(Failure::ThreadEnded | Failure::Errno(_) | Failure::Interrupted(_)) => return,
            };
            self.kernel.has_progressed.set(true);
        }
    }

    /// Carries a call out, and lets the real thread run until its next.
    async fn step(&self, call: Call) -> Result<Call> {
        self.running().await;
        if call.number == Sysno::clone as u32 && self.may_clone(call.arguments[0]) {
            return self.clone_natively(call);
        }
        let result = match self.signal_of_child() {
            Ok(()) => self.dispatch(call).await,
            Err(failure) => Err(failure),
        };
        self.running().await;
        self.show_time();
        match result {
            Ok(value) => self.kernel.listener.answer(call, Answer::Return(value))?,
            Err(Failure::Errno(number)) => {
                self.kernel.listener.answer(call, Answer::Return((-number).into()))?;
            }
            Err(Failure::Interrupted(signal)) => self.process.tracee.interrupt(signal),
            Err(other) => return Err(other),
        }
        self.next_call()
    }

    pub(super) fn next_call(&self) -> Result<Call> {
        let tracee = &self.process.tracee;
        self.kernel.listener.next(tracee)?.ok_or_else(|| match tracee.kill() {
            Ended::Signalled(libc::SIGKILL) => Error::Killed.into(),
            crash => Failure::ProcessEnded(crash),
        })
    }

    /// Waits while the server is stopped.
    pub(super) async fn running(&self) {
        poll_fn(|cx| self.kernel.computer.poll_running(cx)).await;
    }

    pub(super) fn tell(&self, activity: Activity<'_>) {
        self.kernel.computer.observe(self.process.pid, activity);
    }

    /// Ends after the scheduler has gone round once more, at the same moment.
    pub(super) async fn let_others_run(&self) {
        let mut has_waited = false;
        self.kernel.has_progressed.set(true);
        poll_fn(|_| match std::mem::replace(&mut has_waited, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
    }

    pub(super) fn is_in_child(&self) -> bool {
        self.process.pid != self.kernel.server.pid
    }
}
