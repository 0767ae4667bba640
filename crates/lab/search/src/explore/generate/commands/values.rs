//! A word for each name in a usage line. There are few keys and members, so that commands meet.
//!
//! A name that is not listed here gets a small number, and a test tells if that is not enough for
//! its command ever to change anything.

use std::time::Duration;

use lastwrite_commands::{Command, Flags};
use lastwrite_scenario::EPOCH;

use super::Word;
use crate::explore::generate::rng::Rng;

pub(super) const DATABASES: [u32; 4] = [0, 0, 1, 9];
/// It lies after any clock, so that `*` counts on from it, and the next id can be guessed.
const STREAM_TIME: u64 = 9_000_000_000_000;
/// About how long the nodes take to reach time zero.
const WARM_UP_MS: i64 = 1500;
/// What `DUMP` gives for a string, a hash, a set, a list, a sorted set, and a stream with a group.
const PAYLOADS: [&[u8]; 6] = [
    b"\x00\xc0\x0c\x0b\x00\x55\xf5\x45\x22\xa1\x9b\x55\x5c",
    b"\x10\x0c\x0c\x00\x00\x00\x02\x00\x81a\x02\x01\x01\xff\x0b\x00\xed\x79\x2e\x9b\x57\x88\x0d\x52",
    b"\x14\x0c\x0c\x00\x00\x00\x02\x00\x81a\x02\x01\x01\xff\x0b\x00\xe0\x40\xe0\x33\x57\x1b\xb8\x48",
    b"\x12\x01\x02\x0c\x0c\x00\x00\x00\x02\x00\x81a\x02\x01\x01\xff\x0b\x00\xfd\x49\x96\x50\x51\x88\x43\x0c",
    b"\x11\x0f\x0f\x00\x00\x00\x02\x00\x81a\x02\x831.5\x04\xff\x0b\x00\x61\xd3\xd3\x6a\x7d\x11\x94\x11",
    b"\x15\x01\x10\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x01\x1d\x1d\0\0\0\n\0\x01\x01\0\x01\x01\x01\x81a\x02\0\
      \x01\x02\x01\0\x01\0\x01\x81b\x02\x04\x01\xff\x01\x01\x01\x01\x01\0\0\x01\x01\x02g1\x01\x01\x01\x01\
      \0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x01v{\x8c\xcf\xa2\x01\0\0\x01\x01\x02c1v{\x8c\xcf\xa2\x01\0\0v{\x8c\
      \xcf\xa2\x01\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x01\x0b\0\xf9\x95\xf3\x81P\x0bo\xdc",
];
/// What `SCANDUMP` gives for a small filter of each kind.
const BLOOM_CHUNK: &[u8] =
    b"\x07\x81\x97\x0f\xacnZ(\x98\x01\x02\x04\x02\x02\x02\x04\x02\x02\x02\x01\x02\x01\
    \x02\x01\x05\x03A\x12\x08\0\x0b\0\x9as\x80\x9a\xf4\xcf\x04 ";
const CUCKOO_CHUNK: &[u8] =
    b"\x07\x81\x97\x0f\x9c\xb9\xc9(\xa0\x01\x02\x05\x02\x02\x02\x14\x02\x01\x02\x01\
    \x02\0\x02\x01\x02\x01\x05\x04\0\0x\0\0\x0b\0\xff=/\\\xfc\xb4\xbb\x1c";
/// What `FUNCTION DUMP` gives for one library.
const LIBRARIES: &[u8] = b"\xf5=#!lua name=drawn\nredis.register_function('f', function() end)\x0b\x00<\xaa\xa1\xa5\xe1o\x01\xd4";
/// A value that is stored otherwise than it looks, or that a log could spell wrongly.
const ODD_VALUES: [&[u8]; 9] = [
    b"",
    b"007",
    b"-0",
    b"1.5",
    b"\xff\0\r\n",
    b"-32769",
    b"4294967296",
    b"9223372036854775807",
    b"-9223372036854775808",
];
const ODD_FLOATS: [&str; 8] =
    ["0.1", "-0", "inf", "-inf", "1e17", "3.0e-9", "9007199254740993", "0.30000000000000004"];

/// What one run's words have in common.
pub(super) struct Values {
    /// When the command is due.
    pub(super) now: Duration,
    groups: Vec<&'static str>,
    keys_per_group: usize,
    /// How many of a hundred members are numbers, are odd or long, or come by the hundred.
    numbers: u32,
    oddities: u32,
    crowds: u32,
    entries_added: u64,
}

