//! The requests that a server reads from a client, and its replies.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_foreign::SocketId;
use lastwrite_node::{Event, Position, ReplicationId, StreamOffset};
use lastwrite_resp::{Args, Frame, Info};
use lastwrite_verdict::{Excuse, Promise};
use lastwrite_wire::{Commands, is};

use super::feed::Psync;
use super::order::{Asked, RequestId};
use super::units::Units;
use super::{Connection, Watch, pause};
use crate::ledger::Fingerprint;

/// After one of these, replies no longer come one for each request.
const UNFOLLOWED: [&[&str]; 5] =
    [&["subscribe"], &["psubscribe"], &["ssubscribe"], &["monitor"], &["client", "reply"]];

const SNAPSHOTS: [&str; 3] = ["save", "bgsave", "bgrewriteaof"];

pub(super) struct Client {
    pub(super) peer: SocketAddr,
    /// It has asked this, and is to get a snapshot on another connection.
    pub(super) deferred: Option<Psync>,
    commands: Commands,
    units: Units,
    requests: u64,
    due: VecDeque<Due>,
    /// So many of the requests that are due may be waiting.
    blocking: usize,
    replies: Vec<u8>,
    queued_role: Option<Role>,
    /// What the last `INFO` gave, and a digest that has been asked for since.
    position: Option<Position>,
    digest: Option<Fingerprint>,
}

/// It names the master to follow, if any.
type Role = Option<(String, u16)>;

struct Due {
    meaning: Meaning,
    may_block: bool,
}

enum Meaning {
    None,
    Write(RequestId),
    /// A write that saves, if there are save points.
    Flushall(RequestId),
    Role(Role),
    Psync(Psync),
    Info,
    Digest,
    Snapshot,
    Pause(Duration),
    /// `DEBUG RELOAD` or `DEBUG LOADAOF`.
    Reload {
        is_aof: bool,
    },
    Unfollowed,
}

impl Client {
    pub(super) fn new(peer: SocketAddr) -> Self {
        let (commands, units, requests, due, blocking, replies, queued_role, position) =
            Default::default();
        Self {
            peer,
            deferred: None,
            commands,
            units,
            requests,
            due,
            blocking,
            replies,
            queued_role,
            position,
            digest: None,
        }
    }
}

fn role(args: Args<'_>) -> Option<Role> {
    let text = |index| String::from_utf8_lossy(args.at(index)).into_owned();
    let is_order = args.len() == 3 && (is(args, &["replicaof"]) || is(args, &["slaveof"]));
    is_order.then(|| text(2).parse().ok().map(|port| (text(1), port)))
}

fn meaning(args: Args<'_>) -> Meaning {
    match Psync::parse(args) {
        Some(psync) => Meaning::Psync(psync),
        None if is(args, &["info"]) => Meaning::Info,
        None if is(args, &["debug", "digest"]) => Meaning::Digest,
        None if is(args, &["debug", "reload"]) => Meaning::Reload { is_aof: false },
        None if is(args, &["debug", "loadaof"]) => Meaning::Reload { is_aof: true },
        None if SNAPSHOTS.iter().any(|name| is(args, &[name])) => Meaning::Snapshot,
        None if UNFOLLOWED.iter().any(|words| is(args, words)) => Meaning::Unfollowed,
        None => pause::length(args).map_or(Meaning::None, Meaning::Pause),
    }
}

/// Only Valkey has this count. Its digest of such a key changes with the time, at one offset.
fn has_expiring_fields(info: &Info) -> bool {
    let mut counts = info.fields().flat_map(|(_, value)| value.split(','));
    counts.any(|it| it.strip_prefix("keys_with_volatile_items=").is_some_and(|count| count != "0"))
}

