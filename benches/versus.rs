//! Measures the server beside Redis 7.2.11, and the simulator against real time.
//!
//! `REDIS_BIN_DIR=... cargo bench`. The servers take turns, and each figure is a median.

#![expect(clippy::disallowed_methods, reason = "it measures real time")]

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Command;
use std::time::Instant;

use support::{Program, Server, redis_tool};

const ROUNDS: usize = 5;
const LOAD: &str = "-c 50 -P 16 -d 64 -r 100000 -n 2000000 --csv";
const SNAPSHOT_KEYS: u32 = 1_000_000;

fn main() {
    println!("{:<44}{:>12}{:>14}{:>8}", "", "Lastwrite", "Redis 7.2.11", "Ratio");
    let servers = [Program::Lastwrite, Program::Redis].map(|program| Server::start(program, ""));
    for command in ["SET", "GET"] {
        let label = format!("{command} at pipeline 16, a second");
        compare(&servers, [&label], 0, |server| [requests_per_second(server, command)]);
    }

    let servers = [Program::Lastwrite, Program::Redis].map(|program| Server::start(program, ""));
    for server in &servers {
        server.run(&format!("DEBUG POPULATE {SNAPSHOT_KEYS} key 64"));
    }
    let labels = [
        "BGSAVE of a million keys: pause, ms",
        "  longest wait for a SET meanwhile, ms",
        "  time to finish, ms",
    ];
    compare(&servers, labels, 2, time_background_save);

    let speed = median((0..ROUNDS).map(|_| simulation_speed()));
    println!("\nThree nodes at 200 writes a second simulate at {speed:.0} times real time.");
}

fn compare<const N: usize>(
    servers: &[Server; 2],
    labels: [&str; N],
    decimals: usize,
    measure: impl Fn(&Server) -> [f64; N],
) {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| servers.each_ref().map(&measure)).collect();
    for (figure, label) in labels.iter().enumerate() {
        let [ours, theirs] =
            [0, 1].map(|side| median(rounds.iter().map(|round| round[side][figure])));
        println!("{label:<44}{ours:>12.decimals$}{theirs:>14.decimals$}{:>8.2}", ours / theirs);
    }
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

fn requests_per_second(server: &Server, command: &str) -> f64 {
    let mut benchmark = redis_tool("redis-benchmark");
    benchmark.args(LOAD.split(' ')).args(["-t", command, "-p", &server.port.to_string()]);
    let csv = stdout_of(&mut benchmark);
    let rate = csv.lines().last().and_then(|row| row.split(',').nth(1));
    rate.unwrap().trim_matches('"').parse().unwrap()
}

fn milliseconds<T>(action: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    action();
    start.elapsed().as_secs_f64() * 1000.0
}

/// Both servers take the snapshot before they answer `BGSAVE`, so its round trip is the pause.
fn time_background_save(server: &Server) -> [f64; 3] {
    let (mut client, mut rng) = (server.client(), fastrand::Rng::with_seed(1));
    client.run("PING");
    let (mut pause, mut longest_wait) = (0.0, 0f64);
    let whole = milliseconds(|| {
        pause = milliseconds(|| client.run("BGSAVE"));
        while client.text("INFO persistence").contains("rdb_bgsave_in_progress:1") {
            for _ in 0..100 {
                let set = format!("SET key:{} changed", rng.u32(..SNAPSHOT_KEYS));
                longest_wait = longest_wait.max(milliseconds(|| client.run(&set)));
            }
        }
    });
    assert_eq!(server.info("rdb_last_bgsave_status"), "ok");
    [pause, longest_wait, whole]
}

/// Counts the whole process, audit included.
fn simulation_speed() -> f64 {
    let scenario = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/three-nodes.toml");
    let mut json = String::new();
    let real_ms = milliseconds(|| {
        json = stdout_of(
            Command::new(env!("CARGO_BIN_EXE_lastwrite")).args(["run", scenario, "--json"]),
        )
    });
    let outcome: serde_json::Value = serde_json::from_str(&json).unwrap();
    outcome["simulated_ms"].as_f64().unwrap() / real_ms
}