/// What one command's words have in common.
pub(super) struct Request {
    command: &'static Command,
    pub(super) waits: bool,
    /// Every list of its words is this long, so that keys, ids and weights come in equal numbers.
    pub(super) repeats: usize,
    /// Its keys are mostly of this group.
    group: &'static str,
}

impl Values {
    pub(super) fn draw(rng: &mut Rng, groups: Vec<&'static str>) -> Self {
        Self {
            now: Duration::ZERO,
            groups,
            keys_per_group: rng.pick(&[1, 2, 2, 4]),
            numbers: rng.pick(&[20, 60, 100]),
            oddities: rng.pick(&[0, 5, 20]),
            crowds: rng.pick(&[0, 0, 3]),
            entries_added: 0,
        }
    }

    pub(super) fn begin(
        &mut self,
        rng: &mut Rng,
        command: &'static Command,
        waits: bool,
    ) -> Request {
        self.entries_added += u64::from(command.name == "xadd");
        let usage = command.about.usage;
        let adds_members = command.flags.contains(Flags::DENYOOM) && !usage.contains("key...");
        let repeats = match adds_members && rng.chance(self.crowds) {
            // These pass the sizes at which Redis unpacks a collection by default.
            true => rng.pick(&[40, 140, 140, 530]),
            false => rng.pick(&[1, 1, 1, 2, 2, 3, 5]),
        };
        let is_typed = self.groups.contains(&command.about.group);
        let group = if is_typed { command.about.group } else { rng.pick(&self.groups) };
        Request { command, waits, repeats, group }
    }

    /// `token` is the word before it, if the usage line ties the two together.
    pub(super) fn word(
        &self,
        rng: &mut Rng,
        of: &Request,
        token: Option<&str>,
        name: &str,
    ) -> Word {
        match (name, of.command.name) {
            // A sign such as `*` or `~` is typed as it stands.
            _ if !name.contains(char::is_alphabetic) => name.into(),
            ("value", "bitfield") => number(rng, -300, 300).into(),
            ("value" | "element" | "pivot" | "member" | "field" | "item" | "message", _) => {
                self.member(rng, of)
            }
            ("payload", _) => rng.pick(&PAYLOADS).into(),
            ("serialized-value", _) => LIBRARIES.into(),
            ("chunk", "bf.loadchunk") => BLOOM_CHUNK.into(),
            ("chunk", _) => CUCKOO_CHUNK.into(),
            _ => self.text(rng, of, token, name).into(),
        }
    }

