//! What a master logs for its own deletions, and what a replica does with a command that fails.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Server, bulk, wait_until};

fn pair(replica_flags: &str) -> (Server, Server) {
    let master = Server::start(Lastwrite, "");
    let flags = format!("--replicaof 127.0.0.1 {} {replica_flags}", master.port);
    let replica = Server::start(Lastwrite, flags.trim_end());
    replica.wait_for_info("master_link_status", "up");
    (master, replica)
}

#[test]
fn a_replica_without_the_database_confirms_nothing_more_and_says_why() {
    let (master, replica) = pair("--databases 4");
    let mut client = master.client();
    client.run("SET early 1");
    assert_eq!(client.run("WAIT 1 0"), Frame::Integer(1));
    _ = ["SELECT 9", "SET late 1"].map(|command| client.run(command));
    assert_eq!(client.run("WAIT 1 1500"), Frame::Integer(0));
    wait_until("it has tried twice", || replica.log().matches("DB index is out of").count() > 1);
    assert_eq!(replica.run("DBSIZE"), Frame::Integer(1));
    assert_eq!(replica.info("master_command_error"), "ERR DB index is out of range");
    assert_eq!(master.info("sync_full"), "1");
}

#[test]
fn a_replica_without_the_memory_goes_on_once_it_has_some() {
    let (master, replica) = pair("--replica-ignore-maxmemory no --maxmemory 1mb");
    let mut client = master.client();
    _ = ["SETRANGE big 2000000 x", "INCR n"].map(|command| client.run(command));
    wait_until("it has failed", || replica.log().contains("OOM"));
    assert_eq!(client.run("WAIT 1 100"), Frame::Integer(0));
    replica.run("CONFIG SET maxmemory 0");
    assert_eq!(client.run("WAIT 1 0"), Frame::Integer(1));
    assert_eq!((replica.run("GET n"), master.info("sync_full")), (bulk(1), "1".to_owned()));
}

#[test]
fn a_replica_whose_data_differs_resyncs_in_full_and_applies_nothing_twice() {
    let (master, replica) = pair("--replica-read-only no");
    replica.run("SET list mine");
    let mut client = master.client();
    _ = ["MULTI", "INCR n", "LPUSH list x", "INCR n", "EXEC"].map(|command| client.run(command));
    assert_eq!(client.run("WAIT 1 0"), Frame::Integer(1));
    assert_eq!(replica.run("DEBUG DIGEST"), master.run("DEBUG DIGEST"));
    assert_eq!(master.info("sync_full"), "2");
}

#[test]
fn a_replica_that_is_told_to_panic_exits() {
    let (master, replica) = pair("--databases 4 --propagation-error-behavior panic-on-replicas");
    let mut client = master.client();
    _ = ["SELECT 9", "SET k v"].map(|command| client.run(command));
    wait_until("it has exited", || TcpStream::connect(("127.0.0.1", replica.port)).is_err());
    assert!(replica.log().contains("Exiting, because of propagation-error-behavior"));
}

/// Answers a replica's handshake, and gives the offset in its `PSYNC`.
fn greet(listener: &TcpListener) -> (BufReader<TcpStream>, String) {
    let mut link = BufReader::new(listener.accept().unwrap().0);
    link.get_ref().set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    link.get_mut().write_all(b"+PONG\r\n+OK\r\n+OK\r\n+OK\r\n").unwrap();
    let lines = link.by_ref().lines().map(Result::unwrap);
    let offset = lines.skip_while(|line| line != "PSYNC").nth(4).unwrap();
    (link, offset)
}

#[test]
fn a_replica_stops_before_a_command_of_a_newer_master() {
    const KNOWN: &str = "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1\r\n1\r\n";
    const NEWER: &str = "*2\r\n$6\r\nARRING\r\n$1\r\nh\r\n*2\r\n$3\r\nDEL\r\n$1\r\na\r\n";
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let replica = Server::start(Lastwrite, &format!("--replicaof 127.0.0.1 {port}"));
    let (mut link, _) = greet(&listener);
    let header = format!("+FULLRESYNC {} 0\r\n$18\r\n", "a".repeat(40));
    let empty_rdb = b"REDIS0011\xff\0\0\0\0\0\0\0\0";
    let stream = [header.as_bytes(), empty_rdb, KNOWN.as_bytes(), NEWER.as_bytes()].concat();
    link.get_mut().write_all(&stream).unwrap();

    assert_eq!(greet(&listener).1, (KNOWN.len() + 1).to_string());
    assert_eq!(replica.run("GET a"), bulk(1));
    assert!(replica.info("master_command_error").contains("unknown command 'ARRING'"));
}

