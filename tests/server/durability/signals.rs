//! What each signal does to the server and to its data.

use std::process::Command;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Server, bulk, wait_until};

const EXITED: &str = "ready to exit";

fn signal(server: &Server, name: &str) {
    let kill = format!("kill -{name} {}", server.process_id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

fn wait_for_log(server: &Server, text: &str, times: usize) {
    wait_until(&format!("the log has {text}"), || server.log().matches(text).count() >= times);
}

/// The replica is stopped, and lacks the master's last write.
fn with_a_replica_behind(flags: &str) -> (Server, Server) {
    let master = Server::start(Lastwrite, &format!("--shutdown-timeout 600 {flags}"));
    let replica = Server::start(Lastwrite, &format!("--replicaof 127.0.0.1 {}", master.port));
    let mut client = master.client();
    client.run("SET a 0");
    wait_until("the replica is online", || client.run("WAIT 1 100") == Frame::Integer(1));
    signal(&replica, "STOP");
    client.run("SET a 1");
    (master, replica)
}

#[test]
fn sighup_is_ignored() {
    let server = Server::start(Lastwrite, "--save 3600 1");
    server.run("SET a 1");
    signal(&server, "HUP");
    server.run("SET b 2");
    let restarted = Server::start_in(&server.terminate(), Lastwrite, "");
    assert_eq!(restarted.run("MGET a b"), Frame::Array(vec![bulk(1), bulk(2)]));
}

#[test]
fn each_signal_saves_as_its_own_directive_says() {
    for (name, flags, held) in [
        ("TERM", "--shutdown-on-sigterm save", bulk(1)),
        ("TERM", "--shutdown-on-sigint save", Frame::Null),
        ("TERM", "--save 3600 1 --shutdown-on-sigterm nosave", Frame::Null),
        ("INT", "--shutdown-on-sigint save now", bulk(1)),
        ("INT", "--save 3600 1 --shutdown-on-sigterm nosave", bulk(1)),
    ] {
        let server = Server::start(Lastwrite, flags);
        server.run("SET a 1");
        signal(&server, name);
        wait_for_log(&server, EXITED, 1);
        assert_eq!(Server::start_in(&server.kill(), Lastwrite, "").run("GET a"), held, "{flags}");
    }
}

#[test]
fn a_failed_save_stops_a_shutdown_unless_it_is_forced() {
    let server = Server::start(Lastwrite, "--shutdown-on-sigterm save");
    std::fs::create_dir(server.folder.path().join("dump.rdb")).unwrap();
    signal(&server, "TERM");
    wait_for_log(&server, "can't exit", 1);
    server.client().call_with(&[b"CONFIG", b"SET", b"shutdown-on-sigterm", b"save force"]);
    server.terminate();
}

#[test]
fn now_does_not_wait_for_a_replica() {
    let (master, _replica) = with_a_replica_behind("--shutdown-on-sigterm now");
    master.terminate();
}

#[test]
fn a_second_sigterm_goes_on_waiting_for_a_replica() {
    let (master, replica) = with_a_replica_behind("");
    signal(&master, "TERM");
    wait_for_log(&master, "Waiting for replicas", 1);
    signal(&master, "TERM");
    wait_for_log(&master, "Received SIGTERM", 2);
    assert_eq!(master.run("GET a"), bulk(1));
    signal(&replica, "CONT");
    wait_for_log(&master, EXITED, 1);
    assert_eq!(replica.run("GET a"), bulk(1));
}

#[test]
fn a_sigint_ends_the_wait_for_a_replica_and_the_data_is_still_saved() {
    let (master, _replica) = with_a_replica_behind("--shutdown-on-sigterm save");
    signal(&master, "TERM");
    wait_for_log(&master, "Waiting for replicas", 1);
    signal(&master, "INT");
    wait_for_log(&master, EXITED, 1);
    assert_eq!(Server::start_in(&master.kill(), Lastwrite, "").run("GET a"), bulk(1));
}

#[test]
fn the_log_gives_the_process_id_as_harnesses_for_redis_expect() {
    let server = Server::start(Lastwrite, "");
    let log = server.log();
    let (_, rest) = log.split_once(&format!(" PID: {}\n", server.process_id())).unwrap();
    assert!(rest.contains("Server initialized"), "{log}");
}
