//! What a cluster is made of: the options of its first `up`, kept for every later one.

use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use lastwrite_config::{Config, FEWEST_MEMBERS, is_reserved};
use lastwrite_resp::quote;
use lastwrite_scenario::ClusterSpec;
use serde::{Deserialize, Serialize};

use super::problem::{Problem, Result};
use super::settings::Settings;
use crate::{Address, Server};

/// The name under which the Sentinels know the master.
pub const MASTER_NAME: &str = "mymaster";
/// Nodes are named `a` to `z`.
pub const MOST_REPLICAS: u8 = 25;
pub const MOST_SENTINELS: u8 = 9;
/// A Cluster elects by a majority of its masters, and its shards are named `a` to `z`.
pub const SHARDS: RangeInclusive<u8> = 3..=26;
/// Only a plan with shards, a file or a password has this version, so an earlier release still opens the others.
pub(super) const FORMAT: u32 = 2;
/// It is short, so that a failover can be watched.
const NODE_TIMEOUT: Duration = Duration::from_secs(2);

/// The recording may be limited to so many bytes.
pub const RECORD_LIMITS: RangeInclusive<u64> = 1 << 20..=16 << 30;
const USUAL_RECORD_LIMIT: u64 = 1 << 30;

/// These are refused as well as the reserved ones: the daemon gives the roles and the password.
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
    /// With this, it is a Redis Cluster, and `replicas` counts those of each shard.
    pub shards: Option<u8>,
    pub port: Option<u16>,
    pub server_bin: Option<PathBuf>,
    /// These override the directives of `config_file`.
    pub config: Vec<(String, String)>,
    pub config_file: Option<PathBuf>,
    pub password_file: Option<PathBuf>,
    /// Whether clients' writes are recorded for the audit. A later `up` may change this, and the limit.
    pub record: Option<bool>,
    pub record_limit: Option<u64>,
}

/// The content of `cluster.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) format: u32,
    replicas: u8,
    sentinels: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shards: Option<u8>,
    pub(super) port: u16,
    /// Without one, the cluster runs the `lastwrite-server` beside this program.
    pub(super) server_bin: Option<PathBuf>,
    /// The members' files hold directives that only one kind of server knows.
    runs_lastwrite: bool,
    config: Vec<(String, String)>,
    /// What [`Settings`] has kept of the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    config_file: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_password: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) no_record: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    record_limit: Option<u64>,
    /// Whether an `up` has ever succeeded. From then on, the members' files are their own.
    pub(super) established: bool,
}

impl Plan {
    /// `stored` is the plan of a cluster that has been up before.
    pub(super) fn new(options: Options, settings: &Settings, stored: Option<Self>) -> Result<Self> {
        let stored_bin = stored.as_ref().and_then(|plan| plan.server_bin.clone());
        let given_bin = options.server_bin.clone().or(stored_bin);
        let server = Server::find(given_bin.as_deref())?;
        let server_bin = given_bin.map(|_| server.path().to_owned());
        if let Some(stored) = stored {
            stored.check_unchanged(&options, settings, &server)?;
            let no_record = options.record.map_or(stored.no_record, |record| !record);
            let record_limit = options.record_limit.or(stored.record_limit);
            return Ok(Self { server_bin, no_record, record_limit, ..stored });
        }
        if settings.is_sharded && options.shards.is_none() {
            let cause = "the file is for a node of a Redis Cluster";
            return Err(Problem::new(
                cause,
                "add --shards 3, and --server-bin with Redis or Valkey",
            ));
        }
        let is_plain = options.shards.is_none()
            && settings.directives.is_none()
            && settings.password.is_none();
        let plan = Self {
            format: if is_plain { 1 } else { FORMAT },
            replicas: options.replicas.unwrap_or(options.shards.map_or(2, |_| 1)),
            sentinels: options.sentinels.unwrap_or(options.shards.map_or(3, |_| 0)),
            shards: options.shards,
            port: options.port.unwrap_or(7000),
            server_bin,
            runs_lastwrite: server.is_ours(),
            config: options.config,
            config_file: settings.directives.clone(),
            has_password: settings.password.is_some(),
            no_record: options.record == Some(false),
            record_limit: options.record_limit,
            established: false,
        };
        plan.check_shards()?;
        plan.node_config().map(|_| plan)
    }

