//! Measures the server beside its peers, which take turns. Each figure is a median.
//!
//! `PEERS=DIR/redis-server:DIR/valkey-server cargo bench --bench versus [-- GROUP...]`

#![expect(clippy::disallowed_methods, reason = "it measures real time")]

mod crowds;
mod dataset;
mod meter;
mod requests;
mod shapes;
mod table;
mod traffic;

use std::env;
use std::path::Path;
use std::process::Command;

use lastwrite_testkit::servers::Program;

use table::{Column, Figure};

type Group = fn(Program) -> Vec<Figure>;

const GROUPS: [(&str, Group); 10] = [
    ("requests", requests::processor_time),
    ("durable", requests::durable_writes),
    ("snapshots", dataset::snapshots),
    ("resync", dataset::resync),
    ("aof", dataset::aof),
    ("collections", shapes::small_collections),
    ("big-hash", shapes::big_hash),
    ("crowds", crowds::crowds),
    ("maxmemory", shapes::under_a_limit),
    ("scale", shapes::scale),
];
const ROUNDS: usize = 3;

fn main() {
    let peers = env::var_os("PEERS").expect("set PEERS to the peers' servers, joined by colons");
    let peers = env::split_paths(&peers).filter(|path| !path.as_os_str().is_empty()).map(|path| {
        let path: &Path = Box::leak(path.canonicalize().expect("PEERS names files").into());
        (Program::At(path), Column::new(release_of(path)))
    });
    let ours = (Program::Lastwrite, Column::new("Lastwrite".to_owned()));
    let (programs, mut columns): (Vec<_>, Vec<_>) = [ours].into_iter().chain(peers).unzip();
    let rounds = env::var("ROUNDS").map_or(ROUNDS, |text| text.parse().expect("ROUNDS is a count"));

    for (name, measure) in chosen_groups() {
        for round in 1..=rounds {
            eprintln!("{name}: round {round} of {rounds}");
            for (program, column) in programs.iter().zip(&mut columns) {
                column.figures.extend(measure(*program));
            }
        }
    }
    table::print(&columns[0], &columns[1..]);
}

fn chosen_groups() -> Vec<(&'static str, Group)> {
    let named = |word: String| {
        let group = GROUPS.into_iter().find(|(name, _)| *name == word);
        group.unwrap_or_else(|| panic!("the groups are {:?}", GROUPS.map(|(name, _)| name)))
    };
    let chosen: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").map(named).collect();
    if chosen.is_empty() { GROUPS.into() } else { chosen }
}

/// `Redis 8.8.0`, from `Redis server v=8.8.0 sha=...`.
fn release_of(server: &Path) -> String {
    let output = Command::new(server).arg("--version").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap().replace("server v=", "");
    text.split(' ').take(2).collect::<Vec<_>>().join(" ")
}
