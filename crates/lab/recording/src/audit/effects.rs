//! What a command has done to which keys, as far as its words and its reply tell.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::time::Duration;

use lastwrite_commands::{Flags, resolve, written_keys};
use lastwrite_resp::{Args, Frame, OwnedArgs, parse_i64};
use lastwrite_wire::is;
use sha1::{Digest, Sha1};

/// A reply of 0 or less from one of these means that it has changed nothing.
const IDLE_AT_ZERO: [&str; 35] = [
    "copy",
    "del",
    "expire",
    "expireat",
    "hdel",
    "hsetex",
    "hsetnx",
    "linsert",
    "lpushx",
    "lrem",
    "move",
    "msetex",
    "msetnx",
    "persist",
    "pexpire",
    "pexpireat",
    "pfadd",
    "renamenx",
    "rpushx",
    "sadd",
    "setnx",
    "smove",
    "srem",
    "unlink",
    "xack",
    "xdel",
    "xtrim",
    "zrem",
    "zremrangebylex",
    "zremrangebyrank",
    "zremrangebyscore",
    "xgroup|createconsumer",
    "xgroup|destroy",
    "bf.add",
    "cf.del",
];
const NOT_IN_OUR_TABLE: [&str; 3] = ["fcall", "migrate", "restore-asking"];
/// These may change nothing, whatever they reply.
const MAY_BE_IDLE: [&str; 17] = [
    "bitfield",
    "geoadd",
    "getex",
    "hexpire",
    "hexpireat",
    "hgetdel",
    "hgetex",
    "hpersist",
    "hpexpire",
    "hpexpireat",
    "ltrim",
    "setbit",
    "xackdel",
    "xautoclaim",
    "xclaim",
    "xdelex",
    "xreadgroup",
];
/// These write only with one of those words.
const READ_WITHOUT: [(&[&str], &[&str]); 3] = [
    (&["sort", "georadius", "georadiusbymember"], &["store", "storedist"]),
    (&["bitfield"], &["set", "incrby"]),
    (&["getex", "hgetex"], &["ex", "px", "exat", "pxat", "persist"]),
];

/// From least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    None,
    Possible,
    Sure,
}

