//! A node or a Sentinel: its address, its folder, and how its process is started.
//!
//! The folder holds `redis.conf`, `log`, and `data`, which is the member's disk. A Sentinel's file
//! is its state, and so is `data/sentinel.conf`.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use lastwrite_config::{Config, LogLevel};
use lastwrite_scenario::printable;

use crate::{Address, Error, Process, Server};

/// The directives that tie a server to its machine. Whatever a configuration says of them is
/// replaced, so that a process writes only in its folder and talks only to its cluster.
const RESERVED: [&str; 32] = [
    "aof-rewrite-cpulist",
    "aof_rewrite_cpulist",
    "bgsave-cpulist",
    "bgsave_cpulist",
    "bind",
    "bind-source-addr",
    "bio-cpulist",
    "bio_cpulist",
    "cluster-config-file",
    "control-bind",
    "control-faults",
    "control-port",
    "control-token",
    "daemonize",
    "dir",
    "enable-module-command",
    "logfile",
    "lossless-members",
    "lossless-self",
    "oom-score-adj",
    "pidfile",
    "port",
    "protected-mode",
    "replica-announce-ip",
    "replica-announce-port",
    "server-cpulist",
    "server_cpulist",
    "slave-announce-ip",
    "slave-announce-port",
    "socket-mark-id",
    "supervised",
    "unixsocket",
];
const RESERVED_FAMILIES: [&str; 2] = ["syslog-", "tls-"];
/// The other directives that only our server knows. Redis would refuse to start.
const SAFEGUARDS: [&str; 5] = [
    "aof-adopt-rdb",
    "aof-checksums",
    "aof-replication-offsets",
    "lossless",
    "replica-refuse-rollback",
];
/// What a node and a Sentinel log once they have loaded their files.
const READY: [&str; 2] = ["Ready to accept connections", "Sentinel ID is"];

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub address: Address,
    folder: PathBuf,
}

impl Member {
    /// Its folder, under the cluster's, has its name. What is there already is kept.
    pub fn new(cluster: &Path, name: &str, address: Address) -> Result<Self, Error> {
        let folder = std::path::absolute(cluster.join(name)).map_err(Error::writing(cluster))?;
        let member = Self { name: name.to_owned(), address, folder };
        fs::create_dir_all(member.data()).map_err(Error::writing(&member.data()))?;
        Ok(member)
    }

    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// Every process of the member adds to it.
    pub fn log(&self) -> PathBuf {
        self.folder.join("log")
    }

    pub fn node_file(&self) -> PathBuf {
        self.folder.join("redis.conf")
    }

    pub fn sentinel_file(&self) -> PathBuf {
        self.data().join("sentinel.conf")
    }

    /// Writes a node's file anew. Of the addresses in `config`, only `replicaof` and the members
    /// of a `lossless` group are kept, which the caller has chosen.
    pub fn configure_node(&self, server: &Server, config: &Config) -> Result<(), Error> {
        let mut config = config.clone();
        // The log must show whether it got past its boot.
        config.loglevel = config.loglevel.min(LogLevel::Notice);
        // Another server has other defaults, so whatever was set must be written, even if it is
        // our default. A rewrite does that below an `include`, which may have set anything.
        let text = config.rewrite(b"include defaults\n");
        let lines = text.split_inclusive(|byte| *byte == b'\n');
        let name = |line| <[u8]>::split(line, |byte| *byte == b' ').next().unwrap_or_default();
        let mut text = lines
            .skip(1)
            .filter(|line| server.is_ours() || !is_safeguard(name(line)))
            .filter(|line| !line.starts_with(b"#") && !is_reserved(name(line)))
            .collect::<Vec<_>>()
            .concat();
        let host = self.address.public().ip();
        text.extend(format!("{}replica-announce-ip {host}\n", self.placement(server)).bytes());
        if let Some(own) = config.lossless_self.filter(|_| config.lossless) {
            let members = config.lossless_members;
            text.extend(format!("lossless-self {own}\nlossless-members {members}\n").bytes());
        }
        fs::write(self.node_file(), text).map_err(Error::writing(&self.node_file()))
    }

    /// Writes a Sentinel's file, with these `sentinel ...` lines, unless it has one.
    pub fn configure_sentinel(&self, server: &Server, directives: &str) -> Result<(), Error> {
        let (file, host) = (self.sentinel_file(), self.address.public().ip());
        if file.exists() {
            return Ok(());
        }
        let text = format!("{}sentinel announce-ip {host}\n{directives}\n", self.placement(server));
        fs::write(&file, text).map_err(Error::writing(&file))
    }

    pub fn start_node(&self, server: &Server) -> Result<Process, Error> {
        self.start(server, Command::new(server.path()).arg(self.node_file()))
    }

    pub fn start_sentinel(&self, server: &Server) -> Result<Process, Error> {
        self.start(server, Command::new(server.path()).arg(self.sentinel_file()).arg("--sentinel"))
    }

    /// The log's length. Taken before a start, it tells where that process's lines begin.
    pub fn log_position(&self) -> u64 {
        fs::metadata(self.log()).map_or(0, |log| log.len())
    }

    pub fn log_since(&self, position: u64) -> String {
        let mut bytes = Vec::new();
        // A log that cannot be read explains nothing, which is no reason to fail.
        let _ = File::open(self.log()).and_then(|mut log| {
            log.seek(SeekFrom::Start(position))?;
            log.read_to_end(&mut bytes)
        });
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Whether the process that began logging at this position has loaded its files.
    pub fn has_booted(&self, position: u64) -> bool {
        let log = self.log_since(position);
        READY.iter().any(|line| log.contains(line))
    }

    /// Why the process that began logging at this position has ended, in its own words if it left
    /// any.
    pub fn last_words(&self, position: u64, status: ExitStatus) -> String {
        let log = self.log_since(position);
        let last =
            log.lines().rfind(|line| !line.trim().is_empty()).filter(|_| status.code().is_some());
        match last {
            Some(line) => printable(line.split_once(" # ").map_or(line, |(_, warning)| warning)),
            None => status.to_string(),
        }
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
        }
        lines
    }

    fn start(&self, server: &Server, command: &mut Command) -> Result<Process, Error> {
        self.address.check_vacant()?;
        let open_log = || File::options().create(true).append(true).open(self.log());
        let log = || open_log().map_err(Error::writing(&self.log()));
        Process::spawn(command.current_dir(self.data()).stdout(log()?).stderr(log()?))
            .map_err(|cause| Error::NoProgram(server.path().to_owned(), cause))
    }
}

pub(crate) fn is_safeguard(directive: &[u8]) -> bool {
    SAFEGUARDS.iter().any(|name| directive.eq_ignore_ascii_case(name.as_bytes()))
}

pub(crate) fn is_reserved(directive: &[u8]) -> bool {
    let name = String::from_utf8_lossy(directive).to_ascii_lowercase();
    RESERVED.contains(&name.as_str()) || RESERVED_FAMILIES.iter().any(|it| name.starts_with(it))
}
