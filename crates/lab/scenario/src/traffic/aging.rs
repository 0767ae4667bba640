//! What a command does to the deadlines of the keys that it writes.

use lastwrite_resp::{Args, parse_i64};

use super::mentions;

/// These never remove their key, and so its deadline stays.
const GROWING: [&str; 21] = [
    "append",
    "decr",
    "decrby",
    "geoadd",
    "hincrby",
    "hincrbyfloat",
    "hmset",
    "hset",
    "hsetnx",
    "incr",
    "incrby",
    "incrbyfloat",
    "lpush",
    "pfadd",
    "rpush",
    "sadd",
    "setbit",
    "setrange",
    "xadd",
    "zadd",
    "zincrby",
];
/// A script that has none of these in its text sets no deadline.
const DATING_WORDS: [&str; 8] =
    ["expire", "etex", "'ex'", "\"ex\"", "'px'", "\"px\"", "xat", "restore"];
/// Nor one on a field, without one of these.
const FIELD_DATING_WORDS: [&str; 4] = ["hexpire", "hpexpire", "hgetex", "hsetex"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    AfterMs(i64),
    AtUnixMs(i64),
}

/// `Replaces` and `Dates` hold unless the reply is nil, 0 or an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aging {
    /// Neither the old value nor the old deadline stays.
    Replaces(Option<Deadline>),
    /// The value stays, with this deadline or without any.
    Dates(Option<Deadline>),
    Grows,
    /// It may give a deadline to the key: this one, if that is known.
    MayDate(Option<Deadline>),
    /// The same for fields of a hash, which goes with the last of them.
    MayDateFields(Option<Deadline>),
    /// It may remove the key, and its deadline with it.
    MayClear,
}

/// A command that takes a value to another key, with its deadline. Each key has its database.
#[derive(Debug, PartialEq, Eq)]
pub struct Move {
    /// Which command of the write it is, not counting `MULTI`.
    pub command: usize,
    pub from: (u32, Vec<u8>),
    pub to: (u32, Vec<u8>),
    pub is_copy: bool,
}

impl Move {
    pub(super) fn of(command: usize, name: &str, args: Args<'_>, db: u32) -> Option<Self> {
        let db_at = |index| u32::try_from(parse_i64(args.get(index)?)?).ok();
        let (to_db, to) = match name {
            "rename" | "renamenx" => (db, args.get(2)?),
            "move" => (db_at(2)?, args.get(1)?),
            "copy" => {
                let option = (3..args.len()).find(|it| args.at(*it).eq_ignore_ascii_case(b"db"));
                (option.map_or(Some(db), |it| db_at(it + 1))?, args.get(2)?)
            }
            _ => return None,
        };
        let (from, to) = ((db, args.at(1).to_vec()), (to_db, to.to_vec()));
        (from != to).then_some(Self { command, from, to, is_copy: name == "copy" })
    }
}

impl Aging {
    pub(super) fn of(name: &str, args: Args<'_>) -> Self {
        let position = |from: usize, option: &str| {
            (from..args.len()).find(|it| args.at(*it).eq_ignore_ascii_case(option.as_bytes()))
        };
        let number = |index: usize| args.get(index).and_then(parse_i64);
        let option = |from| {
            let units = ["ex", "px", "exat", "pxat"].into_iter();
            let (index, unit) = units.filter_map(|it| Some((position(from, it)?, it))).min()?;
            deadline(unit, number(index + 1)?)
        };
        let second = |unit| number(2).and_then(|amount| deadline(unit, amount));
        let unit_in_name = match (name.contains("pexpire"), name.ends_with("at")) {
            (false, false) => "ex",
            (true, false) => "px",
            (false, true) => "exat",
            (true, true) => "pxat",
        };
        let script = args.get(1).unwrap_or_default();
        let may_date = |it: Option<Deadline>| it.map_or(Self::MayClear, |_| Self::MayDate(it));
        let may_date_fields =
            |it: Option<_>| it.map_or(Self::MayClear, |_| Self::MayDateFields(it));
        let has_any = |words: &[&str]| words.iter().any(|word| mentions(script, word));
        match name {
            // The old value is its reply, whether it has written or not.
            "set" if position(3, "get").is_some() => may_date(option(3)),
            "set" if position(3, "keepttl").is_some() => Self::Grows,
            "set" => Self::Replaces(option(3)),
            "setex" => Self::Replaces(second("ex")),
            "psetex" => Self::Replaces(second("px")),
            "msetex" => {
                let keys = number(1).and_then(|it| usize::try_from(it).ok()).unwrap_or(0);
                let deadline = option(keys.saturating_mul(2).saturating_add(2));
                deadline.map_or(Self::MayClear, |_| Self::Replaces(deadline))
            }
            "del" | "getdel" | "mset" | "msetnx" | "setnx" | "unlink" => Self::Replaces(None),
            "expire" | "expireat" | "pexpire" | "pexpireat" => Self::Dates(second(unit_in_name)),
            "getex" if args.len() > 2 => Self::Dates(option(2)),
            "persist" => Self::Dates(None),
            "hexpire" | "hexpireat" | "hpexpire" | "hpexpireat" => {
                may_date_fields(second(unit_in_name))
            }
            "hgetex" | "hsetex" => may_date_fields(option(2)),
            "restore" if number(2) != Some(0) => {
                may_date(second(if position(4, "absttl").is_some() { "pxat" } else { "px" }))
            }
            "eval" if has_any(&FIELD_DATING_WORDS) => Self::MayDateFields(None),
            "eval" if has_any(&DATING_WORDS) => Self::MayDate(None),
            _ if GROWING.contains(&name) => Self::Grows,
            _ => Self::MayClear,
        }
    }

    pub fn may_set_deadline(self) -> bool {
        !matches!(self, Self::Replaces(None) | Self::Dates(None) | Self::Grows | Self::MayClear)
    }
}

/// `unit` is the option that `SET` has for it.
fn deadline(unit: &str, amount: i64) -> Option<Deadline> {
    let ms = amount.checked_mul(if unit.starts_with('p') { 1 } else { 1000 })?;
    Some(if unit.ends_with("at") { Deadline::AtUnixMs(ms) } else { Deadline::AfterMs(ms) })
}
