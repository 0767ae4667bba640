//! Status, digests and events.

use lastwrite_control::{Client, Streaming};
use lastwrite_proto::event::{Applied, Kind, resync_granted};
use lastwrite_proto::{Endpoint, WatchEventsResponse};
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Control, Server, ok, wait_until};

fn start(flags: &str) -> (Server, Control) {
    let server = Server::start(Lastwrite, &format!("--control-port FREE {flags}"));
    let control = Control::of(&server);
    (server, control)
}

/// The next event, and how many were missed before it.
fn next(control: &Control, events: &mut Streaming<WatchEventsResponse>) -> (Kind, u64) {
    let response = control.wait(events.message()).unwrap().unwrap();
    (response.event.unwrap().kind.unwrap(), response.missed)
}

#[test]
fn a_replica_reports_the_position_and_the_digest_of_its_master() {
    let (master, of_master) = start("--repl-ping-replica-period 1000");
    master.populate();
    let mut events = of_master.run(Client::events);
    let (replica, of_replica) = start(&format!("--replicaof 127.0.0.1 {}", master.port));
    replica.wait_for_info("master_link_status", "up");
    let mut client = master.client();
    client.run("SET last word");
    client.run("WAIT 1 0");

    let [ours, theirs] = [&of_master, &of_replica].map(|control| control.run(Client::digest));
    assert_eq!(ours, theirs);
    assert_eq!(ours.digest, master.contents().0);
    assert_eq!(ours.position.unwrap().offset.to_string(), master.info("master_repl_offset"));

    let [ours, theirs] = [&of_master, &of_replica].map(|control| control.status().node.unwrap());
    let address = Endpoint { host: "127.0.0.1".to_owned(), port: master.port.into() };
    assert_eq!((ours.master, ours.link_up, ours.replicas), (None, false, 1));
    assert_eq!((theirs.master, theirs.link_up, theirs.keys), (Some(address), true, ours.keys));
    assert_eq!(of_master.status().process_id.to_string(), master.info("process_id"));

    let first_sync = resync_granted::Resync::Full(resync_granted::Reason::NotAsked.into());
    let (kind, _) = next(&of_master, &mut events);
    assert!(matches!(kind, Kind::ResyncGranted(grant) if grant.resync == Some(first_sync)));
}

#[test]
fn a_write_is_applied_then_written_then_synced() {
    let (server, control) = start("--appendonly yes --appendfsync always");
    let mut events = control.run(Client::events);
    server.run(&format!("MSET a 1 {} 2", "long".repeat(100)));
    let end = control.status().node.unwrap().aof.unwrap().synced_offset;
    let kinds = [(); 3].map(|()| next(&control, &mut events).0);
    let [Kind::Applied(applied), Kind::AofWritten(written), Kind::AofSynced(synced)] = kinds else {
        panic!("{kinds:?}");
    };
    assert_eq!([applied.aof_offset(), written.aof_offset, synced.aof_offset], [end; 3]);
    assert_eq!(applied.keys.iter().map(|key| key.name.as_slice()).collect::<Vec<_>>(), [b"a"]);
    assert!(applied.more_keys);
}

#[test]
fn a_reader_that_stands_still_holds_up_no_write_and_learns_what_it_missed() {
    // With these names, that is several times what the connection and the server will hold.
    const WRITES: u64 = 40_000;
    let key = |number: u64| format!("{number:0250}");
    let (server, control) = start("");
    let mut events = control.run(Client::events);
    let mut client = server.client();
    for first in (0..WRITES).step_by(1000) {
        let batch: Vec<_> = (first..first + 1000).map(|n| format!("SET {} 1", key(n))).collect();
        client.send(&batch).unwrap();
        batch.iter().for_each(|_| assert_eq!(client.receive().unwrap(), ok()));
    }

    let (mut accounted_for, mut missed_in_all) = (0, 0);
    while accounted_for < WRITES {
        let (Kind::Applied(Applied { keys, .. }), missed) = next(&control, &mut events) else {
            panic!("not a write");
        };
        assert_eq!(keys[0].name, key(accounted_for + missed).as_bytes());
        accounted_for += missed + 1;
        missed_in_all += missed;
    }
    assert!(missed_in_all > 0);
}

#[test]
fn there_is_no_digest_of_half_a_script() {
    let (server, control) = start("");
    let mut client = server.client();
    let mut request = Vec::new();
    lastwrite_resp::encode_command(&mut request, &[b"EVAL", b"while true do end", b"0"]);
    client.send_bytes(&request).unwrap();
    wait_until("the digest is refused", || {
        control
            .run(async |it| Ok(it.digest().await))
            .is_err_and(|it| it.message().contains("script"))
    });
    assert!(control.status().node.is_some());
}