#[test]
fn a_write_after_replicaof_in_a_transaction_does_not_outlive_the_resync() {
    let (first, second) = pair("");
    second.run("REPLICAOF NO ONE");
    let follow = format!("REPLICAOF 127.0.0.1 {}", second.port);
    let mut client = first.client();
    _ = ["MULTI", &follow, "SET late 1", "EXEC"].map(|command| client.run(command));
    first.wait_for_info("master_link_status", "up");
    assert_eq!(first.run("EXISTS late"), Frame::Integer(0));
}

/// The commands' names in the AOF, after two keys have fallen due and these commands have run.
fn logged_after(flags: &str, commands: &[&str]) -> Vec<String> {
    let server = Server::start(Lastwrite, &format!("--appendonly yes {flags}"));
    let mut client = server.client();
    let setup = ["DEBUG SET-ACTIVE-EXPIRE 0", "SET a 1 PX 50", "SET b 1 PX 50", "DEBUG SLEEP 0.1"];
    setup.iter().chain(commands).for_each(|command| _ = client.run(command));
    let log = String::from_utf8(server.terminate().file("incr.aof").1).unwrap();
    let names = log.lines().filter(|line| ["MULTI", "DEL", "UNLINK", "EXEC"].contains(line));
    names.map(str::to_owned).collect()
}

#[test]
fn keys_that_a_scan_expires_are_logged_apart() {
    for command in ["SCAN 0", "RANDOMKEY"] {
        assert_eq!(logged_after("", &[command]), ["DEL", "DEL"]);
    }
    assert_eq!(logged_after("", &["MULTI", "SCAN 0", "EXEC"]), ["MULTI", "DEL", "DEL", "EXEC"]);
}

#[test]
fn lazy_expiry_and_eviction_are_logged_as_unlink() {
    let commands = ["GET a", "CONFIG SET maxmemory-policy allkeys-random maxmemory 1", "PING"];
    assert_eq!(logged_after("--lazyfree-lazy-expire yes", &commands), ["UNLINK", "DEL"]);
    assert_eq!(logged_after("--lazyfree-lazy-eviction yes", &commands), ["DEL", "UNLINK"]);
}

#[test]
fn large_writes_do_not_outrun_the_eviction_of_small_keys() {
    let server = Server::start(Lastwrite, "--maxmemory 4mb --maxmemory-policy allkeys-lru");
    let mut client = server.client();
    client.run("DEBUG POPULATE 60000");
    let writes = Vec::from_iter((0..3).map(|key| format!("SETRANGE big:{key} 1000000 x")));
    let batch = Vec::from_iter(writes.iter().map(String::as_str).chain(["INFO memory"]));
    client.send(&batch).unwrap();
    let Frame::Bulk(info) = batch.iter().map(|_| client.receive().unwrap()).last().unwrap() else {
        panic!("INFO answers with text")
    };
    let used = lastwrite_resp::Info::new(&info).number::<u64>("used_memory").unwrap();
    assert!(used <= (4 << 20) + 100_000, "{used}");
}

#[test]
fn the_tenacity_bounds_the_keys_that_one_command_waits_for() {
    let left_after_one_command = |tenacity: u32| {
        let server = Server::start(Lastwrite, &format!("--maxmemory-eviction-tenacity {tenacity}"));
        let mut client = server.client();
        client.run("DEBUG POPULATE 1000");
        client.send(&["CONFIG SET maxmemory-policy allkeys-lru maxmemory 1", "DBSIZE"]).unwrap();
        client.receive().and_then(|_| client.receive()).unwrap()
    };
    assert_eq!([0, 10, 100].map(left_after_one_command), [984, 750, 0].map(Frame::Integer));
}
