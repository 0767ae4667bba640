//! What a cluster is made of: the options of its first `up`, kept for every later one.

use std::path::PathBuf;

use lastwrite_config::{Config, FEWEST_MEMBERS};
use serde::{Deserialize, Serialize};

use super::problem::{Problem, Result};
use crate::{Address, Server};
use lastwrite_config::is_reserved;

/// The name under which the Sentinels know the master.
pub const MASTER_NAME: &str = "mymaster";
/// Nodes are named `a` to `z`.
pub const MOST_REPLICAS: u8 = 25;
pub const MOST_SENTINELS: u8 = 9;
pub(super) const FORMAT: u32 = 1;

/// These are refused as well as the reserved ones: the daemon gives the roles, and knows no password.
const REFUSED: [&str; 7] = [
    "replicaof",
    "slaveof",
    "requirepass",
    "masterauth",
    "masteruser",
    "primaryauth",
    "primaryuser",
];

/// What `up` was given. Whatever is missing is as it was last time, or else the default.
#[derive(Debug, Default)]
pub struct Options {
    pub replicas: Option<u8>,
    pub sentinels: Option<u8>,
    pub port: Option<u16>,
    pub server_bin: Option<PathBuf>,
    pub config: Vec<(String, String)>,
}

/// The content of `cluster.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) format: u32,
    replicas: u8,
    sentinels: u8,
    pub(super) port: u16,
    /// Without one, the cluster runs the `lastwrite-server` beside this program.
    pub(super) server_bin: Option<PathBuf>,
    /// The members' files hold directives that only one kind of server knows.
    runs_lastwrite: bool,
    config: Vec<(String, String)>,
    /// Whether an `up` has ever succeeded. From then on, the members' files are their own.
    pub(super) established: bool,
}

impl Plan {
    pub(super) fn new(options: Options, stored: Option<Self>) -> Result<Self> {
        let stored = stored.filter(|plan| plan.established);
        let stored_bin = stored.as_ref().and_then(|plan| plan.server_bin.clone());
        let given_bin = options.server_bin.clone().or(stored_bin);
        let server = Server::find(given_bin.as_deref())?;
        let server_bin = given_bin.map(|_| server.path().to_owned());
        if let Some(stored) = stored {
            stored.check_unchanged(&options, &server)?;
            return Ok(Self { server_bin, ..stored });
        }
        let plan = Self {
            format: FORMAT,
            replicas: options.replicas.unwrap_or(2),
            sentinels: options.sentinels.unwrap_or(3),
            port: options.port.unwrap_or(7000),
            server_bin,
            runs_lastwrite: server.is_ours(),
            config: options.config,
            established: false,
        };
        plan.node_config().map(|_| plan)
    }

    fn check_unchanged(&self, options: &Options, server: &Server) -> Result<()> {
        let made_with = |what: String| {
            Err(Problem::new(
                format_args!("this cluster was made with {what}"),
                "leave the option out to start it as it is, make another with --dir, or first \
                 delete it with `lastwrite cluster down --delete`",
            ))
        };
        if options.replicas.is_some_and(|count| count != self.replicas) {
            made_with(format!("--replicas {}", self.replicas))
        } else if options.sentinels.is_some_and(|count| count != self.sentinels) {
            made_with(format!("--sentinels {}", self.sentinels))
        } else if options.port.is_some_and(|port| port != self.port) {
            made_with(format!("--port {}", self.port))
        } else if server.is_ours() != self.runs_lastwrite {
            made_with(format!("another kind of server than {server}"))
        } else if !options.config.is_empty() && options.config != self.config {
            Err(Problem::new(
                "this cluster was made with another --config",
                "leave the option out, and use CONFIG SET on the running nodes: `down` keeps that",
            ))
        } else {
            Ok(())
        }
    }

    pub(super) fn is_within_limits(&self) -> bool {
        self.replicas <= MOST_REPLICAS
            && self.sentinels <= MOST_SENTINELS
            && Address::FIRST_PORTS.contains(&self.port)
    }

    pub(super) fn node_count(&self) -> usize {
        usize::from(self.replicas) + 1
    }

    /// The nodes, and then the Sentinels.
    pub(super) fn names(&self) -> impl Iterator<Item = String> + use<> {
        let nodes = ('a'..='z').take(self.node_count()).map(String::from);
        nodes.chain((1..=self.sentinels).map(|number| format!("s{number}")))
    }

    pub(super) fn node_config(&self) -> Result<Config> {
        let mut config = Config::default();
        // Redis would wait five seconds for more replicas.
        config.repl_diskless_sync_delay = Default::default();
        for (name, value) in &self.config {
            if is_reserved(name.as_bytes()) || REFUSED.contains(&&*name.to_ascii_lowercase()) {
                return Err(Problem::new(
                    format_args!("--config cannot set {name}"),
                    "a cluster chooses its own addresses, folders and roles, and has no password; \
                     see --port and --dir",
                ));
            }
            config.set_line(name, value).map_err(|error| {
                Problem::new(
                    format_args!("--config {name}: {error}"),
                    "give a directive of redis.conf, as in --config appendonly=yes",
                )
            })?;
        }
        self.check_lossless(&config)?;
        if let Some(name) = config.safeguards().next().filter(|_| !self.runs_lastwrite) {
            return Err(Problem::new(
                format_args!("only Lastwrite's server has {name}"),
                "leave out that --config, or --server-bin",
            ));
        }
        Ok(config)
    }

    fn check_lossless(&self, config: &Config) -> Result<()> {
        let (why, remedy) = match config.lossless_conflict() {
            _ if !config.lossless => return Ok(()),
            Some((name, why)) => (why, format!("set it with --config {name}=...")),
            None if !self.runs_lastwrite => {
                ("only Lastwrite's server speaks lossless", "leave out --server-bin".into())
            }
            None if self.node_count() < FEWEST_MEMBERS => {
                ("lossless needs more nodes", format!("use --replicas {}", FEWEST_MEMBERS - 1))
            }
            None if self.sentinels == 0 => {
                ("lossless needs Sentinels, to elect a leader", "leave out --sentinels".into())
            }
            None => return Ok(()),
        };
        Err(Problem::new(why, remedy))
    }

    /// The times are short, so that a failover can be watched.
    pub(super) fn sentinel_directives(&self) -> String {
        let (master, quorum) = (Address::new(self.port, 0).public(), self.sentinels / 2 + 1);
        format!(
            "sentinel monitor {MASTER_NAME} {} {} {quorum}\n\
             sentinel down-after-milliseconds {MASTER_NAME} 2000\n\
             sentinel failover-timeout {MASTER_NAME} 5000",
            master.ip(),
            master.port()
        )
    }
}
