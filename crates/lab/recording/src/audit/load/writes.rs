//! Each recorded write, reduced to its times, its status and hashes.

use std::collections::{HashMap, VecDeque};
use std::ops::{Index, Range};
use std::time::Duration;

use lastwrite_commands::Flags;
use lastwrite_history::is_refusal;
use lastwrite_resp::{Args, Frame, parse_i64};
use lastwrite_wire::Commands;

use crate::audit::effects::{self, Change, Deadline, Effect, Scripts, Touch, hash};
use crate::audit::units::Print;
use crate::file::Place;
use crate::record::Moment;

/// So many words are enough to recognise a write that is logged in other words.
const MOST_WORDS: usize = 64;
/// A node that answers anyone this long after a connection has closed is done with its requests.
const TO_NOTICE_A_CLOSE: Duration = Duration::from_millis(100);
const REDIRECTIONS: [&str; 4] = ["MOVED", "ASK", "TRYAGAIN", "NOSCRIPT"];
/// Besides scripts, these may be logged as a deletion.
const MAY_DELETE: [&str; 14] = [
    "",
    "del",
    "expire",
    "expireat",
    "getdel",
    "getex",
    "hdel",
    "migrate",
    "pexpire",
    "pexpireat",
    "restore",
    "spop",
    "unlink",
    "zrangestore",
];

/// Writes are numbered in the order in which they were sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::audit) struct WriteId(pub(in crate::audit) usize);

#[derive(Default)]
pub(in crate::audit) struct Writes {
    pub(in crate::audit) all: Vec<Write>,
    words: Vec<u32>,
    targets: Vec<Target>,
    /// Each flush, with its database unless it is of all.
    pub(in crate::audit) flushes: Vec<(WriteId, Option<u32>)>,
    pub(super) scripts: Scripts,
    print: Print,
    /// How many writes have each word or digest. It is empty unless there are scripts.
    frequencies: HashMap<u32, u8>,
}

pub(in crate::audit) struct Write {
    pub(in crate::audit) connection: usize,
    pub(in crate::audit) request: Place,
    pub(in crate::audit) reply: Option<Place>,
    pub(in crate::audit) sent: Moment,
    /// The node was done with it by then, whether or not it has answered.
    pub(in crate::audit) done: Moment,
    pub(in crate::audit) status: Status,
    pub(in crate::audit) effect: Effect,
    pub(in crate::audit) digest: u64,
    /// Of two requests with the same words that overlap, the one with the lower rank ran first.
    pub(in crate::audit) rank: Option<i64>,
    words: Range<u32>,
    targets: Range<u32>,
    pub(in crate::audit) is_confirmed: bool,
    pub(in crate::audit) is_script: bool,
    pub(in crate::audit) is_sweeping: bool,
    pub(in crate::audit) is_migration: bool,
    pub(in crate::audit) may_block: bool,
    pub(in crate::audit) may_delete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::audit) enum Status {
    Unanswered,
    /// The node's reply was no error, but has not reached the client.
    Undelivered,
    Acknowledged,
    Rejected,
    /// It was rejected because the node took no writes then.
    Refused,
    /// Its library will send it again, elsewhere or in other words.
    Redirected,
    /// The client has asked for no reply.
    Silent,
}

/// A [`Touch`] without its words.
#[derive(Clone, Copy)]
pub(in crate::audit) struct Target {
    pub(in crate::audit) db: u32,
    pub(in crate::audit) key: u64,
    pub(in crate::audit) part: Option<u64>,
    pub(in crate::audit) change: Change,
    /// The key does not expire before this.
    pub(in crate::audit) deadline: Moment,
}

/// One connection's writes that are not settled yet.
pub(super) struct Writer {
    pub(super) connection: usize,
    db: u32,
    unanswered: VecDeque<Request>,
    silent: Vec<Request>,
    undelivered: VecDeque<WriteId>,
    unconfirmed: Vec<WriteId>,
}

struct Request {
    id: WriteId,
    commands: Vec<u8>,
    is_transaction: bool,
}

impl Writer {
    pub(super) fn new(connection: usize) -> Self {
        let (db, unanswered, silent, undelivered, unconfirmed) = Default::default();
        Self { connection, db, unanswered, silent, undelivered, unconfirmed }
    }
}

impl Index<WriteId> for Writes {
    type Output = Write;

    fn index(&self, id: WriteId) -> &Write {
        &self.all[id.0]
    }
}

