//! Asking a member. The daemon goes to its private address, which no cut affects.

use std::io;
use std::time::{Duration, Instant};

use lastwrite_resp::{Frame, Info, encode_command};
use lastwrite_scenario::printable;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::cluster::Cluster;
use super::plan::MASTER_NAME;
use super::status::{NodeReport, Role, SentinelReport};
use crate::supervisor::Member;

/// A status should not hang on a node that is busy.
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// Most replies fit into this.
const REPLY_BYTES: usize = 8 << 10;
pub(super) const POLL_PERIOD: Duration = Duration::from_millis(25);

#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    /// The member has replied with this error.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Connection(io::ErrorKind),
    #[error("no reply in {} s", .0.as_secs())]
    Timeout(Duration),
}

impl RequestError {
    /// Whether the member has replied with an error that begins like this.
    pub(super) fn is_reply(&self, prefix: &str) -> bool {
        matches!(self, Self::Refused(text) if text.starts_with(prefix))
    }
}

type Answer<T> = Result<T, RequestError>;

/// Reads a reply to `INFO`, or one that alternates names and values.
pub(super) fn fields_of(reply: &Frame) -> Info {
    let line = |pair: &[Frame]| match pair {
        [Frame::Bulk(name), Frame::Bulk(value)] => [name, &b":"[..], value, b"\n"].concat(),
        _ => Vec::new(),
    };
    match reply {
        Frame::Array(items) => Info::new(&items.chunks(2).flat_map(line).collect::<Vec<_>>()),
        Frame::Bulk(text) => Info::new(text),
        _ => Info::default(),
    }
}

fn text(info: &Info, name: &str) -> String {
    printable(info.get(name).unwrap_or_default())
}

/// The name of the member at the address that these two fields give, or else that address.
pub(super) fn name_at(cluster: &Cluster, info: &Info, [host, port]: [&str; 2]) -> String {
    let address = format!("{}:{}", text(info, host), text(info, port));
    let found = cluster.members().iter().find(|member| member.address().to_string() == address);
    found.map_or(address, |member| member.name.clone())
}

pub(super) async fn request(member: &Member, command: &[&str]) -> Answer<Frame> {
    request_within(REPLY_TIMEOUT, member, command).await
}

pub(super) async fn request_within(
    limit: Duration,
    to: &Member,
    command: &[&str],
) -> Answer<Frame> {
    match tokio::time::timeout(limit, call(to, command)).await {
        Ok(Ok(Frame::Error(text))) => Err(RequestError::Refused(printable(&text))),
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(cause)) => Err(RequestError::Connection(cause.kind())),
        Err(_) => Err(RequestError::Timeout(limit)),
    }
}

async fn call(member: &Member, command: &[&str]) -> io::Result<Frame> {
    Link::open(member).await?.call(command).await
}

/// A connection that has logged in.
pub(super) struct Link(TcpStream);

impl Link {
    pub(super) async fn open(member: &Member) -> io::Result<Self> {
        let mut link = Self(TcpStream::connect(member.folder.address.private()).await?);
        if let Some(password) = &member.folder.password {
            // If it is refused, so is the next command.
            link.call(&[&b"AUTH"[..], password]).await?;
        }
        Ok(link)
    }

    pub(super) async fn call(&mut self, command: &[impl AsRef<[u8]>]) -> io::Result<Frame> {
        let mut bytes = Vec::with_capacity(REPLY_BYTES);
        encode_command(&mut bytes, &Vec::from_iter(command.iter().map(AsRef::as_ref)));
        self.0.write_all(&bytes).await?;
        bytes.clear();
        while self.0.read_buf(&mut bytes).await? > 0 {
            if let Some((reply, _)) = Frame::parse(&bytes).map_err(io::Error::other)? {
                return Ok(reply);
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

/// Whether the condition came to hold in time.
pub(super) async fn poll_until(timeout: Duration, holds: impl AsyncFn() -> bool) -> bool {
    let began = Instant::now();
    while !holds().await {
        if began.elapsed() > timeout {
            return false;
        }
        tokio::time::sleep(POLL_PERIOD).await;
    }
    true
}

async fn fields(member: &Member, command: &[&str]) -> Answer<Info> {
    Ok(fields_of(&request_within(STATUS_TIMEOUT, member, command).await?))
}

pub(super) fn count_keys(info: &Info) -> u64 {
    let keys = |(_, line): (_, &str)| line.strip_prefix("keys=")?.split(',').next()?.parse().ok();
    info.fields().filter_map::<u64, _>(keys).sum()
}

pub(super) async fn node(cluster: &Cluster, member: &Member) -> Answer<NodeReport> {
    let info = fields(member, &["INFO"]).await?;
    let appendfsync = match info.is_set("aof_enabled") {
        true => {
            Some(text(&fields(member, &["CONFIG", "GET", "appendfsync"]).await?, "appendfsync"))
        }
        false => None,
    };
    let is_master = info.get("role") == Some("master");
    let outcomes = ["rdb_last_bgsave_status", "aof_last_bgrewrite_status", "aof_last_write_status"];
    Ok(NodeReport {
        role: if is_master { Role::Master } else { Role::Replica },
        follows: (!is_master).then(|| name_at(cluster, &info, ["master_host", "master_port"])),
        link_up: info.is_link_up(),
        loading: info.is_set("loading") || info.is_set("master_sync_in_progress"),
        replication_id: text(&info, "master_replid"),
        offset: info.offset().unwrap_or(0),
        lag_bytes: None,
        keys: count_keys(&info),
        appendfsync,
        unsaved_changes: info.number("rdb_changes_since_last_save").unwrap_or(0),
        disk_error: outcomes.iter().any(|name| info.get(name) == Some("err")),
    })
}

pub(super) async fn sentinel(cluster: &Cluster, member: &Member) -> Answer<SentinelReport> {
    let master = fields(member, &["SENTINEL", "MASTER", MASTER_NAME]).await?;
    let has = |flag| text(&master, "flags").split(',').any(|each| each == flag);
    Ok(SentinelReport {
        master: name_at(cluster, &master, ["ip", "port"]),
        master_down: has("s_down"),
        failing_over: has("failover_in_progress"),
        config_epoch: master.number("config-epoch").unwrap_or(0),
        known_replicas: master.number("num-slaves").unwrap_or(0),
        known_sentinels: master.number("num-other-sentinels").unwrap_or(0),
    })
}
