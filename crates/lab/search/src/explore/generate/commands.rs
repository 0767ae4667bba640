//! Clients that send whatever the command table has, so that a new command is searched as soon as it
//! has a row there.

mod arguments;
mod values;

use std::time::Duration;

use lastwrite_commands::{Command, Flags, Handler, written_keys};
use lastwrite_resp::{OwnedArgs, quote};
use lastwrite_scenario::builder::Client;
use toml::Value;

use self::values::Values;
use super::rng::Rng;
use crate::explore::Subject;

type Word = Vec<u8>;

/// Their commands fit keys of any type, or have none.
const UNTYPED_GROUPS: [&str; 4] = ["generic", "server", "scripting", "pubsub"];
/// These write nothing, and yet are replicated.
const RELAYED: [&str; 2] = ["publish", "spublish"];
/// More would make the file hard to shrink, and a run slow.
const MOST_REQUESTS: u64 = 600;
const WAITER_RATE: u64 = 10;

/// Lists the write commands that the subject may have.
pub(in crate::explore) fn writes(is_binary: bool) -> impl Iterator<Item = &'static Command> {
    table(is_binary).filter(|command| command.flags.contains(Flags::WRITE))
}

/// A read matters too, since it deletes the keys that it finds due.
fn table(is_binary: bool) -> impl Iterator<Item = &'static Command> {
    lastwrite_commands::all().iter().filter(move |command| {
        let reads =
            command.flags.contains(Flags::READONLY) && matches!(command.handler, Handler::Data(_));
        let acts = reads || command.flags.contains(Flags::WRITE) || RELAYED.contains(&command.name);
        acts && !(is_binary && command.is_of_module())
    })
}

/// Draws one or two clients that work on the same few keys, and up to two that block on those.
pub(super) fn draw(rng: &mut Rng, subject: &Subject, duration: Duration) -> Vec<Client<'static>> {
    let mut menu = Menu::draw(rng, subject.release().is_some());
    let ms = duration.as_millis() as u64;
    let rate = rng.pick(&[30, 60, 120, 240]).min(MOST_REQUESTS * 1000 / ms).max(1);
    let mut busy = vec![Sender::default(); rng.pick(&[1, 1, 2])];
    for index in 0..(rate * ms / 1000).max(1) {
        menu.values.now = Duration::from_millis(index * 1000 / rate);
        let turn = index as usize % busy.len();
        menu.add_request(rng, &mut busy[turn]);
    }
    let mut waiting =
        vec![Sender::default(); if menu.blocking.is_empty() { 0 } else { rng.below(3) }];
    for sender in &mut waiting {
        (0..=WAITER_RATE * ms / 2000).for_each(|_| menu.add_wait(rng, sender));
    }
    let own_rate = rate.div_ceil(busy.len() as u64);
    let senders = busy.into_iter().map(|it| (it, own_rate));
    let senders = senders.chain(waiting.into_iter().map(|it| (it, WAITER_RATE)));
    let client = |(sender, rate): (Sender, _)| Client {
        rate,
        commands: Some(sender.requests),
        ..Client::default()
    };
    senders.filter(|(sender, _)| !sender.requests.is_empty()).map(client).collect()
}

#[derive(Clone, Default)]
struct Sender {
    requests: Vec<Value>,
    db: u32,
}

/// The commands of one run. Each is listed as many times as it is likely.
struct Menu {
    commands: Vec<&'static Command>,
    blocking: Vec<&'static Command>,
    values: Values,
    /// How many requests in a hundred are of each sort.
    transactions: u32,
    scripts: u32,
    selects: u32,
}

impl Menu {
    fn draw(rng: &mut Rng, is_binary: bool) -> Self {
        // A group with many write commands is chosen that much more often.
        let typed = writes(is_binary).map(|it| it.about.group);
        let typed = Vec::from_iter(typed.filter(|group| !UNTYPED_GROUPS.contains(group)));
        let groups = Vec::from_iter((0..rng.pick(&[1, 1, 2, 3])).map(|_| rng.pick(&typed)));
        let untyped = [80, 15, 10, 15].map(|percent| rng.chance(percent));
        let (mut commands, mut blocking, kept) = (Vec::new(), Vec::new(), rng.pick(&[30, 60, 100]));
        for command in table(is_binary) {
            let group = command.about.group;
            let has = |flag| command.flags.contains(flag);
            let weight = match UNTYPED_GROUPS.iter().position(|it| *it == group) {
                Some(index) if untyped[index] && has(Flags::READONLY) => {
                    usize::from(rng.chance(20))
                }
                Some(index) if untyped[index] => {
                    usize::from(rng.chance(kept)) * [2, 1, 1, 2][index]
                }
                None if !groups.contains(&group) => continue,
                // Without the commands that add data, the others would find nothing to work on.
                None if has(Flags::DENYOOM) => rng.pick(&[2, 6, 16]),
                None if has(Flags::WRITE) => usize::from(rng.chance(kept)) * rng.pick(&[2, 4, 10]),
                None => 1,
                Some(_) => continue,
            };
            commands.extend(std::iter::repeat_n(command, weight));
            blocking.extend(has(Flags::BLOCKING).then_some(command));
        }
        Self {
            commands,
            blocking,
            values: Values::draw(rng, groups),
            transactions: rng.pick(&[0, 5, 25]),
            scripts: rng.pick(&[0, 0, 5, 25]),
            selects: rng.pick(&[0, 0, 3, 15]),
        }
    }

