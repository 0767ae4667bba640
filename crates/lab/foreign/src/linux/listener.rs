//! The descriptor on which the real kernel reports the calls that the filter has stopped.

#![expect(unsafe_code, reason = "seccomp's notifications are read and answered by `ioctl`")]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::{Tracee, failed, refused};
use crate::Error;

/// A thread that neither runs nor calls for this many seconds will never do so.
const IDLE_SECONDS: u32 = 120;
/// Since Linux 6.6, this has the two sides take turns on one core, which is much faster.
const SET_FLAGS: u32 = 0x4008_2104;
const SYNC_WAKE_UP: libc::c_ulong = 1;

pub(crate) struct Listener(OwnedFd);

/// A system call, in which its thread stands still until it is answered.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    id: u64,
    /// The real id of the thread.
    pub(crate) thread: u32,
    pub(crate) number: u32,
    pub(crate) arguments: [u64; 6],
}

#[derive(Clone, Copy)]
pub(crate) enum Answer {
    /// A negative value is an error's number.
    Return(i64),
    /// The real kernel is to carry the call out.
    Native,
}

impl Listener {
    pub(super) fn new(descriptor: OwnedFd) -> Self {
        // SAFETY: The request takes its flags by value. An older kernel refuses it, harmlessly.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), SET_FLAGS as _, SYNC_WAKE_UP) };
        Self(descriptor)
    }

    /// A thread that has been killed meanwhile needs no answer.
    pub(crate) fn answer(&self, call: Call, answer: Answer) -> Result<(), Error> {
        let (val, flags) = match answer {
            Answer::Return(value) => (value, 0),
            Answer::Native => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let mut response = libc::seccomp_notif_resp { id: call.id, val, error: 0, flags };
        // SAFETY: This request reads one `seccomp_notif_resp`.
        let result = unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response)
        };
        succeeded(result).map(drop).map_err(refused("to answer a system call"))
    }

    /// Waits for the next call of a process that is running. Returns `None` if it dies instead.
    pub(crate) fn next(&self, running: &Tracee) -> Result<Option<Call>, Error> {
        let (second, mut used_at_first) = (Timespec { tv_sec: 1, tv_nsec: 0 }, None);
        for _ in 0..IDLE_SECONDS {
            let mut watched =
                [PollFd::new(&self.0, PollFlags::IN), PollFd::new(running, PollFlags::IN)];
            retry_on_intr(|| poll(&mut watched, Some(&second))).map_err(failed("poll"))?;
            let [listener, process] = watched.map(|it| it.revents());
            if listener.contains(PollFlags::IN) {
                if let Some(call) = self.receive()? {
                    return Ok(Some(call));
                }
            } else if !process.is_empty() || !listener.is_empty() {
                return Ok(None);
            } else {
                running.check_for_spin(&mut used_at_first)?;
            }
        }
        Err(failed("waiting for the server")(io::ErrorKind::TimedOut))
    }

    fn receive(&self) -> Result<Option<Call>, Error> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut notice = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: This request fills in one `seccomp_notif`, which must be all zeros.
        let result = unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice)
        };
        let libc::seccomp_notif { id, pid: thread, data, .. } = notice;
        let call = Call { id, thread, number: data.nr as u32, arguments: data.args };
        Ok(succeeded(result).map_err(refused("to report a system call"))?.then_some(call))
    }
}

/// A call that has been withdrawn is no error, and nor is a signal to the simulator.
fn succeeded(result: i32) -> io::Result<bool> {
    match (result < 0).then(io::Error::last_os_error) {
        None => Ok(true),
        Some(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {
            Ok(false)
        }
        Some(error) => Err(error),
    }
}
