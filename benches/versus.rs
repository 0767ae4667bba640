//! Measures the server beside Redis 7.2.11.
//!
//! `REDIS_BIN_DIR=... cargo bench --bench versus`. The servers take turns, and each figure is a median.

#![expect(clippy::disallowed_methods, reason = "it measures real time")]

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::alloc::System;
use std::process::Command;
use std::time::Instant;

use lastwrite_store::{DbIndex, Hash, Keyspace};
use support::{Program, Server, redis_tool};

#[global_allocator]
static ALLOCATOR: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

const ROUNDS: usize = 5;
const PIPELINED: &str = "-t set,get -c 50 -P 16 -d 64 -r 100000 -n 2000000";
const DEFAULT_SUITE: &str = "-n 30000";
const MILLION: u32 = 1_000_000;

type Figures = Vec<(String, f64)>;

fn main() {
    compare("Requests a second, at pipeline 16", 0, None, |server| rates(server, PIPELINED));
    let populate = format!("DEBUG POPULATE {MILLION} key 64");
    compare("BGSAVE of a million keys, in ms", 2, Some(&populate), time_background_save);
    compare("Requests a second, default suite", 0, None, |server| {
        server.run("FLUSHALL");
        rates(server, DEFAULT_SUITE)
    });

    let (copied, whole) = bytes_copied_by_one_write();
    let share = 100.0 * copied as f64 / whole as f64;
    println!(
        "One write to a million-field hash in a snapshot copies {copied} of {whole} bytes \
         ({share:.3}%)."
    );
}

/// Prints a table in Markdown.
fn compare(
    title: &str,
    decimals: usize,
    setup: Option<&str>,
    measure: impl Fn(&Server) -> Figures,
) {
    let servers = [Program::Lastwrite, Program::Redis].map(|program| Server::start(program, ""));
    if let Some(command) = setup {
        servers.iter().for_each(|server| _ = server.run(command));
    }
    let rounds: Vec<_> = (0..ROUNDS).map(|_| servers.each_ref().map(&measure)).collect();
    println!("| {title} | Lastwrite | Redis 7.2.11 | Ratio |\n|---|--:|--:|--:|");
    for (figure, (label, _)) in rounds[0][0].iter().enumerate() {
        let [ours, theirs] =
            [0, 1].map(|side| median(rounds.iter().map(|round| round[side][figure].1)));
        println!("| {label} | {ours:.decimals$} | {theirs:.decimals$} | {:.2} |", ours / theirs);
    }
    println!();
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn rates(server: &Server, flags: &str) -> Figures {
    let mut benchmark = redis_tool("redis-benchmark");
    benchmark.args(flags.split(' ')).args(["--csv", "-p", &server.port.to_string()]);
    let figure = |row: &str| {
        let mut cells = row.split(',').map(|cell| cell.trim_matches('"'));
        (cells.next().unwrap().to_owned(), cells.next().unwrap().parse().unwrap())
    };
    stdout_of(&mut benchmark).lines().skip(1).map(figure).collect()
}

fn milliseconds<T>(action: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    action();
    start.elapsed().as_secs_f64() * 1000.0
}

/// Both servers take the snapshot before they answer `BGSAVE`, so its round trip is the pause.
fn time_background_save(server: &Server) -> Figures {
    let (mut client, mut rng) = (server.client(), fastrand::Rng::with_seed(1));
    client.run("PING");
    let (mut pause, mut longest_wait) = (0.0, 0f64);
    let whole = milliseconds(|| {
        pause = milliseconds(|| client.run("BGSAVE"));
        while client.text("INFO persistence").contains("rdb_bgsave_in_progress:1") {
            for _ in 0..100 {
                let set = format!("SET key:{} changed", rng.u32(..MILLION));
                longest_wait = longest_wait.max(milliseconds(|| client.run(&set)));
            }
        }
    });
    assert_eq!(server.info("rdb_last_bgsave_status"), "ok");
    let figures = [
        ("Pause to start", pause),
        ("Longest wait for a SET meanwhile", longest_wait),
        ("Time to finish", whole),
    ];
    figures.map(|(label, value)| (label.to_owned(), value)).into()
}

/// What `HSET` does to the store while `BGSAVE` holds a snapshot, as the allocator sees it.
fn bytes_copied_by_one_write() -> (usize, usize) {
    let mut keyspace = Keyspace::new(1, [1; 16]);
    let (layout, empty) = (keyspace.layout(), ALLOCATOR.allocated());
    let set = |keyspace: &mut Keyspace, field: u32| {
        let insert =
            |hash: &mut Hash| hash.insert(format!("field:{field}").as_bytes(), b"value", &layout);
        keyspace
            .db_mut(DbIndex(0))
            .cell(b"hash")
            .edit_or_create(Default::default(), Hash::default, insert)
            .unwrap();
    };
    (0..MILLION).for_each(|field| set(&mut keyspace, field));
    let _snapshot = keyspace.snapshot();
    let full = ALLOCATOR.allocated();
    set(&mut keyspace, 0);
    (ALLOCATOR.allocated() - full, full - empty)
}
