//! Each program as the other's master.

use lastwrite_resp::Frame::{Array, Integer};
use lastwrite_testkit::servers::{Load, Program, Proxy, Server, bulk, wait_until};

both_ways!(
    a_full_resync_from_disk_misses_no_write,
    a_diskless_full_resync_misses_no_write,
    a_link_cut_inside_a_command_resumes,
    a_replica_resumes_from_its_rdb,
    an_overrun_backlog_forces_a_full_resync,
    others_resume_from_a_promoted_replica,
    a_chain_relays_the_stream,
    a_replica_gives_its_password,
    expiry_reaches_the_replica,
    wait_and_waitaof_count_the_replica,
);

fn populated(program: Program, flags: &str) -> Server {
    let server = Server::start(program, flags);
    server.populate();
    server
}

pub(super) fn following(port: u16) -> String {
    format!("--replicaof 127.0.0.1 {port}")
}

/// Waits until the replica is at the master's place, where it must hold the same data.
#[track_caller]
pub(super) fn assert_converges(replica: &Server, master: &Server) {
    let place = |server: &Server| (server.info("master_replid"), server.info("master_repl_offset"));
    wait_until("the replica catches up", || {
        replica.info("master_link_status") == "up" && place(replica) == place(master)
    });
    assert_eq!(replica.contents(), master.contents());
}

#[track_caller]
fn synced_replica(program: Program, master: &Server, flags: &str) -> Server {
    let replica = Server::start(program, &format!("{} {flags}", following(master.port)));
    assert_converges(&replica, master);
    replica
}

/// A replica that is in step with its master, and the link between them.
#[track_caller]
fn proxied_replica(program: Program, master: &Server, flags: &str) -> (Server, Proxy) {
    let link = Proxy::to(master);
    let replica = Server::start(program, &format!("{} {flags}", following(link.port)));
    assert_converges(&replica, master);
    // After a diskless sync, the stream starts only with the replica's first acknowledgement.
    master.run("SET streaming yes");
    assert_converges(&replica, master);
    (replica, link)
}

#[track_caller]
fn assert_resyncs(master: &Server, full: &str, partial: &str) {
    let granted = (master.info("sync_full"), master.info("sync_partial_ok"));
    assert_eq!(granted, (full.into(), partial.into()), "(full, partial)");
}

fn full_resync(master: &Server, replica: &Server) {
    replica.run("SET stale data");
    let (link, load) = (Proxy::to(master), Load::start(master));
    // About a third of the way through the snapshot.
    link.stall_after(100_000);
    replica.run(&format!("REPLICAOF 127.0.0.1 {}", link.port));
    link.wait_until_stalled();
    load.wait_for_more();
    link.heal();
    replica.wait_for_info("master_link_status", "up");
    load.wait_for_more();

    let acknowledged = load.stop();
    assert_converges(replica, master);
    acknowledged.assert_held_by(replica);
    assert_resyncs(master, "1", "0");
}

fn a_full_resync_from_disk_misses_no_write(master: Program, replica: Program) {
    let master = populated(master, "--repl-diskless-sync no");
    full_resync(&master, &Server::start(replica, ""));
    assert!(master.folder.path().join("dump.rdb").exists());
}

fn a_diskless_full_resync_misses_no_write(master: Program, replica: Program) {
    for load in ["disabled", "swapdb"] {
        let master = populated(master, "--repl-diskless-sync yes");
        full_resync(&master, &Server::start(replica, &format!("--repl-diskless-load {load}")));
        assert!(master.folder.files().is_empty());
    }
}

fn a_link_cut_inside_a_command_resumes(master: Program, replica: Program) {
    let master = populated(master, "");
    let (replica, link) = proxied_replica(replica, &master, "");
    // Past SELECT, MULTI and SET, and into the INCR of the first transaction.
    link.stall_after(110);
    let load = Load::start(&master);
    link.wait_until_stalled();
    link.sever();
    load.wait_for_more();
    let acknowledged = load.stop();
    link.heal();

    assert_converges(&replica, &master);
    acknowledged.assert_held_by(&replica);
    assert_resyncs(&master, "1", "1");
}

