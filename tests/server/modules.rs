//! Filters and time series take every path that data takes.

use lastwrite_testkit::servers::{Program::Lastwrite, Server, wait_until};

fn write(server: &Server, items: std::ops::Range<u32>) {
    let mut client = server.client();
    for item in items {
        for command in ["BF.ADD bloom", "CBF.ADD counting", "CF.ADD cuckoo"] {
            client.run(&format!("{command} {item}"));
        }
        client.run(&format!("TS.ADD series {item} 0.{item}"));
        client.run("TS.ADD clocked * 0.1 ON_DUPLICATE SUM");
        if item % 3 == 0 {
            client.run(&format!("CF.DEL cuckoo {item}"));
        }
    }
}

#[test]
fn a_replica_a_plain_aof_and_an_rdb_all_hold_the_masters_bytes() {
    let options = "--appendonly yes --appendfsync no --aof-use-rdb-preamble no";
    let master = Server::start(Lastwrite, options);
    master.run("CBF.RESERVE counting 0.01 1000");
    master.run("CF.RESERVE cuckoo 64 EXPANSION 2");
    master.run("TS.CREATE series RETENTION 400 DUPLICATE_POLICY MAX LABELS room hall");
    master.run("TS.CREATE empty");
    write(&master, 0..300);
    master.rewrite_aof();
    let replica = Server::start(Lastwrite, &format!("--replicaof 127.0.0.1 {}", master.port));
    replica.wait_for_info("master_link_status", "up");
    write(&master, 300..600);

    let digest = |server: &Server| server.run("DEBUG DIGEST");
    let expected = digest(&master);
    wait_until("the replica has the same data", || digest(&replica) == expected);
    assert_eq!(master.info("sync_full"), "1");
    for reload in ["DEBUG LOADAOF", "DEBUG RELOAD"] {
        master.run(reload);
        assert_eq!(digest(&master), expected, "after {reload}");
    }
}
