//! A child process that cannot outlive this one.
//!
//! It runs in a process group with a guard: a shell that waits for the end of a pipe, which only we
//! hold open, and then kills the group. That works even after a SIGKILL to us, and it reaches the
//! children that Redis forks. The guard is reaped last, so the group's id cannot have passed to a
//! stranger when we signal it.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

/// A group that holds a stopped process is sent SIGHUP when its parent dies.
const GUARD: &str = "trap '' HUP INT TERM; read _; kill -s KILL 0";
pub(crate) const POLL_PERIOD: Duration = Duration::from_millis(2);

/// Dropping it kills and reaps the process.
#[derive(Debug)]
pub struct Process {
    child: Child,
    guard: Guard,
}

#[derive(Debug)]
struct Guard(Child);

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let guard = Guard::spawn()?;
        let group = Pid::from_child(&guard.0).as_raw_pid();
        Ok(Self { child: command.process_group(group).stdin(Stdio::null()).spawn()?, guard })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends SIGKILL to it and whatever it has forked.
    pub fn kill(&mut self) {
        self.guard.kill_group();
    }

    /// Sends SIGKILL to what it has forked, and says whether there was anything.
    pub fn kill_children(&mut self) -> bool {
        let listed = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.id()));
        let children = listed.iter().flat_map(|ids| ids.split_whitespace());
        let children = children.filter_map(|id| Pid::from_raw(id.parse().ok()?));
        // An id that has meanwhile passed to a stranger is not in the group.
        let ours = children.filter(|it| getpgid(Some(*it)) == Ok(Pid::from_child(&self.guard.0)));
        ours.filter(|child| kill_process(*child, Signal::KILL).is_ok()).count() > 0
    }

    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
    }

    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
    }

    /// Gives `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        // Waiting fails only if SIGCHLD is ignored, and then the child is gone without a status.
        self.child.try_wait().unwrap_or(Some(ExitStatus::default()))
    }

    fn signal(&mut self, signal: Signal) {
        // Once it has been reaped, its id may be another's. Until then a signal cannot fail.
        if self.exit_status().is_none() {
            let _ = kill_process(Pid::from_child(&self.child), signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        // This is in case it has left the group.
        self.signal(Signal::KILL);
        let _ = self.child.wait();
    }
}

impl Guard {
    fn spawn() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", GUARD]).current_dir("/").env_clear().process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    fn kill_group(&self) {
        // It fails if all of them are dead already.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.kill_group();
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// A process with a child of its own, and a pipe that ends when both are gone.
    fn family() -> (Process, io::PipeReader) {
        let (mut output, input) = io::pipe().unwrap();
        let script = "sleep 600 & echo; wait";
        let process = Process::spawn(Command::new("sh").args(["-c", script]).stdout(input));
        output.read_exact(&mut [0]).unwrap();
        (process.unwrap(), output)
    }

    #[test]
    fn dropping_a_process_ends_its_children_too() {
        let (process, mut output) = family();
        drop(process);
        assert_eq!(output.read(&mut [0]).unwrap(), 0);
    }

    #[test]
    fn even_a_paused_process_ends_when_its_owner_vanishes() {
        let (mut process, mut output) = family();
        process.pause();
        // This is all that the kernel does for an owner that is killed.
        drop(process.guard.0.stdin.take());
        assert_eq!(output.read(&mut [0]).unwrap(), 0);
    }
}
