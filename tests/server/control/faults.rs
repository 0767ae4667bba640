//! Faults of the disk and the clock, and crash points.

use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_control::{Client, Code};
use lastwrite_proto::DiskFault;
use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Control, Parts, Server, bulk, ok, wait_until};

use super::{start, start_in};

const LIFT: Option<Duration> = Some(Duration::ZERO);
const HOUR_MS: i64 = 3_600_000;

fn impair(control: &Control, fault: DiskFault, span: Option<Duration>) {
    control.run(async |it| it.impair_disk(fault, span).await);
}

fn seconds(server: &Server) -> i64 {
    str::from_utf8(server.run("TIME").items()[0].bytes()).unwrap().parse().unwrap()
}

#[test]
fn a_stalled_fsync_holds_back_a_reply_while_the_control_plane_answers() {
    let (server, control) = start("--appendonly yes --appendfsync always");
    impair(&control, DiskFault::StallFsync, None);
    let mut client = server.client();
    client.send(&["SET a 1"]).unwrap();
    wait_until("the write is in the file", || !server.folder.file("incr.aof").1.is_empty());
    let status = control.status();
    assert_eq!(status.node, None);
    assert_eq!(status.faults.unwrap().disk().collect::<Vec<_>>(), [DiskFault::StallFsync]);
    impair(&control, DiskFault::StallFsync, LIFT);
    assert_eq!(client.receive().unwrap(), ok());
}

#[test]
#[expect(clippy::disallowed_methods, reason = "real processes run in real time")]
fn a_stall_and_a_delay_take_their_time_and_end_by_themselves() {
    let span = Duration::from_millis(300);
    let (server, control) = start("--appendonly yes --appendfsync always");
    let began = std::time::Instant::now();
    impair(&control, DiskFault::StallFsync, Some(span));
    server.run("SET a 1");
    assert!(began.elapsed() >= span);
    control.run(async |it| it.delay_fsync(span).await);
    server.run("SET a 2");
    assert!(began.elapsed() >= 2 * span);
}

#[test]
fn a_failed_fsync_stops_writes_until_one_succeeds() {
    let (server, control) = start("--appendonly yes");
    impair(&control, DiskFault::FailFsync, None);
    let is_refused = || matches!(server.client().call("SET a 1"), Frame::Error(_));
    wait_until("writes are refused", is_refused);
    let aof = control.status().node.unwrap().aof.unwrap();
    assert_eq!((aof.error.as_str(), aof.synced_offset), ("Input/output error", 0));
    impair(&control, DiskFault::FailFsync, LIFT);
    wait_until("writes are accepted", || !is_refused());
}

#[test]
fn a_full_disk_fails_a_save_even_after_a_restart() {
    let (server, control) = start("");
    impair(&control, DiskFault::Full, None);
    let (server, control) = start_in(&server.kill(), "");
    assert!(matches!(server.client().call("SAVE"), Frame::Error(_)));
    assert!(server.log().contains("In force: DISK_FAULT_FULL"));
    assert!(server.log().contains("No space left on device"));
    impair(&control, DiskFault::Full, LIFT);
    server.run("SAVE");
}

#[test]
fn a_step_of_the_clock_expires_keys_and_lasts_as_long_as_faults_are_allowed() {
    let (server, control) = start("");
    let began = seconds(&server);
    let hours_ahead = |server: &Server| (seconds(server) - began + 1800).div_euclid(3600);
    server.run("SET mortal soon EX 3600");
    control.run(async |it| it.step_clock(2 * HOUR_MS).await);
    assert_eq!(server.run("GET mortal"), Frame::Null);
    control.run(async |it| it.step_clock(-5 * HOUR_MS).await);
    assert_eq!(hours_ahead(&server), -3);

    let (server, _) = start_in(&server.kill(), "");
    assert_eq!(hours_ahead(&server), -3);
    let server = Server::start_in(&server.kill(), Lastwrite, "");
    assert!(server.folder.files().is_empty());
    assert_eq!(hours_ahead(&start_in(&server.kill(), "").0), 0);
}

#[test]
fn a_crash_point_on_another_thread_holds_the_node_too_until_it_is_released() {
    let (server, control) = start("");
    let mut armed = control.run(async |it| it.stop_at(CrashPoint::SaveFsynced).await);
    let mut events = control.run(Client::events);
    let (mut saver, mut writer) = (server.client(), server.client());
    saver.send(&["BGSAVE"]).unwrap();
    control.wait(armed.reached()).unwrap();
    writer.send(&["SET a 1"]).unwrap();
    assert_eq!(control.status().faults.unwrap().held_at, "save.fsynced");
    assert_eq!(control.refusal(Client::digest).code(), Code::Unavailable);

    control.wait(events.message()).unwrap().expect("the snapshot is taken");
    assert!(control.is_silent(events.message()), "the node went on");
    assert!(!server.folder.path().join("dump.rdb").exists());

    control.run(Client::release);
    assert_eq!(writer.receive().unwrap(), ok());
    wait_until("the RDB exists", || server.folder.path().join("dump.rdb").exists());
}

#[test]
fn a_crash_point_is_disarmed_when_its_caller_leaves() {
    let (server, control) = start("");
    drop(control.run(async |it| it.stop_at(CrashPoint::SaveWritten).await));
    // The first call may overtake the news of the cancellation.
    (0..2).for_each(|_| drop(control.status()));
    assert_eq!(server.run("SAVE"), ok());
}

#[test]
fn a_kill_at_a_crash_point_keeps_the_page_cache() {
    let (server, control) = start("");
    let mut armed = control.run(async |it| it.stop_at(CrashPoint::SaveRenamed).await);
    let mut client = server.client();
    client.send(&["SET a 1", "SAVE"]).unwrap();
    control.wait(armed.reached()).unwrap();
    control.run(Client::kill);
    assert_eq!(start_in(&server.await_sigkill(), "").0.run("GET a"), bulk(1));
}
