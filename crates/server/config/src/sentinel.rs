//! The `sentinel ...` lines of sentinel.conf: a Sentinel's settings, and all that it remembers.

mod read;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_resp::parse_i64;

/// Numbers the attempts at a failover. Each has at most one leader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub u64);

impl Epoch {
    /// Epochs travel as signed integers, so none is larger than those.
    pub fn parse(text: &[u8]) -> Option<Self> {
        parse_i64(text)?.try_into().ok().map(Self)
    }

    pub fn next(self) -> Self {
        Self((self.0 + 1).min(i64::MAX as u64))
    }
}

impl std::fmt::Display for Epoch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// The forty characters by which a Sentinel is known, across restarts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SentinelId(String);

impl SentinelId {
    pub fn new(entropy: [u8; 20]) -> Self {
        Self(entropy.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let is_id = text.len() == 40 && text.iter().all(u8::is_ascii_alphanumeric);
        str::from_utf8(text).ok().filter(|_| is_id).map(|id| Self(id.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for SentinelId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SentinelFile {
    pub id: Option<SentinelId>,
    pub current_epoch: Epoch,
    pub options: SentinelOptions,
    /// The key is the master's name.
    pub groups: BTreeMap<String, GroupRecord>,
}

/// What is known of one master, its replicas and its other Sentinels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupRecord {
    /// This is missing only while the file is being read, since its lines may come in any order.
    pub master: Option<Endpoint>,
    pub options: GroupOptions,
    /// The failover of this epoch chose the master.
    pub config_epoch: Epoch,
    /// The last epoch in which this Sentinel voted.
    pub leader_epoch: Epoch,
    pub replicas: BTreeSet<Endpoint>,
    pub sentinels: BTreeMap<SentinelId, Endpoint>,
}

/// What `SENTINEL CONFIG` sets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SentinelOptions {
    pub resolve_hostnames: bool,
    pub announce_hostnames: bool,
    pub announce_ip: Option<String>,
    /// Zero stands for the port that it listens on.
    pub announce_port: u16,
    pub sentinel_user: Option<Vec<u8>>,
    pub sentinel_pass: Option<Vec<u8>>,
}

/// What `SENTINEL SET` sets.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupOptions {
    pub quorum: usize,
    pub down_after: Duration,
    pub failover_timeout: Duration,
    pub parallel_syncs: usize,
    /// Zero means that a restart alone never makes a master count as down.
    pub reboot_down_after: Duration,
    pub auth_user: Option<Vec<u8>>,
    pub auth_pass: Option<Vec<u8>>,
    /// The key is the usual name, in upper case.
    pub renamed_commands: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Default for GroupOptions {
    fn default() -> Self {
        Self {
            quorum: 1,
            down_after: Duration::from_secs(30),
            failover_timeout: Duration::from_mins(3),
            parallel_syncs: 1,
            reboot_down_after: Duration::ZERO,
            auth_user: None,
            auth_pass: None,
            renamed_commands: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadOption {
    Name,
    Value,
}

impl SentinelOptions {
    /// `name` is in lower case.
    pub fn set(&mut self, name: &str, value: &[u8]) -> Result<(), BadOption> {
        match name {
            "resolve-hostnames" => self.resolve_hostnames = switch(value)?,
            "announce-hostnames" => self.announce_hostnames = switch(value)?,
            "announce-ip" if value.is_empty() => self.announce_ip = None,
            "announce-ip" => self.announce_ip = Some(plain_word(value).ok_or(BadOption::Value)?),
            "announce-port" => self.announce_port = number(value, 0)?,
            "sentinel-user" => self.sentinel_user = unless_empty(value),
            "sentinel-pass" => self.sentinel_pass = unless_empty(value),
            _ => return Err(BadOption::Name),
        }
        Ok(())
    }

    pub fn values(&self) -> [(&'static str, Vec<u8>); 6] {
        let switch = |on| Vec::from(if on { "yes" } else { "no" });
        [
            ("resolve-hostnames", switch(self.resolve_hostnames)),
            ("announce-hostnames", switch(self.announce_hostnames)),
            ("announce-ip", self.announce_ip.clone().unwrap_or_default().into()),
            ("announce-port", self.announce_port.to_string().into()),
            ("sentinel-user", self.sentinel_user.clone().unwrap_or_default()),
            ("sentinel-pass", self.sentinel_pass.clone().unwrap_or_default()),
        ]
    }

    /// Whether the host is an IP address, or names are allowed.
    pub fn admits(&self, host: &str) -> bool {
        self.resolve_hostnames || host.parse::<IpAddr>().is_ok()
    }
}

impl GroupOptions {
    /// `name` is in lower case.
    pub fn set(&mut self, name: &str, value: &[u8]) -> Result<(), BadOption> {
        let millis = |least| number(value, least).map(Duration::from_millis);
        match name {
            "quorum" => self.quorum = number(value, 1)?,
            "down-after-milliseconds" => self.down_after = millis(1)?,
            "failover-timeout" => self.failover_timeout = millis(1)?,
            "parallel-syncs" => self.parallel_syncs = number(value, 1)?,
            "master-reboot-down-after-period" => self.reboot_down_after = millis(0)?,
            "auth-user" => self.auth_user = unless_empty(value),
            "auth-pass" => self.auth_pass = unless_empty(value),
            _ => return Err(BadOption::Name),
        }
        Ok(())
    }

    /// A command that is renamed to itself has its usual name again.
    pub fn rename(&mut self, usual: &[u8], actual: &[u8]) {
        if usual.eq_ignore_ascii_case(actual) {
            self.renamed_commands.remove(&usual.to_ascii_uppercase());
        } else {
            self.renamed_commands.insert(usual.to_ascii_uppercase(), actual.to_vec());
        }
    }
}

/// A name or a host that can stand in the comma-separated hello messages, and in events.
pub fn plain_word(text: &[u8]) -> Option<String> {
    let is_plain = |c: char| !c.is_whitespace() && !c.is_control() && c != ',';
    let word = str::from_utf8(text).ok()?;
    (!word.is_empty() && word.chars().all(is_plain)).then(|| word.to_owned())
}

fn switch(value: &[u8]) -> Result<bool, BadOption> {
    match value.to_ascii_lowercase().as_slice() {
        b"yes" => Ok(true),
        b"no" => Ok(false),
        _ => Err(BadOption::Value),
    }
}

fn number<N: TryFrom<i64>>(value: &[u8], least: i64) -> Result<N, BadOption> {
    let number = parse_i64(value).filter(|number| *number >= least);
    number.and_then(|number| number.try_into().ok()).ok_or(BadOption::Value)
}

fn unless_empty(value: &[u8]) -> Option<Vec<u8>> {
    (!value.is_empty()).then(|| value.to_vec())
}
