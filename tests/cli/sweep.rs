//! `sweep`, its shards and its resumption.

use lastwrite_testkit::servers::wait_until;
use serde_json::json;

use super::*;

const SWEEP: [&str; 8] = [
    "sweep",
    "f.toml",
    "--seeds=8",
    "--set=steps.0.at=100ms..900ms",
    "--vary=config.appendonly=no,yes",
    "--vary",
    "clients.writer.rate=10,50",
    "--json",
];

fn sweep(desk: &Desk, more: &[&str]) -> Finished {
    desk.lastwrite(&[&SWEEP[..], more].concat())
}

#[test]
fn each_cell_gets_its_distribution_and_a_worst_seed_that_replays() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let cells = sweep(&desk, &[]).exits(0).json()["cells"].take();
    let (forgetful, logged) = (&cells[1], &cells[3]);
    assert_eq!(
        forgetful["settings"],
        json!({ "config.appendonly": "no", "clients.writer.rate": "50" })
    );
    assert_eq!(logged["lost"], json!({ "min": 0, "p50": 0, "p99": 0, "max": 0 }));
    assert!(forgetful["lost"]["min"].as_u64() < forgetful["lost"]["max"].as_u64());

    let seed = format!("--seed={}", forgetful["worst_seed"]);
    let replay = ["run", "f.toml", SWEEP[3], "--set=clients.writer.rate=50", &seed, "--json"];
    assert_eq!(desk.lastwrite(&replay).json()["writes"]["lost"], forgetful["lost"]["max"]);
}

#[test]
fn merged_shards_are_the_whole_and_nothing_less_is_taken() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let whole = sweep(&desk, &["--csv=whole.csv"]).exits(0).stdout;
    for shard in 1..=3 {
        sweep(&desk, &[&format!("--shard={shard}/3"), &format!("--csv={shard}.csv")]).exits(0);
    }
    let merged = desk.lastwrite(&["merge", "3.csv", "1.csv", "2.csv", "--json", "--csv=m.csv"]);
    assert_eq!((merged.exits(0).stdout, desk.read("m.csv")), (whole, desk.read("whole.csv")));

    sweep(&desk, &["--shard=3/3", "--seed=2", "--csv=other.csv"]).exits(0);
    let short =
        desk.read("3.csv").lines().take(3).map(|line| format!("{line}\n")).collect::<String>();
    fs::write(desk.0.path().join("short.csv"), short).unwrap();
    for (third, cause) in [
        ("2.csv", "2.csv and 2.csv are both shard 2/3"),
        ("other.csv", "1.csv and other.csv are not shards of one search"),
        ("short.csv", "short.csv lacks some of its runs"),
        ("f.toml", "f.toml is not a shard"),
        ("--json", "shard 3/3 is missing"),
    ] {
        assert_contains(
            &desk.lastwrite(&["merge", "1.csv", "2.csv", third]).exits(2).stderr,
            &[cause],
        );
    }
}

#[test]
fn an_interrupted_sweep_keeps_its_runs_and_resumes() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let arguments = ["sweep", "f.toml", "--seeds=100000", "--jobs=1", "--json", "--csv=s.csv"];
    let mut command = desk.command(&arguments);
    let sweep = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let lines =
        || fs::read_to_string(desk.0.path().join("s.csv")).map_or(0, |it| it.lines().count());
    wait_until("some runs are done", || lines() > 3);
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -s INT {}", sweep.id())])
            .status()
            .unwrap()
            .success()
    );
    let stopped = Finished::from(sweep.wait_with_output().unwrap()).exits(2);
    assert_contains(&stopped.stderr, &["the same command resumes"]);
    assert_eq!(stopped.json()["runs"], lines() - 1);
}

