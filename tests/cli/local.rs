//! `run --target local` and `compare`, on our own server.

use std::path::Path;

use lastwrite_testkit::servers::wait_until;
use serde_json::json;

use super::*;

/// Two writes reach the replica, and two more only the master. Each is far from any step.
const BEHIND: &str = r#"format = 1
duration = "2.4s"
steps = [
  { at = "750ms", cut = ["a", "b"] },
  { at = "2.2s", power-off = "a" },
  { at = "2.2s", promote = "b" },
]
[config]
repl-diskless-sync-delay = 0
[nodes.a]
[nodes.b]
replicaof = "a"
[clients.writer]
rate = 2
until = "2s"
[expect]
lost = 2
causes = ["not-replicated"]
"#;

/// The steps of [`BEHIND`], and then commands.
fn behind_and_then(commands: &[&str]) -> String {
    let steps =
        commands.iter().map(|it| format!("  {{ at = '2.3s', on = 'b', send = '{it}' }},\n"));
    BEHIND.replace("]\n[config]", &format!("{}]\n[config]", steps.collect::<String>()))
}

fn one_node(rest: &str) -> String {
    format!("format = 1\nduration = '1s'\n{rest}\n[nodes.a]\n")
}

impl Desk {
    /// Runs keep their folders in `tmp`.
    fn local(&self, arguments: &[&str]) -> Command {
        fs::create_dir_all(self.0.path().join("tmp")).unwrap();
        let mut command = self.command(arguments);
        command.env("TMPDIR", self.0.path().join("tmp"));
        command
    }

    fn run_locally(&self, more: &[&str]) -> Finished {
        let arguments = [&["run", "f.toml", "--target", "local"], more].concat();
        let finished = self.local(&arguments).output().unwrap().into();
        assert_eq!((self.servers(), self.run_folders()), (0, 0));
        finished
    }

    /// Makes `./server`, a shell script.
    fn install_server(&self, script: &str) {
        fs::write(self.0.path().join("script"), format!("#!/bin/sh\n{script}\n")).unwrap();
        // A file that this process had open for writing could be busy when it is run.
        let mut install = Command::new("install");
        assert!(
            install
                .args(["script", "server"])
                .current_dir(self.0.path())
                .status()
                .unwrap()
                .success()
        );
    }

    /// How many processes work in a run's folder.
    fn servers(&self) -> usize {
        let tmp = self.0.path().canonicalize().unwrap().join("tmp");
        let folders = fs::read_dir("/proc").unwrap().flatten().map(|it| it.path().join("cwd"));
        folders.flat_map(fs::read_link).filter(|folder| folder.starts_with(&tmp)).count()
    }

    fn run_folders(&self) -> usize {
        fs::read_dir(self.0.path().join("tmp")).unwrap().count()
    }
}

#[test]
fn real_processes_get_the_same_verdict_and_nothing_that_only_the_simulator_knows() {
    let outcome = Desk::with(&[("f.toml", BEHIND)]).run_locally(&["--json"]).exits(0).json();
    assert_eq!((&outcome["target"], &outcome["writes"]["lost"]), (&json!("local"), &json!(2)));
    assert_eq!(outcome["unchecked_expectations"], json!(["causes", "violations"]));
    let emulated = outcome["emulated"].as_array().unwrap().iter().map(|it| &it["step"]);
    assert!(emulated.eq(&[json!(1), json!(2)]), "{outcome}");
    for field in ["causes", "losses", "violations", "trace_hash"] {
        assert!(outcome.get(field).is_none(), "{outcome}");
    }
}

#[test]
fn a_power_cut_at_a_crash_point_takes_what_was_not_fsynced() {
    let steps = "steps = [
        { at = '300ms', on = 'a', send = 'SET k v', reply = 'OK' },
        { at = '300ms', on = 'a', send = 'BGSAVE' },
        { when = 'a: save.renamed', FAULT = 'a' },
        { after = '0s', start = 'a' },
        { after = '0s', on = 'a', send = 'EXISTS k', reply = KEPT },
    ]";
    for (fault, kept) in [("power-off", "0"), ("kill", "1")] {
        let scenario = one_node(&steps.replace("FAULT", fault).replace("KEPT", kept));
        let run = Desk::with(&[("f.toml", &scenario.replace("'1s'", "'2s'"))])
            .run_locally(&["--log"])
            .exits(0);
        assert_contains(&run.stdout, &["emulated: a ", "--seed 1 --target local\n"]);
        assert_contains(&run.stderr, &["step  a starts", "a     Ready to accept connections"]);
    }
}

