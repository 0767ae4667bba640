//! `cluster audit`, held against what the test knows to be lost.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{Client, bulk, files_in, ok, wait_until};
use serde_json::{Value, json};

use super::rig::Rig;
use crate::cli::{Desk, assert_contains};

const LONE: [&str; 4] = ["--replicas", "0", "--sentinels", "0"];
const PAIR: [&str; 4] = ["--replicas", "1", "--sentinels", "0"];

impl Rig {
    #[track_caller]
    pub(super) fn run_all(&self, commands: &[&str]) {
        commands.iter().for_each(|words| drop(self.run(words)));
    }

    #[track_caller]
    pub(super) fn audit(&self) -> Value {
        let output = self.command("audit --json").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        let audit: Value = serde_json::from_slice(&output.stdout).expect(&said);
        assert_eq!(output.status.code(), Some((audit["passed"] != true).into()), "{said}");
        audit
    }
}

/// Gives the first command of each write of that fate.
pub(super) fn listed(audit: &Value, fate: &str) -> Vec<String> {
    let writes =
        audit[fate].as_array().unwrap().iter().flat_map(|it| it["writes"].as_array().unwrap());
    let words = |write: &Value| serde_json::from_value::<Vec<String>>(write["commands"][0].clone());
    writes.map(|write| words(write).unwrap().join(" ")).collect()
}

fn send_all(client: &mut Client, commands: &[&str]) {
    commands.iter().for_each(|command| drop(client.run(command)));
}

pub(super) fn loses_what_a_cut_master_took(server: &[&str]) {
    let rig = Rig::new();
    rig.up(&[&PAIR, server].concat());
    let mut client = rig.client("a");
    let script = "EVAL redis.call('RPUSH','l',ARGV[1]) 0";
    send_all(
        &mut client,
        &["CLIENT SETNAME shop", "SET a 1 EX 100", &format!("{script} kept"), "WAIT 1 0"],
    );
    assert_eq!(rig.client("a").text("INFO replication").matches("connected_slaves:1").count(), 1);
    assert_eq!(rig.audit()["passed"], true);

    rig.run("cut a b");
    let after = [
        "SET brief 1 PX 1",
        "SET a 1 EX 900",
        "BLPOP l 0",
        "SELECT 3",
        "HSET h f 1",
        &format!("{script} lost"),
    ];
    send_all(&mut client, &after);
    rig.run("kill a");
    assert_eq!(rig.audit()["writes"]["lost"], Value::Null);
    rig.run("promote b");
    let audit = rig.audit();
    let lost = [
        "SET a 1 EX 900",
        "BLPOP l 0",
        "HSET h f 1",
        "EVAL redis.call('RPUSH','l',ARGV[1]) 0 lost",
    ];
    assert_eq!(listed(&audit, "losses"), lost);
    assert_eq!(listed(&audit, "superseded"), ["SET brief 1 PX 1"]);
    assert_eq!(audit["causes"], json!({ "not-replicated": 4 }));
    assert_eq!([&audit["writes"]["acknowledged"], &audit["writes"]["undecided"]], [7, 0]);
    assert!(audit["losses"][0]["client"].as_str().unwrap().ends_with("(shop)"));
    rig.run(&format!("audit --since {}", audit["now_ms"]));
    rig.run("down");
}

#[test]
fn a_promotion_loses_what_a_cut_master_took() {
    loses_what_a_cut_master_took(&[]);
}

pub(super) fn restarts_lose_what_no_file_has(server: &[&str]) {
    let rig = Rig::new();
    rig.up(&[&LONE, server].concat());
    let restart = || rig.run_all(&["kill a", "start a"]);
    rig.client("a").run("RPUSH l unsaved");
    restart();
    send_all(&mut rig.client("a"), &["SET saved 1", "SAVE", "SET late 1"]);
    restart();
    rig.client("a").run("RPUSH l stored");
    rig.run("down");
    rig.run("up");
    let audit = rig.audit();
    assert_eq!(listed(&audit, "losses"), ["RPUSH l unsaved", "SET late 1"]);
    assert_eq!(
        (&audit["causes"], &audit["writes"]["undecided"]),
        (&json!({ "not-saved": 2 }), &json!(0))
    );
    rig.run("down");
}

#[test]
fn a_restart_loses_what_no_file_has() {
    restarts_lose_what_no_file_has(&[]);
}

