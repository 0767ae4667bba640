//! One connection to a node: which request each reply answers.

use std::collections::VecDeque;

use lastwrite_resp::{Args, Frame, encode_command, parse_i64};
use lastwrite_scenario::printable;
use lastwrite_wire::{Commands, Feed, Piece, Psync, Replies, is};

use super::Caller;
use super::pubsub::{Push, Subscriptions};
use super::secrets::{without_login, without_reads};
use super::tape::Tape;
use crate::record::{ConnectionId, MemberId, Moment, Record};

/// It stands in a transaction for a command that writes nothing, so that each reply keeps its place.
const NO_WRITE: &[u8] = b"*1\r\n$4\r\nPING\r\n";
const LONGEST_NAME: usize = 64;

pub(super) struct Conversation {
    commands: Commands,
    replies: Replies,
    session: Session,
    /// The node sends this instead of replies.
    feed: Option<Feed>,
    /// So many bytes have come from the node, and so many of them have been given to the caller.
    read: u64,
    delivered: u64,
    /// Where each answer to a write ends, until it has been given to the caller.
    undelivered: VecDeque<u64>,
    has_hung_up: bool,
}

/// What the connection's earlier commands mean for its next.
struct Session {
    id: ConnectionId,
    caller: Caller,
    node: MemberId,
    opened: Moment,
    /// What the client has called itself, and its library.
    names: [Option<String>; 2],
    is_recorded: bool,
    has_new_name: bool,
    is_followed: bool,
    is_monitor: bool,
    reply_mode: ReplyMode,
    subscriptions: Subscriptions,
    transaction: Option<Transaction>,
    due: VecDeque<Due>,
    /// This is as of the last reply.
    db: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ReplyMode {
    On,
    Off,
    SkipsOne,
}

#[derive(Default)]
struct Transaction {
    commands: Vec<u8>,
    /// Whether each of them is a write.
    are_writes: Vec<bool>,
    selects: Option<u32>,
}

/// What the reply to a request will mean.
enum Due {
    Nothing,
    /// A transaction may be both a write and a change of database.
    Change {
        is_write: bool,
        selects: Option<u32>,
    },
    /// The counts that `WAIT` or `WAITAOF` asks for.
    Confirmation([i64; 2]),
    /// It is a write too, but has other commands, whose replies must not be recorded.
    Transaction(Box<Transaction>),
    /// The request's name, and how many confirmations it still lacks.
    Subscription(&'static str, usize),
    Psync(Box<Psync>),
    Monitor,
    Reset,
}

impl Conversation {
    pub(super) fn new(id: ConnectionId, caller: Caller, node: MemberId, opened: Moment) -> Self {
        let session = Session {
            id,
            caller,
            node,
            opened,
            names: [None, None],
            is_recorded: false,
            has_new_name: false,
            is_followed: true,
            is_monitor: false,
            reply_mode: ReplyMode::On,
            subscriptions: Subscriptions::default(),
            transaction: None,
            due: VecDeque::new(),
            db: 0,
        };
        let (commands, replies, feed, read, delivered, undelivered, has_hung_up) =
            Default::default();
        Self { commands, replies, session, feed, read, delivered, undelivered, has_hung_up }
    }

    pub(super) fn held_bytes(&self) -> usize {
        let queued = self.session.transaction.as_ref().map_or(0, |it| it.commands.len());
        self.commands.unparsed_len() + queued + self.session.due.len() * size_of::<Due>()
    }

    pub(super) fn on_requests(&mut self, tape: &mut Tape, bytes: &[u8]) {
        // A node closes the connection at bytes that are not RESP, so nothing is missed there.
        if self.feed.is_none() && self.session.is_followed {
            self.commands.feed(bytes, |args, bytes| self.session.on_request(tape, args, bytes));
        }
    }

