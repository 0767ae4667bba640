//! The outline by which a write is recognised again.

use lastwrite_commands::{Flags, resolve, written_keys};
use lastwrite_resp::{Args, Frame, parse_i64};
use lastwrite_store::DbIndex;
use lastwrite_wire::is;

use crate::ledger::KeyId;

/// A server logs these under their own names, if at all. Any other may be logged as its effects.
const LOGGED_BY_NAME: [&str; 22] = [
    "append", "decr", "decrby", "del", "flushall", "flushdb", "hdel", "hincrby", "hset", "incr",
    "incrby", "lpush", "mset", "persist", "rpush", "sadd", "set", "srem", "swapdb", "unlink",
    "xadd", "zadd",
];
/// Besides scripts, only these may be logged as a `DEL`.
const MAY_DELETE: [&str; 9] =
    ["expire", "expireat", "getdel", "getex", "migrate", "pexpire", "pexpireat", "restore", "spop"];
/// Unless one of these answers nil or nothing, it has taken something.
const POPS: [&str; 17] = [
    "blmove",
    "blmpop",
    "blpop",
    "brpop",
    "brpoplpush",
    "bzmpop",
    "bzpopmax",
    "bzpopmin",
    "getdel",
    "lmove",
    "lmpop",
    "lpop",
    "rpop",
    "rpoplpush",
    "zmpop",
    "zpopmax",
    "zpopmin",
];
const SCRIPTS: [&str; 3] = ["eval", "evalsha", "fcall"];
const MOST_PAIRS: usize = 4096;

/// One command or transaction.
#[derive(Clone, Default)]
pub(super) struct Unit {
    touches: Vec<Touch>,
    /// A hash of all the words.
    digest: u64,
    pub(super) len: u64,
    pub(super) may_block: bool,
    pub(super) is_script: bool,
    may_be_logged_as_deletion: bool,
    /// An option lets it answer as if it had written, and yet change nothing.
    is_conditional: bool,
    /// It can write and yet answer nil, as a script can, or a command that gives the old value.
    pub(super) may_answer_nil: bool,
    /// Which commands of a transaction are writes.
    queued: Option<Vec<bool>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Touch {
    /// It is `None` for a command that is not in `LOGGED_BY_NAME`.
    name: Option<&'static str>,
    key: Option<KeyId>,
    /// This is a hash of its command's words, if a server logs those as they are.
    verbatim: Option<u64>,
    is_pop: bool,
}

/// How well a logged unit fits a request. The best comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// A script can write keys that it has not declared.
    Script,
    Key,
    Name,
    Words,
}

/// Follows `SELECT`, and joins the commands of a transaction.
#[derive(Default)]
pub(super) struct Units {
    pub(super) db: u32,
    transaction: Option<Unit>,
}

impl Units {
    pub(super) fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Returns the unit that the command completes, which may write nothing.
    pub(super) fn add(&mut self, args: Args<'_>) -> Option<Unit> {
        if is(args, &["multi"]) {
            self.transaction
                .get_or_insert_with(|| Unit { queued: Some(Vec::new()), ..Unit::default() });
            return None;
        } else if is(args, &["exec"]) {
            return Some(self.transaction.take().unwrap_or_default());
        } else if is(args, &["discard"]) {
            self.transaction = None;
        } else if is(args, &["select"]) {
            let index = args.get(1).and_then(parse_i64).and_then(|it| it.try_into().ok());
            self.db = index.unwrap_or(self.db);
        }
        let (mut alone, db) = (Unit::default(), DbIndex(self.db));
        let unit = self.transaction.as_mut().unwrap_or(&mut alone);
        let before = unit.touches.len();
        unit.add(args, db);
        unit.queued.iter_mut().for_each(|queued| queued.push(unit.touches.len() > before));
        self.transaction.is_none().then_some(alone)
    }
}

/// The table has the keys of `XREADGROUP` as only read, though their groups change.
fn streams(args: Args<'_>) -> Vec<&[u8]> {
    let words = args.iter().skip(4).skip_while(|it| !it.eq_ignore_ascii_case(b"streams"));
    let mut keys_and_ids = Vec::from_iter(words.skip(1));
    keys_and_ids.truncate(keys_and_ids.len() / 2);
    keys_and_ids
}