#[test]
fn a_power_cut_loses_the_end_of_the_aof_and_a_kill_nothing() {
    let rig = Rig::new();
    rig.up(&[&LONE[..], &["--config", "appendonly=yes", "--config", "appendfsync=no"]].concat());
    let mut client = rig.client("a");
    send_all(&mut client, &["INCR n", "INCR n"]);
    rig.run_all(&["kill a", "start a"]);
    assert_eq!(rig.audit()["passed"], true);
    send_all(
        &mut rig.client("a"),
        &["CONFIG SET appendfsync always", "INCR n", "CONFIG SET appendfsync no", "INCR n"],
    );
    rig.run_all(&["power-off a", "start a"]);
    let audit = rig.audit();
    assert_eq!(rig.client("a").run("GET n"), bulk(3));
    assert_eq!(
        (&audit["causes"], &audit["writes"]["undecided"]),
        (&json!({ "not-fsynced": 1 }), &json!(0))
    );
    assert_eq!(audit["losses"][0]["writes"][0]["reply"], "4");
    rig.run("down");
}

#[test]
fn evicted_values_are_lost_and_what_cannot_be_looked_up_is_undecided() {
    let rig = Rig::new();
    rig.up(&[
        &LONE[..],
        &["--config", "maxmemory=2mb", "--config", "maxmemory-policy=allkeys-lru"],
    ]
    .concat());
    let mut client = rig.client("a");
    client.run("INCR n");
    (0..300).for_each(|number| drop(client.run(&format!("SET k{number} {}", "v".repeat(10_000)))));
    let mut missing = || {
        (0..300).filter(|it| client.run(&format!("EXISTS k{it}")) == Frame::Integer(0)).count()
            as u64
    };
    let (before, audit, after) = (missing(), rig.audit(), missing());
    // The audit's own connections take the room of a few keys.
    assert!((1..=after).contains(&before) && after < before + 10, "{before}, then {after}");
    assert!((before..=after).contains(&audit["causes"]["evicted"].as_u64().unwrap()));
    assert_eq!(listed(&audit, "undecided"), ["INCR n"]);
    rig.run("down");
}

#[test]
fn a_client_that_is_cut_off_has_an_outage_and_its_repeat_is_a_duplicate() {
    let rig = Rig::new();
    rig.up(&PAIR);
    let mut client = rig.client("a");
    client.run("PING");
    rig.run("cut a clients --one-way");
    assert_eq!(rig.status()["cuts"], json!([["a", "clients"]]));
    client.send(&["RPUSH l once"]).unwrap();
    wait_until("the write has run", || rig.report("b")["keys"] == 1);
    std::thread::sleep(std::time::Duration::from_millis(200));
    rig.run_all(&["sever clients a", "heal"]);
    rig.client("a").run("RPUSH l once");
    let audit = rig.audit();
    assert_eq!(
        (listed(&audit, "duplicates"), &audit["passed"]),
        (vec!["RPUSH l once".to_owned()], &json!(true))
    );
    assert!(audit["outage"]["longest_ms"].as_u64() >= Some(200), "{}", audit["outage"]);
    rig.run("down");
}

#[test]
fn a_crash_of_the_supervisor_and_a_run_without_recording_are_unseen() {
    let rig = Rig::new();
    rig.up(&LONE);
    let session = rig.session();
    session.signal_supervisor("KILL");
    wait_until("its processes are gone", || session.processes() == 0);
    rig.run("up --no-record");
    rig.refuses("audit", &["--no-record", "up --record"]);
    rig.run_all(&["down", "up --record"]);
    let audit = rig.audit();
    let unseen = audit["unseen"].to_string();
    assert!(unseen.contains("supervisor died") && unseen.contains("--no-record"), "{unseen}");
    assert_eq!([&audit["writes"]["lost"], &audit["writes"]["undecided"]], [&Value::Null; 2]);
    rig.run("down");
}

