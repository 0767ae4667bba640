//! Files that each release wrote, which every later one must open whole.
//!
//! A folder under `tests/stored` is never changed. Its data came from `commands.txt`, beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lastwrite_resp::{Frame, split_args};
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Folder, Parts, Server, bulk};
use serde_json::{Value, json};

const MEMBER: &str =
    "--appendonly yes --lossless yes --lossless-self a:1 --lossless-members a:1 b:1 c:1";

fn stored(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(path)
}

/// A server would change the originals.
fn copy_of(path: &str) -> Folder {
    Folder::copy_of(&stored(path))
}

fn lastwrite(arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lastwrite"));
    let output = command.args(arguments).current_dir(stored("0.1")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn an_rdb_and_an_aof_of_each_form_hold_what_their_commands_made() {
    let fresh = Server::start(Lastwrite, "");
    let mut client = fresh.client();
    for line in include_str!("stored/commands.txt").lines() {
        let words = split_args(line.as_bytes()).unwrap();
        let reply = client.call_with(&words.iter().map(Vec::as_slice).collect::<Vec<_>>());
        assert!(!matches!(reply, Frame::Error(_)), "{line}: {reply:?}");
    }
    let state = |server: &Server| {
        let questions = ["XINFO GROUPS stream", "XPENDING stream workers", "TS.RANGE series - +"];
        let filters =
            ["BF.MEXISTS bloom ann bob cy", "CBF.COUNT counting ann", "CF.EXISTS cuckoo ann"];
        (server.contents(), [questions, filters].map(|it| it.map(|question| server.run(question))))
    };
    for (folder, flags) in [
        ("0.1/rdb", ""),
        ("0.1/member", MEMBER),
        ("0.1/aof", "--appendonly yes"),
        ("0.1/plain-aof", "--appendonly yes"),
    ] {
        let server = Server::start_in(&copy_of(folder), Lastwrite, flags);
        assert_eq!(state(&server), state(&fresh), "{folder}");
    }
}

#[test]
fn a_lossless_member_keeps_its_fence_and_the_place_of_its_log() {
    let member = Server::start_in(&copy_of("0.1/member"), Lastwrite, MEMBER);
    let fields =
        ["fence", "epoch", "offset", "counts"].map(|it| member.info(&format!("lossless_{it}")));
    assert_eq!(fields, ["5", "3", "2114", "1"]);
}

#[test]
fn a_sentinel_keeps_its_identity_its_group_and_its_vote() {
    let sentinel =
        Server::start_in(&copy_of("0.1/sentinel"), Lastwrite, "sentinel.conf --sentinel");
    assert_eq!(sentinel.run("SENTINEL MYID"), bulk("5".repeat(40)));
    assert!(sentinel.info("master0").ends_with("address=127.0.0.1:0,slaves=1,sentinels=2"));
    let group = sentinel.run("SENTINEL MASTER kept");
    let (fields, _) = group.items().as_chunks::<2>();
    for (name, value) in [("config-epoch", 3), ("quorum", 2), ("down-after-milliseconds", 45_000)] {
        assert!(fields.contains(&[bulk(name), bulk(value)]), "{name} in {group:?}");
    }
    let question = format!("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 0 7 {}", "b".repeat(40));
    assert_eq!(sentinel.run(&question).items()[1..], [bulk("*"), Frame::Integer(7)]);
}

#[test]
fn a_scenario_still_meets_its_expectations() {
    let outcome: Value =
        serde_json::from_str(&lastwrite(&["run", "scenario.toml", "--json"])).unwrap();
    assert_eq!(
        (&outcome["passed"], &outcome["causes"]),
        (&json!(true), &json!({"not-replicated": 5}))
    );
}

#[test]
fn a_trace_gives_every_field_that_it_gave() {
    let lines = |text: &str| -> Vec<Value> {
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let then = lines(&fs::read_to_string(stored("0.1/trace.jsonl")).unwrap());
    let now = lines(&lastwrite(&["trace", "scenario.trace"]));
    assert_eq!(now.len(), then.len());
    for (now, then) in now.iter().zip(&then) {
        then.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&now[name], value));
    }
}

#[test]
fn an_rdb_of_version_12_holds_its_fields_and_their_deadlines() {
    let server = Server::start_in(&copy_of("0.2/field-deadlines"), Lastwrite, "");
    let deadlines = [4_000_000_000_001, -1, 4_000_000_000_005].map(Frame::Integer);
    assert_eq!(server.run("HPEXPIRETIME session FIELDS 3 a b c"), Frame::Array(deadlines.into()));
    assert_eq!(server.run("HGET session c"), Frame::Bulk(b"3".into()));
}
