//! What an operator relies on while the server runs.

use std::fs;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{Folder, Program, Server, bulk, wait_until};

#[test]
fn a_rewritten_configuration_keeps_its_comments_and_holds_after_a_restart() {
    let folder = Folder::new();
    fs::write(folder.path().join("my.conf"), "# Ours.\nhz 20\n").unwrap();
    let server = Server::start_in(&folder, Program::Lastwrite, "my.conf");
    server.run("CONFIG SET hz 30 maxmemory 1gb");
    server.run("CONFIG REWRITE");
    server.kill();

    assert!(folder.file("my.conf").1.starts_with(b"# Ours.\nhz 30\n"));
    let server = Server::start_in(&folder, Program::Lastwrite, "my.conf");
    assert_eq!(server.info("maxmemory"), (1 << 30).to_string());
}

/// Publishes 30 MB, which is more than the sockets hold, to a subscriber that never reads.
fn assert_slow_subscriber_is_dropped(limit: &str) {
    let server =
        Server::start(Program::Lastwrite, &format!("--client-output-buffer-limit pubsub {limit}"));
    let (mut slow, mut publisher) = (server.client(), server.client());
    slow.run("SUBSCRIBE news");
    for _ in 0..30 {
        publisher.call_with(&[b"PUBLISH", b"news", &vec![b'x'; 1 << 20]]);
    }
    let nobody = Frame::Array(vec![bulk("news"), Frame::Integer(0)]);
    wait_until("the subscriber is dropped", || publisher.run("PUBSUB NUMSUB news") == nobody);
    assert!(server.log().contains("closed for overcoming of output buffer limits"));
}

#[test]
fn a_subscriber_is_dropped_at_the_hard_limit() {
    assert_slow_subscriber_is_dropped("4mb 0 0");
}

#[test]
fn a_subscriber_is_dropped_after_its_time_above_the_soft_limit() {
    assert_slow_subscriber_is_dropped("0 4mb 1");
}

#[test]
fn a_script_outlives_the_client_that_started_it() {
    let server = Server::start(Program::Lastwrite, "");
    let script = b"redis.call('incr', 'n') for i = 1, 5e6 do end redis.call('incr', 'n')";
    let mut request = Vec::new();
    lastwrite_resp::encode_command(&mut request, &[b"EVAL", script, b"0"]);
    server.client().send_bytes(&request).unwrap();
    wait_until("the script has run", || server.run("GET n") != Frame::Null);
    assert_eq!(server.run("GET n"), bulk(2));
    server.wait_for_info("connected_clients", "1");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs all of 127.0.0.0/8")]
fn a_replica_calls_from_its_source_address_if_that_can_be_bound() {
    for (source, seen) in [("127.0.0.9", "127.0.0.9"), ("::1", "127.0.0.1")] {
        let master = Server::start(Program::Lastwrite, "");
        let flags = format!("--replicaof 127.0.0.1 {} --bind-source-addr {source}", master.port);
        let _replica = Server::start(Program::Lastwrite, &flags);
        master.wait_for_info("connected_slaves", "1");
        assert!(master.info("slave0").starts_with(&format!("ip={seen},")));
    }
}
