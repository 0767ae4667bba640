//! What reaches the logs and the files when fields have deadlines, or a script chooses its logs.

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Server, wait_until};

fn pair() -> (Server, Server) {
    let master = Server::start(Lastwrite, "--appendonly yes --appendfsync always");
    let replica = Server::start(Lastwrite, &format!("--replicaof 127.0.0.1 {}", master.port));
    replica.wait_for_info("master_link_status", "up");
    (master, replica)
}

#[test]
fn fields_that_nobody_reads_expire_on_the_master_its_replica_and_in_its_aof() {
    let (master, replica) = pair();
    let mut client = master.client();
    let pairs: String = (0..1000).map(|it| format!(" f{it} {it}")).collect();
    client.run(&format!("HSETEX big PX 50 FIELDS 1000{pairs}"));
    (0..200).for_each(|it| _ = client.run(&format!("HSETEX small:{it} PX 50 FIELDS 1 a 1")));
    client.run("HSET kept a 1");
    master.wait_for_info("expired_subkeys", "1200");
    client.run("WAIT 1 0");
    wait_until("the replica has deleted them", || replica.run("DBSIZE") == Frame::Integer(1));
    assert_eq!(replica.info("expired_subkeys"), "0");
    master.run("DEBUG SET-ACTIVE-EXPIRE 0");
    master.run("DEBUG LOADAOF");
    assert_eq!(master.run("DBSIZE"), Frame::Integer(1));
}

#[test]
fn an_rdb_is_of_version_12_only_while_a_field_has_a_deadline() {
    let server = Server::start(Lastwrite, "");
    for (command, header) in [
        ("HSETEX h EX 1000 FIELDS 1 a 1", b"REDIS0012"),
        ("RENAME h other", b"REDIS0012"),
        ("HPERSIST other FIELDS 1 a", b"REDIS0011"),
    ] {
        server.run(command);
        server.run("SAVE");
        assert!(server.folder.file("dump.rdb").1.starts_with(header), "{command}");
    }
}

#[test]
fn set_repl_chooses_the_logs_until_the_script_ends() {
    let (master, replica) = pair();
    let script = "for _, name in ipairs({'ALL', 'AOF', 'REPLICA', 'NONE'}) do \
                  redis.set_repl(redis['REPL_' .. name]) redis.call('RPUSH', 'l', name) end";
    let mut client = master.client();
    client.call_with(&[b"EVAL", script.as_bytes(), b"0"]);
    client.run("RPUSH l after");
    client.run("WAIT 1 0");
    let list = |items: [&str; 3]| Frame::Array(items.map(|it| Frame::Bulk(it.into())).into());
    assert_eq!(replica.run("LRANGE l 0 -1"), list(["ALL", "REPLICA", "after"]));
    master.run("DEBUG LOADAOF");
    assert_eq!(master.run("LRANGE l 0 -1"), list(["ALL", "AOF", "after"]));
}