    fn check_shards(&self) -> Result<()> {
        let (why, remedy) = match self.shards {
            None => return Ok(()),
            Some(_) if self.runs_lastwrite => (
                "Lastwrite's server has no cluster mode".to_owned(),
                "add --server-bin with the path of Redis 7 or later, or Valkey",
            ),
            Some(_) if self.sentinels > 0 => {
                ("a Redis Cluster fails over by itself".to_owned(), "leave out --sentinels")
            }
            Some(_) if !self.is_within_limits() => (
                format!("that makes more than {} nodes", Address::MOST_MEMBERS),
                "lower --shards or --replicas",
            ),
            Some(_) => return Ok(()),
        };
        Err(Problem::new(why, remedy))
    }

    pub(super) fn shards(&self) -> Option<ClusterSpec> {
        let (replicas, node_timeout) = (self.replicas.into(), NODE_TIMEOUT);
        self.shards.map(|shards| ClusterSpec { shards: shards.into(), replicas, node_timeout })
    }

    fn check_unchanged(
        &self,
        options: &Options,
        settings: &Settings,
        server: &Server,
    ) -> Result<()> {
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
        } else if options.shards.is_some() && options.shards != self.shards {
            made_with(self.shards.map_or("no --shards".to_owned(), |it| format!("--shards {it}")))
        } else if options.port.is_some_and(|port| port != self.port) {
            made_with(format!("--port {}", self.port))
        } else if server.is_ours() != self.runs_lastwrite {
            made_with(format!("another kind of server than {server}"))
        } else if (!options.config.is_empty() && options.config != self.config)
            || (settings.directives.is_some() && settings.directives != self.config_file)
        {
            Err(Problem::new(
                "this cluster was made with another --config or --config-file",
                "leave the option out, and use CONFIG SET on the running nodes: `down` keeps that",
            ))
        } else {
            Ok(())
        }
    }

    pub(super) fn is_within_limits(&self) -> bool {
        self.replicas <= MOST_REPLICAS
            && self.sentinels <= MOST_SENTINELS
            && self.shards.is_none_or(|shards| SHARDS.contains(&shards))
            && self.node_count() <= Address::MOST_MEMBERS
            && Address::FIRST_PORTS.contains(&self.port)
    }

    pub(super) fn record_limit(&self) -> u64 {
        self.record_limit.unwrap_or(USUAL_RECORD_LIMIT)
    }

    pub(super) fn nodes_per_shard(&self) -> usize {
        usize::from(self.replicas) + 1
    }

    pub(super) fn node_count(&self) -> usize {
        self.nodes_per_shard() * usize::from(self.shards.unwrap_or(1))
    }

    /// The nodes, and then the Sentinels.
    pub(super) fn names(&self) -> impl Iterator<Item = String> + use<> {
        let letters = || ('a'..='z').take(self.node_count()).map(String::from).collect();
        let nodes: Vec<_> = self.shards().map_or_else(letters, |it| it.node_names().collect());
        nodes.into_iter().chain((1..=self.sentinels).map(|number| format!("s{number}")))
    }

    pub(super) fn node_config(&self) -> Result<Config> {
        let mut config = Config::default();
        // Redis would wait five seconds for more replicas.
        config.repl_diskless_sync_delay = Default::default();
        if let Some(shards) = self.shards() {
            let ms = shards.node_timeout.as_millis().to_string();
            config.set_line("cluster-node-timeout", &ms).expect("it is a number");
        }
        if let Some(text) = &self.config_file {
            let loaded = config.load_leniently(text.as_bytes(), "--config-file".as_ref(), |_| {
                Err(io::ErrorKind::NotFound.into())
            });
            loaded.map_err(|error| Problem::new(error, "make the cluster anew, from its file"))?;
        }
        for (name, value) in &self.config {
            if is_reserved(name.as_bytes()) || REFUSED.contains(&&*name.to_ascii_lowercase()) {
                return Err(Problem::new(
                    format_args!("--config cannot set {name}"),
                    "a cluster chooses its own addresses, folders and roles; see --port, --dir \
                     and --password-file",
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
    pub(super) fn sentinel_directives(&self, password: Option<&[u8]>) -> String {
        let login = password.map(quote).map_or(String::new(), |it| {
            format!("\nsentinel auth-pass {MASTER_NAME} {it}\nrequirepass {it}")
        });
        let (master, quorum) = (Address::new(self.port, 0).public(), self.sentinels / 2 + 1);
        format!(
            "sentinel monitor {MASTER_NAME} {} {} {quorum}\n\
             sentinel down-after-milliseconds {MASTER_NAME} 2000\n\
             sentinel failover-timeout {MASTER_NAME} 5000{login}",
            master.ip(),
            master.port()
        )
    }
}