    pub(super) fn on_replies(&mut self, tape: &mut Tape, mut bytes: &[u8]) {
        self.read += bytes.len() as u64;
        while !bytes.is_empty() && self.session.is_followed && !self.session.is_monitor {
            if let Some(Due::Psync(asked)) = self.session.due.front() {
                self.feed = Some(Feed::new(**asked));
                self.session.due.clear();
                if let Caller::Node(replica) = self.session.caller {
                    tape.nodes[replica.0].granted = None;
                }
            }
            if self.feed.is_some() {
                self.read_feed(tape, &mut bytes);
                continue;
            }
            match self.replies.next(&mut bytes) {
                Ok(Some(head)) if self.session.on_reply(tape, head) => {
                    self.undelivered.push_back(self.read - bytes.len() as u64);
                }
                Ok(_) => {}
                Err(_) => self.lose_track(tape, "its replies were not RESP"),
            }
        }
    }

    pub(super) fn on_delivered(&mut self, tape: &mut Tape, len: usize) {
        self.delivered += len as u64;
        let count = self.undelivered.partition_point(|end| *end <= self.delivered);
        self.undelivered.drain(..count);
        if count > 0 && !self.has_hung_up {
            let (connection, answers) = (self.session.id, count as u32);
            tape.note_traffic(&Record::Delivered { connection, answers });
        }
    }

    pub(super) fn hang_up(&mut self) {
        self.has_hung_up = true;
    }

    pub(super) fn close(&mut self, tape: &mut Tape) {
        if self.session.is_recorded {
            tape.note_traffic(&Record::Closed(self.session.id));
        }
        self.forget();
    }

    pub(super) fn lose_track(&mut self, tape: &mut Tape, why: &str) {
        if self.feed.is_none() {
            self.session.lose_track(tape, why);
            self.forget();
        }
    }

    fn forget(&mut self) {
        (self.commands, self.session.transaction, self.session.due) = Default::default();
    }

    fn read_feed(&mut self, tape: &mut Tape, bytes: &mut &[u8]) {
        let (Some(feed), Caller::Node(replica)) = (&mut self.feed, self.session.caller) else {
            // A tool that acts as a replica writes nothing.
            return self.session.is_followed = false;
        };
        let (master, Some(piece)) = (self.session.node, feed.next(bytes)) else { return };
        match (piece, feed.position) {
            (Piece::Refused | Piece::Deferred, _) => self.feed = None,
            (piece @ (Piece::Continued | Piece::FullResync(_)), Some(position)) => {
                let (id, is_full) = (position.id.to_string(), piece != Piece::Continued);
                tape.nodes[replica.0].granted = is_full.then_some(position);
                tape.nodes[master.0].wants_sample = true;
                tape.note(&Record::Resync { master, replica, id, is_full });
            }
            // Redis 8 gives the position on another connection, which also has the snapshot.
            (Piece::Stream(bytes), position) => {
                let Some(mut position) = position.or(tape.nodes[replica.0].granted) else {
                    return self.session.is_followed = false;
                };
                tape.note_stream(position, bytes);
                position.offset = position.offset + bytes.len();
                feed.position = Some(position);
            }
            _ => {}
        }
    }
}

impl Session {
    fn on_request(&mut self, tape: &mut Tape, args: Args<'_>, bytes: &[u8]) {
        if args.is_empty() || !self.is_followed {
            return;
        }
        let mode = self.reply_mode;
        self.reply_mode = if mode == ReplyMode::Off { mode } else { ReplyMode::On };
        let mut wants_reply = mode == ReplyMode::On;
        let due = if tape.may_write(args) {
            self.on_write(tape, args, bytes, wants_reply)
        } else if is(args, &["reset"]) && !self.is_monitor {
            (self.transaction, self.reply_mode, wants_reply) = (None, ReplyMode::On, true);
            Due::Reset
        } else if is(args, &["script", "load"]) && self.transaction.is_none() {
            tape.note_traffic(&Record::Script(args.get(2).unwrap_or_default()));
            Due::Nothing
        } else if self.transaction.is_some() {
            self.on_queued(tape, args, wants_reply)
        } else if let Some(mode) = reply_mode(args) {
            wants_reply = mode == ReplyMode::On;
            let stays_off = self.reply_mode == ReplyMode::Off && !wants_reply;
            self.reply_mode = if stays_off { ReplyMode::Off } else { mode };
            Due::Nothing
        } else {
            self.on_other(tape, args)
        };
        match due {
            Due::Subscription(..) => self.due.push_back(due),
            _ if wants_reply && !self.is_monitor => self.due.push_back(due),
            Due::Change { selects: Some(db), .. } => self.db = db,
            _ => {}
        }
    }

