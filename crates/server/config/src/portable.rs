//! A configuration as a file for a process that the lab starts, which may be of another server.

use crate::load::words_of;
use crate::rewrite::format_word;
use crate::{Config, LogLevel, is_secret_setting, table};

/// The directives that tie a server to its machine. Whatever a configuration says of them is
/// replaced, so that a process writes only in its folder and talks only to its cluster.
const RESERVED: [&str; 34] = [
    "aof-rewrite-cpulist",
    "aof_rewrite_cpulist",
    "bgsave-cpulist",
    "bgsave_cpulist",
    "bind",
    "bind-source-addr",
    "bio-cpulist",
    "bio_cpulist",
    "cluster-config-file",
    "cluster-port",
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
    "unixsocketperm",
];
const RESERVED_FAMILIES: [&str; 4] = ["cluster-announce-", "rdma-", "syslog-", "tls-"];
/// The other directives that only our server knows. Redis would refuse to start.
const SAFEGUARDS: [&str; 5] = [
    "aof-adopt-rdb",
    "aof-checksums",
    "aof-replication-offsets",
    "lossless",
    "replica-refuse-rollback",
];

impl Config {
    /// Lists every directive that was set, except those that tie a server to its machine. Of the
    /// addresses, only `replicaof` is kept.
    pub fn portable_file(&self, is_for_our_server: bool) -> Vec<u8> {
        let mut config = self.clone();
        // The log must show whether it got past its boot.
        config.loglevel = config.loglevel.min(LogLevel::Notice);
        // Another server has other defaults, so whatever was set must be written, even if it is
        // our default. A rewrite does that below an `include`, which may have set anything.
        let text = config.rewrite(b"include defaults\n");
        let name = |line| <[u8]>::split(line, |byte| *byte == b' ').next().unwrap_or_default();
        let lines = (text.split_inclusive(|byte| *byte == b'\n').skip(1))
            .filter(|line| is_for_our_server || !is_safeguard(name(line)))
            .filter(|line| !line.starts_with(b"#") && !is_reserved(name(line)));
        lines.collect::<Vec<_>>().concat()
    }

    /// The names and values that `set_line` takes to arrive here from Redis's defaults, without
    /// passwords and what ties a server to its machine. A real binary has defaults of its own, and
    /// directives that do nothing here, so for one it gives all that were set.
    pub fn settings(&self, is_for_a_binary: bool) -> Vec<(String, String)> {
        let (defaults, text) = (Self::of_redis(), |it: &[u8]| String::from_utf8_lossy(it).into());
        let known = table::all().filter(|it| {
            let differs = it.get(self) != it.get(&defaults);
            match is_for_a_binary {
                true => differs || (self.is_given(it.name) && !is_safeguard(it.name.as_bytes())),
                false => differs && !it.is_inert(),
            }
        });
        let others = self.provenance.of_other_releases.iter().filter_map(|(name, value)| {
            let value = words_of(value).ok()?.join(&b' ');
            (is_for_a_binary && table::ignoring(name, &value).is_some()).then_some((&**name, value))
        });
        let all = known.map(|it| (it.name, it.get(self))).chain(others);
        let is_private = |name: &[u8]| is_reserved(name) || is_secret_setting(name);
        let shown = all.filter(|(name, _)| !is_private(name.as_bytes()) && *name != "replicaof");
        shown.map(|(name, value)| (name.to_owned(), text(&value))).collect()
    }

    /// The lines that only another release than Redis 7.2 understands.
    pub fn lines_of_other_releases(&self) -> Vec<u8> {
        let lines = self.provenance.of_other_releases.iter();
        lines.flat_map(|(name, value)| [name.as_bytes(), b" ", value, b"\n"].concat()).collect()
    }

    /// The directives that a real binary is not given, though they could change what it loses.
    pub fn withheld(&self) -> impl Iterator<Item = &str> {
        let is_passed_on = |name: &str| self.provenance.of_other_releases.contains_key(name);
        self.left_out().map(|(name, _)| name).filter(move |name| !is_passed_on(name))
    }

    /// Whether a file or a scenario has set the directive, even to its default.
    pub fn is_given(&self, directive: &str) -> bool {
        self.provenance.given.contains(directive)
    }

    pub(crate) fn keep_for_other_releases(&mut self, name: &str, arguments: &[Vec<u8>]) {
        // A directive with a dot belongs to a module, and no module is loaded.
        if !is_reserved(name.as_bytes()) && !name.contains('.') {
            let words: Vec<_> = arguments.iter().map(|word| format_word(word)).collect();
            self.provenance.of_other_releases.insert(name.to_owned(), words.join(&b' '));
        }
    }
}

pub fn is_safeguard(directive: &[u8]) -> bool {
    SAFEGUARDS.iter().any(|name| directive.eq_ignore_ascii_case(name.as_bytes()))
}

pub fn is_reserved(directive: &[u8]) -> bool {
    let name = String::from_utf8_lossy(directive).to_ascii_lowercase();
    RESERVED.contains(&name.as_str()) || RESERVED_FAMILIES.iter().any(|it| name.starts_with(it))
}
