//! `lastwrite-server --sentinel`.

use std::fs;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Folder, Pace, Parts, Server, Watched, bulk};

#[test]
fn sentinels_with_passwords_replace_a_dead_master() {
    Watched::start(Lastwrite, &[Lastwrite; 3], Pace::Hurried, "s3cret").check_failover();
}

#[test]
fn a_sentinel_that_was_killed_does_not_vote_twice() {
    let ask = |sentinel: &Server, epoch: u32, candidate: &str| {
        let candidate = candidate.repeat(40);
        let question = format!("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 0 {epoch} {candidate}");
        sentinel.run(&question).items()[1..].to_vec()
    };
    let first =
        Server::start_with_file(Lastwrite, "sentinel monitor m 127.0.0.1 0 2", "--sentinel");
    let id = first.run("SENTINEL MYID");
    assert_eq!(ask(&first, 5, "a"), [bulk("a".repeat(40)), Frame::Integer(5)]);

    let second = Server::start_in(&first.kill(), Lastwrite, "redis.conf --sentinel");
    assert_eq!(second.run("SENTINEL MYID"), id);
    assert_eq!(ask(&second, 5, "b"), [bulk("*"), Frame::Integer(5)]);
    assert_eq!(ask(&second, 6, "b"), [bulk("b".repeat(40)), Frame::Integer(6)]);
}

#[test]
fn a_sentinel_needs_a_file_that_it_can_replace() {
    let folder = Folder::new();
    assert!(Server::refusal(&folder, "--sentinel").contains("Sentinel needs config file"));

    fs::write(folder.path().join("redis.conf"), "").unwrap();
    fs::create_dir(folder.path().join("redis.conf.tmp")).unwrap();
    assert!(Server::refusal(&folder, "redis.conf --sentinel").contains("is not writable"));
}

#[test]
fn a_malformed_request_closes_its_own_connection_only() {
    let sentinel = Server::start_with_file(Lastwrite, "", "--sentinel");
    let (mut good, mut bad) = (sentinel.client(), sentinel.client());
    bad.send_bytes(b"*1\r\n$x\r\n").unwrap();
    assert_eq!(
        bad.receive().unwrap(),
        Frame::Error("ERR Protocol error: invalid bulk length".into())
    );
    assert!(bad.receive().is_err());
    assert_eq!(good.text("PING"), "PONG");
}