#[test]
fn a_configuration_cannot_take_a_server_out_of_its_folder() {
    let desk = Desk::with(&[(
        "f.toml",
        &one_node("steps = [{ at = '0s', on = 'a', send = 'SAVE', reply = 'OK' }]"),
    )]);
    let here = desk.0.path().display();
    let (dir, pidfile) = (format!("config.dir={here}"), format!("config.pidfile={here}/pid"));
    desk.run_locally(&["--set", &dir, "--set", &pidfile, "--set", "config.bind=127.0.0.1"])
        .exits(0);
    assert!(!desk.0.path().join("dump.rdb").exists() && !desk.0.path().join("pid").exists());
}

#[test]
fn a_step_that_the_server_cannot_carry_out_is_named_before_anything_starts() {
    let power_cut = "power-off = 'a' }, { at = '1s', start = 'a'";
    for (step, named) in [
        ("clock = 'a', by = '1s'", "a's clock jumps forward 1 s"),
        ("stall-fsync = 'a'", "a's fsyncs stall"),
        (power_cut, "a loses power"),
        ("on = 'a', send = 'REPLICAOF 127.0.0.1 1'", "a is sent REPLICAOF"),
        ("on = 'a', send = 'config set hz 5 DIR .'", "a is sent config set"),
    ] {
        let scenario =
            one_node(&format!("config.appendonly = true\nsteps = [{{ at = '1s', {step} }}]"));
        let desk = Desk::with(&[("f.toml", &scenario)]);
        desk.install_server("echo \"$1\" >> calls; echo Redis server v=7.2.11");
        let run = desk.run_locally(&["--server-bin", "./server"]).exits(2);
        assert_contains(&run.stderr, &[&format!("Redis 7.2.11 cannot carry out step 1 ({named}")]);
        assert_eq!(desk.read("calls"), "--version\n");
    }
}

#[test]
fn a_missing_program_a_wrong_one_and_a_death_at_boot_each_get_their_cause() {
    let desk = Desk::with(&[("f.toml", &one_node("")), ("bad.rdb", "REDIS0011 and no more")]);
    let missing = desk.run_locally(&["--server-bin", "./server"]).exits(2);
    assert_contains(&missing.stderr, &["cannot run", "No such file", "give --server-bin"]);
    desk.install_server("echo Redis server v=6.2.14");
    let wrong = desk.run_locally(&["--server-bin", "./server"]).exits(2);
    assert_contains(&wrong.stderr, &["Redis 7 or later", "Redis 6.2.14"]);
    let dead = desk.run_locally(&["--set", "nodes.a.rdb=bad.rdb"]).exits(2);
    assert_contains(
        &dead.stdout,
        &["a stopped before time zero: it refused to boot", "dump.rdb", "--log"],
    );
    let two = ["run", "f.toml", "--target", "local", "--server-bin", "x", "--server-bin", "y"];
    assert_contains(&desk.lastwrite(&two).exits(2).stderr, &["all run one program"]);
}

