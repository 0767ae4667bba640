//! `explore`, `bugs` and `crashpoints`.

use super::*;

const SHRUNK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/shrunk");

#[test]
fn each_planted_bug_fails_its_shrunk_scenario_which_passes_without_it() {
    let desk = Desk::with(&[]);
    let bugs = desk.lastwrite(&["bugs", "--json"]).exits(0).json()["bugs"].take();
    assert_eq!(bugs.as_array().unwrap().len(), 22);
    for name in bugs.as_array().unwrap().iter().map(|bug| bug["name"].as_str().unwrap()) {
        let file = format!("{SHRUNK}/bugs/{name}.toml");
        let (text, outcome) =
            (desk.read(&file), desk.lastwrite(&["run", &file, "--json"]).exits(1).json());
        let mut kinds =
            outcome["violations"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap());
        assert!(
            text.contains(name) && kinds.any(|kind| text.contains(&format!("`{kind}`"))),
            "{name}"
        );
        desk.lastwrite(&["run", &file, "--set=bugs=[]"]).exits(0);
    }
}

#[test]
fn what_a_search_once_found_stays_mended() {
    let runs = Desk::with(&[]).lastwrite(&["run", &format!("{SHRUNK}/mended"), "--json"]).json();
    for run in runs.as_array().unwrap() {
        // One of them needs a step that never finishes, and one a group that lacks a majority.
        let is_meant = |it: &str| it.ends_with("never finished") || it.ends_with("that it leads");
        let mut failures = run["failed_expectations"].as_array().unwrap().iter();
        assert!(failures.all(|it| is_meant(it.as_str().unwrap())), "{run:#}");
    }
}

#[test]
fn a_find_becomes_a_small_scenario_that_fails_in_the_same_way() {
    let desk = Desk::with(&[]);
    let search =
        ["explore", "--bug=rename-before-fsync", "--seed=1", "--time=5m", "--out=o", "--json"];
    let find = desk.lastwrite(&search).exits(1).json()["violations"][0].take();
    let file = find["scenario"].as_str().unwrap();
    assert!(find["steps"].as_u64().unwrap() <= 10 && desk.read(file).starts_with("# "));

    let outcome = desk.lastwrite(&["run", file, "--json"]).exits(1).json();
    assert!(
        outcome["violations"].as_array().unwrap().iter().any(|it| it["detail"] == find["detail"])
    );
    desk.lastwrite(&["run", file, "--set=bugs=[]"]).exits(0);
}

#[test]
fn a_search_of_redis_finds_the_torn_transaction_that_it_keeps() {
    // The whole search takes 372 runs to get there, and this share of it has two.
    let search =
        ["explore", "--server=redis-7.2", "--seed=1", "--runs=372", "--shard=186/186", "--json"];
    let find = Desk::with(&[]).lastwrite(&search).exits(1).json()["violations"][0].take();
    assert_eq!([&find["kind"], &find["server_fault"]], ["recovery", "torn-transaction-kept"]);
}

#[test]
fn merged_shards_of_a_search_are_the_whole() {
    let desk = Desk::with(&[]);
    let search = ["explore", "--bug=idle-tail-not-fsynced", "--seed=2", "--runs=16", "--json"];
    let whole = desk.lastwrite(&search).exits(1).stdout;
    for shard in 1..=2 {
        let part = desk.lastwrite(&[&search[..], &[&format!("--shard={shard}/2")]].concat());
        fs::write(desk.0.path().join(format!("{shard}.json")), part.stdout).unwrap();
    }
    assert_eq!(desk.lastwrite(&["merge", "2.json", "1.json", "--json"]).exits(1).stdout, whole);
    assert_contains(
        &desk.lastwrite(&["merge", "2.json"]).exits(2).stderr,
        &["shard 1/2 is missing"],
    );
    // Each machine would do the same runs.
    let timed = desk.lastwrite(&["explore", "--seed=2", "--time=1s", "--shard=1/2"]);
    assert_contains(&timed.exits(2).stderr, &["--time", "--shard"]);
}

