//! Configuration files as Redis and Valkey rewrite them, in the server, the Sentinel and scenarios.

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Server, ok};

use super::*;

/// Its password is `demo`.
const ONLY_A_HASH: &str = "user default on sanitize-payload \
    #2a97516c354b68848cdbd8f54a226a0a55b21ed138e207ad6c5cbb9c00aa5aea ~* &* +@all\n\
    repl-diskless-sync-delay 0\n";

/// Each of ten writes is confirmed by the replica, which then takes over.
const FAILOVER: &str = r#"format = 1
duration = "3s"
steps = [{ at = "1.5s", kill = "a" }]
sentinel = { count = 1, down-after = "500ms" }
nodes.a = { config-file = "a.conf" }
nodes.b = { config-file = "b.conf", replicaof = "a" }
clients.writer = { rate = 10, until = "1s", confirm = "WAIT 1 0" }
expect = { lost = 0, rejected = 0 }
"#;

pub(super) fn case(name: &str) -> String {
    fs::read_to_string(format!("{}/tests/cases/configs/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

#[track_caller]
fn assert_password(server: &Server, password: &str) {
    let refusal = |command| match server.client().call(command) {
        Frame::Error(error) => error,
        other => panic!("{command}: {other:?}"),
    };
    assert!(refusal("PING").starts_with("NOAUTH") && refusal("AUTH x").starts_with("WRONGPASS"));
    assert_eq!(server.client().run(&format!("AUTH {password}")), ok());
}

#[test]
fn the_server_has_the_password_of_the_file_before_and_after_its_own_rewrite() {
    for text in [case("redis-rewritten.conf"), case("valkey-rewritten.conf"), ONLY_A_HASH.into()] {
        let server = Server::start_with_file(Lastwrite, &text, "");
        assert_password(&server, "demo");
        let server = server.with("demo");
        assert_eq!(server.run("CONFIG REWRITE"), ok());
        assert_password(&Server::start_in(&server.terminate(), Lastwrite, "redis.conf"), "demo");
    }
}

#[test]
fn the_sentinel_has_the_password_of_the_file() {
    // The master in the file must be one of this test's.
    let master = Server::start(Lastwrite, "");
    let whole = case("sentinel-rewritten.conf").replace("24304", &master.port.to_string());
    for text in [whole.replace("requirepass \"pw\"", ""), whole] {
        let sentinel = Server::start_with_file(Lastwrite, &text, "--sentinel");
        assert_password(&sentinel, "pw");
        let again = Server::start_in(&sentinel.terminate(), Lastwrite, "redis.conf --sentinel");
        assert_password(&again, "pw");
    }
}

#[test]
fn clients_replicas_and_sentinels_of_a_scenario_get_in() {
    let (redis, valkey) = (case("redis-rewritten.conf"), case("valkey-rewritten.conf"));
    let with_masterauth = format!("{ONLY_A_HASH}masterauth demo\n");
    for (master, replica) in [
        (&*redis, &*valkey),
        (ONLY_A_HASH, ONLY_A_HASH),
        (ONLY_A_HASH, &redis),
        (&redis, &with_masterauth),
    ] {
        let desk = Desk::with(&[("f.toml", FAILOVER), ("a.conf", master), ("b.conf", replica)]);
        desk.lastwrite(&["run", "f.toml"]).exits(0);
    }
}

#[test]
fn they_get_in_on_real_processes_too() {
    let desk =
        Desk::with(&[("f.toml", FAILOVER), ("a.conf", ONLY_A_HASH), ("b.conf", ONLY_A_HASH)]);
    desk.lastwrite(&["run", "f.toml", "--target", "local"]).exits(0);
}

#[test]
fn a_replica_with_the_wrong_password_stays_out() {
    let wrong = format!("{ONLY_A_HASH}masterauth wrong\n");
    let desk = Desk::with(&[("f.toml", FAILOVER), ("a.conf", ONLY_A_HASH), ("b.conf", &wrong)]);
    assert_contains(
        &desk.lastwrite(&["run", "f.toml"]).exits(2).stdout,
        &["has not synced with a"],
    );
}

#[test]
fn a_scenario_says_what_it_left_out_and_refuses_a_cluster() {
    let text = case("modules-and-renames.conf");
    let desk = Desk::with(&[("f.toml", FAILOVER), ("a.conf", &text), ("b.conf", &text)]);
    let run = desk.lastwrite(&["run", "f.toml"]).exits(0);
    assert_contains(&run.stderr, &["have no effect: loadmodule, rename-command"]);

    let desk = Desk::with(&[("f.toml", FAILOVER), ("a.conf", &case("cluster.conf"))]);
    assert_contains(&desk.lastwrite(&["run", "f.toml"]).exits(2).stderr, &["Redis Cluster"]);
}
