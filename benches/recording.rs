//! What a cluster's recording costs the proxy, and what its audit costs.
//!
//! `REDIS_BIN_DIR` names the folder of `redis-benchmark`.

#![expect(clippy::disallowed_methods, reason = "it measures real time")]

use std::process::Command;
use std::time::Instant;

use lastwrite_testkit::servers::redis_tool;
use serde_json::Value;
use tempfile::TempDir;

const PORT: &str = "7700";
const MASTER: [&str; 4] = ["-h", "127.30.20.1", "-p", PORT];
const ROUNDS: usize = 5;

struct Cluster(TempDir);

impl Cluster {
    fn up(options: &[&str]) -> Self {
        let cluster = Self(TempDir::new().expect("there is a temporary folder"));
        cluster.run(&[&["up", "--port", PORT, "--sentinels", "0"], options].concat());
        cluster
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lastwrite"));
        command.arg("cluster").args(words).arg("--dir").arg(self.0.path());
        command
    }

    fn run(&self, words: &[&str]) {
        let output = self.command(words).output().expect("it starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Sets so many keys of 100 bytes from 50 connections, and gives the rate.
    fn load(&self, count: u64, pipeline: u64) -> f64 {
        let flags = format!("-t set -r 1000000000 -d 100 -c 50 --csv -n {count} -P {pipeline}");
        let output = redis_tool("redis-benchmark").args(MASTER).args(flags.split(' ')).output();
        let text = String::from_utf8(output.expect("it starts").stdout).expect("it is text");
        let rate = text
            .lines()
            .last()
            .and_then(|row| row.split(',').nth(1)?.trim_matches('"').parse().ok());
        rate.expect("it gives a rate")
    }

    /// Gives its JSON, its seconds, and its peak memory in MB.
    fn audit(&self) -> (Value, f64, u64) {
        let (path, began) = (self.0.path().join("audit.json"), Instant::now());
        let file = std::fs::File::create(&path).expect("the folder is ours");
        let mut child = self.command(&["audit", "--json"]).stdout(file).spawn().expect("it starts");
        let mut peak_kb = 0;
        while child.try_wait().expect("it is our child").is_none() {
            let status =
                std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            let field = status.lines().find_map(|line| {
                line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok()
            });
            peak_kb = peak_kb.max(field.unwrap_or(0));
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        let seconds = began.elapsed().as_secs_f64();
        let json = serde_json::from_slice(&std::fs::read(path).expect("it is there"));
        (json.expect("it prints JSON"), seconds, peak_kb * 1024 / 1_000_000)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.run(&["down", "--delete"]);
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    println!("| Pipeline | SETs a second | Recorded | Ratio |\n|--:|--:|--:|--:|");
    for (pipeline, count) in [(1, 100_000), (16, 500_000)] {
        let rate = |option| Cluster::up(&[option]).load(count, pipeline);
        let (plain, recorded) =
            (0..ROUNDS).map(|_| (rate("--no-record"), rate("--record"))).unzip();
        let (plain, recorded) = (median(plain), median(recorded));
        println!("| {pipeline} | {plain:.0} | {recorded:.0} | {:.2} |", recorded / plain);
    }
    println!("\n| Writes | Lost | Seconds | Peak MB |\n|--:|--:|--:|--:|");
    for (count, lost) in [(100_000, 0), (1_000_000, 0), (100_000, 50_000), (1_000_000, 500_000)] {
        let cluster = Cluster::up(&[]);
        cluster.load(count - lost, 20);
        if lost > 0 {
            cluster.run(&["cut", "a"]);
            cluster.load(lost, 20);
            ["kill", "promote"]
                .into_iter()
                .zip(["a", "b"])
                .for_each(|(verb, node)| cluster.run(&[verb, node]));
        }
        let audits = Vec::from_iter((0..ROUNDS).map(|_| cluster.audit()));
        let writes = &audits[0].0["writes"];
        assert!(
            writes["acknowledged"].as_u64() >= Some(count * 99 / 100) && writes["undecided"] == 0,
            "{writes}"
        );
        assert_eq!(writes["lost"] == 0, lost == 0, "{writes}");
        let (seconds, peak) =
            (median(audits.iter().map(|it| it.1).collect()), audits.iter().map(|it| it.2).max());
        println!(
            "| {} | {} | {seconds:.2} | {} |",
            writes["acknowledged"],
            writes["lost"],
            peak.unwrap_or(0)
        );
    }
}