impl Writes {
    pub(in crate::audit) fn iter(&self) -> impl Iterator<Item = (WriteId, &Write)> {
        self.all.iter().enumerate().map(|(index, write)| (WriteId(index), write))
    }

    pub(in crate::audit) fn words(&self, write: &Write) -> &[u32] {
        &self.words[write.words.start as usize..write.words.end as usize]
    }

    pub(in crate::audit) fn targets(&self, write: &Write) -> &[Target] {
        &self.targets[write.targets.start as usize..write.targets.end as usize]
    }

    pub(in crate::audit) fn frequency(&self, word: u32) -> u8 {
        self.frequencies.get(&word).copied().unwrap_or_default()
    }

    pub(super) fn count_words(&mut self) {
        if self.all.iter().any(|write| write.is_script) {
            for word in self.words.iter().copied().chain(self.all.iter().map(|it| it.digest as u32))
            {
                let count = self.frequencies.entry(word).or_default();
                *count = count.saturating_add(1);
            }
        }
    }

    /// Whether the first is sure to have run before the second, if both have run.
    pub(in crate::audit) fn precedes(&self, first: WriteId, second: WriteId) -> bool {
        let is_queued_before = self[first].connection == self[second].connection && first <= second;
        is_queued_before || self[first].done < self[second].sent
    }

    pub(super) fn on_sent(
        &mut self,
        writer: &mut Writer,
        sent: Moment,
        place: Place,
        commands: &[u8],
        is_transaction: bool,
        wants_reply: bool,
    ) {
        let id = WriteId(self.all.len());
        let request = Request { id, commands: commands.to_vec(), is_transaction };
        match wants_reply {
            true => writer.unanswered.push_back(request),
            false => writer.silent.push(request),
        }
        self.all.push(Write {
            connection: writer.connection,
            request: place,
            reply: None,
            sent,
            done: Moment::NEVER,
            status: if wants_reply { Status::Unanswered } else { Status::Silent },
            effect: Effect::None,
            digest: 0,
            rank: None,
            words: 0..0,
            targets: 0..0,
            is_confirmed: false,
            is_script: false,
            is_sweeping: false,
            is_migration: false,
            may_block: false,
            may_delete: false,
        });
    }

    /// `epoch` is the start of the recording, in microseconds since 1970.
    pub(super) fn on_answered(
        &mut self,
        writer: &mut Writer,
        (at, place): (Moment, Place),
        db: u32,
        head: &[u8],
        epoch: u64,
    ) {
        let Some(request) = writer.unanswered.pop_front() else { return };
        // A reply that is cut short is long, and so neither an error nor empty.
        let whole = Frame::parse(head).ok().flatten().map(|(frame, _)| frame);
        let is_error = head.starts_with(b"-") || head.starts_with(b"!");
        let write = &mut self.all[request.id.0];
        (write.done, write.reply, writer.db) = (at, Some(place), db);
        write.status = match &whole {
            Some(Frame::Error(text)) if is_refusal(text) => Status::Refused,
            Some(Frame::Error(text)) if REDIRECTIONS.iter().any(|it| text.starts_with(it)) => {
                Status::Redirected
            }
            _ if is_error => Status::Rejected,
            _ => Status::Undelivered,
        };
        writer.undelivered.push_back(request.id);
        writer.unconfirmed.push(request.id);
        let replies = match (whole, request.is_transaction) {
            (Some(Frame::Array(replies)), true) => replies,
            (None, true) if !is_error => first_items(head),
            (_, true) => return,
            (Some(reply), false) => vec![reply],
            (None, false) if is_error => vec![Frame::Error(String::new())],
            (None, false) => vec![Frame::Bulk(Vec::new())],
        };
        self.outline(&request, db, &replies, epoch);
    }

    pub(super) fn on_delivered(&mut self, writer: &mut Writer, answers: u32) {
        for id in writer.undelivered.drain(..writer.undelivered.len().min(answers as usize)) {
            let status = &mut self.all[id.0].status;
            *status = if *status == Status::Undelivered { Status::Acknowledged } else { *status };
        }
    }

    pub(super) fn confirm(&mut self, writer: &mut Writer) {
        writer.unconfirmed.drain(..).for_each(|id| self.all[id.0].is_confirmed = true);
    }

    /// `closed` is `None` for a connection that is still open at the end of the recording.
    pub(super) fn close(&mut self, writer: Writer, closed: Option<Moment>, epoch: u64) {
        for request in writer.unanswered.into_iter().chain(writer.silent) {
            self.all[request.id.0].done =
                closed.map_or(Moment::NEVER, |at| at.after(TO_NOTICE_A_CLOSE));
            self.outline(&request, writer.db, &[], epoch);
        }
    }