    fn add_request(&mut self, rng: &mut Rng, sender: &mut Sender) {
        if rng.chance(self.selects) {
            sender.db = rng.pick(&values::DATABASES);
            sender.requests.push(select(sender.db));
        } else if rng.chance(self.transactions) {
            let lines = (0..=rng.below(4)).map(|_| line(&self.command_or_script(rng)));
            let mut lines = Vec::from_iter(lines);
            if rng.chance(self.selects * 2) {
                lines.insert(rng.below(lines.len()), select(rng.pick(&values::DATABASES)));
                lines.push(select(sender.db));
            }
            sender.requests.push(lines.into());
        } else {
            sender.requests.push(line(&self.command_or_script(rng)));
        }
    }

    fn add_wait(&mut self, rng: &mut Rng, sender: &mut Sender) {
        let command = rng.pick(&self.blocking);
        sender.requests.push(line(&arguments::draw(rng, &mut self.values, command, true)));
    }

    fn command(&mut self, rng: &mut Rng) -> Vec<Word> {
        let command = rng.pick(&self.commands);
        arguments::draw(rng, &mut self.values, command, false)
    }

    fn command_or_script(&mut self, rng: &mut Rng) -> Vec<Word> {
        if !rng.chance(self.scripts) {
            return self.command(rng);
        }
        let mut calls = Vec::from_iter((0..=rng.below(3)).map(|_| self.command(rng)));
        let mut keys = Vec::new();
        for call in &calls {
            let args = OwnedArgs::from_iter(call);
            keys.extend(written_keys(args.args()).into_iter().map(Word::from));
        }
        keys.sort();
        keys.dedup();
        if rng.chance(self.selects * 2) {
            let db = rng.pick(&values::DATABASES).to_string();
            calls.insert(rng.below(calls.len()), vec![b"SELECT".into(), db.into()]);
        }
        let mut body = String::from(if rng.chance(15) { "#!lua\n" } else { "" });
        for call in calls {
            let words = Vec::from_iter(call.iter().map(|word| lua_string(word)));
            body +=
                &format!("redis.{}({}) ", rng.pick(&["pcall", "pcall", "call"]), words.join(","));
        }
        // A script that fails keeps what it has written.
        body += if rng.chance(10) { "error('stop')" } else { "return 1" };
        [b"EVAL".into(), body.into(), keys.len().to_string().into()]
            .into_iter()
            .chain(keys)
            .collect()
    }
}

fn select(db: u32) -> Value {
    format!("SELECT {db}").into()
}

/// Quotes only the words that need it.
fn line(words: &[Word]) -> Value {
    let spell = |word: &Word| match str::from_utf8(word) {
        Ok(text) if !text.is_empty() && word.iter().all(is_plain) => text.to_owned(),
        _ => quote(word),
    };
    Vec::from_iter(words.iter().map(spell)).join(" ").into()
}

fn lua_string(word: &[u8]) -> String {
    let spell = |byte: &u8| match is_plain(byte) {
        true => char::from(*byte).to_string(),
        false => format!("\\{byte:03}"),
    };
    format!("'{}'", String::from_iter(word.iter().map(spell)))
}

fn is_plain(byte: &u8) -> bool {
    byte.is_ascii_graphic() && !b"\"'\\".contains(byte)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use lastwrite_commands::{Call, Counters, Effects, Expiry, Settings, lookup};
    use lastwrite_resp::{Protocol, Reply};
    use lastwrite_store::{DbIndex, Keyspace};

    use super::*;

    /// Gives the command's name if it has changed anything.
    fn execute(keyspace: &mut Keyspace, words: &[Word]) -> Option<&'static str> {
        let (args, mut effects) = (OwnedArgs::from_iter(words), Effects::default());
        let command =
            lookup(args.args()).unwrap_or_else(|error| panic!("{}: {error}", line(words)));
        let Handler::Data(handler) = command.handler else { return Some(command.name) };
        let _ = handler(&mut Call {
            keyspace,
            db: DbIndex(0),
            args: args.args(),
            now: lastwrite_scenario::EPOCH,
            expiry: Expiry::Ignore,
            reply: Reply::new(&mut Vec::new(), Protocol::Resp2),
            effects: &mut effects,
            counters: &mut Counters::default(),
            rng: &mut fastrand::Rng::with_seed(0),
            settings: Settings::default(),
        });
        (effects.take_changes() > 0).then_some(command.name)
    }

    #[test]
    fn every_write_command_is_drawn_with_words_that_change_something() {
        let mut effective = BTreeSet::new();
        for seed in 0..600 {
            let rng = &mut Rng(fastrand::Rng::with_seed(seed));
            let (mut menu, mut keyspace) = (Menu::draw(rng, false), Keyspace::new(16, [0; 16]));
            effective.extend((0..300).filter_map(|_| execute(&mut keyspace, &menu.command(rng))));
        }
        let idle = writes(false).map(|it| it.name).filter(|name| !effective.contains(name));
        assert_eq!(Vec::from_iter(idle), [""; 0]);
    }
}