#[test]
fn a_sweep_does_only_the_runs_that_its_file_lacks() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    sweep(&desk, &["--csv=s.csv"]).exits(0);
    // A doctored figure shows that its run is not done again.
    let whole = desk.read("s.csv").replacen("not-saved:", "not-saved:1000", 1);
    fs::write(desk.0.path().join("s.csv"), &whole[..whole.len() / 2]).unwrap();
    sweep(&desk, &["--csv=s.csv"]).exits(0);
    assert_eq!(desk.read("s.csv"), whole);

    for (flags, file) in
        [(["--seed=9", "--csv=s.csv"], "s.csv"), (["--jobs=1", "--csv=f.toml"], "f.toml")]
    {
        let before = desk.read(file);
        assert_contains(
            &sweep(&desk, &flags).exits(2).stderr,
            &["does not hold runs of this sweep"],
        );
        assert_eq!(desk.read(file), before);
    }
}

#[test]
fn a_bad_grid_exits_2_before_anything_runs() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let many = (1..=40).map(|number| number.to_string()).collect::<Vec<_>>().join(",");
    let large = [format!("--vary=config.hz={many}"), format!("--vary=clients.writer.rate={many}")];
    for (flags, cause) in [
        (&["--vary=config.apendfsync=no,always"][..], "did you mean 'appendfsync'"),
        (&["--vary=duration="], "a value is missing"),
        (&["--vary=tick=1ms", "--vary=tick=2ms"], "tick is varied twice"),
        (&["--set=steps.0.at=900ms..100ms"], "the range ends before it starts"),
        (&["--seeds=0"], "0 is not in 1.."),
        (&["--seeds=1000001"], "over the limit of 1000000"),
        (&[&large[0], &large[1]], "1600 cells is over the limit of 1000"),
        (&["--shard=3/2"], "write K/N"),
    ] {
        let refusal =
            desk.lastwrite(&[&["sweep", "f.toml", "--csv=s.csv"], flags].concat()).exits(2);
        assert_contains(&refusal.stderr, &[cause]);
        assert!(!desk.0.path().join("s.csv").exists());
    }
}

#[test]
fn a_run_that_takes_too_long_is_reported_with_its_seed_and_the_rest_go_on() {
    let desk = Desk::with(&[(
        "f.toml",
        "format = 1\nduration = '1s'\nnodes.a = {}\nclients.w.rate = 500",
    )]);
    let flags = ["--seeds=1", "--seed=7", "--vary=duration=1h,10ms", "--run-timeout=2s", "--json"];
    let report = desk.lastwrite(&[&["sweep", "f.toml"][..], &flags].concat()).exits(2).json();
    let error =
        json!({ "settings": { "duration": "1h" }, "seed": 7, "what": "it had not ended after 2s" });
    assert_eq!(
        (&report["errors"], &report["cells"][1]["lost"]["max"]),
        (&json!([error]), &json!(0))
    );
}

fn path_of(name: &str) -> String {
    format!("{}/tests/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// One column of a CSV, if no cell up to that one holds a comma.
fn column<'a>(csv: &'a str, name: &str) -> Vec<&'a str> {
    let index = csv.lines().next().unwrap().split(',').position(|it| it == name).unwrap();
    csv.lines().skip(1).map(|line| line.split(',').nth(index).unwrap()).collect()
}

#[test]
fn a_cell_with_nothing_checked_or_a_fault_that_never_struck_exits_2_with_the_reason() {
    for (name, count, reason) in [
        ("master-down", "unchecked", "no run's loss is known: "),
        ("fault-never-fires", "with_unfired_steps", "a never reached save.renamed"),
    ] {
        let (desk, file) = (Desk::with(&[]), path_of(&format!("cases/verdicts/{name}.toml")));
        let sweep = ["sweep", &file, "--seeds=2", "--json", "--csv=s.csv", "--report=s.html"];
        for arguments in [&sweep[..], &["merge", "s.csv", "--json"]] {
            let run = desk.lastwrite(arguments).exits(2);
            let (report, why) = (run.json(), &run.json()["inconclusive"][0]["what"]);
            assert_contains(&run.stderr, &[reason, why.as_str().unwrap()]);
            assert_eq!(
                json!([report["cells"][0]["lost"], report["cells"][0][count]]),
                json!([null, 2])
            );
        }
        assert_contains(&desk.read("s.html"), &["loss not known: 2 of 2 runs", "? (2 not known)"]);
        if name == "master-down" {
            for name in ["lost", "confirmed_lost", "loss_window_ms"] {
                assert_eq!(column(&desk.read("s.csv"), name), ["", ""]);
            }
        }
    }
}

