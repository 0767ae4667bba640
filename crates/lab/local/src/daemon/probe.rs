//! Asking a member. The supervisor goes to its private address, which no cut affects.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use lastwrite_resp::{Frame, encode_command};
use lastwrite_scenario::printable;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::cluster::{Cluster, Seat};
use super::plan::MASTER_NAME;
use super::status::{NodeReport, Role, SentinelReport};

/// A status should not hang on a node that is busy.
const FOR_A_REPORT: Duration = Duration::from_secs(1);
const FOR_A_COMMAND: Duration = Duration::from_secs(10);
pub(super) const POLL_PERIOD: Duration = Duration::from_millis(25);

/// An error is the member's own, or says why it gave no reply.
pub(super) type Answer<T> = Result<T, String>;

/// Named values: the lines of `INFO`, or a reply that alternates names and values.
#[derive(Default)]
pub(super) struct Fields(BTreeMap<String, String>);

impl Fields {
    pub(super) fn of(reply: &Frame) -> Self {
        let text = |frame: &Frame| match frame {
            Frame::Bulk(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            _ => String::new(),
        };
        let field = |(name, value): (&str, &str)| (name.to_owned(), printable(value));
        Self(match reply {
            Frame::Array(items) => items
                .chunks_exact(2)
                .map(|pair| field((&text(&pair[0]), &text(&pair[1]))))
                .collect(),
            info => text(info).lines().filter_map(|line| line.split_once(':')).map(field).collect(),
        })
    }

    pub(super) fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub(super) fn number(&self, name: &str) -> u64 {
        self.text(name).parse().unwrap_or(0)
    }

    fn keys(&self) -> u64 {
        let count = |line: &String| line.strip_prefix("keys=")?.split(',').next()?.parse().ok();
        self.0.values().filter_map::<u64, _>(count).sum()
    }
}

pub(super) async fn ask(seat: &Seat, command: &[&str]) -> Answer<Frame> {
    ask_within(FOR_A_COMMAND, seat, command).await
}

pub(super) async fn ask_within(patience: Duration, seat: &Seat, command: &[&str]) -> Answer<Frame> {
    match tokio::time::timeout(patience, call(seat, command)).await {
        Ok(Ok(Frame::Error(text))) => Err(printable(&text)),
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(cause)) => Err(cause.kind().to_string()),
        Err(_) => Err(format!("no reply in {} s", patience.as_secs())),
    }
}

async fn call(seat: &Seat, command: &[&str]) -> io::Result<Frame> {
    let mut stream = TcpStream::connect(seat.member.address.private()).await?;
    let mut bytes = Vec::new();
    encode_command(&mut bytes, &command.iter().map(|word| word.as_bytes()).collect::<Vec<_>>());
    stream.write_all(&bytes).await?;
    bytes.clear();
    while stream.read_buf(&mut bytes).await? > 0 {
        if let Some((reply, _)) = Frame::parse(&bytes).map_err(io::Error::other)? {
            return Ok(reply);
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

/// Whether the condition came to hold in time.
pub(super) async fn within(patience: Duration, holds: impl AsyncFn() -> bool) -> bool {
    let began = Instant::now();
    while !holds().await {
        if began.elapsed() > patience {
            return false;
        }
        tokio::time::sleep(POLL_PERIOD).await;
    }
    true
}

async fn fields(seat: &Seat, command: &[&str]) -> Answer<Fields> {
    Ok(Fields::of(&ask_within(FOR_A_REPORT, seat, command).await?))
}

pub(super) async fn node(cluster: &Cluster, seat: &Seat) -> Answer<NodeReport> {
    let info = fields(seat, &["INFO"]).await?;
    let appendfsync = match info.text("aof_enabled") {
        "1" => {
            Some(fields(seat, &["CONFIG", "GET", "appendfsync"]).await?.text("appendfsync").into())
        }
        _ => None,
    };
    let role = if info.text("role") == "master" { Role::Master } else { Role::Replica };
    let outcomes = ["rdb_last_bgsave_status", "aof_last_bgrewrite_status", "aof_last_write_status"];
    Ok(NodeReport {
        role,
        follows: (role == Role::Replica)
            .then(|| cluster.name_at(info.text("master_host"), info.text("master_port"))),
        link_up: info.text("master_link_status") == "up",
        loading: info.text("loading") == "1" || info.text("master_sync_in_progress") == "1",
        replication_id: info.text("master_replid").to_owned(),
        offset: info.number("master_repl_offset"),
        lag_bytes: None,
        keys: info.keys(),
        appendfsync,
        unsaved_changes: info.number("rdb_changes_since_last_save"),
        disk_error: outcomes.iter().any(|name| info.text(name) == "err"),
    })
}

pub(super) async fn sentinel(cluster: &Cluster, seat: &Seat) -> Answer<SentinelReport> {
    let master = fields(seat, &["SENTINEL", "MASTER", MASTER_NAME]).await?;
    let has = |flag| master.text("flags").split(',').any(|each| each == flag);
    Ok(SentinelReport {
        master: cluster.name_at(master.text("ip"), master.text("port")),
        master_down: has("s_down"),
        failing_over: has("failover_in_progress"),
        config_epoch: master.number("config-epoch"),
        known_replicas: master.number("num-slaves") as usize,
        known_sentinels: master.number("num-other-sentinels") as usize,
    })
}
