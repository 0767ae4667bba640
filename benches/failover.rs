//! Times a failover of our nodes by our Sentinels, and of Redis 7.2.11 by its own.
//!
//! `REDIS_BIN_DIR=... cargo bench --bench failover`. The two take turns.

#![expect(clippy::disallowed_methods, reason = "it measures real time")]

use std::thread::sleep;
use std::time::{Duration, Instant};

use lastwrite_testkit::servers::{Pace, Program, Server, Watched, ok};

/// Sentinels start their elections at random times, so a median takes many rounds.
const ROUNDS: usize = 15;

fn main() {
    let programs = [Program::Lastwrite, Program::Redis];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| programs.map(time_failover)).collect();
    let [ours, theirs] = [0, 1].map(|side| {
        let mut times: Vec<_> = rounds.iter().map(|round| round[side]).collect();
        times.sort();
        [times[0], times[ROUNDS / 2], times[ROUNDS - 1]]
    });
    println!(
        "| From the kill to the first accepted write, in ms | Least | Median | Most |\n|---|--:|--:|--:|"
    );
    for (name, times) in [("Lastwrite", ours), ("Redis 7.2.11", theirs)] {
        let [least, median, most] = times.map(|time| time.as_millis());
        println!("| {name} | {least} | {median} | {most} |");
    }
    println!("\nThe ratio of the medians is {:.2}.", ours[1].div_duration_f64(theirs[1]));
}

/// The client asks the Sentinels for the master before each try, as their libraries do.
fn time_failover(program: Program) -> Duration {
    let mut watched = Watched::start(program, &[program; 3], Pace::Usual, "");
    // Otherwise the kill would always fall at the same point of the Sentinels' periods.
    sleep(Duration::from_millis(fastrand::u64(1000..2000)));
    let (master, killed) = (watched.nodes.remove(0), Instant::now());
    master.kill();
    let accepts = |node: &Server| node.run("SET after yes") == ok();
    while !watched.sentinels.iter().filter_map(|it| watched.master_by(it)).any(accepts) {
        sleep(Duration::from_millis(2));
    }
    killed.elapsed()
}