impl Watch<'_> {
    pub(super) fn on_requests(&mut self, socket: SocketId, client: &mut Client, bytes: &[u8]) {
        self.forget_unlogged_between_turns(self.at);
        self.note_unseen_evictions();
        let Client { peer, commands, units, requests, due, blocking, queued_role, .. } = client;
        commands.feed(bytes, |args, _| {
            if args.is_empty() {
                return;
            }
            *requests += 1;
            *queued_role = role(args).or(queued_role.take());
            let Some(unit) = units.add(args) else {
                return due.push_back(Due { meaning: Meaning::None, may_block: false });
            };
            let may_block = unit.may_block;
            *blocking += usize::from(may_block);
            let meaning = match queued_role.take().filter(|_| !is(args, &["discard"])) {
                Some(role) => Meaning::Role(role),
                None if unit.is_write() => {
                    let (peer, number, may_wait) = (*peer, *requests, *blocking > 0);
                    let asked = Asked { socket, peer, number, unit, may_wait };
                    let id = self.process.order.ask(asked, self.at);
                    if is(args, &["flushall"]) { Meaning::Flushall(id) } else { Meaning::Write(id) }
                }
                None => meaning(args),
            };
            if matches!(meaning, Meaning::Snapshot | Meaning::Flushall(_)) {
                self.process.order.ask_for_snapshot();
            }
            due.push_back(Due { meaning, may_block });
        });
    }

    /// Returns what the connection is from now on, unless it is of no more interest.
    pub(super) fn on_replies(&mut self, mut client: Client, bytes: &[u8]) -> Option<Connection> {
        let (mut replies, mut start) = (std::mem::take(&mut client.replies), 0);
        replies.extend_from_slice(bytes);
        while let Some(due) = client.due.front() {
            if let Meaning::Psync(psync) = due.meaning {
                client.due.pop_front();
                return Some(self.on_psync(client, psync, &replies[start..]));
            }
            let Some((reply, len)) = Frame::parse(&replies[start..]).ok()? else { break };
            start += len;
            if !matches!(reply, Frame::Push(_)) {
                let Due { meaning, may_block } = client.due.pop_front()?;
                client.blocking -= usize::from(may_block);
                self.on_reply(&mut client, meaning, &reply)?;
            }
        }
        replies.drain(..start);
        Some(Connection::Client(Client { replies, ..client }))
    }

    fn on_reply(&mut self, client: &mut Client, meaning: Meaning, reply: &Frame) -> Option<()> {
        match (meaning, reply) {
            (Meaning::Write(id), _) => self.on_answer(id, reply),
            (Meaning::Flushall(id), _) => {
                self.process.order.snapshot_asked = None;
                self.on_answer(id, reply);
            }
            (Meaning::Snapshot, _) => self.process.order.snapshot_asked = None,
            (_, Frame::Error(_) | Frame::Null) => {}
            (Meaning::Role(role), _) => {
                self.take_role(role.as_ref().map(|(host, port)| (host.as_str(), *port)));
            }
            (Meaning::Info, Frame::Bulk(text)) => {
                let info = Info::new(text);
                let position = self.on_info(&info);
                let has_stayed = std::mem::replace(&mut client.position, position) == position;
                if let Some((digest, position)) = client.digest.take().zip(position)
                    && has_stayed
                {
                    match has_expiring_fields(&info) {
                        true => self.ledger.excuse(Promise::SameData, Excuse::ExpiringFields),
                        false => self.ledger.on_report(self.node, self.at, position, digest),
                    }
                }
            }
            (Meaning::Digest, Frame::Simple(digest)) => {
                client.digest = Some(Fingerprint::of_digest(digest));
            }
            (Meaning::Pause(length), _) => self.on_pause(length),
            (Meaning::Reload { is_aof }, _) => self.on_reload(is_aof),
            (Meaning::Unfollowed, _) => return None,
            _ => {}
        }
        Some(())
    }

    fn on_info(&mut self, info: &Info) -> Option<Position> {
        self.count_evictions(info);
        // With the log turned down, a `FAILOVER` that is given up shows in nothing else.
        if info.get("role") == Some("master") && self.record().is_replica() {
            self.take_role(None);
        }
        let id = ReplicationId::parse(info.get("master_replid")?.as_bytes())?;
        let offset = StreamOffset(info.number("master_repl_offset")?);
        let is_settled =
            !info.is_set("loading") && (info.is_link_up() || !self.record().is_replica());
        is_settled.then_some(Position { id, offset })
    }

    pub(super) fn take_role(&mut self, master: Option<(&str, u16)>) {
        self.apply_executed();
        let following = master.map(|(host, _)| self.ledger.find(host));
        let record = self.record();
        if following != record.is_replica().then(|| record.master()) {
            self.process.pause.is_failing_over = false;
            self.emit(&Event::RoleChanged { master });
        }
    }
}