#[test]
fn no_server_outlives_a_run_that_is_interrupted_or_killed() {
    for signal in ["INT", "KILL"] {
        let desk = Desk::with(&[("f.toml", &BEHIND.replace("2.4s", "2m"))]);
        let mut command = desk.local(&["run", "f.toml", "--target", "local"]);
        let mut run = command.stderr(Stdio::null()).spawn().unwrap();
        wait_until("both servers run", || desk.servers() == 2);
        let kill = format!("kill -s {signal} {}", run.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let status = run.wait().unwrap();
        wait_until("both servers are gone", || desk.servers() == 0);
        if signal == "INT" {
            assert_eq!((status.code(), desk.run_folders()), (Some(2), 0));
        }
    }
}

#[test]
fn compare_exits_1_for_a_server_that_keeps_what_the_simulator_loses() {
    let desk = Desk::with(&[(
        "f.toml",
        &FORGETFUL.replace("rate = 10", "rate = 1").replace("lost = 10", "lost = 1"),
    )]);
    let ours = Path::new(env!("CARGO_BIN_EXE_lastwrite-server")).to_str().unwrap();
    desk.install_server("exec \"$OURS\" \"$@\" --appendonly yes");
    let compare = |more: &[&str]| -> Finished {
        let arguments = [&["compare", "f.toml", "--seeds", "3", "--runs", "1"], more].concat();
        desk.local(&arguments).env("OURS", ours).output().unwrap().into()
    };
    assert_contains(
        &compare(&["--markdown"]).exits(0).stdout,
        &["| f | lost | 1 | 1 ", "agrees on 1 of 1"],
    );

    let finished = compare(&["--server-bin", ours, "--server-bin", "./server", "--json"]);
    let report = finished.json();
    // On a busy machine, the run that differs may have been late in every attempt.
    let was_late = report["scenarios"][0]["servers"][1]["late_ms"].as_u64().unwrap() > 20;
    let (status, verdict) = if was_late { (3, "inconclusive") } else { (1, "disagrees") };
    finished.exits(status);
    let lost = |server: usize| &report["scenarios"][0]["servers"][server]["figures"]["lost"];
    assert_eq!(lost(0), &json!({ "runs": [1], "verdict": "agrees" }));
    assert_eq!(lost(1), &json!({ "runs": [0], "verdict": verdict }));
}

#[test]
fn compare_gives_the_reason_for_a_scenario_that_it_leaves_out() {
    let desk = Desk::with(&[]);
    desk.install_server("echo Valkey server v=9.1.0");
    let report = desk.lastwrite(&["compare", "cache-lru", "--server-bin", "./server"]).exits(2);
    assert_contains(&report.stdout, &["Valkey 9.1.0 cannot carry out apps.cache: it needs BF.*"]);
}

#[test]
fn a_server_gets_each_directive_that_was_set_and_none_that_it_lacks() {
    let desk = Desk::with(&[("f.toml", &one_node("config.repl-backlog-size = '1mb'"))]);
    desk.install_server(
        "[ \"$1\" = --version ] && exec echo Valkey server v=9.1.0\ncp \"$1\" \"$TMPDIR/../given\"; exit 1",
    );
    desk.run_locally(&["--server-bin", "./server"]).exits(2);
    let given = desk.read("given");
    assert_contains(&given, &["repl-backlog-size 1mb\n"]);
    assert!(!given.contains("aof-adopt-rdb") && !given.contains("include"), "{given}");
}

#[test]
fn compare_holds_our_server_against_its_own_simulation() {
    let steps = "steps = [{ at = '100ms', on = 'a', send = 'CONFIG GET aof-adopt-rdb', \
                 reply = ['aof-adopt-rdb', 'yes'] }]";
    let desk = Desk::with(&[("f.toml", &one_node(steps))]);
    let compare = desk.local(&["compare", "f.toml", "--seeds=1", "--runs=1", "--json"]).output();
    let report = Finished::from(compare.unwrap()).exits(0).json();
    let trial = &report["scenarios"][0]["servers"][0];
    assert_eq!(trial["simulated_as"], "lastwrite");
    assert_eq!(trial["figures"]["failed-steps"], json!({ "runs": [0], "verdict": "agrees" }));
}

#[test]
fn without_a_ledger_a_write_that_a_script_may_have_deleted_is_undecided() {
    let desk = Desk::with(&[("f.toml", &behind_and_then(&[r#"EVAL "return 1" 0"#]))]);
    let outcome = desk.run_locally(&["--json", "--set=expect={lost=0}"]).exits(1).json();
    assert_eq!([&outcome["writes"]["lost"], &outcome["writes"]["undecided"]], [0, 2]);
    assert_eq!(outcome["failed_expectations"], json!(["lost: expected 0, got 0 and 2 undecided"]));
}

#[test]
fn a_flush_on_the_real_surviving_master_accounts_for_what_it_lacks() {
    let desk = Desk::with(&[("f.toml", &behind_and_then(&["FLUSHALL"]))]);
    let outcome = desk.run_locally(&["--json", "--set=expect={lost=0}"]).exits(0).json();
    assert_eq!(outcome["writes"]["undecided"], 0);
}
