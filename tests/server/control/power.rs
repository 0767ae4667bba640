//! What an emulated power cut leaves.

use lastwrite_base::CrashPoint;
use lastwrite_control::cut_power;
use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{Control, Folder, Load, Server, bulk};

use super::{start, start_in};

const ALWAYS: &str = "--appendonly yes --appendfsync always";
const NO: &str = "--appendonly yes --appendfsync no";

fn cut(server: Server, control: &Control, tear_seed: Option<u64>) -> Folder {
    control.run(async |it| it.power_cut(tear_seed).await);
    server.await_sigkill()
}

/// Under `no`, with one write that was synced and one that was not.
fn with_an_unsynced_tail() -> (Server, Control) {
    let (server, control) = start(ALWAYS);
    server.run("SET synced 1");
    server.run("CONFIG SET appendfsync no");
    server.run("SET unsynced 2");
    (server, control)
}

#[track_caller]
fn assert_only_the_tail_is_lost(folder: &Folder) {
    let held = start_in(folder, NO).0.run("MGET synced unsynced");
    assert_eq!(held, Frame::Array(vec![bulk(1), Frame::Null]));
}

#[test]
fn under_always_it_loses_no_acknowledged_write() {
    let (mut server, mut control) = start(ALWAYS);
    for _ in 0..3 {
        let load = Load::start(&server);
        let folder = cut(server, &control, None);
        (server, control) = start_in(&folder, ALWAYS);
        load.stop().assert_held_by(&server);
    }
}

#[test]
fn under_always_it_loses_nothing_at_any_point_of_a_rewrite() {
    let (mut server, mut control) = start(ALWAYS);
    for &point in CrashPoint::ALL.iter().filter(|point| point.name().starts_with("aof-rewrite.")) {
        let load = Load::start(&server);
        let mut armed = control.run(async |it| it.stop_at(point).await);
        let mut client = server.client();
        client.send(&["BGREWRITEAOF"]).unwrap();
        control.wait(armed.reached()).unwrap();
        let folder = cut(server, &control, None);
        drop(armed);
        (server, control) = start_in(&folder, ALWAYS);
        load.stop().assert_held_by(&server);
    }
}

#[test]
fn under_no_it_loses_the_unsynced_tail() {
    let (server, control) = with_an_unsynced_tail();
    assert_only_the_tail_is_lost(&cut(server, &control, None));
}

#[test]
fn it_reaches_what_a_killed_process_left_unsynced() {
    let folder = with_an_unsynced_tail().0.kill();
    cut_power(folder.path(), None).unwrap();
    assert_only_the_tail_is_lost(&folder);
}

#[test]
fn it_reaches_what_the_process_before_left_unsynced() {
    let (server, control) = start("");
    let mut armed = control.run(async |it| it.stop_at(CrashPoint::SaveRenamed).await);
    let mut client = server.client();
    client.send(&["SET a 1", "SAVE"]).unwrap();
    control.wait(armed.reached()).unwrap();
    let (server, control) = start_in(&server.kill(), "");
    assert_eq!(server.run("GET a"), bulk(1));
    assert_eq!(start_in(&cut(server, &control, None), "").0.run("GET a"), Frame::Null);
}

#[test]
fn a_new_rdb_counts_once_its_directory_is_synced() {
    for (point, held) in [(CrashPoint::SaveRenamed, "old"), (CrashPoint::SaveFinished, "new")] {
        let (server, control) = start("");
        let mut client = server.client();
        for command in ["SET a old", "SAVE", "SET a new"] {
            client.run(command);
        }
        let mut armed = control.run(async |it| it.stop_at(point).await);
        client.send(&["BGSAVE"]).unwrap();
        control.wait(armed.reached()).unwrap();
        assert_eq!(start_in(&cut(server, &control, None), "").0.run("GET a"), bulk(held));
    }
}

#[test]
fn a_tear_keeps_a_part_of_the_unsynced_tail() {
    let (server, control) = start(NO);
    server.run(&format!("SET a {}", "x".repeat(10_000)));
    let (_, whole) = server.folder.file("incr.aof");
    let (_, torn) = cut(server, &control, Some(1)).file("incr.aof");
    let kept = torn.iter().zip(&whole).take_while(|(torn, whole)| torn == whole).count();
    assert!(0 < kept && kept < whole.len(), "{kept}");
    assert!(torn[kept..].iter().all(|&byte| byte == 0));
}
