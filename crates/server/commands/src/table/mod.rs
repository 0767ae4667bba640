//! Every command, and finding one by its name.

mod bitmap;
mod connection;
mod functions;
mod generic;
mod geo;
mod hash;
mod list;
mod modules;
mod pubsub;
mod row;
mod scripting;
mod server;
mod set;
mod sorted_set;
mod stream;
mod string;

use lastwrite_resp::Args;

use crate::error::excerpt;
use crate::{Command, Error};

/// By the group that `COMMAND DOCS` gives. Subcommands come right after their command.
const GROUPS: &[(&str, &[Command])] = &[
    ("string", string::COMMANDS),
    ("hash", hash::COMMANDS),
    ("hash", hash::DEADLINES),
    ("list", list::COMMANDS),
    ("set", set::COMMANDS),
    ("stream", stream::COMMANDS),
    ("sorted-set", sorted_set::COMMANDS),
    ("geo", geo::COMMANDS),
    ("bitmap", bitmap::COMMANDS),
    ("hyperloglog", bitmap::HYPERLOGLOG),
    ("bf", modules::BLOOM),
    ("cbf", modules::COUNTING_BLOOM),
    ("cf", modules::CUCKOO),
    ("timeseries", modules::SERIES),
    ("generic", generic::COMMANDS),
    ("pubsub", pubsub::COMMANDS),
    ("scripting", scripting::COMMANDS),
    ("connection", connection::COMMANDS),
    ("transactions", connection::TRANSACTIONS),
    ("server", server::COMMANDS),
    ("scripting", functions::COMMANDS),
];

/// The number of commands and subcommands.
pub const COUNT: usize = {
    let (mut count, mut group) = (0, 0);
    while group < GROUPS.len() {
        count += GROUPS[group].1.len();
        group += 1;
    }
    count
};

static COMMANDS: [Command; COUNT] = {
    let mut all = [GROUPS[0].1[0]; COUNT];
    let (mut index, mut group) = (0, 0);
    while group < GROUPS.len() {
        let (name, mut commands) = GROUPS[group];
        while let [command, rest @ ..] = commands {
            all[index] = Command { index, ..*command };
            all[index].about.group = name;
            (index, commands) = (index + 1, rest);
        }
        group += 1;
    }
    all
};

/// So sparse that nearly every name is found at the first try.
const BUCKETS: usize = (COUNT * 4).next_power_of_two();

#[derive(Clone, Copy)]
struct Bucket {
    index: u16,
    has_subcommands: bool,
}

/// A hash table of the commands that are not subcommands, with linear probing.
static BY_NAME: [Option<Bucket>; BUCKETS] = {
    let mut buckets = [None; BUCKETS];
    let mut index = 0;
    while index < COUNT {
        if !is_subcommand(index) {
            let mut position = hash(COMMANDS[index].name.as_bytes());
            while buckets[position].is_some() {
                position = (position + 1) % BUCKETS;
            }
            let has_subcommands = index + 1 < COUNT && is_subcommand(index + 1);
            buckets[position] = Some(Bucket { index: index as u16, has_subcommands });
        }
        index += 1;
    }
    buckets
};

const fn is_subcommand(index: usize) -> bool {
    let mut name = COMMANDS[index].name.as_bytes();
    while let [byte, rest @ ..] = name {
        if *byte == b'|' {
            return true;
        }
        name = rest;
    }
    false
}

/// The same for either case, and as quick for a long name as for a short one.
#[inline]
const fn hash(name: &[u8]) -> usize {
    let [first, second, .., last] = *name else { return 0 };
    let sample = u32::from_le_bytes([first, second, last, name.len() as u8]) | 0x0020_2020;
    (sample.wrapping_mul(0x9e37_79b1) >> (u32::BITS - BUCKETS.ilog2())) as usize
}

#[inline]
fn bucket(name: &[u8]) -> Option<Bucket> {
    let mut position = hash(name);
    loop {
        let bucket = BY_NAME[position]?;
        if COMMANDS[usize::from(bucket.index)].name.as_bytes().eq_ignore_ascii_case(name) {
            return Some(bucket);
        }
        position = (position + 1) % BUCKETS;
    }
}

/// Every command and subcommand.
pub fn all() -> &'static [Command] {
    &COMMANDS
}

pub(crate) fn subcommands(command: &Command) -> &'static [Command] {
    let after = &COMMANDS[command.index + 1..];
    let is_child = |other: &&Command| other.split_name().is_some_and(|(of, _)| of == command.name);
    &after[..after.iter().take_while(is_child).count()]
}

/// The command that a request names, if the request has as many arguments as it takes.
#[inline]
pub fn lookup(args: Args<'_>) -> Result<&'static Command, Error> {
    let command = resolve(args)?;
    if command.accepts(args.len()) { Ok(command) } else { Err(Error::Arity(command.name)) }
}

/// Like `lookup`, for a node with these settings.
#[inline]
pub fn lookup_as(args: Args<'_>, refuses_later_releases: bool) -> Result<&'static Command, Error> {
    if refuses_later_releases && resolve(args).is_ok_and(Command::is_after_redis_7_2) {
        return Err(unknown_command(args));
    }
    lookup(args)
}

/// The command that a request names.
#[inline]
pub fn resolve(args: Args<'_>) -> Result<&'static Command, Error> {
    let bucket = args.get(0).and_then(bucket).ok_or_else(|| unknown_command(args))?;
    let command = &COMMANDS[usize::from(bucket.index)];
    if bucket.has_subcommands && args.len() > 1 {
        subcommand(command, &args[1])
    } else {
        Ok(command)
    }
}

fn subcommand(command: &Command, name: &[u8]) -> Result<&'static Command, Error> {
    let own_name = |found: &Command| &found.name.as_bytes()[command.name.len() + 1..];
    let found = subcommands(command).iter().find(|sub| own_name(sub).eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        let (name, command) = (excerpt(name, MAX_EXCERPT), command.name.to_ascii_uppercase());
        Error::custom(format!("ERR unknown subcommand '{name}'. Try {command} HELP."))
    })
}

const MAX_EXCERPT: usize = 128;

#[cold]
fn unknown_command(args: Args<'_>) -> Error {
    let name = excerpt(args.get(0).unwrap_or_default(), MAX_EXCERPT);
    let mut rest = String::new();
    for arg in args.skip(1).iter() {
        if rest.len() >= MAX_EXCERPT {
            break;
        }
        rest += &format!("'{}' ", excerpt(arg, MAX_EXCERPT - rest.len()));
    }
    Error::custom(format!("ERR unknown command '{name}', with args beginning with: {rest}"))
}