    fn on_write(
        &mut self,
        tape: &mut Tape,
        args: Args<'_>,
        bytes: &[u8],
        wants_reply: bool,
    ) -> Due {
        let stripped = is(args, &["migrate"]).then(|| without_login(args));
        let commands = stripped.as_deref().unwrap_or(bytes);
        if let Some(transaction) = &mut self.transaction {
            transaction.commands.extend_from_slice(commands);
            transaction.are_writes.push(true);
            return Due::Nothing;
        }
        self.send(tape, commands, false, wants_reply);
        Due::Change { is_write: true, selects: None }
    }

    fn on_queued(&mut self, tape: &mut Tape, args: Args<'_>, wants_reply: bool) -> Due {
        let is_end = is(args, &["exec"]) || is(args, &["discard"]);
        if let Some(Transaction { commands, are_writes, selects }) =
            self.transaction.take_if(|_| is_end).filter(|_| is(args, &["exec"]))
        {
            let has_write = are_writes.contains(&true);
            if has_write {
                self.send(tape, &commands, true, wants_reply);
            }
            if has_write && are_writes.contains(&false) && wants_reply {
                return Due::Transaction(
                    Transaction { commands: Vec::new(), are_writes, selects }.into(),
                );
            }
            return Due::Change { is_write: has_write, selects };
        }
        // The node refuses these two at once, and goes on with the transaction.
        let is_queued = !is(args, &["multi"]) && !is(args, &["watch"]);
        if let Some(transaction) = self.transaction.as_mut().filter(|_| is_queued) {
            transaction.selects = selection(args).or(transaction.selects);
            transaction.are_writes.push(false);
            match selection(args) {
                Some(_) => encode_command(&mut transaction.commands, &[b"SELECT", args.at(1)]),
                None => transaction.commands.extend_from_slice(NO_WRITE),
            }
        }
        Due::Nothing
    }

    fn on_other(&mut self, tape: &mut Tape, args: Args<'_>) -> Due {
        let number = |index| args.get(index).and_then(parse_i64).unwrap_or_default();
        if let Some(name) = self.subscriptions.on_request(args) {
            return Due::Subscription(name, args.len() - 1);
        } else if let Some(asked) = Psync::parse(args) {
            return Due::Psync(asked.into());
        } else if let Some(db) = selection(args) {
            return Due::Change { is_write: false, selects: Some(db) };
        } else if is(args, &["wait"]) {
            return Due::Confirmation([number(1), 0]);
        } else if is(args, &["waitaof"]) {
            return Due::Confirmation([number(1), number(2)]);
        } else if is(args, &["monitor"]) {
            return Due::Monitor;
        } else if is(args, &["multi"]) {
            self.transaction = Some(Transaction::default());
        } else if is(args, &["client", "setname"]) {
            self.take_name(0, args.get(2));
        } else if is(args, &["client", "setinfo", "lib-name"]) {
            self.take_name(1, args.get(3));
        } else if is(args, &["hello"]) && matches!(args.len(), 4 | 7) {
            // The name may also stand before the password, which must never be taken for it.
            let place = [2, 5].into_iter().find(|it| is(args.skip(*it), &["setname"]));
            self.take_name(0, place.and_then(|it| args.get(it + 1)));
        } else if is(args, &["cluster", "syncslots"]) {
            self.lose_track(tape, "it moved whole slots, which cannot be followed");
        } else if is(args, &["reset"]) {
            self.lose_track(tape, "it went on after MONITOR");
        }
        Due::Nothing
    }

