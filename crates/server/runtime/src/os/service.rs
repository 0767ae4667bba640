//! Running as a service: leaving the terminal, the pid file, and telling systemd.

use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;

use lastwrite_config::{Config, Supervision};

use super::with_context;

pub(super) struct Service {
    /// The socket that systemd listens on.
    supervisor: Option<String>,
    detaches: bool,
    pidfile: Option<PathBuf>,
}

impl Service {
    pub(super) fn new(config: &Config) -> Self {
        let tells = matches!(config.supervised, Supervision::Systemd | Supervision::Auto);
        let supervisor = std::env::var("NOTIFY_SOCKET").ok().filter(|_| tells);
        // A supervisor would take the end of the first process for the end of the service.
        let detaches = config.daemonize && supervisor.is_none();
        let pidfile = config.pidfile.as_ref().map(|path| config.dir.join(path));
        Self { supervisor, detaches, pidfile }
    }

    pub(super) fn is_supervised(&self) -> bool {
        self.supervisor.is_some()
    }

    /// Only a child returns from this, so no thread may have been started.
    pub(super) fn detach(&self) -> io::Result<()> {
        if !self.detaches {
            return Ok(());
        }
        #[cfg(target_os = "linux")]
        return Ok(nix::unistd::daemon(true, false)?);
        #[cfg(not(target_os = "linux"))]
        Err(io::Error::other("'daemonize yes' works only on Linux"))
    }

    pub(super) fn write_pidfile(&self) -> io::Result<()> {
        let Some(path) = &self.pidfile else { return Ok(()) };
        std::fs::write(path, format!("{}\n", std::process::id()))
            .map_err(|error| with_context(&error, "Failed to write PID file"))
    }

    pub(super) fn notify(&self, state: &str) -> io::Result<()> {
        let Some(name) = &self.supervisor else { return Ok(()) };
        let sent = address(name)
            .and_then(|address| UnixDatagram::unbound()?.send_to_addr(state.as_bytes(), &address));
        sent.map(drop).map_err(|error| with_context(&error, "Failed to notify systemd"))
    }

    pub(super) fn end(&self) {
        let _ = self.notify("STOPPING=1\n");
        let _ = self.pidfile.as_ref().map(std::fs::remove_file);
    }
}

fn address(name: &str) -> io::Result<SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = name.strip_prefix('@') {
        use std::os::linux::net::SocketAddrExt;
        return SocketAddr::from_abstract_name(name);
    }
    SocketAddr::from_pathname(name)
}