    /// There may be fewer replies than commands.
    fn outline(&mut self, request: &Request, mut db: u32, replies: &[Frame], epoch: u64) {
        let Self { all, words, targets, flushes, scripts, print, .. } = self;
        let (write, first_target, mut index) = (&mut all[request.id.0], targets.len(), 0);
        print.clear();
        Commands::default().feed(&request.commands, |args, _| {
            let (name, reply) = (effects::name(args), replies.get(index));
            let (effect, has_failed) =
                (scripts.effect(args, reply), matches!(reply, Some(Frame::Error(_))));
            index += 1;
            if name == "select" && !has_failed {
                db = args.get(1).and_then(parse_i64).map_or(db, |number| number as u32);
            }
            let flags = lastwrite_commands::resolve(args).map_or(Flags::empty(), |it| it.flags);
            write.may_block |= flags.contains(Flags::BLOCKING) && !request.is_transaction;
            for touch in effects::touches(args) {
                // A deletion that has found nothing still shows that the client wants nothing there.
                if effect > Effect::None || (touch.change == Change::Removes && !has_failed) {
                    targets.push(Target::of(&touch, db, reply.is_some(), write.sent, epoch));
                }
            }
            if effect == Effect::None {
                return;
            }
            write.effect = write.effect.max(effect);
            write.is_script |= effects::is_script(name);
            write.is_sweeping |= effects::is_sweeping(name);
            write.is_migration |= name == "migrate" || name == "restore-asking";
            write.may_delete |= write.is_script || MAY_DELETE.contains(&name);
            write.rank = rank(name, args, reply).filter(|_| !request.is_transaction);
            if matches!(name, "flushall" | "flushdb") && reply.is_some() {
                flushes.push((request.id, (name == "flushdb").then_some(db)));
            }
            // A script's body and its count of keys are in no log.
            print.add(args, if effects::is_script(name) { 3 } else { 1 });
        });
        if write.is_script {
            replies.iter().for_each(|reply| add_leaves(reply, &mut print.words));
        }
        let first_word = words.len();
        words.extend(print.words.iter().take(MOST_WORDS));
        write.digest = print.digest;
        write.words = first_word as u32..words.len() as u32;
        write.targets = first_target as u32..targets.len() as u32;
    }
}

impl Target {
    /// Without its reply, a command may have failed.
    fn of(touch: &Touch<'_>, db: u32, has_reply: bool, sent: Moment, epoch: u64) -> Self {
        let deadline = touch.deadline.map_or(Moment::NEVER, |deadline| match deadline {
            Deadline::After(span) => sent.after(span),
            Deadline::At(unix) => {
                Moment(0).after(unix.saturating_sub(Duration::from_micros(epoch)))
            }
        });
        let part = touch.part.map(|(_, name)| hash(name)).filter(|_| has_reply);
        let change = if has_reply { touch.change } else { Change::Modifies };
        Self { db, key: hash(touch.key), part, change, deadline }
    }
}

/// Gives the whole items of an array that is cut short.
fn first_items(head: &[u8]) -> Vec<Frame> {
    let mut rest = head.splitn(2, |byte| *byte == b'\n').nth(1).unwrap_or_default();
    let next = || {
        let (item, len) = Frame::parse(rest).ok()??;
        rest = &rest[len..];
        Some(item)
    };
    std::iter::from_fn(next).collect()
}

fn rank(name: &str, args: Args<'_>, reply: Option<&Frame>) -> Option<i64> {
    let Some(Frame::Integer(result)) = reply else { return None };
    let sign = || args.iter().next_back().and_then(parse_i64).map(i64::signum);
    result.checked_mul(match name {
        "incr" | "append" | "lpush" | "rpush" => 1,
        "decr" => -1,
        "incrby" | "hincrby" => sign()?,
        "decrby" => -sign()?,
        _ => return None,
    })
}

/// What a script returns, such as the id of a new job, is often among what it has written.
fn add_leaves(reply: &Frame, words: &mut Vec<u32>) {
    match reply {
        Frame::Bulk(bytes) => words.push(hash(bytes) as u32),
        Frame::Integer(number) => words.push(hash(number.to_string().as_bytes()) as u32),
        Frame::Array(items) => items.iter().for_each(|item| add_leaves(item, words)),
        _ => {}
    }
}
