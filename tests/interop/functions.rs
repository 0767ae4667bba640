//! Function libraries pass through Lastwrite, and run again in Redis.

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::{Lastwrite, Redis};
use lastwrite_testkit::servers::{Server, bulk, ok, wait_until};

/// Loads a library whose one function has the same name, and returns it.
fn load_library(server: &Server, name: &str) -> Frame {
    let code = format!(
        "#!lua name={name}\nredis.register_function('{name}', function() return '{name}' end)"
    );
    server.client().call_with(&[b"FUNCTION", b"LOAD", code.as_bytes()])
}

#[test]
#[ignore = "needs Redis"]
fn libraries_from_a_master_reach_every_kind_of_file() {
    for (flags, store) in [
        ("--appendonly no", (|server| drop(server.run("SAVE"))) as fn(&Server)),
        ("--appendonly yes", |_| {}),
        ("--appendonly yes --aof-use-rdb-preamble no", Server::rewrite_aof),
    ] {
        let master = Server::start(Redis, "");
        load_library(&master, "restored");
        let Frame::Bulk(payload) = master.run("FUNCTION DUMP") else { panic!("no payload") };
        master.run("FUNCTION FLUSH");
        load_library(&master, "synced");
        load_library(&master, "deleted");

        let replica =
            Server::start(Lastwrite, &format!("{flags} --replicaof 127.0.0.1 {}", master.port));
        replica.wait_for_info("master_link_status", "up");
        load_library(&master, "streamed");
        master.run("FUNCTION DELETE deleted");
        assert_eq!(master.client().call_with(&[b"FUNCTION", b"RESTORE", &payload]), ok());
        master.run("SET streamed all");
        wait_until("the replica catches up", || replica.run("GET streamed") == bulk("all"));
        replica.wait_for_info("aof_rewrite_scheduled", "0");
        replica.wait_for_info("aof_rewrite_in_progress", "0");
        store(&replica);

        let restarted = Server::start_in(&replica.terminate(), Lastwrite, flags);
        assert_eq!(restarted.log().matches("they do not run here").count(), 1);
        assert!(matches!(load_library(&restarted, "refused"), Frame::Error(_)));
        restarted.run("FLUSHALL");
        store(&restarted);

        let redis = Server::start_in(&restarted.terminate(), Redis, flags);
        for name in ["synced", "streamed", "restored"] {
            assert_eq!(redis.run(&format!("FCALL {name} 0")), bulk(name));
        }
        assert!(matches!(redis.client().call("FCALL deleted 0"), Frame::Error(_)));
    }
}
