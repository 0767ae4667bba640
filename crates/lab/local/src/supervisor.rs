//! Owns a cluster's processes and the proxy between them, for a scenario and for the daemon alike.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitStatus;

use lastwrite_base::Endpoint;

use crate::member_folder::MemberFolder;
use crate::process::POLL_PERIOD;
use crate::{Address, Error, Process, Proxy, Server};

/// Dropping it kills every process.
pub(crate) struct Supervisor {
    members: Vec<Member>,
    pub(crate) server: Server,
    pub(crate) proxy: Proxy,
}

/// A node or a Sentinel: its folder, which lasts, and the processes that come and go.
pub(crate) struct Member {
    /// The proxy knows the member by this.
    pub(crate) index: usize,
    pub(crate) name: String,
    pub(crate) folder: MemberFolder,
    running: RefCell<Option<Running>>,
    endings: RefCell<Vec<Ending>>,
}

struct Running {
    process: Process,
    /// Its lines begin here in the log.
    log_start: u64,
    is_paused: bool,
    /// It has been sent SIGKILL, for this reason.
    killed: Option<Ending>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum ProcessState {
    NotStarted,
    Running,
    Paused,
    Ended(Ending),
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Ending {
    Killed,
    PoweredOff,
    ShutDown,
    /// It exited with this message before it had loaded its files.
    RefusedToBoot(String),
    /// It exited with this message later.
    Failed(String),
    /// A signal that was not ours ended it.
    Crashed(ExitStatus),
}

impl Supervisor {
    /// Each member has a name, an address, and whether it is a Sentinel. No process runs yet.
    pub(crate) fn new(
        server: Server,
        proxy: Proxy,
        folder: &Path,
        members: impl Iterator<Item = ((String, bool), Address)>,
        password: Option<&[u8]>,
    ) -> Result<Self, Error> {
        let members = members.enumerate().map(|(index, ((name, is_sentinel), address))| {
            let folder = MemberFolder::new(folder, &name, address, is_sentinel, password)?;
            Ok(Member { index, name, folder, running: None.into(), endings: Vec::new().into() })
        });
        Ok(Self { members: members.collect::<Result<_, Error>>()?, server, proxy })
    }

    pub(crate) fn members(&self) -> &[Member] {
        &self.members
    }

    /// Starts a process on the files that the member has.
    pub(crate) fn start(&self, member: &Member) -> Result<(), Error> {
        let log_start = member.folder.log_len();
        let process = member.folder.spawn(&self.server)?;
        member.running.replace(Some(Running {
            process,
            log_start,
            is_paused: false,
            killed: None,
        }));
        self.proxy.power_on(member.index);
        Ok(())
    }
}

impl Member {
    pub(crate) fn address(&self) -> SocketAddr {
        self.folder.address.public()
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        Endpoint { host: self.address().ip().to_string(), port: self.address().port() }
    }

    pub(crate) fn state(&self) -> ProcessState {
        let last_ending = || self.endings.borrow().last().cloned();
        match self.with_process(|running| running.is_paused) {
            Some(true) => ProcessState::Paused,
            Some(false) => ProcessState::Running,
            None => last_ending().map_or(ProcessState::NotStarted, ProcessState::Ended),
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state() == ProcessState::Running
    }

    /// A paused member has one too.
    pub(crate) fn has_process(&self) -> bool {
        self.pid().is_some()
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        self.with_process(|running| running.process.id())
    }

    /// How each of its processes has ended, as far as that has been noticed.
    pub(crate) fn endings(&self) -> Vec<Ending> {
        self.endings.borrow().clone()
    }

    pub(crate) fn terminate(&self) {
        self.with_process(|running| running.process.terminate());
    }

    pub(crate) fn kill_child(&self) -> bool {
        self.with_process(|running| running.process.kill_children()) == Some(true)
    }

    pub(crate) fn set_paused(&self, is_paused: bool) {
        self.with_process(|running| {
            running.is_paused = is_paused;
            if is_paused { running.process.pause() } else { running.process.resume() }
        });
    }

    /// Other tasks go on while the process dies.
    pub(crate) async fn kill(&self, ending: Ending) {
        self.with_process(|running| {
            running.killed = Some(ending);
            running.process.kill();
        });
        self.stopped().await;
    }

    /// No other task runs until the process is gone. The ending counts even if there was none.
    pub(crate) fn kill_blocking(&self, ending: Ending) {
        self.running.take();
        self.endings.borrow_mut().push(ending);
    }

    pub(crate) async fn stopped(&self) {
        while self.has_process() {
            tokio::time::sleep(POLL_PERIOD).await;
        }
    }

    /// First reaps a process that has ended, so that its end is never put down to a later kill.
    fn with_process<T>(&self, act: impl FnOnce(&mut Running) -> T) -> Option<T> {
        let mut slot = self.running.borrow_mut();
        let running = slot.as_mut()?;
        let Some(status) = running.process.exit_status() else { return Some(act(running)) };
        let Running { log_start, killed, .. } = slot.take()?;
        let message = || self.folder.exit_message(log_start).unwrap_or_else(|| status.to_string());
        self.endings.borrow_mut().push(killed.unwrap_or_else(|| match status.code() {
            None => Ending::Crashed(status),
            Some(0) => Ending::ShutDown,
            Some(_) if self.folder.has_booted(log_start) => Ending::Failed(message()),
            Some(_) => Ending::RefusedToBoot(message()),
        }));
        None
    }
}
