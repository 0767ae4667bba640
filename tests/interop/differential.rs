//! The same random commands, sent to Lastwrite and to Redis.
//!
//! `DIFFERENTIAL_COMMANDS` sets the length of a run, `DIFFERENTIAL_SEED` its seed, and
//! `DIFFERENTIAL_TOPICS` (such as `lists,sort`) the templates in use. A run is made of rounds that
//! each start with no keys, and a round that fails is saved as input for `redis-cli`.

mod leeway;
mod side;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::Path;

use fastrand::Rng;
use lastwrite_commands::{Flags, Handler, all, resolve};
use lastwrite_resp::{Frame, OwnedArgs};
use lastwrite_testkit::grammar::Grammar;
use lastwrite_testkit::servers::Program::{self, Lastwrite, Redis};
use lastwrite_testkit::servers::{Folder, Server, wait_until};

use side::{Listener, Side, contents};

const DEFAULT_COMMANDS: u64 = 12_000;
const ROUND_LEN: usize = 500;
/// The templates between two looks at the data.
const BATCH_LEN: usize = 10;
const MAX_REPORTED: usize = 20;
const TYPES: [&str; 6] = ["strings", "hashes", "sets", "lists", "sorted-sets", "streams"];
const WRAPPING_TOPICS: [&str; 2] = ["transactions", "watch"];

struct Round {
    number: usize,
    protocol: u32,
    /// No transaction spans two.
    batches: Vec<Vec<OwnedArgs>>,
}

/// Each round has a few topics, so that their keys last long enough to grow.
fn rounds(has_topic: fn(&str) -> bool, extra: Option<&'static str>) -> impl Iterator<Item = Round> {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().expect(name));
    let mut rng = Rng::with_seed(setting("DIFFERENTIAL_SEED", 1));
    let count = (setting("DIFFERENTIAL_COMMANDS", DEFAULT_COMMANDS) as usize).div_ceil(ROUND_LEN);
    let (grammar, only) = (Grammar::load(), std::env::var("DIFFERENTIAL_TOPICS").ok());
    (0..count).map(move |number| {
        let all: Vec<_> = match &only {
            Some(topics) => topics.split(',').collect(),
            None => grammar.topics().filter(|topic| has_topic(topic)).collect(),
        };
        let mut topics: Vec<_> = all.iter().copied().filter(|_| rng.u32(..4) == 0).collect();
        // A transaction needs commands to hold.
        let plain: Vec<_> = all.iter().filter(|topic| !WRAPPING_TOPICS.contains(topic)).collect();
        topics.push(plain[number / 2 % plain.len()]);
        // A departure: here, a change to a stream's groups fails a transaction that watches it.
        if topics.contains(&"streams") {
            topics.retain(|&topic| topic != "watch");
        }
        let mut generator = grammar.generator(&topics, rng.fork());
        let mut batches = vec![generator.commands("$thresholds")];
        while batches.iter().map(Vec::len).sum::<usize>() < ROUND_LEN {
            let names = std::iter::repeat_n("$command", BATCH_LEN).chain(extra);
            batches.push(names.flat_map(|name| generator.garbled(name)).collect());
        }
        Round { number, protocol: 2 + number as u32 % 2, batches }
    })
}

fn is_later(topic: &str) -> bool {
    topic.starts_with("later-")
}

fn is_in_redis_7(topic: &str) -> bool {
    !is_later(topic)
}

impl Round {
    /// Saves the first `batches`, and says where.
    fn save(&self, test: &str, batches: usize) -> String {
        let path =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{test}-{}.txt", self.number));
        let lines =
            self.batches[..batches].iter().flatten().map(|command| format!("{command:?}\n"));
        std::fs::write(&path, lines.collect::<String>()).unwrap();
        format!("RESP{}, {}", self.protocol, path.display())
    }
}

#[test]
fn every_data_command_of_redis_has_a_template() {
    let grammar = Grammar::load();
    let mut generator = grammar.generator(&Vec::from_iter(grammar.topics()), Rng::with_seed(1));
    let commands = (0..30_000).flat_map(|_| generator.commands("$command"));
    let used: BTreeSet<_> =
        commands.filter_map(|command| Some(resolve(command.args()).ok()?.name)).collect();
    let missing: Vec<_> = (all().iter())
        .filter(|command| matches!(command.handler, Handler::Data(_)))
        .filter(|command| command.flags.intersects(Flags::READONLY | Flags::WRITE))
        .map(|command| command.name)
        // The modules' commands have a dot in their names, and functions are not data.
        .filter(|name| !used.contains(name) && !name.contains('.') && !name.starts_with("function"))
        .collect();
    assert!(missing.is_empty(), "{missing:?} have no template");
}

#[test]
#[ignore = "needs Redis"]
fn replies_events_and_data_are_those_of_redis() {
    hold_against(Redis, is_in_redis_7);
}