    /// Returns whether it answers a write.
    fn on_reply(&mut self, tape: &mut Tape, head: &[u8]) -> bool {
        if let Some(push) = self.subscriptions.on_frame(head) {
            if let (Push::Confirmation(name), Some(Due::Subscription(wanted, left))) =
                (push, self.due.front_mut())
                && name == *wanted
            {
                *left = left.saturating_sub(1);
                self.due.pop_front_if(|due| matches!(due, Due::Subscription(_, 0)));
            }
            return false;
        }
        let has_run = ![&b"-"[..], b"!", b"*-1", b"_"].iter().any(|start| head.starts_with(start));
        let (due, scrubbed) = match self.due.pop_front() {
            Some(Due::Transaction(it)) => (
                Some(Due::Change { is_write: true, selects: it.selects }),
                without_reads(head, &it.are_writes),
            ),
            due => (due, None),
        };
        let head = scrubbed.as_deref().unwrap_or(head);
        match due {
            Some(Due::Change { is_write, selects }) => {
                if is_write {
                    tape.note_traffic(&Record::Answered { connection: self.id, db: self.db, head });
                    let node = &mut tape.nodes[self.node.0];
                    node.wants_sample |= has_run && !node.is_master;
                }
                self.db = selects.filter(|_| has_run).unwrap_or(self.db);
                return is_write;
            }
            Some(Due::Confirmation(wanted)) if self.is_recorded && reaches(head, wanted) => {
                tape.note_traffic(&Record::Confirmed(self.id));
            }
            Some(Due::Monitor) => self.is_monitor = has_run,
            Some(Due::Reset) => {
                self.db = 0;
                self.subscriptions.reset();
            }
            _ => {}
        }
        false
    }

    fn send(&mut self, tape: &mut Tape, commands: &[u8], is_transaction: bool, wants_reply: bool) {
        self.introduce(tape);
        tape.last_activity = tape.now();
        let (connection, wants_reply) = (self.id, wants_reply && !self.is_monitor);
        tape.note_traffic(&Record::Sent { connection, is_transaction, wants_reply, commands });
    }

    fn introduce(&mut self, tape: &mut Tape) {
        let was_recorded = std::mem::replace(&mut self.is_recorded, true);
        if std::mem::take(&mut self.has_new_name) || !was_recorded {
            let names = Vec::from_iter(self.names.iter().flatten().cloned()).join(", ");
            let client = match self.caller {
                Caller::Node(node) => format!("(migration from {})", tape.members[node.0]),
                Caller::Client(address) if names.is_empty() => address.to_string(),
                Caller::Client(address) => format!("{address} ({names})"),
            };
            let Self { id: connection, node, opened, .. } = *self;
            tape.note_traffic(&Record::Connected { connection, node, opened, client });
        }
    }

    fn take_name(&mut self, index: usize, name: Option<&[u8]>) {
        let name = name.map(|it| String::from_utf8_lossy(&it[..it.len().min(LONGEST_NAME)]));
        self.names[index] = name.map(|it| printable(&it)).filter(|it| !it.is_empty());
        self.has_new_name = true;
    }

    fn lose_track(&mut self, tape: &mut Tape, why: &str) {
        if std::mem::take(&mut self.is_followed) {
            self.introduce(tape);
            tape.note_traffic(&Record::Unseen { connection: Some(self.id), why: why.to_owned() });
        }
    }
}

fn selection(args: Args<'_>) -> Option<u32> {
    args.get(1).filter(|_| is(args, &["select"])).and_then(parse_i64)?.try_into().ok()
}

fn reply_mode(args: Args<'_>) -> Option<ReplyMode> {
    let modes = [("on", ReplyMode::On), ("off", ReplyMode::Off), ("skip", ReplyMode::SkipsOne)];
    modes.into_iter().find(|(word, _)| is(args, &["client", "reply", word])).map(|(_, mode)| mode)
}

fn reaches(reply: &[u8], wanted: [i64; 2]) -> bool {
    let counts = match Frame::parse(reply) {
        Ok(Some((Frame::Array(counts), _))) => counts,
        Ok(Some((count, _))) => vec![count],
        _ => return false,
    };
    let is_enough =
        |(count, wanted): (&Frame, i64)| matches!(count, Frame::Integer(it) if *it >= wanted);
    wanted.iter().any(|it| *it > 0) && counts.iter().zip(wanted).all(is_enough)
}
