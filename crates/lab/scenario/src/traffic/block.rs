//! What a blocking command waits for.

use std::str::FromStr;
use std::time::Duration;

use lastwrite_commands::{Command, Flags};

#[derive(Debug, PartialEq, Eq)]
pub struct Block {
    /// Something in any one of them ends the wait.
    pub keys: Vec<Awaited>,
    /// It is `None` if the command waits for ever.
    pub timeout: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Awaited {
    pub db: u32,
    pub key: Vec<u8>,
    pub wanted: Wanted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    ListElement,
    /// It is of a sorted set.
    Member,
    /// The stream's entry is added after the command has begun to wait.
    NewEntry,
    /// The id has its time in the upper half.
    EntryAfter(u128),
    /// This group has not been given the entry.
    EntryFor(Vec<u8>),
}

/// No run lasts as long, and any time of a run can still be added to it.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

impl Block {
    /// There is none if the command does not wait, or if the server will refuse its arguments.
    pub(super) fn of(command: &Command, words: &[Vec<u8>], db: u32) -> Option<Self> {
        if !command.flags.contains(Flags::BLOCKING) {
            return None;
        }
        let (keys, seconds) = match (command.name, &words[1..]) {
            ("xread", options) => return Self::on_streams(None, options, db),
            ("xreadgroup", [_, group, _, options @ ..]) => {
                return Self::on_streams(Some(group), options, db);
            }
            ("blmove" | "brpoplpush", [source, .., seconds]) => {
                (std::slice::from_ref(source), seconds)
            }
            ("blmpop" | "bzmpop", [seconds, count, rest @ ..]) => {
                (rest.get(..number(count)?)?, seconds)
            }
            (_, [keys @ .., seconds]) => (keys, seconds),
            _ => return None,
        };
        let wanted =
            if command.about.group == "list" { Wanted::ListElement } else { Wanted::Member };
        let keys = keys.iter().map(|key| Awaited { db, key: key.clone(), wanted: wanted.clone() });
        Some(Self::new(keys.collect(), Duration::try_from_secs_f64(number(seconds)?).ok()?))
    }

    fn on_streams(group: Option<&Vec<u8>>, words: &[Vec<u8>], db: u32) -> Option<Self> {
        let after = |words: &[Vec<u8>], name: &str| {
            words.iter().position(|it| it.eq_ignore_ascii_case(name.as_bytes())).map(|it| it + 1)
        };
        let (options, streams) = words.split_at(after(words, "streams")?);
        let timeout = Duration::from_millis(number(options.get(after(options, "block")?)?)?);
        let (keys, ids) = streams.split_at(streams.len() / 2);
        let awaited = keys.iter().zip(ids).filter_map(|(key, id)| {
            let wanted = match (group, id.as_slice()) {
                (Some(group), b">") => Wanted::EntryFor(group.clone()),
                (None, b"$") => Wanted::NewEntry,
                (None, id) => Wanted::EntryAfter(stream_id(id)?),
                (Some(_), _) => return None,
            };
            Some(Awaited { db, key: key.clone(), wanted })
        });
        Some(Self::new(awaited.collect(), timeout))
    }

    fn new(keys: Vec<Awaited>, timeout: Duration) -> Self {
        Self { keys, timeout: (!timeout.is_zero()).then_some(timeout.min(LONGEST_TIMEOUT)) }
    }
}

fn stream_id(word: &[u8]) -> Option<u128> {
    let mut parts = word.splitn(2, |byte| *byte == b'-').map(number::<u64>);
    let (ms, sequence) = (parts.next()??, parts.next().unwrap_or(Some(0))?);
    Some(u128::from(ms) << 64 | u128::from(sequence))
}

fn number<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}
