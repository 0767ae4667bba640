//! Real binaries inside the simulator.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use lastwrite::{Binaries, Scenario};
use lastwrite_scenario::Builtin;
use lastwrite_testkit::servers::redis_tool;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::cli::{Desk, assert_contains};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// These expect what cannot be seen from outside: the time that a `DEL` takes, and that a boot has
/// changed a stream's group.
const NEED_A_LOOK_INSIDE: [&str; 2] = ["big-key-del", "plain-rewrite-drops-pending"];

pub(super) fn redis() -> String {
    redis_tool("redis-server").get_program().to_str().unwrap().to_owned()
}

pub(crate) fn redis_8() -> String {
    std::env::var("REDIS_8_SERVER").expect("set REDIS_8_SERVER to the path of Redis 8.8.0's server")
}

pub(crate) fn valkey() -> String {
    std::env::var("VALKEY_SERVER").expect("set VALKEY_SERVER to the path of Valkey 9.1.0's server")
}

/// Runs a scenario with one node, whose file goes on with `rest`.
fn with_steps(steps: &str, rest: &str) -> Desk {
    let text = format!("format = 1\nduration = '3s'\nsteps = [{steps}]\n[nodes.a]\n{rest}");
    Desk::with(&[("s.toml", &text)])
}

#[test]
#[ignore = "needs Redis"]
fn redis_meets_the_expectations_of_every_builtin_that_predicts_it() {
    let binaries = Binaries::default().with(redis()).unwrap();
    let predicts_redis = |builtin: &Builtin| {
        let model = lastwrite_scenario::Source::builtin(builtin.name).unwrap();
        let model = model.load(&Default::default()).unwrap();
        model.server.name() == "redis-7.2" && model.apps.needed_module().is_none()
    };
    let names = Builtin::all()
        .into_iter()
        .filter(|it| !it.needs_binary && predicts_redis(it))
        .map(|builtin| builtin.name);
    let names: Vec<_> = names.collect();
    let fails = |name: &&str| {
        !Scenario::builtin(name).unwrap().with_binaries(&binaries).run().unwrap().passed()
    };
    assert!(names.len() > 100);
    let mut failed: Vec<_> = names.into_par_iter().filter(fails).collect();
    failed.sort_unstable();
    assert_eq!(failed, NEED_A_LOOK_INSIDE);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn one_seed_gives_the_same_bytes() {
    let desk = Desk::with(&[]);
    let names = ["sentinel-priority", "during-rewrite", "aof-torn-transaction-kept"];
    for server in [redis(), valkey()] {
        let run = |seed| {
            let flags = ["--server-bin", &server, "--json", "--log", "--seed", seed];
            let run = desk.lastwrite(&[&["run"], &names[..], &flags].concat());
            assert_contains(&run.stdout, &["trace_hash"]);
            (run.stdout, run.stderr)
        };
        assert_eq!(run("1"), run("1"));
        assert_ne!(run("1").0, run("2").0);
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn each_loss_has_its_cause_and_each_copy_its_fate() {
    for (server, title) in [(redis(), "Redis 7.2.11"), (valkey(), "Valkey 9.1.0")] {
        let desk = Desk::with(&[]);
        let flags = ["--server-bin", &server, "--json", "--report", "r.html", "--trace", "t"];
        let outcome = desk.lastwrite(&[&["run", "replica-behind"], &flags[..]].concat());
        let outcome = outcome.exits(0).json();
        assert_eq!((&outcome["server"], &outcome["target"]), (&title.into(), &"sim".into()));
        assert_eq!(outcome["causes"], json!({ "not-replicated": 300 }));
        let fates = json!([
            { "node": "a", "fate": "a held them until its power failed at 3.50 s" },
            { "node": "b", "fate": "b never received them" },
        ]);
        assert_eq!(outcome["losses"][0]["copies"], fates);
        let unchecked = json!(["recovered-values", "divergence-during-run", "replica-expiry"]);
        assert_eq!(outcome["unchecked_promises"], unchecked);
        assert_contains(&desk.read("r.html"), &["b was promoted without them"]);
        assert_contains(&desk.lastwrite(&["trace", "t"]).exits(0).stdout, &["role-changed"]);
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn the_faults_of_real_servers_show_as_their_files_expect() {
    let (desk, folder) = (Desk::with(&[]), format!("{ROOT}/examples/server-faults"));
    desk.lastwrite(&["run", &folder, "--server-bin", &valkey()]).exits(0);
    let of_redis_7 = format!("{ROOT}/examples/redis-7-faults");
    desk.lastwrite(&["run", &of_redis_7, "--server-bin", &redis()]).exits(0);
    let of_redis_8 = format!("{ROOT}/examples/redis-8-faults");
    desk.lastwrite(&["run", &of_redis_8, "--server-bin", &redis_8()]).exits(0);
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let outcome = Scenario::from_file(&file).unwrap();
        let outcome = outcome.with_binaries(&Binaries::default().with(redis()).unwrap()).run();
        let json: Value = serde_json::from_str(&outcome.unwrap().to_json()).unwrap();
        // Redis 7.2 has none of the faults in WAITAOF, and survives a failed fork.
        let name = file.file_name().unwrap().to_str().unwrap();
        let is_sound = name.starts_with("waitaof-") || name == "failed-fork-crashes.toml";
        let verdict = (json["violations"] == json!([]), json["passed"] == true);
        assert_eq!(verdict, (is_sound, !is_sound), "{}", file.display());
    }
}

#[test]
#[ignore = "needs Redis"]
fn runs_that_are_hard_to_follow_from_outside_break_no_promise() {
    let servers = [("redis-7.2", redis()), ("redis-8.8", redis_8()), ("valkey-9.1", valkey())];
    for (name, server) in servers {
        let folder = format!("{ROOT}/tests/tap/{name}");
        Desk::with(&[]).lastwrite(&["run", &folder, "--server-bin", &server]).exits(0);
    }
}

#[test]
#[ignore = "needs Redis"]
fn redis_has_the_habits_that_a_prediction_gives_it() {
    let habits = [
        "failover-to-a-ghost",
        "failover-waits-for-lost-master",
        "file-sent-in-small-blocks",
        "full-disk-stops-fsyncs",
        "history-removed-in-foreground",
        "last-orders-dropped",
        "new-master-asked-late",
        "new-names-not-fsynced",
        "overdue-fsync-first",
        "resync-waits-for-aof",
        "shutdown-chases-pings",
        "stuck-failover-kept",
        "sync-delay-in-whole-seconds",
        "timeout-checked-once-a-second",
        "undone-failover-finishes",
        "unlisted-increment-reused",
        "waits-for-tick",
    ];
    for habit in habits {
        let template = std::fs::read_to_string(format!("{ROOT}/tests/quirks/{habit}.toml.in"));
        let text = crate::quirks::for_server(&template.unwrap(), lastwrite_base::Profile::Redis72);
        Desk::with(&[("s.toml", &text)])
            .lastwrite(&["run", "s.toml", "--server-bin", &redis()])
            .exits(0);
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_prediction_loses_what_redis_loses_where_a_few_ticks_decide() {
    let binaries = Binaries::default().with(redis()).unwrap();
    let files = fs::read_dir(format!("{ROOT}/tests/timing")).unwrap();
    Vec::from_iter(files.map(|entry| entry.unwrap().path())).par_iter().for_each(|file| {
        let ours = Scenario::from_file(file).unwrap();
        let theirs = ours.clone().with_binaries(&binaries);
        let [predicted, real] = [ours, theirs].map(|scenario| {
            let most_lost = |seed| *scenario.with_seed(seed).run().unwrap().lost_range().end();
            let mut runs = [1, 2, 3, 4, 5].map(most_lost);
            runs.sort_unstable();
            runs[2]
        });
        let name = file.display();
        assert!(predicted.abs_diff(real) <= 2 + real / 10, "{name}: {predicted}, not {real}");
    });
}

#[test]
#[ignore = "needs Redis"]
fn commands_that_change_nothing_are_not_missed_in_the_aof() {
    let steps = "{ at = '208ms', power-off = 'a' }, { after = '100ms', start = 'a' }";
    let always = "config = { appendonly = true, appendfsync = 'always' }";
    for app in ["stream-queue]\nconsumers = 2", "active-users]\nusers = 100\nrate = 20"] {
        let desk = with_steps(steps, &format!("{always}\n[apps.{app}"));
        let outcome = desk.lastwrite(&["run", "s.toml", "--json", "--server-bin", &redis()]);
        assert_eq!(outcome.exits(0).json()["writes"]["lost"], 0, "{app}");
    }
}

#[test]
#[ignore = "needs Redis"]
fn evictions_are_told_from_writes_that_were_not_replicated() {
    let steps = "{ at = '2.5s', cut = ['a', 'b'] }, { at = '3s', kill = 'a' }, \
                 { at = '3s', promote = 'b' }";
    let rest = "config = { maxmemory = '3mb', maxmemory-policy = 'allkeys-lru' }\n\
                [nodes.b]\nreplicaof = 'a'\n[clients.w]\nvalue-size = 10000";
    let arguments = ["run", "s.toml", "--json", "--server-bin", &redis()];
    let outcome = with_steps(steps, rest).lastwrite(&arguments).exits(0).json();
    let causes = outcome["causes"].as_object().unwrap();
    assert_eq!(Vec::from_iter(causes.keys()), ["evicted", "not-replicated"]);
    assert_eq!(causes["not-replicated"], 50);
}

#[test]
#[ignore = "needs Redis"]
fn a_replica_that_holds_other_data_is_found_by_its_digest() {
    let file = format!("{ROOT}/examples/server-faults/bitfield-growth-not-logged.toml");
    let run = Desk::with(&[]).lastwrite(&["run", &file, "--server-bin", &redis()]);
    assert_contains(&run.exits(0).stdout, &["divergence violation", "b held other data than a"]);
}

#[test]
#[ignore = "needs Redis"]
fn a_replica_that_skips_a_command_is_found_by_its_log() {
    let run =
        Desk::with(&[]).lastwrite(&["run", "replica-lacks-database", "--server-bin", &redis()]);
    assert_contains(&run.exits(1).stdout, &["divergence violation", "DB index is out of range"]);
}

#[test]
#[ignore = "needs Redis"]
fn only_a_strict_file_system_loses_the_folder_of_a_first_aof() {
    let steps = "{ at = '2s', power-off = 'a' }, { at = '2.5s', start = 'a' }";
    let rest = "config = { appendonly = true, appendfsync = 'always' }\n[clients.w]\nuntil = '1s'";
    let desk = with_steps(steps, rest);
    for (filesystem, lost) in [("disk.filesystem=ext4", 0), ("disk.filesystem=posix", 100)] {
        let arguments = ["run", "s.toml", "--json", "--server-bin", &redis(), "--set", filesystem];
        assert_eq!(desk.lastwrite(&arguments).json()["writes"]["lost"], lost, "{filesystem}");
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn an_upgrade_loses_nothing_but_cannot_be_undone() {
    let (old, new) = (format!("old={}", redis()), format!("new={}", valkey()));
    let run = |name: &str| {
        let file = format!("{ROOT}/examples/upgrade/{name}.toml");
        let arguments = ["run", &file, "--json", "--server-bin", &old, "--server-bin", &new];
        Desk::with(&[]).lastwrite(&arguments)
    };
    assert_eq!(run("rolling").exits(0).json()["server"], "Redis 7.2.11 and Valkey 9.1.0");
    let back = run("going-back").exits(1).json();
    assert_eq!((&back["writes"]["lost"], &back["violations"]), (&Value::Null, &json!([])));
    assert_eq!(back["unchecked"], "a refused to boot");
}

#[test]
#[ignore = "needs Redis"]
fn our_node_and_a_binary_replicate_each_other() {
    let binary = format!("real={}", redis());
    for node in ["a", "b"] {
        let setting = format!("nodes.{node}.server=real");
        let arguments =
            ["run", "replica-behind", "--json", "--server-bin", &binary, "--set", &setting];
        let outcome = Desk::with(&[]).lastwrite(&arguments).exits(0).json();
        assert_eq!(outcome["causes"], json!({ "not-replicated": 300 }), "{node}");
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn results_of_two_binaries_are_not_mixed() {
    let desk = with_steps("", "[clients.w]\nuntil = '1s'");
    let sweep = |server: &str| {
        desk.lastwrite(&["sweep", "s.toml", "--seeds", "2", "--csv", "c", "--server-bin", server])
    };
    sweep(&redis()).exits(0);
    assert_contains(&desk.read("c"), &["--server-bin"]);
    sweep(&redis()).exits(0);
    assert_contains(&sweep(&valkey()).exits(2).stderr, &["server binaries"]);

    for (server, shard, file) in [(redis(), "1/2", "1.json"), (valkey(), "2/2", "2.json")] {
        let flags = ["--runs", "2", "--seed", "1", "--json", "--server-bin", &server];
        let found = desk.lastwrite(&[&["explore", "--shard", shard], &flags[..]].concat());
        assert_contains(found.json()["plan"]["binaries"][0].as_str().unwrap(), &["sha256:"]);
        fs::write(desk.0.path().join(file), found.stdout).unwrap();
    }
    assert_contains(&desk.lastwrite(&["merge", "1.json", "2.json"]).exits(2).stderr, &["2.json"]);
}

#[test]
#[ignore = "needs Redis"]
fn redis_reaches_every_crash_point_of_a_rewrite() {
    let steps = "{ at = '1s', on = 'a', send = 'BGREWRITEAOF' }";
    let rest = "config = { appendonly = true, appendfsync = 'always' }\n[clients.w]\nrate = 20";
    let arguments = ["crashpoints", "s.toml", "--json", "--server-bin", &redis()];
    let matrix = with_steps(steps, rest).lastwrite(&arguments).exits(0).json();
    let reached =
        matrix["points"].as_array().unwrap().iter().map(|it| it["point"].as_str().unwrap());
    let all = lastwrite_base::CrashPoint::ALL.iter().map(|point| point.name());
    assert!(reached.eq(all.filter(|name| name.starts_with("aof-rewrite."))), "{matrix:#}");
}

#[test]
#[ignore = "needs Redis"]
fn our_node_is_held_to_the_binary_in_the_simulator() {
    let flags =
        ["--target", "sim", "--seeds", "3", "--runs", "1", "--json", "--server-bin", &redis()];
    let report = Desk::with(&[]).lastwrite(&[&["compare", "replica-behind"], &flags[..]].concat());
    let lost = &report.exits(0).json()["scenarios"][0]["servers"][0]["figures"]["lost"];
    assert_eq!(*lost, json!({ "runs": [300], "verdict": "agrees" }));
}

#[test]
#[ignore = "needs Redis"]
fn a_scenario_reaches_no_real_file_or_socket() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (port, folder) = (listener.local_addr().unwrap().port(), tempfile::tempdir().unwrap());
    let module = format!("{}/module.so", folder.path().display());
    let steps = [
        ("SET k v".to_owned(), "reply = 'OK'"),
        (format!("CONFIG SET dir {}", folder.path().display()), "error = 'ERR'"),
        ("SAVE".to_owned(), "reply = 'OK'"),
        (format!("MODULE LOAD {module}"), "error = 'ERR'"),
        (format!("MIGRATE 127.0.0.1 {port} k 0 100"), "error = 'IOERR'"),
        (format!("REPLICAOF 127.0.0.1 {port}"), "reply = 'OK'"),
        ("REPLICAOF NO ONE".to_owned(), "reply = 'OK'"),
    ];
    let steps = steps.iter().zip(1..).map(|((command, reply), index)| {
        format!("{{ at = '{}ms', on = 'a', send = '{command}', {reply} }}", index * 300)
    });
    let open = "config = { enable-protected-configs = true, enable-module-command = true }";
    let desk = with_steps(&Vec::from_iter(steps).join(", "), &format!("{open}\n[clients.w]"));
    desk.lastwrite(&["run", "s.toml", "--server-bin", &redis()]).exits(0);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
#[ignore = "needs Redis"]
fn a_server_that_spins_ends_the_run() {
    let desk = with_steps("{ at = '1s', on = 'a', send = 'EVAL \"while true do end\" 0' }", "");
    let run = desk.lastwrite(&["run", "s.toml", "--server-bin", &redis()]).exits(2);
    assert_contains(&run.stdout, &["Redis 7.2.11 on a cannot be simulated: it spun"]);
    let arguments = ["run", "s.toml", "--server-bin", &redis(), "--set", "config.io-threads=4"];
    assert_contains(&desk.lastwrite(&arguments).exits(2).stderr, &["io-threads", "spin"]);
}

#[test]
#[ignore = "needs Redis"]
fn no_process_outlives_a_command_that_is_killed() {
    // The save's child sleeps for longer than the run, which takes minutes.
    let text = "format = 1\nduration = '1h'\nsteps = [{ at = '1s', on = 'a', send = 'BGSAVE' }]\n\
                [config]\nrdb-key-save-delay = 2000000000\n[nodes.a]\n[clients.w]\nworkload = 'mixed'";
    let desk = Desk::with(&[("s.toml", text)]);
    let mut command = desk.command(&["run", "s.toml", "--server-bin", &redis()]);
    let mut run = command.stdout(Stdio::null()).spawn().unwrap();
    let children = |parent: u32| -> Vec<u32> {
        let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
        let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
        lists.collect::<String>().split_whitespace().flat_map(str::parse).collect()
    };
    let family = eventually(|| {
        let server = *children(run.id()).first()?;
        Some([server, *children(server).first()?])
    });
    run.kill().unwrap();
    run.wait().unwrap();
    // A process that has ended and is not reaped yet has no program any more.
    let is_gone = |pid| PathBuf::from(format!("/proc/{pid}/exe")).read_link().is_err();
    assert!(eventually(|| family?.into_iter().all(is_gone).then_some(())).is_some());
}

fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    (0..3000).find_map(|_| {
        std::thread::sleep(Duration::from_millis(10));
        look()
    })
}
