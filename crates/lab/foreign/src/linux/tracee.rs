//! A real process: its memory, its signals and its end.

use std::cell::RefCell;
use std::fs;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::Duration;

use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::refused;
use crate::{Ended, Error};

/// A thread may use this much CPU between two calls.
const SPIN_LIMIT: Duration = Duration::from_secs(5);

/// Dropping it kills the process.
pub(crate) struct Tracee {
    pid: i32,
    /// Unlike the id, this can never come to mean another process.
    pidfd: OwnedFd,
    /// It is set unless the server has forked the process.
    child: RefCell<Option<Child>>,
}

/// What a signal would do to the main thread now.
pub(crate) enum Disposition {
    Default,
    Ignored,
    Blocked,
    Caught,
}

impl Tracee {
    pub(super) fn of_child(mut child: Child) -> Result<Self, Error> {
        let tracee = Self::forked(child.id()).inspect_err(|_| {
            let _ = child.kill().and_then(|()| child.wait());
        })?;
        tracee.child.replace(Some(child));
        Ok(tracee)
    }

    pub(crate) fn forked(pid: u32) -> Result<Self, Error> {
        let pid = Pid::from_raw(pid as i32).expect("a process has an id");
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).map_err(refused("a pidfd"))?;
        Ok(Self { pid: pid.as_raw_pid(), pidfd, child: RefCell::default() })
    }

    /// Stops short at the end of what is mapped.
    pub(crate) fn read(&self, address: u64, buffer: &mut [u8]) -> nix::Result<usize> {
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        let pid = nix::unistd::Pid::from_raw(self.pid);
        process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &[remote])
    }

    /// Writes each piece at its address, in one call, and counts the bytes.
    pub(crate) fn write<const N: usize>(&self, pieces: [(u64, &[u8]); N]) -> nix::Result<usize> {
        let remote = pieces.map(|(at, bytes)| RemoteIoVec { base: at as usize, len: bytes.len() });
        let local = pieces.map(|(_, bytes)| IoSlice::new(bytes));
        process_vm_writev(nix::unistd::Pid::from_raw(self.pid), &local, &remote)
    }

    pub(crate) fn disposition(&self, signal: i32) -> Disposition {
        let status = self.proc_file("status");
        let has = |field: &str| {
            let mask = status.lines().find_map(|line| line.strip_prefix(field));
            let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
            mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
        };
        match (has("SigIgn:"), has("SigBlk:"), has("SigCgt:")) {
            (true, ..) => Disposition::Ignored,
            (_, true, _) => Disposition::Blocked,
            (.., true) => Disposition::Caught,
            _ => Disposition::Default,
        }
    }

    /// The main thread leaves the call in which it stands, and runs its handler.
    pub(crate) fn interrupt(&self, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            // If the process has died, waiting for its next call shows that.
            let _ = pidfd_send_signal(&self.pidfd, signal);
        }
    }

    /// `used_at_first` is `None` at the first look since the process last made a real call.
    pub(crate) fn check_for_spin(&self, used_at_first: &mut Option<Duration>) -> Result<(), Error> {
        let used = self.cpu_time();
        let spun = used.saturating_sub(*used_at_first.get_or_insert(used));
        if spun < SPIN_LIMIT { Ok(()) } else { Err(Error::Spins(SPIN_LIMIT)) }
    }

    fn cpu_time(&self) -> Duration {
        const USER_TIME_FIELD: usize = 11;
        let stat = self.proc_file("stat");
        let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
        let ticks: u64 = fields.skip(USER_TIME_FIELD).take(2).flat_map(str::parse::<u64>).sum();
        Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    }

    /// Waits until the process is gone, and returns what ended it. Of a forked one that is not
    /// known, but only a fault ends it unseen.
    pub(crate) fn kill(&self) -> Ended {
        self.interrupt(libc::SIGKILL);
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(self, PollFlags::IN)], None));
        let status = self.child.take().and_then(|mut child| child.wait().ok());
        match status.map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => Ended::Exited(code as u8),
            Some((_, Some(signal))) => Ended::Signalled(signal),
            _ => Ended::Signalled(libc::SIGSEGV),
        }
    }

    fn proc_file(&self, name: &str) -> String {
        let bytes = fs::read(format!("/proc/{}/{name}", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl AsFd for Tracee {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        self.kill();
    }
}
