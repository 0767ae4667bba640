//! Measures the simulator, in simulated seconds for each second of CPU time.
//!
//! `cargo bench --bench simulator`. Each run is a process of its own, with its audit, and each figure
//! is a median. Each path in `SERVER_BINS`, which is a list like `PATH`, adds a row for that binary.

mod cpu;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

const ROUNDS: usize = 5;
const SCENARIO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/three-nodes.toml");
/// Set for the process that makes one run, so that the kernel can account for that alone.
const SETTINGS: &str = "LASTWRITE_BENCH_SETTINGS";

const BINARY: &str = "LASTWRITE_BENCH_BINARY";

const CASES: [(&str, &str); 5] = [
    ("100 writes a second, 1 ms tick", ""),
    ("100 writes a second, the tick of `explore`", "tick=10ms"),
    ("Idle", "clients={} duration=1h"),
    ("Ten times the writes, by rate", "clients.writer.rate=1000"),
    ("Five times the writes, by duration", "duration=600s"),
];

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    if let Ok(settings) = std::env::var(SETTINGS) {
        return run_once(&settings);
    }
    println!("| Three nodes | Speed | CPU seconds | Peak MB |\n|---|--:|--:|--:|");
    let paths = std::env::var_os("SERVER_BINS").unwrap_or_default();
    let binaries = std::env::split_paths(&paths).filter(|path| path.is_file());
    let ours = CASES.map(|(title, settings)| (title.to_owned(), settings, None));
    let theirs =
        binaries.map(|path| (format!("{}, {}", CASES[0].0, release(&path)), "", Some(path)));
    for (title, settings, binary) in ours.into_iter().chain(theirs) {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| measure(settings, binary.as_deref())).collect();
        let [simulated, cpu, megabytes] = [0, 1, 2].map(|figure| {
            let mut samples: Vec<_> = rounds.iter().map(|round| round[figure]).collect();
            samples.sort_by(f64::total_cmp);
            samples[ROUNDS / 2]
        });
        println!("| {title} | {:.0} | {cpu:.2} | {megabytes:.0} |", simulated / cpu);
    }
}

fn release(binary: &Path) -> String {
    lastwrite_local::Server::identify(Some(binary)).unwrap().to_string()
}

fn measure(settings: &str, binary: Option<&Path>) -> [f64; 3] {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.env(SETTINGS, settings).envs(binary.map(|path| (BINARY, path))).output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

fn run_once(settings: &str) {
    let mut scenario = lastwrite::Scenario::from_file(SCENARIO).unwrap();
    for (key, value) in settings.split(' ').filter_map(|setting| setting.split_once('=')) {
        scenario = scenario.with_setting(key, value).unwrap();
    }
    if let Some(path) = std::env::var_os(BINARY) {
        scenario = scenario.with_binaries(&lastwrite::Binaries::default().with(path).unwrap());
    }
    let outcome: Value = serde_json::from_str(&scenario.run().unwrap().to_json()).unwrap();
    assert_eq!(outcome["passed"], true);
    // Only the idle run may go without a count, since it has no write to check.
    assert!(outcome["writes"]["lost"] == 0 || settings.contains("clients={}"));
    let simulated = outcome["simulated_ms"].as_f64().unwrap() / 1000.0;
    let cpu = number_in("schedstat", "") / 1e9 + cpu::of_children();
    println!("{:?}", [simulated, cpu, number_in("status", "VmHWM:") / 1024.0]);
}

/// The first number after a label, in one of Linux's files about this process.
fn number_in(file: &str, label: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/self/{file}")).unwrap();
    text.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}