fn a_replica_resumes_from_its_rdb(master: Program, program: Program) {
    let master = populated(master, "");
    let replica = synced_replica(program, &master, "--save 3600 1");
    // The stream will not say again which database it is in.
    let mut client = master.client();
    client.run("SELECT 5");
    client.run("INCR counter");
    assert_converges(&replica, &master);
    let folder = replica.terminate();
    client.run("INCR counter");

    assert_converges(&Server::start_in(&folder, program, &following(master.port)), &master);
    assert_resyncs(&master, "1", "1");
}

fn an_overrun_backlog_forces_a_full_resync(master: Program, replica: Program) {
    let master = populated(master, "--repl-backlog-size 16kb");
    let (replica, link) = proxied_replica(replica, &master, "");
    link.sever();
    master.wait_for_info("connected_slaves", "0");
    master.populate();
    link.heal();

    assert_converges(&replica, &master);
    assert_resyncs(&master, "2", "0");
}

fn others_resume_from_a_promoted_replica(promoted: Program, others: Program) {
    // A ping after the promotion would put the others ahead of the promoted replica.
    let old = populated(others, "--repl-ping-replica-period 3600");
    let (promoted, sibling) =
        (synced_replica(promoted, &old, ""), synced_replica(others, &old, ""));
    Load::start(&old).stop();
    assert_converges(&promoted, &old);
    assert_converges(&sibling, &old);

    promoted.run("REPLICAOF NO ONE");
    assert_eq!(promoted.info("master_replid2"), old.info("master_replid"));
    Load::start(&promoted).stop();
    for server in [&sibling, &old] {
        server.run(&format!("REPLICAOF 127.0.0.1 {}", promoted.port));
        assert_converges(server, &promoted);
    }
    assert_resyncs(&promoted, "0", "2");
}

fn a_chain_relays_the_stream(ends: Program, middle: Program) {
    let master = populated(ends, "");
    let middle = synced_replica(middle, &master, "");
    let load = Load::start(&master);
    let last = Server::start(ends, &following(middle.port));
    last.wait_for_info("master_link_status", "up");
    load.wait_for_more();

    let acknowledged = load.stop();
    assert_converges(&last, &master);
    acknowledged.assert_held_by(&last);
}

fn a_replica_gives_its_password(master: Program, replica: Program) {
    let master = Server::start(master, "--requirepass secret");
    let mut client = master.client();
    client.run("AUTH secret");
    client.run("SET guarded yes");
    let replica =
        Server::start(replica, &format!("{} --masterauth secret", following(master.port)));
    replica.wait_for_info("master_link_status", "up");
    assert_eq!(replica.run("GET guarded"), bulk("yes"));
}

fn expiry_reaches_the_replica(master: Program, replica: Program) {
    let master = populated(master, "");
    master.run("SET brief life EX 100000");
    let replica = synced_replica(replica, &master, "");
    let keys = replica.run("DBSIZE");
    master.run("PEXPIRE brief 20");
    wait_until("the replica drops the key", || replica.run("DBSIZE") != keys);
    assert_converges(&replica, &master);
}

fn wait_and_waitaof_count_the_replica(master: Program, replica: Program) {
    let flags = "--appendonly yes --appendfsync always";
    let master = populated(master, flags);
    let (_replica, link) = proxied_replica(replica, &master, flags);
    let mut client = master.client();

    link.stall_after(0);
    client.run("SET held back");
    assert_eq!(client.run("WAIT 1 50"), Integer(0));
    assert_eq!(client.run("WAITAOF 1 1 50"), Array(vec![Integer(1), Integer(0)]));
    link.heal();
    assert_eq!(client.run("WAIT 1 0"), Integer(1));
    assert_eq!(client.run("WAITAOF 1 1 0"), Array(vec![Integer(1), Integer(1)]));
}
