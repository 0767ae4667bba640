//! Each refusal names its cause and the next step, and leaves no process behind.

use std::fs;
use std::net::TcpListener;

use lastwrite_local::Address;
use lastwrite_testkit::servers::bulk;

use super::rig::Rig;

const SMALL: [&str; 4] = ["--replicas", "1", "--sentinels", "0"];

#[test]
fn a_wrong_option_is_refused_before_anything_is_made() {
    let rig = Rig::new();
    rig.refuses("up --server-bin /no/such/server", &["cannot run /no/such/server", "--server-bin"]);
    rig.refuses("up --config appendonli=yes", &["unknown directive", "appendonly"]);
    rig.refuses("up --config dir=/tmp", &["cannot set dir", "--dir"]);
    rig.refuses("up --replicas 26", &["0..=25"]);
    rig.refuses("up --port 80", &["1024"]);
    for words in ["status", "kill a", "logs", "down", "down --delete"] {
        rig.refuses(words, &["there is no cluster", "cluster up"]);
    }
    assert!(!rig.folder().exists());
}

#[test]
fn a_taken_port_is_named_and_another_can_be_chosen() {
    let (rig, other) = (Rig::new(), Rig::new().port);
    let taken = TcpListener::bind(Address::new(other, 1).public()).unwrap();
    let cause = format!("port {} is taken", taken.local_addr().unwrap().port());
    rig.refuses(&format!("up --port {other}"), &[&cause, "--port"]);
    assert!(rig.processes_in_folder().is_empty());
    rig.up(&SMALL);
    rig.run("down");
}

#[test]
fn a_running_cluster_refuses_what_makes_no_sense() {
    let rig = Rig::new();
    rig.up(&SMALL);
    rig.refuses("up", &["is up already", "cluster down"]);
    rig.refuses("kill z", &["no member named \"z\"", "a, b"]);
    rig.refuses("logs ../a", &["no member named"]);
    rig.refuses("cut a a", &["no link to itself"]);
    rig.refuses("start a", &["a is running already"]);
    rig.run("kill b");
    for words in ["kill b", "pause b", "resume b", "promote b"] {
        rig.refuses(words, &["b is not running", "start b"]);
    }
    rig.run("down");
    rig.refuses("status", &["is not running", "cluster up"]);
    rig.refuses("up --replicas 2", &["made with --replicas 1", "--delete"]);
    rig.refuses("up --config appendonly=yes", &["another --config", "CONFIG SET"]);
}

#[test]
fn a_node_that_dies_at_boot_is_quoted_and_keeps_its_files() {
    let rig = Rig::new();
    rig.up(&SMALL);
    rig.run("down");
    let dump = rig.folder().join("b/data/dump.rdb");
    fs::write(&dump, "not a snapshot").unwrap();
    rig.refuses("up", &["b died at boot", "dump.rdb", "cluster logs b"]);
    assert!(rig.processes_in_folder().is_empty());
    assert_eq!(fs::read(&dump).unwrap(), b"not a snapshot");
}

#[test]
fn down_keeps_a_node_running_that_cannot_save() {
    let rig = Rig::new();
    rig.up(&SMALL);
    rig.client("a").run("SET unsaved 1");
    let obstacle = rig.folder().join("a/data/dump.rdb");
    fs::create_dir(&obstacle).unwrap();
    rig.refuses("down", &["a could not save", "kill a"]);
    fs::remove_dir(&obstacle).unwrap();
    rig.run("down");
    rig.run("up");
    assert_eq!(rig.client("a").run("GET unsaved"), bulk(1));
}

#[test]
fn a_folder_that_is_stale_or_foreign_is_left_alone() {
    let rig = Rig::new();
    let (notes, plan) = (rig.folder().join("notes"), rig.folder().join("cluster.json"));
    fs::create_dir(rig.folder()).unwrap();
    fs::write(&notes, "mine").unwrap();
    rig.refuses("up", &["holds files, but no cluster.json", "--dir"]);
    rig.refuses("down --delete", &["holds files"]);
    fs::write(&plan, "{").unwrap();
    rig.refuses("up", &["cluster.json is damaged", "--dir"]);
    fs::write(&plan, r#"{ "format": 3 }"#).unwrap();
    rig.refuses("up", &["later version"]);

    [&plan, &notes].iter().for_each(|file| fs::remove_file(file).unwrap());
    rig.up(&SMALL);
    rig.run("down");
    fs::remove_dir_all(rig.folder().join("a")).unwrap();
    rig.refuses("up", &["redis.conf is missing", "--delete"]);

    fs::write(&notes, "mine").unwrap();
    rig.run("down --delete");
    assert_eq!(fs::read_dir(rig.folder()).unwrap().count(), 1);
}