#[test]
fn runs_that_refuse_to_boot_rank_as_the_worst() {
    let (desk, file) = (Desk::with(&[]), path_of("cases/verdicts/torn-power-cut.toml"));
    let text = desk.lastwrite(&["sweep", &file, "--seeds=20", "--csv=s.csv"]).exits(0).stdout;
    let refusals = column(&desk.read("s.csv"), "lost").iter().filter(|it| it.is_empty()).count();
    assert!((1..20).contains(&refusals));
    assert_contains(&text, &[&format!("loss not known: {refusals} of 20 runs"), "refused to boot"]);

    let cell = desk.lastwrite(&["merge", "s.csv", "--json"]).exits(0).json()["cells"][0].take();
    assert_eq!((&cell["not_known"], &cell["lost"]["max"]), (&json!(refusals), &Value::Null));
    assert_eq!(cell["lost"]["p50"].is_null(), refusals > 10);
    assert_eq!(cell["lost"]["min"], cell["lost_where_known"]["min"]);
    let replay = desk.lastwrite(&["run", &file, &format!("--seed={}", cell["worst_seed"])]);
    assert_contains(&replay.stdout, &["refused to boot"]);
}

#[test]
fn check_holds_every_run_to_the_expectations() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let sweep = ["sweep", "f.toml", "--seeds=2", "--json"];
    let passed = desk.lastwrite(&[&sweep[..], &["--check"]].concat()).exits(0).json();
    assert_eq!(passed["failed"], json!([]));

    let varied = [&sweep[..], &["--vary=config.appendonly=no,yes", "--csv=s.csv"]].concat();
    assert_eq!(desk.lastwrite(&varied).exits(0).json()["failed"], Value::Null);
    let failed = desk.lastwrite(&[&varied[..], &["--check"]].concat()).exits(1).json();
    assert_eq!(failed["failed"].as_array().unwrap().len(), 2);
    assert_eq!(failed["failed"][1]["settings"], json!({ "config.appendonly": "yes" }));
    let merged = desk.lastwrite(&["merge", "s.csv", "--check"]).exits(1).stdout;
    assert_contains(&merged, &["! failed: ", "--set config.appendonly=yes --seed 2"]);
}

#[test]
fn the_shards_of_release_0_1_merge_and_their_unchecked_runs_are_not_zeros() {
    let shards = [1, 2].map(|shard| path_of(&format!("stored/0.1/sweep/{shard}.csv")));
    let (desk, merge) = (Desk::with(&[]), ["merge", &shards[0], &shards[1], "--json"]);
    let report = desk.lastwrite(&[&merge[..], &["--csv=m.csv"]].concat()).exits(0).json();
    let (old, new) =
        (shards.each_ref().map(|it| fs::read_to_string(it).unwrap()), desk.read("m.csv"));
    let old_lost: Vec<_> = old.iter().flat_map(|csv| column(csv, "lost")).collect();
    let most = old_lost.iter().filter_map(|it| it.parse::<u64>().ok()).max();
    let unchecked = old_lost.iter().filter(|it| it.is_empty()).count();

    let cell = &report["cells"][0];
    assert!(unchecked > 0 && cell["lost"]["max"].is_null());
    assert_eq!(json!([cell["runs"], cell["unchecked"]]), json!([8, unchecked]));
    assert_eq!(cell["lost_where_known"]["max"].as_u64(), most);
    for name in ["lost", "confirmed_lost", "loss_window_ms"] {
        assert_eq!(column(&new, name).iter().filter(|it| it.is_empty()).count(), unchecked);
    }
    assert_eq!(desk.lastwrite(&["merge", "m.csv", "--json"]).exits(0).json(), report);
    let refusal = desk.lastwrite(&[&merge[..], &["--check"]].concat()).exits(2).stderr;
    assert_contains(&refusal, &["do not record whether they met"]);
}
