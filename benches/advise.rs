//! Measures the CPU time of `advise`, with two replicas and three Sentinels.
//!
//! `cargo bench --bench advise`. Each path in `SERVER_BINS`, which is a list like `PATH`, adds a row
//! for that binary.

mod cpu;

use std::process::Command;

const FILES: [(&str, &str); 2] = [("Redis's defaults", ""), ("`appendonly yes`", "appendonly yes")];

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let paths = std::env::var_os("SERVER_BINS").unwrap_or_default();
    let binaries = std::env::split_paths(&paths).filter(|path| path.is_file());
    println!("| CPU seconds | {} | {} |\n|---|--:|--:|", FILES[0].0, FILES[1].0);
    for binary in [None].into_iter().chain(binaries.map(Some)) {
        let [first, second] = FILES.map(|(_, text)| {
            let (file, before) = (folder.path().join("redis.conf"), cpu::of_children());
            std::fs::write(&file, text).unwrap();
            let mut command = Command::new(env!("CARGO_BIN_EXE_lastwrite"));
            command.arg("advise").arg(file).args(["--replicas=2", "--sentinels=3", "--json"]);
            command
                .args(binary.iter().flat_map(|path| ["--server-bin".as_ref(), path.as_os_str()]));
            assert!(command.output().unwrap().status.success());
            cpu::of_children() - before
        });
        let release = |path| lastwrite_local::Server::identify(Some(path)).unwrap().to_string();
        let server = binary.as_deref().map_or("Our node".to_owned(), release);
        println!("| {server} | {first:.1} | {second:.1} |");
    }
}