impl Unit {
    fn add(&mut self, args: Args<'_>, db: DbIndex) {
        let command = args.get(0).and_then(|_| resolve(args).ok());
        self.may_block |= command.is_some_and(|it| it.flags.contains(Flags::BLOCKING))
            || is(args, &["wait"])
            || is(args, &["waitaof"]);
        let keys = match command {
            Some(it) if it.name == "xreadgroup" => streams(args),
            Some(it) if it.flags.contains(Flags::WRITE) || SCRIPTS.contains(&it.name) => {
                written_keys(args)
            }
            // A later release has commands that we do not know, most of them with the key first.
            None if args.len() > 2 && !args.at(0).starts_with(b"#") => vec![args.at(1)],
            _ => return,
        };
        self.is_script |= command.is_some_and(|it| SCRIPTS.contains(&it.name));
        self.may_be_logged_as_deletion |=
            self.is_script || command.is_none_or(|it| MAY_DELETE.contains(&it.name));
        let has =
            |option: &str| args.iter().skip(2).any(|it| it.eq_ignore_ascii_case(option.as_bytes()));
        let is_dated = is(args, &["set"]) && (has("exat") || has("pxat"));
        self.may_be_logged_as_deletion |= is_dated;
        self.is_conditional |=
            is_dated || (is(args, &["set"]) && has("get")) || (is(args, &["zadd"]) && has("incr"));
        self.may_answer_nil |=
            self.is_script || is(args, &["getset"]) || (is(args, &["set"]) && has("get"));
        let name = command.map(|it| it.name).filter(|name| LOGGED_BY_NAME.contains(name));
        let ids = keys.iter().map(|key| Some(KeyId::of_name(db, key)));
        let keys = ids.chain(keys.is_empty().then_some(None));
        let mut digest = crc64::crc64(0, command.map_or("", |it| it.name).as_bytes());
        for word in args.iter().skip(1) {
            digest = crc64::crc64(digest ^ word.len() as u64, word);
            self.len += word.len() as u64;
        }
        self.digest = crc64::crc64(self.digest, &digest.to_le_bytes());
        // A log has absolute deadlines and chosen ids, and Valkey logs a field's new value.
        let is_reworded =
            matches!((name, args.len()), (None | Some("xadd" | "hincrby"), _) | (Some("set"), 4..));
        let (verbatim, is_pop) =
            ((!is_reworded).then_some(digest), command.is_some_and(|it| POPS.contains(&it.name)));
        self.touches.extend(keys.map(|key| Touch { name, key, verbatim, is_pop }));
    }

    pub(super) fn is_write(&self) -> bool {
        !self.touches.is_empty()
    }

    /// Whether it is logged under its own name, and its reply tells whether it has changed anything.
    pub(super) fn is_plain(&self) -> bool {
        !self.is_conditional && self.touches.iter().all(|touch| touch.name.is_some())
    }

    /// Whether a reply that is neither empty nor an error proves that it has changed something.
    pub(super) fn has_telling_reply(&self) -> bool {
        !self.is_conditional && self.touches.iter().all(|it| it.name.is_some() || it.is_pop)
    }

    /// Gives the parts of its reply that answer a write.
    pub(super) fn answers_to_writes<'a>(&self, reply: &'a Frame) -> Vec<&'a Frame> {
        match (&self.queued, reply) {
            (Some(queued), Frame::Array(items)) => {
                items.iter().zip(queued).filter_map(|(it, writes)| writes.then_some(it)).collect()
            }
            _ => vec![reply],
        }
    }

    pub(super) fn may_be_reworded(&self) -> bool {
        self.touches.iter().any(|touch| touch.verbatim.is_none())
    }

    /// A server logs such a unit of its own accord, when keys or fields expire.
    pub(super) fn only_deletes(&self) -> bool {
        self.touches.iter().all(|touch| matches!(touch.name, Some("del" | "unlink" | "hdel")))
    }

    /// A server logs such a unit of its own accord, when a key expires or is evicted.
    pub(super) fn is_lone_deletion(&self) -> bool {
        self.touches.len() == 1 && self.has_deletion()
    }

    pub(super) fn has_deletion(&self) -> bool {
        self.touches.iter().any(|touch| matches!(touch.name, Some("del" | "unlink")))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = KeyId> {
        self.touches.iter().filter_map(|touch| touch.key)
    }

    pub(super) fn has_same_words(&self, other: &Self) -> bool {
        self.digest == other.digest && self.touches == other.touches
    }

    /// A script can write keys that it has not declared, and in any database.
    pub(super) fn may_be_effect_of(&self, request: &Self) -> bool {
        request.is_script && !self.is_lone_deletion()
    }

    pub(super) fn likeness_or_effect(&self, request: &Self) -> Option<Likeness> {
        self.likeness(request).or(self.may_be_effect_of(request).then_some(Likeness::Script))
    }

    /// Returns `None` if this logged unit cannot stem from the request.
    pub(super) fn likeness(&self, request: &Self) -> Option<Likeness> {
        if self.is_write() && self.has_same_words(request) {
            return Some(Likeness::Words);
        }
        let pairs =
            self.touches.iter().flat_map(|ours| request.touches.iter().map(move |it| (ours, it)));
        let likeness = |(logged, asked): (&Touch, &Touch)| match (asked.name, asked.key) {
            (None, None) if request.is_script => {
                (!self.is_lone_deletion()).then_some(Likeness::Script)
            }
            _ if logged.key != asked.key => None,
            (Some("hincrby"), _) if matches!(logged.name, None | Some("hset")) => {
                Some(Likeness::Key)
            }
            _ if logged.name != asked.name => {
                let fits = !self.is_lone_deletion() || request.may_be_logged_as_deletion;
                (fits
                    && (asked.name.is_none()
                        || (request.is_conditional && self.is_lone_deletion())))
                .then_some(Likeness::Key)
            }
            _ if asked.verbatim.is_some_and(|it| logged.verbatim != Some(it)) => None,
            (None, _) => Some(Likeness::Key),
            _ => Some(Likeness::Name),
        };
        // The first keys of a large command are enough to tell it by.
        pairs.take(MOST_PAIRS).filter_map(likeness).max()
    }
}
