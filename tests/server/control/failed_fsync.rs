//! What a failed fsync covered counts as durable only once it has been written again.

use std::time::Duration;

use lastwrite_proto::DiskFault;
use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{Client, Control, Server, bulk, wait_until};

use super::{start, start_in};

const EVERYSEC: &str = "--appendonly yes";

/// It takes several pages, since a later write to the last of them would save that one.
fn value() -> String {
    "x".repeat(20_000)
}

fn fail_fsyncs(control: &Control, fails: bool) {
    let span = (!fails).then_some(Duration::ZERO);
    control.run(async |it| it.impair_disk(DiskFault::FailFsync, span).await);
}

/// The client has been told that the key `a` is set, and the fsync of that has failed.
fn after_a_failed_fsync() -> (Server, Control, Client) {
    let (server, control) = start(EVERYSEC);
    fail_fsyncs(&control, true);
    let mut client = server.client();
    client.run(&format!("SET a {}", value()));
    server.wait_for_info("aof_last_write_status", "err");
    (server, control, client)
}

fn confirmations(local: i64) -> Frame {
    Frame::Array(vec![Frame::Integer(local), Frame::Integer(0)])
}

#[track_caller]
fn assert_value_survives_a_power_cut(server: Server, control: &Control) {
    control.run(async |it| it.power_cut(None).await);
    assert_eq!(start_in(&server.await_sigkill(), EVERYSEC).0.run("GET a"), bulk(value()));
}

#[test]
fn waitaof_confirms_it_once_it_is_written_again() {
    let (server, control, mut client) = after_a_failed_fsync();
    assert_eq!(client.run("WAITAOF 1 0 10"), confirmations(0));
    fail_fsyncs(&control, false);
    assert_eq!(client.run("WAITAOF 1 0 0"), confirmations(1));
    assert_value_survives_a_power_cut(server, &control);
}

#[test]
fn the_next_process_writes_it_again() {
    let (server, ..) = after_a_failed_fsync();
    let (server, control) = start_in(&server.kill(), "--appendonly yes --appendfsync no");
    fail_fsyncs(&control, false);
    server.run("CONFIG SET appendfsync always");
    server.run("SET b 1");
    assert_value_survives_a_power_cut(server, &control);
}

#[test]
fn if_the_kernel_has_evicted_it_a_new_aof_is_made_from_memory() {
    let (server, control, mut client) = after_a_failed_fsync();
    // A retry that has read the old bytes may put them back, so this can take several attempts.
    wait_until("the server notices", || {
        server.folder.edit("1.incr.aof", |bytes| bytes.fill(0));
        server.log().contains("a new one is made from memory")
    });
    assert!(matches!(client.call("SET b 1"), Frame::Error(_)));
    fail_fsyncs(&control, false);
    assert_eq!(client.run("WAITAOF 1 0 0"), confirmations(1));
    server.wait_for_info("aof_last_write_status", "ok");
    assert_value_survives_a_power_cut(server, &control);
}
