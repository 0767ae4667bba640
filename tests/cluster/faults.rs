//! Acting on members by name.

#![expect(clippy::disallowed_methods, reason = "a slow link takes real time")]

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{bulk, wait_until};
use serde_json::json;

use super::rig::Rig;

#[test]
fn a_cut_or_a_pause_holds_a_replica_back_until_it_ends() {
    let rig = Rig::new();
    rig.up(&["--sentinels", "0"]);
    rig.write_everywhere("a", "SET k 1");

    rig.run("cut b a");
    let mut client = rig.client("a");
    client.run("SET k 2");
    assert_eq!(client.run("WAIT 1 0"), Frame::Integer(1));
    assert_eq!(rig.client("b").run("GET k"), bulk(1));
    assert!(rig.report("b")["lag_bytes"].as_u64().unwrap() > 0);
    rig.run("cut c");
    assert_eq!(rig.status()["cuts"], json!([["a", "b"], ["a", "c"], ["b", "c"]]));
    assert_eq!(rig.run("heal c"), "Healed 2 links.\n");
    assert!(rig.run("status").contains("Cut: a-b."));
    rig.run("heal");
    assert_eq!(client.run("WAIT 2 0"), Frame::Integer(2));

    rig.run("pause c");
    assert_eq!(rig.node("c")["state"], "paused");
    client.run("SET k 3");
    assert_ne!(client.run("WAIT 2 200"), Frame::Integer(2));
    rig.run("resume c");
    assert_eq!(client.run("WAIT 2 0"), Frame::Integer(2));
}

#[test]
fn a_power_cut_loses_what_a_kill_keeps() {
    let rig = Rig::new();
    let aof = ["--config", "appendonly=yes", "--config", "appendfsync=always"];
    rig.up(&[&["--replicas", "0", "--sentinels", "0"][..], &aof].concat());
    for command in ["SET synced 1", "CONFIG SET appendfsync no", "SET unsynced 1"] {
        rig.client("a").run(command);
    }
    assert_eq!(rig.report("a")["appendfsync"], "no");
    rig.run("kill a");
    rig.run("start a");
    assert_eq!(rig.report("a")["keys"], 2);

    for command in ["DEL unsynced", "CONFIG SET appendfsync no", "SET unsynced 2"] {
        rig.client("a").run(command);
    }
    assert!(rig.run("power-off a").contains("emulated"));
    assert!(rig.run("status").contains("powered off (emulated)"));
    rig.run("start a");
    assert_eq!(
        rig.client("a").run("MGET synced unsynced"),
        Frame::Array(vec![bulk(1), Frame::Null])
    );
}

#[test]
fn a_promotion_reaches_a_node_that_is_down_and_says_what_it_lost() {
    let rig = Rig::new();
    rig.up(&["--sentinels", "0"]);
    rig.client("a").run("SET k 1");
    rig.run("kill c");
    assert_eq!(rig.run("promote b"), "b is the master, with every write that a had.\n");
    assert_eq!(rig.client("b").run("GET k"), bulk(1));
    assert_eq!(rig.run("start c"), "Started c, as a replica of b.\n");
    rig.write_everywhere("b", "SET k 2");

    rig.run("cut b c");
    rig.client("b").run("SET k 3");
    assert!(rig.run("promote c").contains("what it lacked is lost"));
    rig.run("heal");
    wait_until("b is rolled back", || rig.client("b").call("GET k") == bulk(2));
    assert_eq!(rig.status()["master"], "c");
}

#[test]
fn a_lossless_cluster_keeps_a_write_through_a_power_cut_of_its_master() {
    let rig = Rig::new();
    rig.refuses("up --config lossless=yes", &["needs appendonly yes"]);
    let lossless = "--config appendonly=yes --config lossless=yes";
    rig.refuses(&format!("up {lossless} --sentinels 0"), &["needs Sentinels"]);
    rig.up(&lossless.split(' ').collect::<Vec<_>>());
    rig.run("cut a c");
    rig.client("a").run("SET k kept");
    rig.run("power-off a");
    wait_until("there is a new master", || rig.status()["master"] != "a");
    let master = rig.status()["master"].as_str().unwrap().to_owned();
    assert_eq!(rig.client(&master).run("GET k"), bulk("kept"));
}

#[test]
fn links_can_be_slowed_and_reset_and_roles_given_by_hand() {
    let rig = Rig::new();
    rig.up(&["--sentinels", "0"]);
    rig.run("slow-link clients a --latency 100ms");
    let (mut client, began) = (rig.client("a"), std::time::Instant::now());
    client.run("PING");
    assert!(began.elapsed().as_millis() >= 200);

    rig.run_all(&["heal", "sever a c", "follow c b"]);
    wait_until("c has a link to b", || rig.report("c")["link_up"] == true);
    rig.run("sever b");
    wait_until("b has lost its link", || rig.report("b")["link_up"] == false);
    rig.refuses("follow a a", &["cannot follow"]);
    rig.refuses("reshard a b --slots 1", &["Redis Cluster"]);
    rig.refuses("kill-child a", &["has no child"]);
}

#[test]
fn a_disk_keeps_its_fault_until_it_is_healed() {
    let rig = Rig::new();
    rig.up(&["--replicas", "0", "--sentinels", "0"]);
    let mut client = rig.client("a");
    client.run("SET k 1");
    for fault in ["fill-disk a", "fail-fsync a"] {
        rig.run(fault);
        client.assert_refuses("SAVE", "ERR");
        assert_eq!(rig.run("heal a"), "Healed 1 disk.\n");
        client.run("SAVE");
    }
    rig.run("clock a --by -1h");
    client.run("SET brief 1 EX 60");
    rig.run("clock a --by 1h");
    assert_eq!(client.call("GET brief"), Frame::Null);

    rig.run_all(&["shutdown a", "corrupt a --file rdb --how garbage"]);
    rig.refuses("start a", &["died at boot"]);
    rig.run_all(&["wipe-disk a", "start a"]);
    assert_eq!(rig.audit()["causes"], json!({ "damaged": 1 }));
}

#[test]
fn a_blow_can_wait_for_a_crash_point() {
    let rig = Rig::new();
    rig.up(&["--replicas", "0", "--sentinels", "0"]);
    rig.refuses("kill a --when nowhere", &["no crash point", "save.renamed"]);
    let mut waiting = rig.command("kill a --when save.written").spawn().unwrap();
    let mut client = rig.client("a");
    wait_until("a save has reached it", || {
        _ = client.send(&["BGSAVE"]);
        waiting.try_wait().unwrap().is_some()
    });
    assert_eq!(rig.node("a")["state"], "killed");
}
