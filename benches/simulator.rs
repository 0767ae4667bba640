//! Measures the simulator, in simulated seconds for each second of CPU time.
//!
//! `cargo bench --bench simulator`. Each run is a process of its own, with its audit, and each figure
//! is a median.

use std::process::Command;

use serde_json::Value;

const ROUNDS: usize = 5;
const SCENARIO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/three-nodes.toml");
/// Set for the process that makes one run, so that the kernel can account for that alone.
const SETTINGS: &str = "LASTWRITE_BENCH_SETTINGS";

const CASES: [(&str, &str); 5] = [
    ("100 writes a second, 1 ms tick", ""),
    ("100 writes a second, the tick of `explore`", "tick=10ms"),
    ("Idle", "clients={} duration=1h"),
    ("Ten times the writes, by rate", "clients.writer.rate=1000"),
    ("Ten times the writes, by duration", "duration=1200s"),
];

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    if let Ok(settings) = std::env::var(SETTINGS) {
        return run_once(&settings);
    }
    println!("| Three nodes | Speed | CPU seconds | Peak MB |\n|---|--:|--:|--:|");
    for (title, settings) in CASES {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| measure(settings)).collect();
        let [simulated, cpu, megabytes] = [0, 1, 2].map(|figure| {
            let mut samples: Vec<_> = rounds.iter().map(|round| round[figure]).collect();
            samples.sort_by(f64::total_cmp);
            samples[ROUNDS / 2]
        });
        println!("| {title} | {:.0} | {cpu:.2} | {megabytes:.0} |", simulated / cpu);
    }
}

fn measure(settings: &str) -> [f64; 3] {
    let output = Command::new(std::env::current_exe().unwrap()).env(SETTINGS, settings).output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

fn run_once(settings: &str) {
    let mut scenario = lastwrite::Scenario::from_file(SCENARIO).unwrap();
    for (key, value) in settings.split(' ').filter_map(|setting| setting.split_once('=')) {
        scenario = scenario.with_setting(key, value).unwrap();
    }
    let outcome: Value = serde_json::from_str(&scenario.run().unwrap().to_json()).unwrap();
    assert_eq!(outcome["passed"], true);
    let simulated = outcome["simulated_ms"].as_f64().unwrap() / 1000.0;
    let cpu = number_in("schedstat", "") / 1e9;
    println!("{:?}", [simulated, cpu, number_in("status", "VmHWM:") / 1024.0]);
}

/// The first number after a label, in one of Linux's files about this process.
fn number_in(file: &str, label: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/self/{file}")).unwrap();
    text.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}
