//! Where a prediction follows Redis, and our server does not.
//!
//! `quirks/NAME.toml.in` is a scenario in which `<x|y>` stands for x on Redis and for y on ours.

use std::fs;
use std::path::Path;

use lastwrite::Scenario;
use lastwrite_base::{Profile, Quirk};
use rayon::prelude::*;
use serde_json::Value;

const MANUAL: &str = include_str!("../docs/departures.md");

/// Those that only change when something happens, how much room it takes, or what it needs of a disk.
const HARMLESS: [Quirk; 17] = [
    Quirk::SyncDelayInWholeSeconds,
    Quirk::ShutdownChasesPings,
    Quirk::NewNamesNotFsynced,
    Quirk::HistoryRemovedInForeground,
    Quirk::TimeoutCheckedOnceASecond,
    Quirk::FileSentInSmallBlocks,
    Quirk::NewMasterAskedLate,
    Quirk::LastOrdersDropped,
    Quirk::OverdueFsyncFirst,
    Quirk::WaitsForTick,
    Quirk::WaitaofAnsweredLate,
    Quirk::RedisMemoryLayout,
    Quirk::LagCountedOnceASecond,
    Quirk::ReplicaBufferInBlocks,
    Quirk::FailedSyncRetriedAtOnce,
    Quirk::SaveStoppedWithReplica,
    Quirk::FileSyncNeverTimesOut,
];

pub(crate) fn for_server(template: &str, server: Profile) -> String {
    let mut parts = template.split('<');
    let start = format!("server = \"{}\"\n{}", server.name(), parts.next().unwrap());
    parts.fold(start, |text, part| {
        let (choices, rest) = part.split_once('>').unwrap();
        let (redis, ours) = choices.split_once('|').unwrap();
        text + if server == Profile::Redis72 { redis } else { ours } + rest
    })
}

fn check(path: &Path, server: Profile) {
    let name = path.file_name().unwrap().to_str().unwrap().trim_end_matches(".toml.in");
    let quirk = Quirk::ALL.iter().find(|quirk| quirk.name() == name).expect(name);
    let text = for_server(&fs::read_to_string(path).unwrap(), server);
    let outcome = Scenario::from_toml(name, &text).unwrap().run().unwrap();
    let json: Value = serde_json::from_str(&outcome.to_json()).unwrap();
    let faults = json["server_faults"].as_array().unwrap();
    let strikes = server == Profile::Redis72 && !HARMLESS.contains(quirk);
    let place = format!("{name} on {}", server.name());
    assert_eq!(faults.iter().any(|it| it["fault"] == name), strikes, "{place}: {faults:?}");
    // A fault may break a promise, which the checkers then report.
    let is_excused = |failure: &&str| strikes && failure.starts_with("violations:");
    let failed: Vec<_> = outcome.failed_expectations().filter(|it| !is_excused(it)).collect();
    assert!(failed.is_empty(), "{place}: {failed:?}");
}

#[test]
fn each_quirk_shows_on_redis_and_not_on_our_server() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/quirks")).unwrap();
    let paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    paths.par_iter().for_each(|path| Profile::ALL.iter().for_each(|server| check(path, *server)));
}

#[test]
fn the_manual_has_one_row_for_each_quirk() {
    let section = MANUAL.split("\n## ").find(|it| it.starts_with("Our server and Redis")).unwrap();
    let rows = section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let names: Vec<_> = Quirk::ALL.iter().map(|quirk| quirk.name()).collect();
    assert_eq!(rows.collect::<Vec<_>>(), names);
}
