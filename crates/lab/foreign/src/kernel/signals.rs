//! Signals. The simulator holds each one back until a moment that the seed decides.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use lastwrite_runtime::{ChildFault, Signal};

use super::{Failure, Kernel, Process, Result, Thread, errno};
use crate::linux::Disposition;
use crate::{Computer, Ended};

const LAST_SIGNAL: i32 = 31;

impl<C: Computer> Process<C> {
    pub(super) fn raise(&self, signal: i32) {
        self.pending_signals.borrow_mut().insert(signal);
    }
}

impl<C: Computer> Kernel<C> {
    /// It comes from a step of the scenario.
    pub(super) fn take_signal(&self, signal: Signal) {
        match signal {
            Signal::Terminate => self.server.raise(libc::SIGTERM),
            Signal::Interrupt => self.server.raise(libc::SIGINT),
            Signal::Child(ChildFault::Killed) => {
                for child in self.children.borrow().iter() {
                    self.end_process(child, Ended::Signalled(libc::SIGKILL));
                }
            }
            Signal::Child(fault) => self.do_forks_fail.set(fault == ChildFault::ForksFail),
        }
    }
}

impl<C: Computer> Thread<C> {
    /// A server signals itself only to crash, so its handler is not run.
    pub(super) fn kill(&self, pid: u64, signal: u64) -> Result {
        let (children, signal) = (self.kernel.children.borrow(), signal as i32);
        let child = children.iter().find(|child| child.pid.0 == pid as u32);
        match (child, signal) {
            _ if !(0..=LAST_SIGNAL).contains(&signal) => return errno(libc::EINVAL),
            (Some(_), 0) => {}
            (Some(child), libc::SIGKILL) => {
                self.kernel.end_process(child, Ended::Signalled(signal))
            }
            (Some(child), _) => child.raise(signal),
            (None, 1..) if pid as u32 == self.process.pid.0 => {
                return Err(Failure::ProcessEnded(Ended::Signalled(signal)));
            }
            (None, _) => return errno(libc::ESRCH),
        }
        Ok(0)
    }

    /// Only the signals of a crash are sent to a thread. Those that ask for its stack are refused.
    pub(super) fn kill_thread(&self, signal: u64) -> Result {
        match signal as i32 {
            signal @ (libc::SIGABRT | libc::SIGSEGV | libc::SIGBUS | libc::SIGILL) => {
                Err(Failure::ProcessEnded(Ended::Signalled(signal)))
            }
            _ => errno(libc::ESRCH),
        }
    }

    /// A child may never wait, so it takes a signal in place of any call. Its handler only exits.
    pub(super) fn signal_of_child(&self) -> Result<()> {
        if self.is_in_child() { self.take_signal() } else { Ok(()) }
    }

    /// Waits as a system call does that a signal interrupts.
    pub(super) async fn interruptibly<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        let mut wait = pin!(wait);
        poll_fn(|cx| match self.take_signal() {
            Ok(()) => wait.as_mut().poll(cx).map(Ok),
            Err(failure) => Poll::Ready(Err(failure)),
        })
        .await
    }

    fn take_signal(&self) -> Result<()> {
        let mut pending = self.process.pending_signals.borrow_mut();
        let (Some(&signal), true) = (pending.first(), self.id == self.process.pid) else {
            return Ok(());
        };
        let result = match self.process.tracee.disposition(signal) {
            Disposition::Blocked => return Ok(()),
            Disposition::Ignored => Ok(()),
            Disposition::Caught => Err(Failure::Interrupted(signal)),
            Disposition::Default => Err(Failure::ProcessEnded(Ended::Signalled(signal))),
        };
        pending.remove(&signal);
        result
    }
}