/// A key, or one field or member of it, and what becomes of that.
pub(super) struct Touch<'a> {
    pub(super) key: &'a [u8],
    pub(super) part: Option<(Collection, &'a [u8])>,
    pub(super) change: Change,
    pub(super) deadline: Option<Deadline>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Collection {
    Hash,
    Set,
    SortedSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    /// `value` is a [`hash`]. A write is blind if it would have been the same on any earlier data.
    Sets {
        value: u64,
        is_blind: bool,
    },
    Removes,
    /// It changes only the deadline.
    Expires,
    /// Its result depends on what was there.
    Modifies,
}

#[derive(Clone, Copy)]
pub(super) enum Deadline {
    After(Duration),
    /// This counts from 1970.
    At(Duration),
}

/// Tells the scripts that cannot write.
#[derive(Default)]
pub(super) struct Scripts {
    /// The keys are hashes of bodies, and of their SHA1s.
    is_read_only: HashMap<u64, bool>,
}

pub(super) fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

pub(super) fn hash_of_score(text: &[u8]) -> Option<u64> {
    Some((str::from_utf8(text).ok()?.parse::<f64>().ok()? + 0.0).to_bits())
}

/// It is empty for a command that only a later release or a module has.
pub(super) fn name(args: Args<'_>) -> &'static str {
    let other = || NOT_IN_OUR_TABLE.into_iter().find(|name| is(args, &[name])).unwrap_or_default();
    resolve(args).map_or_else(|_| other(), |command| command.name)
}

pub(super) fn is_script(name: &str) -> bool {
    matches!(name, "eval" | "evalsha" | "fcall")
}

/// Whether the command can change keys that it does not name, or in another database.
pub(super) fn is_sweeping(name: &str) -> bool {
    is_script(name) || matches!(name, "" | "flushall" | "flushdb" | "swapdb" | "move" | "copy")
}

fn has_option(args: Args<'_>, from: usize, words: &[&str]) -> bool {
    (from..args.len()).any(|at| words.iter().any(|word| is(args.skip(at), &[word])))
}

impl Scripts {
    pub(super) fn learn(&mut self, body: &[u8]) -> bool {
        if let Some(known) = self.is_read_only.get(&hash(body)) {
            return *known;
        }
        let sha = String::from_iter(Sha1::digest(body).iter().map(|byte| format!("{byte:02x}")));
        let is_read_only = only_reads(body);
        self.is_read_only.extend([body, sha.as_bytes()].map(|it| (hash(it), is_read_only)));
        is_read_only
    }

    /// `reply` is `None` if it is not known.
    pub(super) fn effect(&mut self, args: Args<'_>, reply: Option<&Frame>) -> Effect {
        let (name, second) = (name(args), args.get(1).unwrap_or_default());
        let is_read = match name {
            "ping" | "select" => true,
            _ if args.is_empty() => true,
            "eval" => self.learn(second),
            "evalsha" => self.is_read_only.get(&hash(second)) == Some(&true),
            _ => (READ_WITHOUT.iter())
                .any(|(names, words)| names.contains(&name) && !has_option(args, 2, words)),
        };
        let gives_old_value = name == "getset" || (name == "set" && has_option(args, 3, &["get"]));
        match reply {
            _ if is_read => Effect::None,
            // A script keeps what it wrote before an error.
            Some(Frame::Error(text)) if is_script(name) && !text.starts_with("NOSCRIPT") => {
                if lastwrite_history::is_refusal(text) {
                    Effect::None
                } else {
                    Effect::Possible
                }
            }
            Some(Frame::Error(_)) => Effect::None,
            _ if is_script(name) || name.is_empty() => Effect::Possible,
            Some(reply) if gives_old_value => {
                let idle_option = if *reply == Frame::Null { "xx" } else { "nx" };
                if has_option(args, 3, &[idle_option]) { Effect::None } else { Effect::Sure }
            }
            Some(Frame::Null) => Effect::None,
            Some(Frame::Array(items) | Frame::Set(items)) if items.is_empty() => Effect::None,
            Some(Frame::Array(parts))
                if name == "xautoclaim" && parts.get(1) == Some(&Frame::Array(Vec::new())) =>
            {
                Effect::None
            }
            Some(Frame::Integer(..=0)) if IDLE_AT_ZERO.contains(&name) => Effect::None,
            Some(Frame::Simple(text)) if text == "NOKEY" => Effect::None,
            Some(Frame::Integer(0)) if name == "zadd" || name.ends_with("store") => {
                Effect::Possible
            }
            Some(_) if name == "xreadgroup" && has_option(args, 4, &[">"]) => Effect::Sure,
            Some(_) if !MAY_BE_IDLE.contains(&name) => Effect::Sure,
            _ => Effect::Possible,
        }
    }
}

/// Whether every `call` in the script is spelt out with a command that writes nothing.
fn only_reads(body: &[u8]) -> bool {
    let is_read = |rest: &str| {
        let rest = rest.trim_start().strip_prefix('(')?.trim_start().strip_prefix(['"', '\''])?;
        let (name, rest) = rest.split_once(['"', '\''])?;
        let name = OwnedArgs::from_iter([name.as_bytes()]);
        let is_whole = rest.trim_start().starts_with([',', ')']);
        let command = resolve(name.args()).ok().filter(|_| is_whole)?;
        Some(command.flags.contains(Flags::READONLY) || ["time", "publish"].contains(&command.name))
    };
    String::from_utf8_lossy(body).split("call").skip(1).all(|rest| is_read(rest) == Some(true))
}

/// Lists what the command touches if it has an effect.
pub(super) fn touches<'a>(args: Args<'a>) -> Vec<Touch<'a>> {
    let (name, key) = (name(args), args.get(1).unwrap_or_default());
    let touch = |key, change| Touch { key, part: None, change, deadline: None };
    let sets = |value, is_blind| Change::Sets { value: hash(value), is_blind };
    let part = |kind, name, change| Touch { part: Some((kind, name)), ..touch(key, change) };
    let pairs = |from| args.skip(from).iter().step_by(2).zip(args.skip(from + 1).iter().step_by(2));
    let members = |kind, change| args.skip(2).iter().map(|it| part(kind, it, change)).collect();
    let value = |index| args.get(index).unwrap_or_default();
    match name {
        "set" if !has_option(args, 3, &["keepttl", "ifeq", "ifne", "ifdeq", "ifdne"]) => {
            let change = sets(value(2), !has_option(args, 3, &["nx", "xx"]));
            let deadline = (3..args.len()).find_map(|at| deadline(value(at), value(at + 1)));
            vec![Touch { deadline, ..touch(key, change) }]
        }
        "setex" | "psetex" => {
            let deadline = deadline(if name == "setex" { b"ex" } else { b"px" }, value(2));
            vec![Touch { deadline, ..touch(key, sets(value(3), true)) }]
        }
        "getset" | "mset" | "setnx" | "msetnx" => {
            pairs(1).map(|(key, value)| touch(key, sets(value, !name.ends_with("nx")))).collect()
        }
        "del" | "unlink" | "getdel" => {
            args.skip(1).iter().map(|key| touch(key, Change::Removes)).collect()
        }
        "expire" | "pexpire" | "expireat" | "pexpireat" => {
            let unit = name.replace("pexpire", "px").replace("expire", "ex");
            vec![Touch {
                deadline: deadline(unit.as_bytes(), value(2)),
                ..touch(key, Change::Expires)
            }]
        }
        "hset" | "hmset" | "hsetnx" => pairs(2)
            .map(|(field, value)| part(Collection::Hash, field, sets(value, name != "hsetnx")))
            .collect(),
        "hdel" => members(Collection::Hash, Change::Removes),
        "sadd" => members(Collection::Set, sets(b"", true)),
        "srem" => members(Collection::Set, Change::Removes),
        "zrem" => members(Collection::SortedSet, Change::Removes),
        "zadd" if hash_of_score(value(2)).is_some() => pairs(2)
            .map(|(score, member)| {
                let value = hash_of_score(score).unwrap_or_default();
                part(Collection::SortedSet, member, Change::Sets { value, is_blind: true })
            })
            .collect(),
        "" | "restore-asking" => vec![touch(key, Change::Modifies)],
        // It changes its groups, though its keys are declared as only read.
        "xreadgroup" => {
            let streams = (4..args.len()).find(|at| is(args.skip(*at), &["streams"]));
            let names = args.skip(streams.map_or(args.len(), |at| at + 1));
            names.iter().take(names.len() / 2).map(|key| touch(key, Change::Modifies)).collect()
        }
        "fcall" => {
            let count = parse_i64(value(2)).unwrap_or_default().max(0) as usize;
            args.skip(3).iter().take(count).map(|key| touch(key, Change::Modifies)).collect()
        }
        // The recorder has taken its options out.
        "migrate" => {
            let keys =
                args.get(3).filter(|key| !key.is_empty()).into_iter().chain(args.skip(7).iter());
            keys.map(|key| touch(key, Change::Modifies)).collect()
        }
        _ => written_keys(args).into_iter().map(|key| touch(key, Change::Modifies)).collect(),
    }
}

fn deadline(unit: &[u8], amount: &[u8]) -> Option<Deadline> {
    let amount = parse_i64(amount)?.max(0).unsigned_abs();
    Some(match &unit.to_ascii_lowercase()[..] {
        b"ex" => Deadline::After(Duration::from_secs(amount)),
        b"px" => Deadline::After(Duration::from_millis(amount)),
        b"exat" => Deadline::At(Duration::from_secs(amount)),
        b"pxat" => Deadline::At(Duration::from_millis(amount)),
        _ => return None,
    })
}
