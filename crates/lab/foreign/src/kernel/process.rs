//! Processes and threads: how they begin, wait for each other and end.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::descriptor::Table;
use super::{Failure, Kernel, Result, Thread, errno, unknown};
use crate::linux::{Answer, Call, Tracee};
use crate::{Activity, Computer, Ended, Pid};

pub(super) struct Process<C: Computer> {
    pub(super) pid: Pid,
    pub(super) tracee: Tracee,
    pub(super) descriptors: RefCell<Table<C>>,
    pub(super) ended: Cell<Option<Ended>>,
    pub(super) pending_signals: RefCell<BTreeSet<i32>>,
    /// Where the shim keeps the time, and what it was last told.
    pub(super) clock: Cell<Option<(u64, [i64; 2])>>,
    /// The threads that wait at each futex, the longest first.
    futexes: RefCell<BTreeMap<u64, VecDeque<Pid>>>,
}

impl<C: Computer> Process<C> {
    pub(super) fn new(pid: Pid, tracee: Tracee, descriptors: Table<C>) -> Self {
        let (ended, pending_signals, clock, futexes) = Default::default();
        Self {
            pid,
            tracee,
            descriptors: descriptors.into(),
            ended,
            pending_signals,
            clock,
            futexes,
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        self.ended.get().is_none()
    }

    fn wake(&self, futex: u64, most: usize) -> usize {
        let mut futexes = self.futexes.borrow_mut();
        futexes.get_mut(&futex).map_or(0, |queue| queue.drain(..most.min(queue.len())).count())
    }
}

impl<C: Computer> Kernel<C> {
    /// Its descriptors close in the same moment.
    pub(super) fn end_process(&self, process: &Process<C>, ended: Ended) {
        if process.is_alive() {
            process.ended.set(Some(ended));
            process.descriptors.take();
            self.has_progressed.set(true);
        }
    }
}

impl<C: Computer> Thread<C> {
    /// The real kernel makes the thread or the process. That does nothing but to set itself up
    /// before its first call, so it may run beside its parent until then. Returns the parent's
    /// next call.
    pub(super) fn clone_natively(&self, call: Call) -> Result<Call> {
        let (kernel, [flags, _, _, tid_address, ..]) = (&self.kernel, call.arguments);
        kernel.listener.answer(call, Answer::Native)?;
        let mut calls = [self.next_call()?, self.next_call()?];
        calls.sort_by_key(|it| it.thread != call.thread);
        let ([parent, child], id) = (calls, kernel.new_pid());
        if flags & libc::CLONE_THREAD as u64 != 0 {
            kernel.add_thread(self.process.clone(), id, Some(tid_address), child);
        } else {
            let descriptors = self.process.descriptors.borrow().clone();
            let process = Rc::new(Process::new(id, Tracee::forked(child.thread)?, descriptors));
            kernel.children.borrow_mut().push(process.clone());
            kernel.add_thread(process, id, None, child);
            self.tell(Activity::Forked(id));
        }
        Ok(parent)
    }

    /// Only a thread and a plain fork of the server are simulated.
    pub(super) fn may_clone(&self, flags: u64) -> bool {
        let fork = libc::CLONE_CHILD_SETTID | libc::CLONE_CHILD_CLEARTID | libc::SIGCHLD;
        let thread = libc::CLONE_VM
            | libc::CLONE_FS
            | libc::CLONE_FILES
            | libc::CLONE_SIGHAND
            | libc::CLONE_THREAD
            | libc::CLONE_SYSVSEM
            | libc::CLONE_SETTLS
            | libc::CLONE_PARENT_SETTID
            | libc::CLONE_CHILD_CLEARTID;
        let may_fork = !self.is_in_child() && !self.kernel.do_forks_fail.get();
        flags == thread as u64 || (flags == fork as u64 && may_fork)
    }

    pub(super) fn last_child(&self) -> Result {
        let children = self.kernel.children.borrow();
        children.last().map_or(errno(libc::ECHILD), |child| Ok(child.pid.0.into()))
    }

    /// The real thread stays in this call for good. If it did end, the real kernel would write to
    /// its memory at a time that no seed decides.
    pub(super) fn exit_thread(&self) -> Result {
        if let Some(address) = self.tid_address {
            self.write_memory(address, &[0; 4])?;
            self.process.wake(address, usize::MAX);
        }
        self.kernel.has_progressed.set(true);
        Err(Failure::ThreadEnded)
    }

    pub(super) async fn wait_for_child(&self, pid: i32, status: u64, options: i32) -> Result {
        let is_meant = |child: &&Rc<Process<C>>| pid <= 0 || child.pid.0 == pid as u32;
        let children = &self.kernel.children;
        let look = |_: &mut Context<'_>| {
            let children = children.borrow();
            let mut meant = children.iter().filter(is_meant).peekable();
            let has_none = meant.peek().is_none() || self.is_in_child();
            match meant.find_map(|child| Some((child.pid, child.ended.get()?))) {
                _ if has_none => Poll::Ready(errno(libc::ECHILD)),
                None if options & libc::WNOHANG == 0 => Poll::Pending,
                found => Poll::Ready(Ok(found)),
            }
        };
        let Some((pid, ended)) = poll_fn(look).await? else { return Ok(0) };
        children.borrow_mut().retain(|child| child.pid != pid);
        let code = match ended {
            Ended::Exited(code) => i32::from(code) << 8,
            Ended::Signalled(signal) => signal,
        };
        if status != 0 {
            self.write_memory(status, &code.to_le_bytes())?;
        }
        Ok(pid.0.into())
    }

    pub(super) async fn futex(&self, [address, operation, value, timeout, ..]: [u64; 6]) -> Result {
        let (operation, futexes) = (operation as i32, &self.process.futexes);
        let deadline = match operation & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
                let woken = self.process.wake(address, value as u32 as usize);
                // On a real machine, either thread may be the faster one.
                if woken > 0 && self.kernel.order.borrow_mut().bool() {
                    self.let_others_run().await;
                }
                return Ok(woken as i64);
            }
            libc::FUTEX_WAIT => self.read_timespec(timeout)?.map(|span| self.after(span)),
            libc::FUTEX_WAIT_BITSET => {
                let is_wall = operation & libc::FUTEX_CLOCK_REALTIME != 0;
                self.read_timespec(timeout)?.map(|time| self.at(time, is_wall))
            }
            other => return unknown(format!("futex operation {other}")),
        };
        if self.read_memory(address, 4)? != (value as u32).to_le_bytes() {
            return errno(libc::EAGAIN);
        }
        futexes.borrow_mut().entry(address).or_default().push_back(self.id);
        let is_woken = |_: &mut Context<'_>| match futexes.borrow()[&address].contains(&self.id) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        };
        let woken = self.before(deadline, poll_fn(is_woken)).await;
        futexes.borrow_mut().entry(address).or_default().retain(|id| *id != self.id);
        woken.map_or(errno(libc::ETIMEDOUT), |()| Ok(0))
    }
}