#[test]
#[ignore = "needs Redis"]
fn the_commands_of_later_releases_are_those_of_redis_8() {
    hold_against(Program::named_by("REDIS_8_SERVER"), is_later);
}

fn hold_against(peer: Program, has_topic: fn(&str) -> bool) {
    let mut sides = [Lastwrite, peer].map(|program| Side::start(program, ""));
    let mut listeners = sides.each_ref().map(|side| Listener::to(&side.server));
    let (mut sent, mut differences) = (0, Vec::new());
    for round in rounds(has_topic, None) {
        sides.iter_mut().for_each(|side| side.reset(round.protocol));
        listeners.iter_mut().for_each(|listener| drop(listener.events()));
        differences.extend(round.batches.iter().zip(1..).find_map(|(batch, done)| {
            sent += batch.len();
            let difference = compare_batch(&mut sides, &mut listeners, batch).err()?;
            println!("{difference}\n  in {}", round.save("differential", done));
            Some(round.number)
        }));
        if differences.len() == MAX_REPORTED {
            break;
        }
    }
    // Their logs would only bury the differences.
    drop(sides);
    println!("{sent} commands, {} differences", differences.len());
    assert!(differences.is_empty(), "rounds {differences:?} differ");
}

fn compare_batch(
    sides: &mut [Side; 2],
    listeners: &mut [Listener; 2],
    batch: &[OwnedArgs],
) -> Result<(), String> {
    let before = listeners.each_mut().map(Listener::changes);
    sides.iter_mut().for_each(|side| side.send(batch));
    let [ours, theirs] = sides.each_mut().map(|side| side.replies(batch.len()));
    let mut queued = Vec::new();
    for ((command, ours), theirs) in batch.iter().zip(&ours).zip(&theirs) {
        match (&command.args()[0], &theirs[..]) {
            (b"MULTI", b"+OK\r\n") => queued.clear(),
            (_, b"+QUEUED\r\n") => queued.push(command),
            (b"EXEC", _)
                if let Some((ours, theirs)) =
                    results(ours, queued.len()).zip(results(theirs, queued.len())) =>
            {
                let mut results = queued.iter().zip(ours).zip(theirs);
                results.try_for_each(|((command, ours), theirs)| {
                    compare_reply(command, ours, theirs)
                })?;
                continue;
            }
            _ => {}
        }
        compare_reply(command, ours, theirs)?;
    }
    compare("the data", sides.each_mut().map(|side| side.client.text("DEBUG DIGEST")))?;
    compare("the events", listeners.each_mut().map(Listener::events))?;
    compare("the changes", [0, 1].map(|side| listeners[side].changes() - before[side]))
}

/// The parts of `EXEC`'s reply, if it is an array of `count`.
fn results(reply: &[u8], count: usize) -> Option<Vec<&[u8]>> {
    let mut rest = reply.strip_prefix(format!("*{count}\r\n").as_bytes())?;
    (0..count).map(|_| rest.split_off(..Frame::parse(rest).ok()??.1)).collect()
}

fn compare_reply(command: &OwnedArgs, ours: &[u8], theirs: &[u8]) -> Result<(), String> {
    if leeway::agree(command.args(), ours, theirs) {
        return Ok(());
    }
    let [ours, theirs] =
        [ours, theirs].map(|reply| reply.escape_ascii().to_string().replace("\\r\\n", " "));
    Err(describe(&format!("{command:?}"), &ours, &theirs))
}

fn compare<T: PartialEq + Debug>(what: &str, [ours, theirs]: [T; 2]) -> Result<(), String> {
    if ours == theirs {
        Ok(())
    } else {
        Err(describe(what, &format!("{ours:?}"), &format!("{theirs:?}")))
    }
}

/// Shows two texts from just before where they part.
fn describe(what: &str, got: &str, expected: &str) -> String {
    let shared = got.bytes().zip(expected.bytes()).take_while(|(a, b)| a == b).count();
    let [got, expected] = [got, expected].map(|text| &text[shared.saturating_sub(100)..]);
    format!("{what:.200}\n  got      {got:.250}\n  expected {expected:.250}")
}

both_ways!(a_replica_ends_with_the_data_of_its_master);

fn a_replica_ends_with_the_data_of_its_master(master: Program, replica: Program) {
    // Redis passes on only part of a group's state.
    follow(master, replica, is_in_redis_7, matches!(master, Lastwrite));
}

#[test]
#[ignore = "needs Redis"]
fn we_follow_later_releases_and_load_their_files() {
    for master in ["REDIS_8_SERVER", "VALKEY_SERVER"].map(Program::named_by) {
        follow(master, Lastwrite, |topic| is_later(topic) || TYPES.contains(&topic), false);
    }
}