    fn text(&self, rng: &mut Rng, of: &Request, token: Option<&str>, name: &str) -> String {
        let (command, group) = (of.command.name, of.command.about.group);
        let wall_ms = EPOCH.0 + WARM_UP_MS + self.now.as_millis() as i64;
        let one_of = |rng: &mut Rng, words: &[&str]| rng.pick(words).to_owned();
        match name {
            "key" | "key1" | "key2" | "source" | "sourcekey" => self.key(rng, of, 3),
            "newkey" | "destination" | "destkey" => self.key(rng, of, 15),
            "index" if group == "list" => number(rng, -3, 3),
            "index" => rng.pick(&DATABASES).to_string(),
            "pattern" => one_of(rng, &["#", "nosort", "k:*", "k:string:*", "k:hash:*->a"]),
            "cursor" => u8::from(command.ends_with("chunk")).to_string(),

            "wait-seconds" => (wait_ms(rng, of) as f64 / 1000.0).to_string(),
            "milliseconds" if token == Some("BLOCK") => wait_ms(rng, of).to_string(),
            "milliseconds" => lifetime_ms(rng).to_string(),
            "seconds" => (lifetime_ms(rng).saturating_add(900) / 1000).to_string(),
            "unix-time-milliseconds" => (wall_ms + lifetime_ms(rng)).to_string(),
            "unix-time-seconds" => ((wall_ms + lifetime_ms(rng)) / 1000).to_string(),
            "ttl" => rng.pick(&[0, 0, 40, 900, 60_000, wall_ms + 900]).to_string(),
            "min-idle-time" => one_of(rng, &["0", "0", "0", "30", "500"]),

            "score" | "amount" | "weight" if rng.chance(self.oddities * 2) => {
                one_of(rng, &ODD_FLOATS)
            }
            "amount" if rng.chance(50) => format!("{}.{}", number(rng, -9, 9), number(rng, 0, 999)),
            "score" | "amount" | "weight" | "increment" | "decrement" => number(rng, -4, 9),
            "from" | "to" if group == "timeseries" => number(rng, 0, 60),
            "min" | "from" if command.ends_with("lex") => one_of(rng, &["-", "[b", "(2"]),
            "max" | "to" if command.ends_with("lex") => one_of(rng, &["+", "[c", "(5"]),
            "min" | "max" => one_of(rng, &["-inf", "+inf", "0", "(2", "5"]),
            "from" => one_of(rng, &["0", "0", "1", "-inf", "-"]),
            "to" => one_of(rng, &["-1", "-1", "3", "+inf", "+"]),
            "start" | "end" => rng.pick(&[0, 0, 1, 2, 3, -1, -1, -2, 100]).to_string(),
            "count" if command == "lrem" => number(rng, -2, 2),
            "count" => rng.pick(&[0, 1, 1, 2, 2, 3, 7, 100, 1000]).to_string(),

            "offset" if rng.chance(self.oddities) => number(rng, 0, 70_000),
            "offset" => number(rng, 0, 20),
            "bit" => number(rng, 0, 1),
            "encoding" => one_of(rng, &["u2", "i5", "u8", "i16", "u63", "i64"]),
            "longitude" | "latitude" => format!("13.{}", number(rng, 0, 99_999)),
            "radius" | "width" | "height" => one_of(rng, &["0", "50", "90000"]),

            "group" => one_of(rng, &["g1", "g1", "g2"]),
            "consumer" => one_of(rng, &["c1", "c2", "c3"]),
            "entry-id" if command == "xadd" => match rng.chance(70) {
                true => format!("{STREAM_TIME}-{}", self.entries_added),
                false => format!("{STREAM_TIME}-*"),
            },
            "entry-id" if command == "xreadgroup" && (of.waits || rng.chance(75)) => ">".into(),
            "entry-id" if command == "xread" && rng.chance(60) => "$".into(),
            "threshold" if rng.chance(60) => number(rng, 0, 9),
            "first-id" | "last-id" | "entry-id" if rng.chance(15) => "0".into(),
            "last-id" if command == "xsetid" => format!("{STREAM_TIME}-{}", self.entries_added),
            "first-id" | "last-id" | "entry-id" | "threshold" => {
                let back = rng.pick(&[2, 6, 30]);
                format!("{STREAM_TIME}-{}", self.entries_added.saturating_sub(rng.0.u64(..back)))
            }

            "rate" => one_of(rng, &["0.1", "0.01"]),
            "timestamp" if rng.chance(10) => "*".into(),
            "timestamp" => number(rng, 0, 60),
            "policy" => one_of(rng, &["BLOCK", "FIRST", "LAST", "MIN", "MAX", "SUM"]),
            "library-name" => "drawn".into(),
            "function-code" => format!(
                "#!lua name=drawn\nredis.register_function('f', function() return {} end)",
                rng.below(9)
            ),
            _ => number(rng, 1, 4),
        }
    }

    /// Of a hundred keys, `strays` may be of another type than the command wants.
    fn key(&self, rng: &mut Rng, of: &Request, strays: u32) -> String {
        let group = if rng.chance(strays) { rng.pick(&self.groups) } else { of.group };
        format!("k:{group}:{}", rng.below(self.keys_per_group))
    }

    fn member(&self, rng: &mut Rng, of: &Request) -> Word {
        if of.repeats > 10 {
            let prefix = if rng.chance(self.numbers) { "" } else { "m" };
            return format!("{prefix}{}", rng.below(of.repeats * 8)).into();
        }
        match rng.chance(self.oddities) {
            true if rng.chance(60) => rng.pick(&ODD_VALUES).into(),
            // These pass the lengths at which a value is embedded, packed, or given a list's own node.
            true => b"long".repeat(rng.pick(&[12, 17, 17, 17, 40, 40, 2100])),
            false if rng.chance(self.numbers) => number(rng, 0, 7).into(),
            false => rng.pick(&["a", "b", "c", "d"]).into(),
        }
    }
}

/// Some are over at once, most end during the run, and the rest outlast it.
fn lifetime_ms(rng: &mut Rng) -> i64 {
    let longest = rng.pick(&[-2000, 30, 300, 300, 2000, 2000, 6000, 100_000_000]);
    if longest < 0 { rng.0.i64(longest..=0) } else { rng.0.i64(1..=longest) }
}

fn wait_ms(rng: &mut Rng, of: &Request) -> u64 {
    if of.waits { rng.pick(&[100, 400, 400, 1500, 1500, 0]) } else { 10 }
}

fn number(rng: &mut Rng, least: i64, most: i64) -> String {
    rng.0.i64(least..=most).to_string()
}
