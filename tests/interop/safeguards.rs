//! Redis beside a node whose safeguards are on.

use lastwrite_testkit::servers::Program::{Lastwrite, Redis};
use lastwrite_testkit::servers::{Load, Server, redis_tool};

use crate::server::safeguards::check_refusal_of_a_rollback;

const SAFEGUARDS: &str =
    "--appendonly yes --aof-replication-offsets yes --aof-checksums yes --aof-adopt-rdb yes";

#[test]
#[ignore = "needs Redis"]
fn redis_reads_and_extends_an_annotated_aof_which_voids_its_offset() {
    for preamble in ["yes", "no"] {
        let first = Server::start(Redis, "--save 3600 1");
        first.populate();
        let flags = format!("{SAFEGUARDS} --aof-use-rdb-preamble {preamble}");
        let ours = Server::start_in(&first.terminate(), Lastwrite, &flags);
        let replica = Server::start(Redis, &format!("--replicaof 127.0.0.1 {}", ours.port));
        replica.wait_for_info("master_link_status", "up");
        Load::start(&ours).stop();
        let (contents, id) = (ours.contents(), ours.info("master_replid"));
        let ours = Server::start_in(&ours.terminate(), Lastwrite, &flags);
        assert_eq!(ours.info("master_replid2"), id);

        let folder = ours.terminate();
        let check = redis_tool("redis-check-aof").arg(folder.file(".manifest").0).output().unwrap();
        assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stdout));
        let redis = Server::start_in(&folder, Redis, "--appendonly yes");
        assert_eq!(redis.contents(), contents);
        Load::start(&redis).stop();
        let contents = redis.contents();

        let ours = Server::start_in(&redis.terminate(), Lastwrite, &flags);
        assert_eq!((ours.contents(), ours.info("master_replid2")), (contents, "0".repeat(40)));
        let acknowledged = Load::start(&ours).stop();
        acknowledged.assert_held_by(&Server::start_in(&ours.kill(), Lastwrite, &flags));
    }
}

#[test]
#[ignore = "needs Redis"]
fn our_replica_refuses_a_rollback_from_redis() {
    check_refusal_of_a_rollback(Redis);
}

#[test]
#[ignore = "needs Redis"]
fn redis_may_follow_a_lossless_leader_but_cannot_be_a_member() {
    crate::server::lossless::check_refusal_of_a_stranger(Redis);
}