pub(super) fn keeps_its_password_and_its_data_private(server: &[&str]) {
    let conf = "port 1\ndir /nowhere\nrequirepass other\nappendonly yes\nloadmodule x.so\nreplicaof 127.0.0.1 1\n";
    let desk = Desk::with(&[("redis.conf", conf), ("password", "\u{feff}hunter2 \"x\r\n")]);
    let (rig, path) = (Rig::new(), |name| desk.0.path().join(name).to_str().unwrap().to_owned());
    let files = ["--config-file", &path("redis.conf"), "--password-file", &path("password")];
    rig.up(&[&["--replicas", "1", "--sentinels", "1"], server, &files].concat());
    assert_eq!(rig.report("b")["appendfsync"], "everysec");
    let sentinel = rig.status()["sentinels"][0]["address"].as_str().unwrap().parse().unwrap();
    for mut client in [Client::connect_to(sentinel), rig.client("a")] {
        client.assert_refuses("ROLE", "NOAUTH");
        assert_eq!(client.call_with(&[b"AUTH", b"hunter2 \"x"]), ok());
    }
    let mut client = rig.client("a");
    client.call_with(&[b"AUTH", b"hunter2 \"x"]);
    send_all(&mut client, &["SET <b>key</b> 1", "WAIT 1 0"]);
    assert_eq!(rig.audit()["writes"]["acknowledged"], 1);
    rig.run_all(&["down", "up", "audit", "down"]);

    let folder = rig.folder();
    let has = |path: &std::path::Path, text| {
        String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text)
    };
    assert!(has(&folder.join("recording/1"), "<b>key</b>"));
    let mut open =
        files_in(&folder.join("recording")).into_iter().chain([folder.join("cluster.json")]);
    assert!(!open.any(|it| has(&it, "hunter2") || has(&it, "other")));
    for name in ["a", "s1", "supervisor", "recording", "recording/1"] {
        assert_eq!(folder.join(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
    rig.run("down --delete");
    assert!(!folder.exists());
}

#[test]
fn a_cluster_takes_a_file_and_a_password_and_keeps_them_private() {
    keeps_its_password_and_its_data_private(&[]);
}

#[test]
fn its_traffic_goes_through_a_sweep_and_its_report_is_text() {
    let scenario = "format = 1\nduration = '2s'\nnodes.a = {}\nconfig.save = ''\n\
                    steps = [{ at = '250ms', kill = 'a', for = '10ms' }]\n\
                    clients.app = { workload = 'replay', file = 'traffic.txt', rate = 10 }";
    let (rig, desk) = (Rig::new(), Desk::with(&[("s.toml", scenario)]));
    rig.up(&LONE);
    let writes = [
        "SET user:1 <script>",
        "GET user:1",
        "SET user:2 b",
        "RPUSH <script>:q 1",
        "INCR n",
        "SET user:3 c",
    ];
    send_all(&mut rig.client("a"), &writes);
    let traffic = format!("traffic {}", desk.0.path().join("traffic.txt").display());
    assert_eq!(rig.run(&traffic), "Wrote 5 writes.\n");
    rig.refuses(&traffic, &["exists"]);

    rig.run_all(&["kill a", "start a"]);
    let page = desk.0.path().join("audit.html");
    let text = rig.command(&format!("audit --report {}", page.display())).output().unwrap().stdout;
    assert_contains(
        &String::from_utf8(text).unwrap(),
        &["5 of 5 acknowledged writes lost", "a is killed"],
    );
    let page = fs::read_to_string(page).unwrap();
    assert!(
        page.contains("class=\"role master\"")
            && page.contains("user:1")
            && !page.contains("<script")
    );
    rig.run("down");

    let sweep = desk
        .lastwrite(&["sweep", "s.toml", "--seeds", "3", "--json", "--csv", "s.csv"])
        .exits(0)
        .json();
    let replayed = &sweep["cells"][0]["replayed"];
    let share = |acknowledged: u64, lost: u64| json!({ "acknowledged": acknowledged * 3, "lost": lost * 3, "runs_with_loss": lost.min(1) * 3, "most_lost": lost });
    assert_eq!(
        replayed["commands"],
        json!({ "SET": share(3, 2), "RPUSH": share(1, 1), "INCR": share(1, 0) })
    );
    assert_eq!(replayed["prefixes"]["user:*"], share(3, 2));
    assert_eq!(
        desk.lastwrite(&["merge", "s.csv", "--json"]).exits(0).json()["cells"],
        sweep["cells"]
    );
}

/// The sample is of a master and a replica, which was promoted without one write.
#[test]
fn a_stored_recording_is_audited_with_what_follows() {
    let stored =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/0.2/recorded-cluster");
    let rig = Rig::copy_of(&stored);
    rig.run("up");
    rig.client("b").run("INCR n");
    let audit = rig.audit();
    assert_eq!(listed(&audit, "losses"), ["RPUSH jobs lost"]);
    assert_eq!([&audit["writes"]["acknowledged"], &audit["writes"]["undecided"]], [4, 0]);
    rig.run("down");
}
