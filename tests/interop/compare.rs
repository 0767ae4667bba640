//! The simulator's predictions, and runs on Redis.

use std::process::Command;

use lastwrite_testkit::servers::redis_tool;
use serde_json::{Value, json};

fn lastwrite(arguments: &[&str]) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lastwrite"));
    command.args(arguments).args(["--json", "--server-bin"]);
    let output = command.arg(redis_tool("redis-server").get_program()).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// These figures do not depend on timing, so a busy machine cannot move them.
#[test]
#[ignore = "needs Redis"]
fn redis_does_what_the_simulator_predicts() {
    let cases = [
        ("link-reset-full", "full-syncs", 1, "agrees"),
        ("master-restart-clean", "partial-syncs", 1, "agrees"),
        ("master-restart-aof", "full-syncs", 1, "agrees"),
        ("aof-torn-tail", "lost", 1, "agrees"),
        ("aof-garbage", "refused", 1, "agrees"),
        ("power-cut-always", "lost", 0, "agrees"),
    ];
    let names = cases.map(|(name, ..)| name);
    let report = lastwrite(
        &[&["compare", "--seeds", "3", "--runs", "1"], &names[..], &["evicted-writes"]].concat(),
    );
    let figures = |index: usize| &report["scenarios"][index]["servers"][0]["figures"];
    for (index, (name, figure, count, verdict)) in cases.into_iter().enumerate() {
        assert_eq!(
            figures(index)[figure],
            json!({ "runs": [count], "verdict": verdict }),
            "{name}"
        );
    }
    assert_eq!(figures(cases.len())["rejected"]["verdict"], "agrees");
}

#[test]
#[ignore = "needs Redis"]
fn redis_writes_nothing_outside_its_folder_and_stays_a_child() {
    let outside = tempfile::tempdir().unwrap();
    let paths = ["dir", "logfile", "pidfile", "unixsocket"].map(|directive| {
        let name = if directive == "dir" { "" } else { directive };
        format!("--set=config.{directive}={}", outside.path().join(name).display())
    });
    let run = ["run", "expired-in-master-rdb", "--target=local", "--set=config.daemonize=yes"];
    let outcome = lastwrite(&[&run[..], &paths.each_ref().map(String::as_str)].concat());
    assert_eq!(outcome["passed"], true, "{outcome}");
    assert_eq!(outside.path().read_dir().unwrap().count(), 0);
}