#[test]
#[ignore = "needs Redis"]
fn later_releases_follow_us_and_load_our_files() {
    follow(Lastwrite, Program::named_by("REDIS_8_SERVER"), is_later, false);
    follow(Lastwrite, Program::named_by("VALKEY_SERVER"), |topic| TYPES.contains(&topic), false);
}

#[test]
#[ignore = "needs Redis"]
fn redis_7_follows_the_options_that_it_lacks() {
    let master = Server::start(Lastwrite, "");
    let replica = Server::start(Program::Redis, &format!("--replicaof 127.0.0.1 {}", master.port));
    replica.wait_for_info("master_link_status", "up");
    let script = "MSET a abc b xyz; BITOP DIFF d a b; BITOP ONE a a b; BITOP ANDOR b none none; \
        ZADD z 1 a 2 b; ZADD y 5 b; ZUNIONSTORE y 2 z y AGGREGATE COUNT; \
        XADD s 1-1 f v; XADD s 1-2 f v; XADD s KEEPREF 1-3 f v; XADD s 1-4 f v; XGROUP CREATE s g 0; \
        XREADGROUP GROUP g c COUNT 4 STREAMS s >; XADD s KEEPREF MAXLEN 4 1-5 f v; \
        XTRIM s MAXLEN 3 DELREF; XACK s g 1-3; XADD s ACKED MAXLEN 1 1-6 f v; \
        XREADGROUP GROUP g c STREAMS s >; XACK s g 1-5; XTRIM s MAXLEN 0 ACKED; XADD s MAXLEN 3 1-7 f v";
    for command in script.split("; ") {
        assert!(!matches!(master.run(command), Frame::Error(_)), "{command}");
    }
    let offset = |server: &Server| server.info("master_repl_offset");
    wait_until("the replica catches up", || offset(&replica) == offset(&master));
    for question in ["DEBUG DIGEST", "XPENDING s g"] {
        assert_eq!(replica.run(question), master.run(question), "{question}");
    }
    assert_eq!(replica.run("XLEN s"), Frame::Integer(3));
}

#[test]
fn our_replica_and_our_aof_end_with_the_same_data_and_groups() {
    follow(Lastwrite, Lastwrite, |_| true, true);
}

/// Checks the replica after each round, and then what the master reads back from its AOF. Now and then
/// the replica's program loads the master's AOF and its RDB too.
fn follow(master: Program, replica: Program, has_topic: fn(&str) -> bool, with_groups: bool) {
    let (test, loader) = (format!("{master:?}-to-{replica:?}").replace('/', "-"), replica);
    let mut master = Side::start(master, "--appendonly yes --appendfsync no");
    let replica = Server::start(replica, &format!("--replicaof 127.0.0.1 {}", master.server.port));
    replica.wait_for_info("master_link_status", "up");
    for mut round in rounds(has_topic, Some("$chance")) {
        // Valkey 9.1 takes no score in hex, so as a replica it skips such a write, of Redis's too.
        let is_plain = |command: &OwnedArgs| !command.args().iter().any(|it| it.starts_with(b"0x"));
        if matches!(loader, Program::At(_)) {
            round.batches.iter_mut().for_each(|batch| batch.retain(is_plain));
        }
        master.reset(round.protocol);
        for (index, batch) in round.batches.iter().enumerate() {
            master.send(batch);
            master.replies(batch.len());
            // This threshold shows in a string's bytes, so the replica needs it before any write.
            if index == 0 {
                let words: Vec<_> = batch[0].args().iter().collect();
                let setting = words.chunks(2).find(|pair| pair[0] == b"hll-sparse-max-bytes");
                replica.client().call_with(&[&words[..2], setting.unwrap()].concat());
            }
            // Half of the round is then read back from a base, and half from commands.
            if index == round.batches.len() / 2 {
                master.server.rewrite_aof();
            }
        }
        let offset = |server: &Server| server.info("master_repl_offset");
        wait_until("the replica catches up", || offset(&replica) == offset(&master.server));
        let check = |what, found, expected| {
            if let Err(difference) = compare(what, [found, expected]) {
                panic!("{difference}\n  in {}", round.save(&test, round.batches.len()));
            }
        };
        let expected = contents(&master.server, with_groups);
        check("the replica", contents(&replica, with_groups), expected.clone());
        if round.number % 4 == 3 {
            master.server.run("SAVE");
            for (what, flags) in [("the copied RDB", ""), ("the copied AOF", "--appendonly yes")] {
                let copy =
                    Server::start_in(&Folder::copy_of(master.server.folder.path()), loader, flags);
                check(what, contents(&copy, with_groups), expected.clone());
            }
        }
        master.server.run("DEBUG LOADAOF");
        check("the AOF", contents(&master.server, with_groups), expected);
    }
    assert_eq!(master.server.info("sync_full"), "1", "a resync may have hidden a difference");
}