#[test]
fn only_the_simulator_plants_a_bug_and_only_a_known_one() {
    let desk = Desk::with(&[]);
    let misspelt = desk.lastwrite(&["explore", "--bug=torn-exek"]).exits(2);
    assert_contains(&misspelt.stderr, &["a similar value exists: 'torn-exec'"]);
    let real = ["run", "clean-shutdown", "--set=bugs=['torn-exec']", "--target=local"];
    assert_contains(
        &desk.lastwrite(&real).exits(2).stderr,
        &["only the simulator can plant a bug"],
    );
}

#[test]
fn every_crash_point_is_survived_in_a_save_a_rewrite_a_new_aof_and_both_full_syncs() {
    let desk = Desk::with(&[]);
    let work =
        [("save", 6), ("rewrite", 10), ("aof-start", 10), ("disk-sync", 25), ("diskless-sync", 19)];
    for (name, points) in work {
        let survey = desk.lastwrite(&["crashpoints", &format!("during-{name}"), "--json"]);
        assert_eq!(survey.exits(0).json()["points"].as_array().unwrap().len(), points, "{name}");
    }
}

#[test]
fn an_rdb_is_adopted_whole_whatever_crash_interrupts_that() {
    let survey = Desk::with(&[]).lastwrite(&["crashpoints", "during-adoption", "--json"]).exits(0);
    let points = survey.json()["points"].as_array().unwrap().clone();
    let of_adoption = points.iter().filter(|it| it["point"].as_str().unwrap().starts_with("aof"));
    let crashes: Vec<_> = of_adoption.flat_map(|it| it["crashes"].as_array().unwrap()).collect();
    assert!(crashes.len() == 21 && crashes.iter().all(|it| it["lost"] == 0), "{crashes:#?}");
}

#[test]
fn crashpoints_names_the_crash_that_breaks_a_promise() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let table =
        desk.lastwrite(&["crashpoints", "during-aof-start", "--set=bugs=['incr-without-base']"]);
    let step = r#"{ when = "a: aof-rewrite.base-renamed", kill = "a" }"#;
    assert_contains(&table.exits(1).stdout, &["RECOVERY", step]);
    assert_contains(
        &desk.lastwrite(&["crashpoints", "f.toml"]).exits(2).stderr,
        &["reaches no crash point"],
    );
}

#[test]
fn a_lossless_group_that_takes_no_write_has_stalled_only_if_a_majority_is_healthy() {
    let violations = |steps: &str| {
        let steps = format!("--set=steps=[{{ at = '1s', kill = 'a' }}, {steps}]");
        let run =
            ["run", "lossless-blackout", "--set=settle=45s", "--set=tick=10ms", &steps, "--json"];
        Desk::with(&[]).lastwrite(&run).exits(1).json()["violations"].take()
    };
    let dismiss =
        |name| format!("{{ at = '1s', on = '{name}', send = 'SENTINEL REMOVE mymaster' }}");
    assert_eq!(violations(&["s1", "s2", "s3"].map(dismiss).join(","))[0]["kind"], "stall");
    assert_eq!(violations("{ at = '1s', kill = 'b' }"), serde_json::json!([]));
}

#[test]
fn a_search_that_is_interrupted_after_a_find_says_both() {
    let desk = Desk::with(&[]);
    let search =
        "explore --bug rename-before-fsync --seed 1 --keep-going --time 10m --jobs 1 --json";
    // An early run has the find. Nothing shows when that is, so each try waits for longer.
    let interrupt_after = |seconds| {
        let mut command = desk.command(&Vec::from_iter(search.split(' ')));
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let kill = format!("sleep {seconds}; kill -s INT {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        Finished::from(child.wait_with_output().unwrap())
    };
    let mut tries = [1, 4, 16, 64].into_iter().map(interrupt_after);
    let stopped = tries.find(|it| it.stdout.contains("refused to boot")).unwrap().exits(1);
    assert_eq!(stopped.json()["interrupted"], true);
    assert_contains(&stopped.stderr, &["interrupted"]);
}
