//! `lossless`, on real processes.

use std::fs;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::{self, Lastwrite};
use lastwrite_testkit::servers::{Folder, Load, Members, Server, bulk, ok, wait_until};

#[test]
fn sentinels_replace_a_leader_that_is_killed_under_load() {
    let mut members = Members::watched();
    let (leader, epoch) = members.await_leader(0);
    let load = Load::start(members.node(leader));
    members.kill(leader);
    let acknowledged = load.stop();
    let leader = members.node(members.await_leader(epoch).0);
    acknowledged.assert_held_by(leader);
    Load::start(leader).stop();
}

#[test]
fn without_a_majority_no_reply_shows_a_write_and_a_deposed_leader_hangs_up() {
    let mut members = Members::led();
    let mut popper = members.node(0).client();
    popper.send(&["BLPOP list 0"]).unwrap();
    members.node(0).wait_for_info("blocked_clients", "1");
    _ = [1, 2].map(|index| members.kill(index));

    let leader = members.node(0);
    let requests = [
        ("del", "DEL absent"),
        ("set", "SET k v"),
        ("get", "GET k"),
        ("rpush", "RPUSH list job"),
        ("eval", "EVAL return(redis.call('GET','k')) 0"),
    ];
    let clients = requests.map(|(name, request)| {
        let mut client = leader.client();
        client.send(&["PING", request]).unwrap();
        assert_eq!(client.receive().unwrap(), Frame::Simple("PONG".into()));
        let stats = || leader.client().text("INFO commandstats");
        wait_until("it has run", || stats().contains(&format!("cmdstat_{name}:")));
        client
    });
    wait_until("it gives up", || leader.info("lossless_cut_off_ms").parse::<u64>().unwrap() > 2000);
    leader.client().assert_refuses("SET k w", "NOREPLICAS");

    leader.run("LOSSLESS FENCE 2");
    for mut client in clients.into_iter().chain([popper]) {
        assert_eq!(client.receive().unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
    }
    leader.client().assert_refuses("SET k w", "READONLY");
}

#[test]
fn an_epoch_is_granted_once_and_led_only_by_the_process_that_granted_it() {
    let mut members = Members::led();
    members.node(0).run("SET k v PX 1000000");
    members.node(0).run("LOSSLESS FENCE 7");
    let folder = members.kill(0);
    members.restart(0, &folder);

    let (node, mut client) = (members.node(0), members.node(0).client());
    let offset = node.info("master_repl_offset");
    for (command, cause) in [
        ("LOSSLESS FENCE 7", "OUTBID"),
        ("LOSSLESS LEAD 7", "OUTBID"),
        ("LOSSLESS FENCE -1", "not an integer"),
        ("LOSSLESS JOIN x 1 y", "syntax"),
        ("PEXPIRE k 1", "READONLY"),
        ("FAILOVER", "SENTINEL FAILOVER"),
    ] {
        client.assert_refuses(command, cause);
    }
    client.run("PUBLISH news nothing");
    assert_eq!([node.info("master_repl_offset"), node.info("lossless_offset")], [&*offset; 2]);
    client.run("LOSSLESS FENCE 8");
    client.assert_refuses("LOSSLESS ENROL 8", "has an epoch");
    client.run("LOSSLESS LEAD 8");
    client.assert_refuses("LOSSLESS LEAD 8", "OUTBID");
    assert_eq!(client.run("GET k"), bulk("v"));
}

#[test]
fn commands_after_the_last_offset_are_set_aside_and_a_lost_aof_does_not_count() {
    let mut members = Members::led();
    members.node(0).run("SET k old");
    let folder = members.kill(0);
    let tail = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$3\r\nnew\r\n";
    folder.edit("incr.aof", |bytes| bytes.extend(tail));
    members.restart(0, &folder);
    assert_eq!(members.node(0).run("GET k"), bulk("old"));
    assert!(folder.files().values().any(|bytes| bytes == tail));
    assert_eq!(members.node(0).info("lossless_counts"), "1");

    members.kill(0);
    fs::remove_file(folder.file(".manifest").0).unwrap();
    members.restart(0, &folder);
    members.node(0).run("LOSSLESS FENCE 2");
    members.node(0).client().assert_refuses("LOSSLESS LEAD 2", "does not count");

    members.kill(0);
    let name = folder.edit(".lossless", |bytes| bytes.truncate(12));
    assert!(Server::refusal(&folder, &members.flags(0)).contains(&name));
}

#[test]
fn a_manual_promotion_says_that_it_voids_the_promise() {
    let members = Members::led();
    let node = members.node(1);
    assert!(node.client().text("REPLICAOF NO ONE").contains("voids the promise"));
    assert!(node.log().contains("voids the promise"));
    assert_eq!(node.info("lossless_promoted_by_hand"), "1");
    members.node(2).run(&format!("REPLICAOF 127.0.0.1 {}", node.port));
    assert_eq!(node.run("SET k v"), ok());
}

#[test]
fn what_it_cannot_live_with_is_refused_with_the_reason() {
    let all = "--lossless-members a:1 b:1 c:1";
    for (flags, reason) in [
        ("--appendonly yes".to_owned(), "needs a membership"),
        ("--appendonly yes --lossless-members a:1 b:1 --lossless-self a:1".into(), "3 or more"),
        ("--lossless-members a:1 b:1 A:1".into(), "a:1 is listed twice"),
        (format!("--lossless-members{}", " a:1".repeat(33)), "32 members at most"),
        ("--lossless-members a:1 b".into(), "'b' is not host:port"),
        (format!("{all} --appendonly yes --lossless-self d:1"), "needs lossless-self"),
        (format!("{all} --lossless-self a:1"), "needs appendonly yes"),
        (format!("{all} --appendonly yes --maxmemory-policy allkeys-lru"), "noeviction"),
    ] {
        let log = Server::refusal(&Folder::new(), &format!("--lossless yes {flags}"));
        assert!(log.contains(reason), "{log}");
    }
    let flags = format!("--lossless yes {all} --lossless-self a:1 --appendonly yes");
    let member = Server::start(Lastwrite, &flags);
    for (change, reason) in [
        ("appendonly no", "needs appendonly yes"),
        ("maxmemory-policy volatile-ttl", "noeviction"),
        ("appendfsync everysec", "lossless decides"),
        ("lossless no", "immutable"),
    ] {
        member.client().assert_refuses(&format!("CONFIG SET {change}"), reason);
    }
    member.run("CONFIG SET maxmemory 1gb");
}

#[test]
fn a_member_that_does_not_speak_it_is_refused() {
    check_refusal_of_a_stranger(Lastwrite);
}

pub(crate) fn check_refusal_of_a_stranger(program: Program) {
    let mut members = Members::led();
    members.node(0).run("SET k v");
    let (folder, port) = (members.kill(2), members.ports[2]);
    let follow = format!("--replicaof 127.0.0.1 {}", members.ports[0]);
    let says = |server: &Server, words: &str| wait_until(words, || server.log().contains(words));

    let stranger = Server::start(program, &format!("{follow} --replica-announce-port {port}"));
    says(members.node(0), "is a member, but does not speak lossless");
    assert_eq!(stranger.info("master_link_status"), "down");
    let bystander = Server::start(program, &follow);
    bystander.wait_for_info("master_link_status", "up");
    assert_eq!(bystander.run("GET k"), bulk("v"));

    members.node(1).run(&format!("REPLICAOF 127.0.0.1 {}", bystander.port));
    says(members.node(1), "Master does not speak lossless");
    let other_list = format!("{} 127.0.0.1:1 {follow}", members.flags(2));
    says(&Server::start_in(&folder, Lastwrite, &other_list), "is no other member of");

    let obstacle = folder.path().join("appendonlydir/appendonly.aof.lossless.void");
    fs::create_dir(&obstacle).unwrap();
    let log = Server::refusal(&folder, "--appendonly yes");
    assert!(log.contains("Can't set the lossless record aside"), "{log}");
    fs::remove_dir(obstacle).unwrap();
    says(&Server::start_in(&folder, Lastwrite, "--appendonly yes"), "a member no more");
}
