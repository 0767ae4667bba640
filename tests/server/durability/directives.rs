//! The directives that decide what is in the files, and when.

use std::fs;
use std::time::Duration;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Server, bulk, wait_until};

/// Fails three rewrites, after which automatic ones would wait for a minute, and removes the cause.
fn fail_rewrites(server: &Server, start: impl Fn()) {
    let obstacle = server.folder.path().join("appendonlydir");
    fs::write(&obstacle, "").unwrap();
    let failures = || server.info("aof_rewrites_consecutive_failures").parse::<u32>().unwrap();
    for count in 1..=3 {
        start();
        wait_until("a rewrite has failed", || failures() >= count);
    }
    fs::remove_file(obstacle).unwrap();
}

#[track_caller]
fn assert_aof_gets_the_data(server: Server) {
    server.wait_for_info("aof_enabled", "1");
    server.wait_for_info("aof_rewrite_scheduled", "0");
    server.wait_for_info("aof_rewrite_in_progress", "0");
    let restarted = Server::start_in(&server.kill(), Lastwrite, "--appendonly yes");
    assert!(restarted.log().contains("DB loaded from append only file"));
    assert_eq!(restarted.run("GET a"), bulk(1));
}

#[test]
fn earlier_failed_rewrites_do_not_delay_the_aof() {
    for succeeds_first in [true, false] {
        let server = Server::start(Lastwrite, "--appendfsync always");
        fail_rewrites(&server, || _ = server.run("BGREWRITEAOF"));
        if succeeds_first {
            server.rewrite_aof();
        }
        server.run("CONFIG SET appendonly yes");
        server.run("SET a 1");
        assert_aof_gets_the_data(server);
    }
}

#[test]
fn the_first_aof_is_made_soon_after_its_obstacle_is_gone() {
    let server = Server::start(Lastwrite, "--appendfsync always");
    server.run("SET a 1");
    fail_rewrites(&server, || _ = server.run("CONFIG SET appendonly yes"));
    assert_aof_gets_the_data(server);
}

#[test]
fn turning_the_aof_on_at_a_restart_keeps_the_data() {
    let server = Server::start(Lastwrite, "--save 3600 1");
    server.run("SET a 1");
    assert_aof_gets_the_data(Server::start_in(&server.terminate(), Lastwrite, "--appendonly yes"));
}

#[test]
fn a_plain_base_starts_with_its_time_if_timestamps_are_on() {
    let flags = "--appendonly yes --aof-use-rdb-preamble no --aof-timestamp-enabled yes \
                 --aof-checksums yes";
    let server = Server::start(Lastwrite, flags);
    server.run("SET a 1");
    server.rewrite_aof();
    let base = String::from_utf8(server.folder.file("base.aof").1).unwrap();
    let time: i64 = base.lines().next().unwrap().strip_prefix("#TS:").unwrap().parse().unwrap();
    let Frame::Integer(started) = server.run("LASTSAVE") else { panic!() };
    assert!((started..started + 60).contains(&time), "{base}");
    assert_eq!(Server::start_in(&server.kill(), Lastwrite, flags).run("GET a"), bulk(1));
}

#[test]
fn old_aof_files_stay_while_their_removal_is_disabled() {
    let server = Server::start(Lastwrite, "--appendonly yes --aof-disable-auto-gc yes");
    let old = server.folder.path().join("appendonlydir/appendonly.aof.1.incr.aof");
    server.run("INCR n");
    server.rewrite_aof();
    let server = Server::start_in(&server.terminate(), Lastwrite, "--appendonly yes");
    assert!(old.exists());
    assert_eq!(server.run("GET n"), bulk(1));
    server.rewrite_aof();
    assert!(!old.exists());
}

#[test]
fn keys_that_an_rdb_load_drops_have_not_expired() {
    let server = Server::start(Lastwrite, "--save 3600 1");
    server.run("DEBUG SET-ACTIVE-EXPIRE 0");
    server.run("SET brief 1 PX 1");
    let server = Server::start_in(&server.terminate(), Lastwrite, "");
    assert_eq!(server.info("rdb_last_load_keys_expired"), "1");
    assert_eq!(server.info("expired_keys"), "0");
}

#[test]
#[expect(clippy::disallowed_methods, reason = "real processes run in real time")]
fn a_save_and_a_load_pause_for_each_key() {
    let server = Server::start(Lastwrite, "--rdb-key-save-delay 2000 --key-load-delay 3000");
    server.run("DEBUG POPULATE 100");
    for (command, least_ms) in [("SAVE", 200), ("DEBUG RELOAD NOSAVE", 300)] {
        let began = std::time::Instant::now();
        server.run(command);
        assert!(began.elapsed() >= Duration::from_millis(least_ms), "{command}");
    }
    server.run("BGSAVE");
    wait_until("the save ends", || server.log().contains("saving terminated with success"));
}

#[test]
fn a_command_that_fails_in_the_aof_stops_the_boot_if_such_errors_are_fatal() {
    let server = Server::start(Lastwrite, "--appendonly yes");
    server.run("SET a text");
    let folder = server.terminate();
    folder.edit("incr.aof", |bytes| bytes.extend(b"*2\r\n$4\r\nINCR\r\n$1\r\na\r\n"));
    let log = Server::refusal(&folder, "--appendonly yes --propagation-error-behavior panic");
    assert!(log.contains("1 commands in the AOF failed"), "{log}");
    assert_eq!(Server::start_in(&folder, Lastwrite, "--appendonly yes").run("GET a"), bulk("text"));
}
