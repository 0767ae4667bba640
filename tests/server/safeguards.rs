//! The safeguards that Redis lacks, on real processes.

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::{self, Lastwrite};
use lastwrite_testkit::servers::{Load, Server, bulk, wait_until};

fn follow(master: &Server) -> String {
    format!("--replicaof 127.0.0.1 {}", master.port)
}

#[test]
fn a_replica_that_is_killed_under_load_resumes_from_its_aof() {
    let master = Server::start(Lastwrite, "");
    let flags = format!(
        "--appendonly yes --aof-replication-offsets yes --aof-checksums yes {}",
        follow(&master)
    );
    let mut replica = Server::start(Lastwrite, &flags);
    replica.wait_for_info("aof_rewrites", "1");
    replica.wait_for_info("aof_rewrite_in_progress", "0");
    for _ in 0..3 {
        // Then no kill can fall inside a write to the file, which would void its offset.
        Load::start(&master).stop();
        replica.wait_for_info("master_repl_offset", &master.info("master_repl_offset"));
        let folder = replica.kill();
        let load = Load::start(&master);
        replica = Server::start_in(&folder, Lastwrite, &flags);
        replica.wait_for_info("master_link_status", "up");
        load.stop();
    }
    wait_until("it has caught up", || replica.run("DEBUG DIGEST") == master.run("DEBUG DIGEST"));
    assert_eq!([master.info("sync_full"), master.info("sync_partial_ok")], ["1", "3"]);
}

#[test]
fn checksums_that_are_turned_on_later_cover_the_very_next_write() {
    let server = Server::start(Lastwrite, "--appendonly yes");
    _ = ["SET old 1", "CONFIG SET aof-checksums yes", "SET new value"].map(|it| server.run(it));
    let folder = server.terminate();
    let name = folder.edit("incr.aof", |bytes| {
        let value = bytes.windows(5).position(|it| it == b"value").unwrap();
        bytes[value] = b'V';
    });
    let log = Server::refusal(&folder, "--appendonly yes --aof-checksums yes");
    assert!(log.contains(&format!("{name}: at offset")) && log.contains("wrong checksum"), "{log}");
    assert_eq!(
        Server::start_in(&folder, Lastwrite, "--appendonly yes").run("GET new"),
        bulk("Value")
    );
}

#[test]
fn a_damaged_rdb_is_not_adopted() {
    let server = Server::start(Lastwrite, "--save 3600 1");
    server.run("SET k v");
    let folder = server.terminate();
    folder.edit("dump.rdb", |bytes| bytes.truncate(bytes.len() - 1));
    assert!(Server::refusal(&folder, "--appendonly yes --aof-adopt-rdb yes").contains("dump.rdb"));
}

#[test]
fn a_replica_refuses_a_rollback_until_it_is_told_to_take_it() {
    check_refusal_of_a_rollback(Lastwrite);
}

pub(crate) fn check_refusal_of_a_rollback(program: Program) {
    let master = Server::start(program, "--save 3600 1");
    let replica =
        Server::start(Lastwrite, &format!("--replica-refuse-rollback yes {}", follow(&master)));
    master.run("SET k kept");
    wait_until("it has the write", || replica.client().call("GET k") == bulk("kept"));
    // A master that restarts from a save at its shutdown can show that it has lost nothing.
    let same_port = format!("--port {}", master.port);
    let restarted = Server::start_in(&master.terminate(), program, &same_port);
    wait_until("it is admitted", || restarted.log().contains("request from 127.0.0.1"));

    restarted.kill();
    let empty = Server::start(program, &same_port);
    wait_until("it refuses", || replica.client().text("INFO").contains("rollback_refused:1"));
    let command = replica.info("master_rollback_override");
    assert!(replica.log().contains(&command) && !empty.log().contains("asks for synchronization"));
    assert_eq!(replica.run("GET k"), bulk("kept"));
    replica.run(&command);
    replica.wait_for_info("master_link_status", "up");
    assert_eq!(replica.run("GET k"), Frame::Null);
}
