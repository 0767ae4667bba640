//! A member's files, and how a process is started on them.
//!
//! The folder holds `redis.conf`, `log`, and `data`, which is the member's disk. A Sentinel's file
//! is its state, and so is `data/sentinel.conf`.

use std::fs::{self, File, Permissions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::civil::DateTime;
use lastwrite_config::Config;
use lastwrite_scenario::printable;

use crate::{Address, Error, Process, Server};

/// What a node and a Sentinel log once they have loaded their files.
const READY: [&str; 2] = ["Ready to accept connections", "Sentinel ID is"];

pub(crate) struct MemberFolder {
    pub(crate) address: Address,
    pub(crate) is_sentinel: bool,
    /// The process asks for it, and logs in to the others with it.
    pub(crate) password: Option<Vec<u8>>,
    path: PathBuf,
}

impl MemberFolder {
    /// The folder is under the cluster's, and has the member's name. What it holds already is kept.
    pub(crate) fn new(
        under: &Path,
        name: &str,
        address: Address,
        is_sentinel: bool,
        password: Option<&[u8]>,
    ) -> Result<Self, Error> {
        let path = std::path::absolute(under.join(name)).map_err(Error::writing(under))?;
        let folder = Self { address, is_sentinel, password: password.map(<[u8]>::to_vec), path };
        fs::create_dir_all(folder.data()).map_err(Error::writing(&folder.data()))?;
        if password.is_some() {
            // A server rewrites its file, with the password, for all to read.
            let private = Permissions::from_mode(0o700);
            fs::set_permissions(&folder.path, private).map_err(Error::writing(&folder.path))?;
        }
        Ok(folder)
    }

    /// A token must be ASCII, which a password need not be.
    pub(crate) fn control_token(&self) -> Option<String> {
        Some(self.password.as_ref()?.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.path.join("data")
    }

    /// Every process of the member adds to it.
    fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        if self.is_sentinel {
            self.data().join("sentinel.conf")
        } else {
            self.path.join("redis.conf")
        }
    }

    /// Writes a node's file anew. Of the addresses in `config`, only `replicaof` and the members
    /// of a `lossless` group are kept, which the caller has chosen.
    pub(crate) fn configure_node(&self, server: &Server, config: &Config) -> Result<(), Error> {
        let mut text = config.portable_file(server.is_ours());
        let host = self.address.public().ip();
        text.extend(format!("{}replica-announce-ip {host}\n", self.placement(server)).bytes());
        if let Some(own) = config.lossless_self.as_ref().filter(|_| config.lossless) {
            let members = &config.lossless_members;
            text.extend(format!("lossless-self {own}\nlossless-members {members}\n").bytes());
        }
        fs::write(self.config_file(), text).map_err(Error::writing(&self.config_file()))
    }

    /// Makes it a node of a Cluster, which the others reach through the proxy.
    pub(crate) fn enable_cluster(&self) -> Result<(), Error> {
        let (public, bus) = (self.address.public(), self.address.bus_port());
        let (host, port) = (public.ip(), public.port());
        let lines = format!(
            "cluster-enabled yes\ncluster-port {bus}\ncluster-announce-ip {host}\n\
             cluster-announce-port {port}\ncluster-announce-bus-port {bus}\n"
        );
        self.add_lines(lines.as_bytes())
    }

    pub(crate) fn add_lines(&self, lines: &[u8]) -> Result<(), Error> {
        let file = self.config_file();
        let opened = File::options().append(true).open(&file);
        opened.and_then(|mut it| it.write_all(lines)).map_err(Error::writing(&file))
    }

    /// Writes a Sentinel's file, with these `sentinel ...` lines, unless it has one.
    pub(crate) fn configure_sentinel(
        &self,
        server: &Server,
        directives: &str,
    ) -> Result<(), Error> {
        let (file, host) = (self.config_file(), self.address.public().ip());
        if file.exists() {
            return Ok(());
        }
        let text = format!("{}sentinel announce-ip {host}\n{directives}\n", self.placement(server));
        fs::write(&file, text).map_err(Error::writing(&file))
    }

    pub(crate) fn spawn(&self, server: &Server) -> Result<Process, Error> {
        self.address.check_vacant()?;
        let mut command = Command::new(server.path());
        command.arg(self.config_file()).args(self.is_sentinel.then_some("--sentinel"));
        let open_log = || File::options().create(true).append(true).open(self.log());
        let log = || open_log().map_err(Error::writing(&self.log()));
        Process::spawn(command.current_dir(self.data()).stdout(log()?).stderr(log()?))
            .map_err(|cause| Error::NoProgram(server.path().to_owned(), cause))
    }

    /// Taken before a start, this tells where that process's lines begin.
    pub(crate) fn log_len(&self) -> u64 {
        fs::metadata(self.log()).map_or(0, |log| log.len())
    }

    pub(crate) fn log_since(&self, position: u64) -> String {
        let mut bytes = Vec::new();
        // A log that cannot be read explains nothing, which is no reason to fail.
        let _ = File::open(self.log()).and_then(|mut log| {
            log.seek(SeekFrom::Start(position))?;
            log.read_to_end(&mut bytes)
        });
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Whether the process that began logging at this position has loaded its files.
    pub(crate) fn has_booted(&self, position: u64) -> bool {
        let log = self.log_since(position);
        READY.iter().any(|line| log.contains(line))
    }

    /// The last line of the process that began logging at this position.
    pub(crate) fn exit_message(&self, position: u64) -> Option<String> {
        let log = self.log_since(position);
        let line = log.lines().rfind(|line| !line.trim().is_empty())?;
        Some(printable(line.split_once(" # ").map_or(line, |(_, warning)| warning)))
    }

    /// The working directory is the member's disk, so no path has to be quoted.
    fn placement(&self, server: &Server) -> String {
        let (private, source) = (self.address.private(), self.address.public().ip());
        let mut lines = format!(
            "bind {}\nport {}\nbind-source-addr {source}\nprotected-mode no\n",
            private.ip(),
            private.port()
        );
        if server.is_ours() {
            let (host, port) = (self.address.control().ip(), self.address.control().port());
            lines += &format!("control-bind {host}\ncontrol-port {port}\ncontrol-faults yes\n");
            lines.extend(self.control_token().map(|token| format!("control-token {token}\n")));
        }
        lines
    }
}

/// Gives the time and the text of a line such as `71:M 05 Jan 2025 10:00:00.123 * Ready`.
pub(crate) fn parse_log_line(line: &str) -> Option<(DateTime, &str)> {
    let (time, rest) =
        line.split_once(' ')?.1.split_at_checked("05 Jan 2025 10:00:00.123".len())?;
    let text = rest.get(" * ".len()..).unwrap_or_default();
    Some((DateTime::strptime("%d %b %Y %H:%M:%S%.f", time).ok()?, text))
}
