//! `FAILOVER` from each program to the other.

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{Load, Program, Server, wait_until};

use super::replication::{assert_converges, following};

both_ways!(the_roles_are_swapped_and_no_write_is_lost, force_gives_up_what_the_replica_lacks);

fn pair(old: Program, new: Program) -> (Server, Server) {
    let old = Server::start(old, "");
    old.populate();
    let new = Server::start(new, &following(old.port));
    assert_converges(&new, &old);
    // Redis learns that the transfer has ended only at its next tick.
    wait_until("the replica is online", || old.info("slave0").contains("state=online"));
    (old, new)
}

fn the_roles_are_swapped_and_no_write_is_lost(old: Program, new: Program) {
    let (old, new) = pair(old, new);
    // The replica applies none of these writes before the failover has begun.
    new.run("CLIENT PAUSE 100000 WRITE");
    let acknowledged = Load::start(&old).stop();
    old.run(&format!("FAILOVER TO 127.0.0.1 {}", new.port));
    let mut late = old.client();
    late.send(&["SET late 1"]).unwrap();
    old.wait_for_info("blocked_clients", "1");
    assert_eq!(old.info("master_failover_state"), "waiting-for-sync");
    new.run("CLIENT UNPAUSE");

    assert!(matches!(late.receive(), Ok(Frame::Error(text)) if text.starts_with("READONLY")));
    acknowledged.assert_held_by(&new);
    Load::start(&new).stop();
    assert_converges(&old, &new);
    assert_eq!((new.info("sync_full"), new.info("sync_partial_ok")), ("0".into(), "1".into()));
}

fn force_gives_up_what_the_replica_lacks(old: Program, new: Program) {
    let (old, new) = pair(old, new);
    new.run("CLIENT PAUSE 100000 WRITE");
    old.run("SET lost 1");
    old.run(&format!("FAILOVER TO 127.0.0.1 {} TIMEOUT 50 FORCE", new.port));
    new.wait_for_info("role", "master");

    assert_converges(&old, &new);
    assert_eq!(old.run("GET lost"), Frame::Null);
    assert_eq!(new.info("sync_full"), "1");
}
